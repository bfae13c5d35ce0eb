"""The built-in benchmarks: where each comes from, how its rows are read, and its other names."""

import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from passk_eval.problems.benchmark import (
    CONTEST,
    FUNCTION,
    INSTRUCTIONS,
    MATH_SYSTEM_PROMPT,
    MULTIPLE_CHOICE,
    Benchmark,
    Problem,
    Protocol,
)
from passk_eval.problems.custom import read_code, read_gpqa, read_ifeval, read_livecodebench
from passk_eval.problems.record import Record, content_id, is_blank, read_gold, read_problem
from passk_eval.tables.cells import as_text, plain_name
from passk_eval.tables.paths import structured

_PLUS_LIMITS = {"cpu_seconds": 60, "memory_mb": 2048}
_EVALPLUS = "Liu et al. 2023, arXiv:2305.01210"


@dataclass(frozen=True, kw_only=True)
class Builtin:
    name: str
    about: str
    citation: str
    hub_id: str
    subset: str | None = None
    other_subsets: tuple[str, ...] = ()
    """What `--subset` may choose instead."""
    split: str = "test"
    sizes: tuple[int, ...] = ()
    """The problem counts of its published editions, the usual one first."""
    protocol: Protocol = field(default_factory=Protocol)
    read: Callable[[Record], Problem]
    private: bool = False
    """Its authors ask that the questions are not republished."""


def _read_aime(record: Record) -> Problem:
    id = record.id()
    # NeMo-Skills' copy says aime25-7 where the hub says 7.
    return read_problem(record, id=id and re.sub(r"^aime25-", "", id), gold=read_gold(record))


def _read_amc(record: Record) -> Problem:
    # The answers are integers, which some copies store as 27.0.
    return read_problem(record, id=record.id(), gold=re.sub(r"\.0$", "", read_gold(record)))


def _read_math500(record: Record) -> Problem:
    return read_problem(record, id=record.id("unique_id"), gold=read_gold(record))


def _read_minerva(record: Record) -> Problem:
    # The gold is the box in `solution`. Many are physical values rounded to 2 or 3 digits.
    id = record.id_or_row_number()
    return read_problem(
        record, id=id, gold=_undelimited(read_gold(record)), relative_tolerance=0.01
    )


def _read_olympiad(record: Record) -> Problem:
    details: dict[str, object] = {}
    if record.is_true("is_multiple_answer"):
        details["multiple_answers"] = True
    unit, tolerance = record.get("unit"), record.tolerance("error")
    if not is_blank(unit):
        details["unit"] = _undelimited(as_text(unit))
    if tolerance is not None:
        details["absolute_tolerance"] = tolerance
    gold = _undelimited(read_gold(record)).removesuffix(".")
    return read_problem(record, id=record.id(), gold=gold, **details)


def _undelimited(latex: str) -> str:
    """Drop the `$` signs, which these data sets scatter through a gold and do not always pair."""
    return re.sub(r"(?<!\\)\$", "", latex).strip()


def _read_gsm8k(record: Record) -> Problem:
    # The gold follows "#### ", with thousands commas.
    gold = read_gold(record).replace(",", "")
    return read_problem(record, id=record.id_or_row_number(), gold=gold)


def _read_contest(record: Record) -> Problem:
    id = record.id_or_row_number("problem_idx", first=1)
    problem = read_problem(record, id=id, gold=read_gold(record))
    # Some copies end each problem with the instruction that the system prompt gives.
    return replace(problem, text=problem.text.strip().removesuffix(MATH_SYSTEM_PROMPT).strip())


def _read_synlogic(record: Record) -> Problem:
    # The verifiers work from `extra_info`; the gold is only shown, and some puzzles have none.
    gold = as_text(
        record.get("extra_info.game_data_str.answer") or record.get("extra_info.original_answer")
    )
    task, extra = as_text(record.need("data_source")), structured(record.need("extra_info"))
    problem = read_problem(record, id=None, gold=gold, data_source=task, extra_info=extra)
    # One puzzle can be listed twice, with different solutions.
    return replace(problem, id=f"{task}-{content_id(problem.id + gold)}")


def _read_humaneval(record: Record) -> Problem:
    return read_code(record, id=record.id("task_id"), trusted=True)


def _read_humaneval_plus(record: Record) -> Problem:
    # The published test of HumanEval/32 unpacks a number, and so fails every program.
    test = as_text(record.need("test")).replace(
        "_poly(*candidate(*inp), inp) <=", "abs(_poly(inp[0], candidate(*inp))) <="
    )
    return read_code(record, id=record.id("task_id"), trusted=True, test=test, **_PLUS_LIMITS)


def _read_mbpp(record: Record, **details: Any) -> Problem:
    id = record.id("task_id")
    # Copies say Mbpp/2 or MbppEval/2 where the hub says 2.
    return read_code(record, id=id and id.rpartition("/")[2], trusted=True, **details)


