"""lm-eval's `samples_<task>_<time>.jsonl`: a row for each problem and filter."""

import re
from collections.abc import Iterator
from pathlib import Path
from string import ascii_uppercase
from typing import Any

from passk_eval.evaluation import UNNAMED_BENCHMARK
from passk_eval.options import Options
from passk_eval.readers.columns import Columns, Layout
from passk_eval.readers.result_file import LETTER, LeftOut, ResultFile, Values
from passk_eval.readers.settings import arguments, model_name, read_side_file, sampling_settings
from passk_eval.tables.cells import as_id, as_text
from passk_eval.tables.messages import bare_problem, user_text
from passk_eval.tables.paths import structured
from passk_eval.tables.record import Row, blocks_of, dig, dig_fields
from passk_eval.tables.roles import PROBLEM
from passk_eval.tables.rows import Table

_NAME = re.compile(r"samples_(.+)_(\d{4}-\d\d-\d\dT[\d.:-]*\d)")
_PROMPT_HASHES = ("chat_template_sha", "system_instruction_sha")


def matches(row: Row) -> bool:
    return {"doc_id", "resps"} <= row.values.keys()


def open_file(table: Table, first: Row, options: Options) -> ResultFile:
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
        settings=sampling_settings(structured(request[1])) | prompt_settings(results, task),
        model=model_of(results),
    )


def _old_task(path: Path, results: Any) -> str:
    """Before 0.4.3, a file is called MODEL_ARGS_TASK.jsonl."""
    stem = path.name.partition(".jsonl")[0]
    fitting = [task for task in dig_fields(results, "configs") if stem.endswith(f"_{task}")]
    return max(fitting, key=len, default=UNNAMED_BENCHMARK)


def model_of(results: Any) -> str | None:
    given = arguments(dig(results, "config", "model_args"))
    name = dig(results, "model_name") or dig(given, "pretrained")
    return model_name(name, dig(given, "revision"))


def prompt_settings(results: Any, task: str) -> dict[str, Any]:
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


def _request(row: Values) -> tuple[Any, Any]:
    """The prompt, and the generation arguments or the continuation whose likelihood is taken."""
    given = row.get("arguments")
    if isinstance(given, list) and given and isinstance(given[0], list):
        return (*given[0], None, None)[:2]  # type: ignore[return-value]
    return dig(given, "gen_args_0", "arg_0"), dig(given, "gen_args_0", "arg_1")


def _prompt(row: Values) -> Any:
    """For a chat API, the messages are logged as JSON, in a list of one."""
    prompt = _request(row)[0]
    return prompt[0] if isinstance(prompt, list) and [*map(type, prompt)] == [str] else prompt


def _scores_likelihoods(row: Values, request: tuple[Any, Any]) -> bool:
    prompt, second = request
    if prompt is not None and not isinstance(structured(second), dict):
        return True
    return not all(isinstance(text, str | None) for text in _responses(row))


def _responses(row: Values) -> list[Any]:
    requests = row.get("resps")
    texts = requests[0] if isinstance(requests, list) and requests else []
    return texts if isinstance(texts, list) else [texts]


def _problem(row: Values) -> Any:
    fields = {key.casefold(): text for key, text in dig_fields(row, "doc").items()}
    problem = next((fields[key] for key in PROBLEM if fields.get(key)), None)
    return problem or bare_problem(user_text(structured(_prompt(row))))


def _extras(row: Values) -> dict[str, Any]:
    """A document may carry choices that the prompt never showed; then the target is no letter."""
    doc = dig_fields(row, "doc")
    if not LETTER.fullmatch(as_text(_gold(row)).strip()):
        doc.pop("choices", None)
        doc.pop("options", None)
    return doc


def _gold(row: Values) -> Any:
    target = row.get("target")
    # For MATH, the target has lost its spaces and unit words, even the "ft" of \left and \infty.
    solution = as_text(dig(row, "doc", "solution"))
    if dig(row, "doc", "level") and dig(row, "doc", "answer") == target and "\\boxed{" in solution:
        return solution
    # A list of acceptable answers is logged as Python prints it.
    listed = structured(target)
    if isinstance(listed, list) and listed and all(isinstance(item, str) for item in listed):
        return tuple(listed)
    return _letter_of_index(row, as_text(target).strip()) or target


def _letter_of_index(row: Values, target: str) -> str | None:
    """A task with `doc_to_choice` logs the place of the right choice, from 0."""
    choices = dig(row, "doc", "choices") or dig(row, "doc", "options")
    if not isinstance(choices, list) or target not in map(str, range(min(len(choices), 10))):
        return None
    texts, prompt = [as_text(choice).strip() for choice in choices], as_text(_request(row)[0])
    shown = target not in texts and all(text in prompt for text in texts)
    return ascii_uppercase[int(target)] if shown else None
