"""Plain files of verdicts or responses: a row per sample, or a row of lists per problem."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import count, islice
from typing import Any

from passk_eval.errors import PasskError, name_some
from passk_eval.options import Options
from passk_eval.readers.advice import NOT_SAMPLES, how_to_give_golds, likely_columns, naming_columns
from passk_eval.readers.answer_keys import needs_gold
from passk_eval.readers.columns import Columns, Layout, rows_that_ran
from passk_eval.readers.pooling import whose_fields
from passk_eval.readers.result_file import NotResults, ResultFile, summary_settings
from passk_eval.tables import roles
from passk_eval.tables.cells import as_id, as_text, plain_name, spell_flag, usual_cell, usual_column
from passk_eval.tables.encoding import say_once
from passk_eval.tables.messages import conversation, replies
from passk_eval.tables.paths import items_of
from passk_eval.tables.record import Block, Fields, Row, Values, blocks_of, dig
from passk_eval.tables.rows import Table

# Each request needs an id of its own, so a problem that is asked again gets a suffix.
_SAMPLE_NUMBER = re.compile(
    r"(.*\d.*?)[-_#:/|.]+(?:s|sample|r|rep|repeat|run|try|seed|n)[-_=]?(\d+)"
)
_ANY_NUMBER = re.compile(r"(.*\d.*?)[-_#:/|.]+\d+")


def logged_prompt(row: Fields) -> Any:
    """A column of prompts, behind the system prompt if that has a column of its own."""
    cells = {plain_name(name): cell for name, cell in row.items()}
    system = as_text(cells.get("system_prompt") or cells.get("system")).strip()
    names = (*roles.PROMPT, *roles.PROBLEM) if system else roles.PROMPT
    turns = conversation(next((cells[name] for name in names if cells.get(name)), None)) or []
    if system and "system" not in (turn["role"] for turn in turns):
        turns.insert(0, {"role": "system", "content": system})
    return turns


_TOKENS = ("completion_tokens", "output_tokens", "num_generated_tokens")
_LAYOUT = Layout(
    id=roles.ID,
    benchmark=roles.BENCHMARK,
    problem=(*roles.PROBLEM, "messages", "question_content"),
    gold=roles.GOLD,
    prompt=logged_prompt,
    response=roles.RESPONSE,
    correct=roles.CORRECT,
    answer=("extracted_answer", "predicted_answer", "pred"),
    finish_reason=("finish_reason", "finish_reasons", "stop_reason"),
    tokens=_TOKENS,
    index=("sample", "sample_index", "sample_idx", "sample_id", "epoch"),
)
ROW = "(row)"
_SURELY_GOLD = re.compile(r"(?i)gold|truth|gt|true|expected|ref|label|target|solution")
_BITS = {"0", "1", "true", "false"}
_OF_A_REQUEST = re.compile(r"(?:batch_req|chatcmpl|cmpl)[-_]|(?:resp|msg|vllm)[-_]\w{16}")
_API_OBJECTS = ("chat.completion", "text_completion", "response")


def open_plain(table: Table, first: Row, options: Options) -> ResultFile:
    layout = _with_nested_samples(_with_ids(_LAYOUT, first, options), first, options)
    try:
        columns = Columns(layout, first, options, strict=True)
        if columns.verdicts is None:
            layout = replace(layout, gold=_golds_to_grade(layout, table, first), answer=())
            columns = Columns(layout, first, options, strict=True)
        _check_outcomes(columns, table, first, options)
        by_order = columns.columns.keys().isdisjoint(("id", "problem"))
        if by_order:
            table = numbered_rows(table, options, has_sample_numbers="index" in columns.columns)
            columns = Columns(replace(layout, id=[ROW]), next(table.rows()), options, strict=True)
    except PasskError as error:
        raise NotResults(str(error)) from None
    if plain_name(str(columns.columns.get("index"))) == "epoch":
        say_once(f"{table.path}: taking `epoch` for the number of a sample, not of training.")
    return columns.file(
        table,
        format="responses" if "response" in columns.columns else "verdicts",
        natural_ids="id" in columns.columns and not by_order,
        by_order=by_order,
        aligned=by_order,
        settings=summary_settings(first.around),
        step=training_step(first),
        whose=whose_fields(first, list(columns.columns.values())),
    )


def numbered_rows(table: Table, options: Options, *, has_sample_numbers: bool = False) -> Table:
    """Where no column could name them, the problems are the rows. Their ids match no others."""
    rows = table.head()
    names = [*naming_columns("id", rows), *naming_columns("problem", rows)]
    names = [name for name in names if name != options.benchmark_column]
    if names or has_sample_numbers or len(rows) < 2:
        remedy = "Add an `id` to each row."
        if names:
            remedy = f"Choose among {name_some(names)} with --id-column."
        raise PasskError(
            f"{rows[0].place}: there is no `id` column. The columns are: "
            f"{name_some(rows[0].values, 20)}. {remedy}"
        )

    def blocks() -> Iterator[Block]:
        numbers = count(1)
        for block in table.blocks():
            ids = [f"row {number}" for number in islice(numbers, len(block))]
            yield replace(block, columns={**block.columns, ROW: ids})

    return replace(table, blocks=blocks)


def _golds_to_grade(layout: Layout, table: Table, first: Row) -> list[str]:
    names = [*layout.gold, *roles.ANSWER]  # type: ignore[misc]
    # Beside `answer`, a `correct_answer` may be the verdict on it.
    column = usual_column(first, ["correct_answer"])
    if column and usual_column(first, roles.ANSWER):
        values = {as_id(row.values.get(column)).casefold() for row in table.head()}
        answers = {as_id(usual_cell(row, roles.ANSWER)).casefold() for row in table.head()}
        if values <= _BITS and not answers <= _BITS:
            names.remove("correct_answer")
    return names


def _with_ids(layout: Layout, first: Row, options: Options) -> Layout:
    """An API gives each reply an id of its own, which names no problem."""
    values = first.values
    is_reply = values.get("object") in _API_OBJECTS or isinstance(values.get("response"), dict)
    of_a_request = values.get("object") in _API_OBJECTS or (is_reply and "custom_id" in values)
    ids = roles.ID[1:] if of_a_request or _OF_A_REQUEST.match(as_id(values.get("id"))) else roles.ID
    has_text = options.problem_column or usual_column(first, roles.PROBLEM)
    return replace(layout, id=ids if has_text else (*ids, *roles.RARE_ID))


def _with_nested_samples(layout: Layout, first: Row, options: Options) -> Layout:
    """A row may list its samples as objects, or be an API's reply."""
    if first.values.get("object") in _API_OBJECTS:
        return replace(layout, response=dict, extras=_besides_choices)
    holder = _holder_of_samples(first, options)
    if holder is None:
        whole = [k for k, cell in first.values.items() if dig(cell, "object") in _API_OBJECTS]
        speakers = first.values.get("messages.role")
        is_chat = type(speakers) is list and speakers[-1:] == ["assistant"]
        if is_chat and not usual_column(first, roles.CORRECT):
            whole.append("messages")
        return replace(layout, response=(*roles.RESPONSE, *whole)) if len(whole) == 1 else layout
    item = Row(first.place, (items_of(first.values[holder]) or [{}])[0])

    def inside_first(names: Any) -> list[str]:
        """A verdict beside the samples' own sums them up, as "any was right" does."""
        return [*(f"{holder}.{name}" for name in [usual_column(item, names)] if name), *names]

    gold = usual_column(item, roles.GOLD)
    return replace(
        layout,
        gold=[*roles.GOLD, *([f"{holder}.0.{gold}"] if gold else [])],
        response=[holder] if isinstance(replies(item.values)[0].text, str) else (),
        correct=inside_first(layout.correct),
        answer=inside_first(layout.answer),
        finish_reason=inside_first(layout.finish_reason),
        tokens=inside_first((*_TOKENS, "tokens", "num_tokens")),
        index=inside_first(layout.index),
    )


