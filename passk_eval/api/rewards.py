"""Single verdicts, and rewards for TRL and verl. A row is read as a problem file's would be."""

import atexit
import logging
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from typing import Any

from passk_eval.errors import PasskError, name_some
from passk_eval.finishes import plain_finish
from passk_eval.grading.catalog import GRADERS, find_grader
from passk_eval.grading.code.tests import COLUMNS as TEST_COLUMNS
from passk_eval.grading.code.tests import columns_in_gold
from passk_eval.grading.grade import OTHER_GOLDS, Attempt, Grade, Outcome
from passk_eval.grading.grader import Grader
from passk_eval.grading.pool import GradingPool
from passk_eval.markers import CLOSES_REASONING, OPENS_REASONING, REASONING_MARKERS, left_open
from passk_eval.models.tokenizer import special_tokens
from passk_eval.problems.custom import instructions_in, read_custom
from passk_eval.problems.record import Record, is_blank
from passk_eval.tables.cells import as_text
from passk_eval.tables.paths import structured
from passk_eval.tables.record import Row, dig
from passk_eval.tables.rows import as_json

log = logging.getLogger(__name__)

SHARED_POOL = GradingPool()
SHARED_POOL.survive_forks()
atexit.register(SHARED_POOL.close)

_INSTRUCTIONS = "instruction_id_list"
_NO_GOLD = "a row has no gold answer, and no tests that can be read"


class _Ungradable(PasskError):
    """One row's gold or tests are at fault, which must not end a training."""


def is_correct(
    response: str,
    gold: str | float | Mapping[str, Any] | Sequence[Any],
    *,
    problem: str = "",
    finish_reason: str | None = "stop",
    grader: str = "math",
    boxed_only: bool = False,
    details: Mapping[str, Any] | None = None,
) -> bool:
    """Whether the response's final answer is the gold, as an evaluation would judge it.

    Of a list of golds, any is right. Give `finish_reason="length"` for a response that was cut
    off, or `None` to go by its ending. `details` are the problem's other columns, such as
    `relative_tolerance` or `choices`. An answer over the grader's limits is not correct.
    """
    chosen = _built_in_grader(grader, boxed_only)
    columns = as_json(details or {})
    # As in a problem file, a list may be flattened to text, and options keyed by their letters.
    for name in columns.keys() & {"choices", _INSTRUCTIONS, "kwargs"}:
        columns[name] = structured(columns[name])
    if isinstance(columns.get("choices"), Mapping):
        columns["choices"] = [text for _, text in sorted(columns["choices"].items())]
    gold = as_json(gold)
    # A list of tests must pass as a whole.
    if isinstance(gold, list) and not (grader == "python" and columns_in_gold(gold)):
        columns |= _any_of(gold)
        gold = columns.pop("gold")
    if plain_finish(finish_reason) != "stop":
        response = left_open(problem) + response
    attempt = Attempt(response, as_text(gold), finish_reason, problem, columns)
    for faulty, reason in SHARED_POOL.gold_faults(chosen, [attempt]):
        raise PasskError(
            f"{_describe(chosen, faulty, reason)}. Correct it, or choose another grader."
        )
    [grade] = SHARED_POOL.grade(chosen, [attempt])
    if _has_no_verdict(chosen, grade):
        raise PasskError(
            f"{_describe(chosen, attempt, grade.answer)}. The program passes in one process with "
            "them, so it may be right or may cheat. Change the tests; docs/code.md says how."
        )
    return grade.outcome is Outcome.CORRECT


