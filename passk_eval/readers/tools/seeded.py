"""Tools that write a folder for each benchmark and a file for each seed: NeMo-Skills and
Qwen2.5-Math."""

import re
from dataclasses import replace
from functools import partial
from typing import Any

from passk_eval.options import Options
from passk_eval.readers.columns import Columns, Layout
from passk_eval.readers.plain import logged_prompt
from passk_eval.readers.result_file import LeftOut, ResultFile
from passk_eval.tables.cells import as_text, as_verdict
from passk_eval.tables.record import Fields, Row
from passk_eval.tables.roles import ID
from passk_eval.tables.rows import Table

_NEMO_SEED = re.compile(r"-rs(\d+)")
_JUDGEMENT = re.compile(r"judge?ment\**\s*:\W{0,8}(yes|no)\b", re.IGNORECASE)
_NEMO_SKILLS = Layout(
    id=("id", "task_id"),
    benchmark=("benchmark",),
    problem=("problem", "question", "prompt"),
    gold=("expected_answer",),
    prompt=logged_prompt,
    response=("generation",),
    # Older versions and EvalPlus say is_correct; IFEval and LiveCodeBench have their own names.
    correct=(
        *("symbolic_correct", "is_correct", "strict_eval.follow_all_instructions"),
        *("graded_list.0", "judgement"),
    ),
    answer=("predicted_answer",),
    finish_reason=("finish_reason",),
    tokens=("num_generated_tokens",),
)
_JUDGE_UNUSED = (
    "NeMo-Skills' output also has a judge's verdicts, which are not used. For those, pass "
    "--correct-column judgement."
)
_BESIDE_GENERATION = ("expected_answer", "strict_eval", "is_correct-plus", "graded_list")
_QWEN_NAME = re.compile(r"_seed(\d+)_t(\d+(?:\.\d+)?(?:e-\d\d)?)")
_PROMPT_TYPE = re.compile(r"[^_]+_(.+)_-?\d+_seed")
_QWEN_MATH = Layout(
    id=("idx",),
    benchmark=("benchmark",),
    problem=("question",),
    gold=("gt",),
    prompt=lambda row: row.get("prompt"),
    response=("code",),
    correct=("score",),
    answer=("pred",),
    finish_reason=("finish_reason",),
)


def is_nemo_skills(row: Row) -> bool:
    names = row.values.keys()
    if "symbolic_correct" in names or "_async_position" in names:
        return True
    if {"predicted_answer", "expected_answer", "is_correct"} <= names and names.isdisjoint(ID):
        return True
    is_task = not names.isdisjoint(_BESIDE_GENERATION)
    return "generation" in names and is_task and "correct" not in names


def open_nemo_skills(table: Table, first: Row, options: Options) -> ResultFile:
    """`output-rs<seed>.jsonl`: one sample of every problem, in the same order."""
    path = table.path
    if "-async" in path.name or "_async_position" in first.values:
        raise LeftOut(
            f"{path} is unfinished: NeMo-Skills fills it as samples end, and short answers end "
            "first. Let the job finish."
        )
    if re.search(r"_chunk_\d+", path.name):
        raise LeftOut(f"{path} is a chunk that NeMo-Skills has yet to merge. Let the job finish.")
    layout = replace(_NEMO_SKILLS, as_verdict=partial(_judged, table))
    columns = Columns(layout, first, options)
    if columns.verdicts == "judgement":
        columns = Columns(replace(layout, finish_reason=_finish_of_judged), first, options)
    if "judgement" in first.values and columns.verdicts not in (None, "judgement"):
        table.note("judge_unused", _JUDGE_UNUSED)
    seed = _NEMO_SEED.search(path.name)
    # A file that someone has joined by hand holds each problem many times.
    aligned = bool(seed) or columns.columns.keys().isdisjoint(("id", "problem"))
    return columns.file(
        table,
        one_row_each=aligned,
        format="NeMo-Skills output",
        tool="NeMo-Skills",
        natural_ids="id" in columns.columns or "problem" not in columns.columns,
        seed=seed[1] if seed else None,
        named_by_folder=not table.in_memory,
        aligned=aligned,
    )


def _finish_of_judged(row: Fields) -> Any:
    """A sample without a ruling counts as blank, so a gate tests whether a pass rests on those."""
    reply = row.get("judgement")
    if as_verdict(reply) is None and not _JUDGEMENT.search(as_text(reply)):
        return "no_judgement"
    return row.get("finish_reason")


def _judged(table: Table, cell: Any) -> bool | None:
    """As NeMo-Skills reads a judge's reply: the first ruling counts, and none means wrong."""
    verdict = as_verdict(cell)
    if verdict is not None or not isinstance(cell, str) or len(cell.split()) < 2:
        return verdict
    ruling = _JUDGEMENT.search(cell)
    if ruling:
        return ruling[1].casefold() == "yes"
    table.note(
        "no_judgement",
        f"In {table.path.parent}, some of the judge's replies say neither yes nor no. They "
        "count as wrong, as in NeMo-Skills; --regrade uses our grader.",
    )
    return False


def is_qwen_math(row: Row) -> bool:
    names = row.values.keys()
    return {"idx", "gt"} <= names and not names.isdisjoint(("code", "score"))


def open_qwen_math(table: Table, first: Row, options: Options) -> ResultFile:
    """`test_..._seed<s>_t<temperature>_....jsonl`, which limit-of-RLVR writes too."""
    path = table.path
    columns = Columns(_QWEN_MATH, first, options)
    name = _QWEN_NAME.search(path.name)
    settings: dict[str, object] = {"temperature": float(name[2])} if name else {}
    prompt = _PROMPT_TYPE.match(path.name)
    if prompt:
        settings["prompt_type"] = prompt[1]
    return columns.file(
        table,
        format="Qwen2.5-Math output",
        tool="Qwen2.5-Math",
        natural_ids=columns.columns["id"] != "idx" or "problem" not in columns.columns,
        settings=settings,
        seed=name[1] if name else None,
        named_by_folder=not table.in_memory,
    )
