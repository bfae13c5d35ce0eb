"""lm-eval, and Evalchemy, which is built on it."""

import re
from collections.abc import Iterator
from pathlib import Path
from string import ascii_uppercase
from typing import Any

from passk_eval.errors import PasskError, name_some
from passk_eval.evaluation import UNNAMED_BENCHMARK
from passk_eval.options import Options
from passk_eval.readers.columns import Columns, Layout, any_of
from passk_eval.readers.result_file import (
    LETTER,
    LeftOut,
    NotResults,
    ResultFile,
    arguments,
    model_name,
    read_side_file,
    sampling_settings,
)
from passk_eval.tables import roles
from passk_eval.tables.cells import as_id, as_text
from passk_eval.tables.messages import bare_problem, user_text
from passk_eval.tables.paths import structured
from passk_eval.tables.record import Fields, Row, Values, blocks_of, dig, dig_fields
from passk_eval.tables.rows import Table

_NAME = re.compile(r"samples_(.+)_(\d{4}-\d\d-\d\dT[\d.:-]*\d)")
_PROMPT_HASHES = ("chat_template_sha", "system_instruction_sha")
_OUTPUTS = ("model_outputs", "model_output")
_TASK, _PLACE = "task of Evalchemy", "place in the task"
_OUR_NAMES = {"GPQADiamond": "gpqa_diamond"}
_EVALCHEMY = Layout(
    id=("id", "unique_id", "question_id", _PLACE),
    benchmark=(_TASK,),
    problem=("problem", "question"),
    # GPQA's `answer` is the letter, and its `Correct Answer` the text.
    gold=("expected_answer", "answer", *roles.GOLD),
    extras=lambda _: {},
    response=_OUTPUTS,
    correct=("correctness",),
)


def is_lm_eval(row: Row) -> bool:
    return {"doc_id", "resps"} <= row.values.keys()


def open_lm_eval(table: Table, first: Row, options: Options) -> ResultFile:
    """`samples_<task>_<time>.jsonl`: a row for each problem and filter."""
    path = table.path
    name = _NAME.match(path.name)
    results = read_side_file(path.with_name(f"results_{name[2]}.json" if name else "results.json"))
    task = name[1] if name else _old_task(path, results)
    if task == UNNAMED_BENCHMARK:
        results = None
    layout = Layout(
        id=["doc_id"],
        benchmark=lambda _: task,
        problem=_problem,
        gold=_gold,
        prompt=_prompt,
        extras=_extras,
        response=_responses,
    )
    columns = Columns(layout, first, options)
    request = _request(first.values)
    if _scores_likelihoods(first.values, request):
        raise LeftOut(
            f"{path} is an lm-eval log-likelihood task: it holds no generated text, so it has no "
            "pass@k. Run a generate_until task, such as its generative or CoT variant."
        )
    return columns.file(
        table,
        lambda: blocks_of(_under_first_filter(table.rows())),
        format="lm-eval samples",
        tool="lm-eval",
        natural_ids=columns.columns["id"] != "doc_id",
        settings=sampling_settings(structured(request[1])) | _prompt_settings(results, task),
        model=_model(results),
    )


def _old_task(path: Path, results: Any) -> str:
    """Before 0.4.3, a file is called MODEL_ARGS_TASK.jsonl."""
    stem = path.name.partition(".jsonl")[0]
    fitting = [task for task in dig_fields(results, "configs") if stem.endswith(f"_{task}")]
    return max(fitting, key=len, default=UNNAMED_BENCHMARK)


def _model(results: Any) -> str | None:
    given = arguments(dig(results, "config", "model_args"))
    name = dig(results, "model_name") or dig(given, "pretrained")
    return model_name(name, dig(given, "revision"))


def _prompt_settings(results: Any, task: str) -> dict[str, Any]:
    """Runs with other prompts land in the same folder, under the same task."""
    if not isinstance(results, dict):
        return {}
    settings = {name: results[name] for name in _PROMPT_HASHES if name in results}
    shots = dig(results, "n-shot", task)
    return settings if shots is None else settings | {"num_fewshot": shots}


def _under_first_filter(rows: Iterator[Row]) -> Iterator[Row]:
    """Every filter repeats the same responses. In old versions, rows do not name theirs."""
    filters: dict[str, str] = {}
    for row in rows:
        id, name = as_id(row.values.get("doc_id")), as_text(row.values.get("filter"))
        if id not in filters or (name and name == filters[id]):
            filters[id] = name
            yield row


def _request(row: Fields) -> tuple[Any, Any]:
    """The prompt, and the generation arguments or the continuation whose likelihood is taken."""
    given = row.get("arguments")
    if isinstance(given, list) and given and isinstance(given[0], list):
        return (*given[0], None, None)[:2]  # type: ignore[return-value]
    return dig(given, "gen_args_0", "arg_0"), dig(given, "gen_args_0", "arg_1")


def _prompt(row: Fields) -> Any:
    """For a chat API, the messages are logged as JSON, in a list of one."""
    prompt = _request(row)[0]
    return prompt[0] if isinstance(prompt, list) and [*map(type, prompt)] == [str] else prompt


def _scores_likelihoods(row: Fields, request: tuple[Any, Any]) -> bool:
    prompt, second = request
    if prompt is not None and not isinstance(structured(second), dict):
        return True
    return not all(isinstance(text, str | None) for text in _responses(row))