def _besides_choices(reply: Fields) -> Fields:
    return {name: cell for name, cell in reply.items() if name not in ("choices", "output")}


def _holder_of_samples(first: Row, options: Options) -> str | None:
    """The one column that lists the samples as objects. Flags, or a usual name, choose it."""
    holders = [name for name, cell in first.values.items() if _may_be_samples(name, cell)]
    flagged = [each for each in (options.correct_column, options.response_column) if each]
    if flagged:
        return next((h for h in holders if all(f.partition(".")[0] == h for f in flagged)), None)
    usual = [name for name in holders if plain_name(name) in roles.SAMPLES]
    if usual_column(first, roles.RESPONSE) not in (None, *usual):
        return None
    if not usual and not usual_column(first, roles.CORRECT):
        usual = [name for name in holders if not NOT_SAMPLES.search(name)]
    return usual[0] if len(usual) == 1 else None


def _may_be_samples(name: str, cell: Any) -> bool:
    items = items_of(cell)
    if not items or not all(isinstance(item, dict) for item in items) or name in roles.PROMPT:
        return False
    # The options of a multiple-choice problem have a `text` too.
    if name == "choices" and items[0].keys().isdisjoint(("message", "finish_reason")):
        return False
    found = replies(cell)
    has_texts = len(found) == len(items) and isinstance(found[0].text, str)
    return has_texts or bool(usual_column(Row(name, items[0]), roles.CORRECT))