def _read_mbpp_plus(record: Record) -> Problem:
    # Three of the published tests work out whether the result is right, and never assert it.
    line = "exact_match = exp == (out is not None)"
    test = as_text(record.get("test"))
    if line in test and "assert exact_match" not in test:
        record.put("test", test.replace(line, f"{line}\n    assert exact_match"))
    return _read_mbpp(record, **_PLUS_LIMITS)


def _from_matharena(name: str, about: str, hub_name: str, size: int = 30) -> Builtin:
    return Builtin(
        name=name,
        about=about,
        citation="MathArena: Balunović et al. 2025, arXiv:2505.23281",
        hub_id=f"MathArena/{hub_name}",
        split="train",
        sizes=(size,),
        read=_read_contest,
    )


_MATH = (
    Builtin(
        name="aime24",
        about="AIME I and II of 2024",
        citation="Mathematical Association of America, 2024",
        hub_id="HuggingFaceH4/aime_2024",
        split="train",
        sizes=(30,),
        read=_read_aime,
    ),
    Builtin(
        name="aime25",
        about="AIME I and II of 2025",
        citation="Mathematical Association of America, 2025",
        hub_id="math-ai/aime25",
        sizes=(30,),
        read=_read_aime,
    ),
    Builtin(
        name="amc23",
        about="AMC 12 of 2023, without the options",
        citation="Mathematical Association of America, 2023",
        hub_id="knoveleng/AMC-23",
        split="train",
        sizes=(40,),
        read=_read_amc,
    ),
    Builtin(
        name="math500",
        about="500 problems of MATH's test set",
        citation="Hendrycks et al. 2021, arXiv:2103.03874; Lightman et al. 2023, arXiv:2305.20050",
        hub_id="HuggingFaceH4/MATH-500",
        sizes=(500,),
        read=_read_math500,
    ),
    Builtin(
        name="minerva",
        about="Undergraduate science, from MIT OCW",
        citation="Lewkowycz et al. 2022, arXiv:2206.14858",
        hub_id="knoveleng/Minerva-Math",
        split="train",
        sizes=(272,),
        read=_read_minerva,
    ),
    Builtin(
        name="olympiad",
        about="OlympiadBench: English text-only math",
        citation="He et al. 2024, arXiv:2402.14008",
        hub_id="Hothan/OlympiadBench",
        subset="OE_TO_maths_en_COMP",
        split="train",
        sizes=(675, 674),
        read=_read_olympiad,
    ),
)
_GSM8K = Builtin(
    name="gsm8k",
    about="Grade-school word problems",
    citation="Cobbe et al. 2021, arXiv:2110.14168",
    hub_id="openai/gsm8k",
    subset="main",
    sizes=(1319,),
    read=_read_gsm8k,
)
_OOD = (
    Builtin(
        name="gpqa",
        about="GPQA Diamond: graduate science (gated)",
        citation="Rein et al. 2023, arXiv:2311.12022",
        hub_id="Idavidrein/gpqa",
        subset="gpqa_diamond",
        split="train",
        sizes=(198,),
        protocol=MULTIPLE_CHOICE,
        read=read_gpqa,
        private=True,
    ),
    Builtin(
        name="ifeval",
        about="Instructions that code can check",
        citation="Zhou et al. 2023, arXiv:2311.07911",
        hub_id="google/IFEval",
        split="train",
        sizes=(541,),
        protocol=INSTRUCTIONS,
        read=read_ifeval,
    ),
    Builtin(
        name="synlogic",
        about="Logic puzzles; needs a plug-in grader",
        citation="Liu et al. 2025, arXiv:2505.19641",
        hub_id="MiniMaxAI/SynLogic",
        subset="easy",
        other_subsets=("hard",),
        split="validation",
        protocol=Protocol(system_prompt="", grader=""),
        read=_read_synlogic,
    ),
)
_CONTESTS = (
    _from_matharena("aime26", "AIME I and II of 2026", "aime_2026"),
    _from_matharena("hmmt25-feb", "HMMT of February 2025", "hmmt_feb_2025"),
    _from_matharena("hmmt25-nov", "HMMT of November 2025", "hmmt_nov_2025"),
    _from_matharena("hmmt26-feb", "HMMT of February 2026", "hmmt_feb_2026", 33),
    _from_matharena("brumo25", "Brown University Math Olympiad of 2025", "brumo_2025"),
    Builtin(
        name="beyondaime",
        about="Rewritten problems, harder than AIME",
        citation="ByteDance Seed 2025, arXiv:2504.13914",
        hub_id="ByteDance-Seed/BeyondAIME",
        sizes=(100,),
        read=_read_contest,
    ),
)
_CODE = (
    Builtin(
        name="humaneval",
        about="Python functions, from their docstrings",
        citation="Chen et al. 2021, arXiv:2107.03374",
        hub_id="openai/openai_humaneval",
        sizes=(164,),
        protocol=FUNCTION,
        read=_read_humaneval,
    ),
    Builtin(
        name="humaneval-plus",
        about="HumanEval with many more tests",
        citation=_EVALPLUS,
        hub_id="evalplus/humanevalplus",
        sizes=(164,),
        protocol=FUNCTION,
        read=_read_humaneval_plus,
    ),
    Builtin(
        name="mbpp",
        about="Short Python functions, from a sentence",
        citation="Austin et al. 2021, arXiv:2108.07732",
        hub_id="google-research-datasets/mbpp",
        subset="full",
        other_subsets=("sanitized",),
        sizes=(500, 257, 427, 974),
        protocol=FUNCTION,
        read=_read_mbpp,
    ),
    Builtin(
        name="mbpp-plus",
        about="MBPP's sound problems, with more tests",
        citation=_EVALPLUS,
        hub_id="evalplus/mbppplus",
        sizes=(378,),
        protocol=FUNCTION,
        read=_read_mbpp_plus,
    ),
)
LIVECODEBENCH = Builtin(
    name="livecodebench",
    about="Recent programming contests, by date",
    citation="Jain et al. 2024, arXiv:2403.07974",
    hub_id="livecodebench/code_generation_lite@0fe84c3912ea0c4d4a78037083943e8f0c4dd505",
    subset="release_v6",
    other_subsets=tuple(f"release_v{number}" for number in range(1, 6)),
    sizes=(1055, 400, 511, 612, 713, 880, 175),
    protocol=CONTEST,
    read=read_livecodebench,
)
_SUITES = {"math": _MATH, "ood": _OOD, "contests": _CONTESTS, "code": _CODE}