def _responses(row: Fields) -> list[Any]:
    requests = row.get("resps")
    texts = requests[0] if isinstance(requests, list) and requests else []
    return texts if isinstance(texts, list) else [texts]


def _problem(row: Fields) -> Any:
    fields = {key.casefold(): text for key, text in dig_fields(row, "doc").items()}
    problem = next((fields[key] for key in roles.PROBLEM if fields.get(key)), None)
    return problem or bare_problem(user_text(structured(_prompt(row))))


def _extras(row: Fields) -> dict[str, Any]:
    """A document may carry choices that the prompt never showed; then the target is no letter."""
    doc = dig_fields(row, "doc")
    if not LETTER.fullmatch(as_text(_gold(row)).strip()):
        doc.pop("choices", None)
        doc.pop("options", None)
    return doc


def _gold(row: Fields) -> Any:
    target = row.get("target")
    # For MATH, the target has lost its spaces and unit words, even the "ft" of \left and \infty.
    solution = as_text(dig(row, "doc", "solution"))
    if dig(row, "doc", "level") and dig(row, "doc", "answer") == target and "\\boxed{" in solution:
        return solution
    # A list of acceptable answers is logged as Python prints it.
    listed = structured(target)
    if isinstance(listed, list) and listed and all(isinstance(item, str) for item in listed):
        return any_of(listed)
    return _letter_of_index(row, as_text(target).strip()) or target


def _letter_of_index(row: Fields, target: str) -> str | None:
    """A task with `doc_to_choice` logs the place of the right choice, from 0."""
    choices = dig(row, "doc", "choices") or dig(row, "doc", "options")
    if not isinstance(choices, list) or target not in map(str, range(min(len(choices), 10))):
        return None
    texts, prompt = [as_text(choice).strip() for choice in choices], as_text(_request(row)[0])
    shown = target not in texts and all(text in prompt for text in texts)
    return ascii_uppercase[int(target)] if shown else None


def is_evalchemy(row: Row) -> bool:
    results = _tasks(row).values()
    if "lm_eval_version" in row.values or "model_args" in dig_fields(row.values, "config"):
        return bool(results) and all(isinstance(result, dict) for result in results)
    return any(_examples(result) and not _has_verdicts(result) for result in results)


def open_evalchemy(table: Table, first: Row, options: Options) -> ResultFile:
    """`results_<time>.json`: under each task, its examples with the model's outputs.

    lm-eval's file of that name has the same layout, with the scores alone.
    """
    path, tasks = table.path, _tasks(first)
    bare = [task for task, result in tasks.items() if not _examples(result)]
    lost = [task for task in bare if not _is_kept_elsewhere(table, first, task)]
    said = f"{path} has only scores for {name_some(lost or bare, 50)}, and not the samples."
    if len(bare) == len(tasks):
        remedy = "lm-eval keeps them with --log_samples; Evalchemy keeps none for such tasks."
        kind = LeftOut if lost else NotResults
        raise kind(f"{said} {remedy}")
    if lost:
        table.note("left_out", f"Left out: {said}")
    for task, result in tasks.items():
        if _has_verdicts(result) and dig(result, "num_repeat") not in (None, 1):
            table.note(
                "left_out",
                f"Left out: of {result['num_repeat']} repetitions of {task}, Evalchemy keeps only "
                f"the last in {path}. Its own score is the mean of all.",
            )
    columns = Columns(_EVALCHEMY, next(_example_rows(path, first)), options)
    is_judged = any(map(_has_verdicts, tasks.values())) and not options.regrade
    return columns.file(
        table,
        lambda: blocks_of((each for row in table.rows() for each in _example_rows(path, row)), 16),
        one_row_each=True,
        format="Evalchemy results",
        tool="Evalchemy",
        verdicts=columns.verdicts or ("correctness" if is_judged else None),
        natural_ids=bool(options.id_column),
        settings=_prompt_settings(first.values, ""),
        model=_model(first.values),
    )


def _tasks(document: Row) -> dict[str, Any]:
    return dig_fields(document.values, "results")


def _is_kept_elsewhere(table: Table, document: Row, task: str) -> bool:
    """lm-eval writes a file of samples for each task, and also lists the groups of tasks."""
    if dig(document.values, "group_subtasks", task) or dig(document.values, "groups", task):
        return True
    name = re.compile(rf"_{re.escape(task)}(?:_\d{{4}}-.*)?\.jsonl")
    return any(name.search(path.name) for path in table.path.parent.glob("*.jsonl*"))


def _examples(result: Any) -> list[Any]:
    examples = dig(result, "examples")
    if type(examples) is not list or not examples:
        return []
    return examples if dig_fields(examples[0]).keys() & {*_OUTPUTS, "correctness"} else []


def _has_verdicts(result: Any) -> bool:
    return any("correctness" in example for example in _examples(result)[:1])


def _example_rows(path: object, document: Row) -> Iterator[Row]:
    for task, result in _tasks(document).items():
        for number, example in enumerate(_examples(result), 1):
            place = f"{path}, example {number} of {task}"
            if not isinstance(example, dict):
                raise PasskError(f"{place} is not an object, so the file is damaged.")
            values = Values(example | {_TASK: _OUR_NAMES.get(task, task)})
            # Its code tasks keep their verdicts in the problems' order, without ids or texts.
            if "correctness" in example:
                values[_PLACE] = f"row {number}"
            yield Row(place, values)