def trl_reward(
    completions: Sequence[Any],
    *,
    prompts: Sequence[Any] | None = None,
    completion_ids: Sequence[Any] | None = None,
    tokenizer: Any = None,
    chat_template_kwargs: Any = None,
    gold_column: str | None = None,
    grader: str | None = None,
    boxed_only: bool = False,
    **columns: Any,
) -> list[float | None]:
    """For `reward_funcs` of TRL's trainers: 1.0 for each correct completion, and else 0.0.

    A row without a usable gold gets `None`, which TRL skips. Set the options with
    `functools.partial`. TRL drops special tokens and does not say which completions were cut off;
    with the `tokenizer`, both are taken from the tokens. Its chat template, with the trainer's
    `chat_template_kwargs`, also shows whether the prompt has opened the reasoning.
    """
    if tokenizer is not None and completion_ids is not None:
        responses = _decoded(completion_ids, tokenizer)
    else:
        responses = [(_last_text(each, "assistant"), None) for each in completions]
    columns.pop("environments", None)
    cells = {name: each for name, each in columns.items() if isinstance(each, list | tuple)}
    for name, each in {**cells, "prompts": prompts or responses}.items():
        if len(each) != len(responses):
            raise PasskError(
                f"trl_reward(): there are {len(responses)} completions, and {len(each)} {name}. "
                "Give one for each completion."
            )
    # The budget has cut none that is shorter than another.
    longest = max(map(len, completion_ids or ()), default=0)
    shorter = {place for place, ids in enumerate(completion_ids or ()) if len(ids) < longest}
    tasks = {}
    for place, (response, finish_reason) in enumerate(responses):
        row = Row("trl_reward()", {name: as_json(each[place]) for name, each in cells.items()})
        prompt = _last_text(prompts[place], "user") if prompts else ""
        try:
            attempt, usual = _read(row, prompt, gold_column)
        except _Ungradable as error:
            _warn_of_row(str(error), "skipped")
            continue
        if prompts and isinstance(prompts[place], str):
            if finish_reason == "length" or (finish_reason is None and place not in shorter):
                response = left_open(prompt) + response
        elif prompts and finish_reason == "length":
            response = _template_opener(tokenizer, prompts[place], chat_template_kwargs) + response
        elif finish_reason is None:
            _warn_of_open_reasoning(response, "Give trl_reward the tokenizer")
        attempt = attempt._replace(response=response, finish_reason=finish_reason)
        tasks[place] = (_built_in_grader(grader or usual, boxed_only), attempt)
    rewards = _rewards(tasks, "skipped")
    return [rewards.get(place) for place in range(len(responses))]


def verl_reward(
    data_source: Any,
    solution_str: str,
    ground_truth: Any,
    extra_info: Mapping[str, Any] | None = None,
    *,
    grader: str | None = None,
    boxed_only: bool = False,
    opens_reasoning: bool = False,
    **_: Any,
) -> float:
    """For verl's `custom_reward_function`: 1.0 if the response is correct, and else 0.0.

    verl cannot skip a row. One without a usable gold gets 0.0 for every response, so that none
    has an advantage. Nor does it pass the prompt: set `opens_reasoning` if the chat template ends
    in `<think>` or the like, so that reasoning that never ends gives no answer.
    """
    gold = as_json(ground_truth)
    cells = {**as_json(extra_info or {}), "gold": gold}
    if isinstance(gold, list) and not (_lists_cases(gold) or columns_in_gold(gold)):
        cells |= _any_of(gold)
    try:
        attempt, usual = _read(Row("verl_reward()", cells), "", "gold")
    except _Ungradable as error:
        _warn_of_row(str(error), "given 0")
        return 0.0
    if opens_reasoning or left_open(as_text(cells.get("prompt"))) or left_open(attempt.problem):
        solution_str = OPENS_REASONING[0] + solution_str
    else:
        _warn_of_open_reasoning(solution_str, "Set reward_kwargs.opens_reasoning=true")
    task = _built_in_grader(grader or usual, boxed_only), attempt._replace(response=solution_str)
    return _rewards({0: task}, "given 0").get(0, 0.0)


@cache
def _built_in_grader(name: str, boxed_only: bool) -> Grader:
    if name not in GRADERS:
        raise PasskError(f"There is no grader named {name!r}. Choose from {', '.join(GRADERS)}.")
    return find_grader(name, boxed_only)