BUILTINS = {
    builtin.name: builtin for builtin in (*_MATH, _GSM8K, *_OOD, *_CONTESTS, *_CODE, LIVECODEBENCH)
}
SUITES = {suite: tuple(each.name for each in members) for suite, members in _SUITES.items()}
CODE_BENCHMARKS = (*SUITES["code"], LIVECODEBENCH.name)
ARITHMETIC = "arithmetic"
"""The one built-in that is generated, not read."""

_SPELLINGS = {
    "aime24": r"aime_?(20)?24(_avg|_gpassk)?",
    "aime25": r"aime_?(20)?25(_avg|_gpassk)?",
    "aime26": r"aime_?(20)?26",
    "hmmt25-feb": r"hmmt_?(feb_?(20)?25|(20)?25(_?feb)?)",
    "hmmt25-nov": r"hmmt_?(nov_?(20)?25|(20)?25_?nov)",
    "hmmt26-feb": r"hmmt_?(feb_?(20)?26|(20)?26(_?feb)?)",
    "brumo25": r"brumo_?(20)?25",
    "beyondaime": r"beyond_?aime",
    "humaneval": r"(openai_)?human_?eval",
    "humaneval-plus": r"human_?eval_?(plus|\+)",
    "mbpp": r"mbpp",
    "mbpp-plus": r"mbpp_?(plus|\+)",
    "livecodebench": r"live_?code_?bench",
    "amc23": r"amc_?(20)?23",
    "math500": r"(hendrycks_|minerva_)?math_?500",
    "minerva": r"minerva(_?math)?",
    "olympiad": r"olympiad(_?bench)?",
    "gsm8k": r"gsm_?8k(_cot\w*|_llama)?",
    "gpqa": r"gpqa(_diamond\w*)?",
    "ifeval": r"(leaderboard_)?ifeval",
    "synlogic": r"synlogic",
    "arithmetic": r"arithmetic",
}


def builtin_name(task: str) -> str | None:
    """The built-in that "HuggingFaceH4/aime_2024", "gpqa:diamond" or "gsm8k|5" stands for."""
    name = plain_name(task.rpartition("/")[2].partition("|")[0].replace(":", "_"))
    return next((ours for ours, theirs in _SPELLINGS.items() if re.fullmatch(theirs, name)), None)


def is_private(benchmark: str) -> bool:
    """Whether its questions must stay out of reports. Other tools vary the name: gpqa_diamond."""
    return any(b.private and b.name in benchmark.casefold() for b in BUILTINS.values())


def arithmetic(limit: int | None = None) -> Benchmark:
    """Two-digit addition, which even a 135M model partly solves."""
    protocol = Protocol(
        system_prompt="",
        prompt_template="21 + 35 = 56\n48 + 16 = 64\n{problem} =",
        chat=False,
        stop=("\n",),
        # A space, three digits and the newline, on tokenizers that split every digit.
        max_tokens=5,
    )
    problems = []
    for number in range(12):
        # A hash, unlike a random generator, gives the same problems on every version of Python.
        digest = hashlib.sha256(f"arithmetic {number}".encode()).digest()
        a, b = (10 + int.from_bytes(digest[start : start + 8]) % 90 for start in (0, 8))
        problems.append(Problem(id=str(number), text=f"{a} + {b}", gold=str(a + b)))
    kept = problems[:limit]
    return Benchmark(ARITHMETIC, tuple(kept), protocol, whole=kept == problems)