def training_step(row: Row) -> int | None:
    names = ("global_step", "step", "checkpoint_step", "ckpt_step", "train_step", "training_step")
    step = as_id(usual_cell(Row(row.place, {**row.around, **row.values}), names))
    return int(step) if step.isdecimal() and len(step) < 16 else None


def _check_outcomes(columns: Columns, table: Table, first: Row, options: Options) -> None:
    found, names = columns.columns, name_some(first.values, 20)
    if "correct" in found:
        return
    if "response" not in found and options.regrade and usual_column(first, roles.CORRECT):
        raise PasskError(
            f"{first.place}: --regrade needs the responses, and this file has only verdicts. "
            "Drop the flag."
        )
    if "response" not in found:
        raise PasskError(
            f"{first.place}: these columns fit no known format: {names}. A result file has `n` and "
            "`c`, or `correct`, or `response` and `gold`, named in its header. Other names "
            "need flags of the form --ROLE-column."
        )
    if "gold" not in found and needs_gold(first, options):
        raise PasskError(
            f"{first.place}: there is no `gold` column. The columns are: {names}. "
            f"To have the responses graded, {how_to_give_golds(first)}."
        )
    if not options.gold_column and plain_name(str(found.get("gold"))) in roles.ANSWER:
        _refuse_other_golds(table, first, str(found["gold"]))


def _refuse_other_golds(table: Table, first: Row, answer: str) -> None:
    """If `answer` is the model's own, every sample would be right. It then agrees with the real
    gold as often as the model is right, where a gold's other spelling does always or never."""
    others = [name for name in likely_columns("gold", first) if name != answer]
    others = [name for name in others if _SURELY_GOLD.search(name)]
    rows = table.head() if others else []
    for other in others:
        pairs = [(as_id(row.values.get(answer)), as_id(row.values.get(other))) for row in rows]
        agreement = sum(ours == theirs for ours, theirs in pairs) / len(pairs)
        if 0.1 < agreement < 0.9:
            raise PasskError(
                f"{first.place}: `{answer}` and `{other}` agree in {agreement:.0%} of the rows, so "
                f"`{answer}` may be the model's. Name the gold: {spell_flag('gold', other)}, or "
                f"{spell_flag('gold', answer)}."
            )


def is_batch(row: Row) -> bool:
    values = row.values
    is_answer = dig(values, "response", "status_code") or dig(values, "result", "type")
    return "custom_id" in values and bool(is_answer or values.get("error"))


def open_batch(table: Table, first: Row, options: Options) -> ResultFile:
    """The output of OpenAI's, vLLM's and Anthropic's batch jobs, with a gold added to each row."""
    suffix = _ANY_NUMBER if _numbers_samples(table) else _SAMPLE_NUMBER
    answered = replace(table, blocks=lambda: blocks_of(_answered(table, suffix), 64))
    return replace(open_plain(answered, next(answered.rows()), options), format="batch output")


def _numbers_samples(table: Table) -> bool:
    """In q7_3 the 3 may be a sample's number or a problem's. The golds tell which."""
    golds: dict[str, str] = {}
    total = 0
    for row in table.rows():
        numbered = _ANY_NUMBER.fullmatch(as_id(row.values.get("custom_id")))
        found = (row.values.get(name) for name in (*roles.GOLD, *roles.ANSWER))
        gold, total = next(filter(None, map(as_id, found)), ""), total + 1
        if not numbered or not gold or golds.setdefault(numbered[1], gold) != gold:
            return False
    return 2 * len(golds) <= total


def _answered(table: Table, suffix: re.Pattern[str]) -> Iterator[Row]:
    for row in rows_that_ran(table, table.rows(), _has_failed):
        values = Values(row.values)
        values.setdefault("response", _reply(row))
        values.setdefault("model", dig(_reply(row), "model"))
        numbered = suffix.fullmatch(as_id(values.get("custom_id")))
        if numbered:
            values["custom_id"] = numbered[1]
        yield Row(row.place, values)


def _reply(row: Row) -> Any:
    return dig(row.values, "result", "message") or dig(row.values, "response", "body")


def _has_failed(row: Row) -> bool:
    return bool(not _reply(row) or row.values.get("error") or dig(_reply(row), "error"))