def _rewards(tasks: Mapping[int, tuple[Grader, Attempt]], fate: str) -> dict[int, float]:
    """Of those tasks whose golds can be used."""
    rewards = {}
    for grader in {grader for grader, _ in tasks.values()}:
        own = {str(n): a._replace(id=str(n)) for n, (g, a) in tasks.items() if g == grader}
        for attempt, reason in SHARED_POOL.gold_faults(grader, list(own.values())):
            _warn_of_row(_describe(grader, attempt, reason), fate)
            own.pop(attempt.id, None)
        attempts = list(own.values())
        for attempt, grade in zip(attempts, SHARED_POOL.grade(grader, attempts), strict=True):
            if _has_no_verdict(grader, grade):
                _warn_of_row(_describe(grader, attempt, grade.answer), fate)
            else:
                rewards[int(attempt.id)] = float(grade.outcome is Outcome.CORRECT)
    return rewards


def _has_no_verdict(grader: Grader, grade: Grade) -> bool:
    return grader.name == "python" and grade.outcome is Outcome.UNREADABLE


def _describe(grader: Grader, attempt: Attempt, reason: str | None) -> str:
    what = f"the gold answer {attempt.gold[:80]!r}"
    if grader.name == "python":
        what = f"the tests of {attempt.problem[:80]!r}" if attempt.problem else "these tests"
    return f"The {grader.name} grader cannot use {what}: {reason}"


@lru_cache(maxsize=4096)
def _warn_once(message: str) -> None:
    log.warning(message)


def _warn_of_row(fault: str, fate: str) -> None:
    _warn_once(f"{fault}. Such rows are {fate}, and teach the model nothing.")


def _warn_of_open_reasoning(response: str, remedy: str) -> None:
    """One response says nothing certain about the prompts of others, so no reward changes."""
    for opener, closer in zip(OPENS_REASONING, CLOSES_REASONING, strict=True):
        if closer in response and opener not in response:
            _warn_once(
                f"A response has {closer} without {opener}. If the chat template opens the "
                f"reasoning, an answer inside cut-off reasoning is rewarded. {remedy}."
            )


def _read(row: Row, prompt: str, gold_column: str | None) -> tuple[Attempt, str]:
    """The row's attempt, without a response, and the name of its usual grader."""
    text = row.values.get("problem") or row.values.get("question") or prompt
    if not isinstance(text, str):
        text = prompt
    # In a mixture of data sets, each row has nulls in the columns of the others.
    cells = {name: cell for name, cell in row.values.items() if cell is not None}
    cells["problem"] = text.strip() or "unknown"
    column = _gold_column(row, cells, gold_column)
    gold = cells.get(column or "")
    if column and gold is None:
        gold = Record(Row(row.place, cells), 0, {}).get(column)
    value = structured(gold)
    if isinstance(dig(value, "target"), list):  # As verl's search tasks have it.
        cells, column = cells | _any_of(value["target"]), "gold"
    elif columns_in_gold(gold) or instructions_in(gold):
        cells, column = cells | {"gold": gold}, "gold"
    else:
        _refuse_fields(row.place, column, gold)
    record = Record(Row(row.place, cells), 0, {"gold": column, "problem": "problem"})
    try:
        problem, protocol = read_custom(record, needs_gold=True, already_asked=True)
    except PasskError as error:
        cause = str(error).partition(". ")[0].rstrip(".")
        if is_blank(gold):
            cause = f"{row.place}: {_NO_GOLD}"
        raise _Ungradable(cause) from None
    return Attempt("", problem.gold, None, text, problem.details), protocol.grader


def _gold_column(row: Row, filled: Mapping[str, Any], chosen: str | None) -> str | None:
    """`None` if this row has no gold. A data set in which no row can have one is refused."""
    if chosen in filled:
        return chosen
    record = Record(Row(row.place, filled), 0, {})
    blanks = Record(Row(row.place, dict.fromkeys(row.values, "")), 0, {"gold": chosen})
    try:
        if chosen and (record.has(chosen) or blanks.has(chosen.partition(".")[0])):
            return chosen
        column = None if chosen else record.column("gold", required=False)
        stand_ins = (*TEST_COLUMNS, _INSTRUCTIONS, "reward_model", "Correct Answer")
        if column is None and (chosen or not any(map(blanks.has, stand_ins))):
            blanks.column("gold")
    except PasskError as error:
        raise PasskError(str(error).replace("--gold-column", "gold_column")) from None
    return column


def _refuse_fields(place: str, column: str | None, gold: Any) -> None:
    """Damaged tests and empty fields are the fault of one row; other fields, of the data set."""
    is_json = isinstance(gold, str) and gold.lstrip().startswith(('{"', "[{"))
    value = structured(gold) if is_json else gold
    if _lists_cases(value):
        raise _Ungradable(f"{place}: {_NO_GOLD}")
    if not isinstance(value, Mapping):
        return
    if value.keys() & {*TEST_COLUMNS} or all(map(is_blank, value.values())):
        raise _Ungradable(f"{place}: {_NO_GOLD}")
    remedy = "Give the answer itself."
    if place == "trl_reward()":
        remedy = f'Name its field, as in gold_column="{column}.FIELD".'
    raise PasskError(
        f"{place}: the gold has the fields {name_some(value)}, which are no answer, tests or "
        f"instructions that a grader knows. {remedy}"
    )


def _lists_cases(gold: Any) -> bool:
    return isinstance(gold, list) and any(isinstance(each, Mapping) for each in gold)


def _any_of(golds: Sequence[Any]) -> dict[str, Any]:
    first, *others = [text for text in map(as_text, golds) if text.strip()] or [""]
    return {"gold": first, OTHER_GOLDS: others}


def _last_text(turns: Any, role: str) -> str:
    """The text itself, or that of a conversation's last turn in this role."""
    if isinstance(turns, str):
        return turns
    if not isinstance(turns, list | tuple) or not all(isinstance(t, Mapping) for t in turns):
        raise PasskError(
            "trl_reward(): each prompt and completion must be a text or a list of messages; "
            f"got {type(turns).__name__}."
        )
    own = [turn.get("content") for turn in turns if turn.get("role", role) == role]
    content = own[-1] if own else None
    if isinstance(content, list):
        return "".join(part.get("text") or "" for part in content if isinstance(part, Mapping))
    return str(content or "")


def _decoded(completion_ids: Sequence[Any], tokenizer: Any) -> list[tuple[str, str | None]]:
    """Each completion's text, with the markers of reasoning, and its finish reason."""
    if not hasattr(tokenizer, "eos_token_id"):
        raise PasskError(f"trl_reward(): tokenizer is a {type(tokenizer).__name__}, no tokenizer.")
    special = special_tokens(tokenizer)
    unseen = {i for text, i in special.items() if text not in REASONING_MARKERS}
    ends = {*special.values()} - {tokenizer.bos_token_id} | {tokenizer.eos_token_id}
    return [
        (
            tokenizer.decode([i for i in ids if i not in unseen], skip_special_tokens=False),
            "stop" if ids and ids[-1] in ends else "length",
        )
        for ids in completion_ids
    ]


def _template_opener(tokenizer: Any, messages: Any, variables: Any) -> str:
    """What the chat template, called as TRL calls it, leaves open after these messages."""
    if not getattr(tokenizer, "chat_template", None):
        return ""
    # A list is a data set's column of that name, which TRL does not give to the template.
    variables = variables if isinstance(variables, Mapping) else {}
    chat = {"add_generation_prompt": True, **variables}
    return left_open(tokenizer.apply_chat_template(messages, tokenize=False, **chat))
