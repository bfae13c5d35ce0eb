"""What a result file's problems ask for: their golds as a grader needs them, and which grader."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from passk_eval.errors import PasskError, name_some
from passk_eval.evaluation import UNNAMED_BENCHMARK
from passk_eval.grading.catalog import is_plugin
from passk_eval.grading.code.tests import COLUMNS, columns_in_gold, find_tests
from passk_eval.grading.grade import GRADERS_READ, OTHER_GOLDS
from passk_eval.options import Options
from passk_eval.problems.benchmark import Benchmark, Problem
from passk_eval.problems.catalog import BUILTINS, CODE_BENCHMARKS, SUITES, builtin_name
from passk_eval.problems.custom import instructions_in, own_tests, read_code, read_custom
from passk_eval.problems.loading import load_benchmarks
from passk_eval.problems.record import Record, read_gold
from passk_eval.problems.specs import parse_specs
from passk_eval.readers.advice import UnfitGold, how_to_give_golds, likely_columns
from passk_eval.readers.result_file import LETTER, FileSample, LeftOut
from passk_eval.tables.cells import as_text, spell_flag
from passk_eval.tables.record import Row

_PROSE = re.compile(r"[^\\\d]*[^\W\d_]{2}[^\\\d]*")
_LOST_VALUE = re.compile(r"#[A-Z/0]{3,}[!?]?|NaN|nan|[Nn]/[Aa]")
_CHECK = re.compile(r"^def check\((?!.*^check\()", re.MULTILINE | re.DOTALL)
_LONGEST_ANSWER = 300
_MANY = 10
_builtin_name = lru_cache(maxsize=1024)(builtin_name)


@dataclass(frozen=True, slots=True)
class AnswerKey:
    gold: str
    details: Mapping[str, Any] = field(default_factory=dict)
    grader: str | None = None
    """The grader that this problem's shape calls for."""
    fault: str | None = None
    """Why it cannot be graded."""


def shown_gold(sample: FileSample) -> str:
    """The gold of a problem that has its own verdicts; it is only shown and compared."""
    gold = _single_gold(sample.gold)
    if gold is None:
        return as_text(list(sample.gold))
    if "####" not in gold and "\\boxed" not in gold:
        return gold
    try:
        return read_gold(_record(sample, gold))
    except PasskError:
        return gold


def read_answer_key(sample: FileSample, options: Options) -> AnswerKey:
    """Reads a gold as `-b FILE` would, so that the same response gets the same verdict."""
    name = sample.benchmark
    grader = options.graders.get(name) or options.grader_for(_builtin_name(name))
    return _code_key(sample, grader, options) or _read_key(sample, plug_in=is_plugin(grader))


def needs_gold(first: Row, options: Options) -> bool:
    """Whether a plain file with this first row can be graded only against a column of golds."""
    graders = options.graders.values()
    if "python" in graders or any(map(is_plugin, graders)) or _code_benchmarks(options):
        return False
    return "instruction_id_list" not in first.values and not find_tests(first.values)


def _code_benchmarks(options: Options) -> tuple[str, ...]:
    """The -b values whose tests serve responses that come without any."""
    if "python" in options.graders.values():
        return tuple(x for x in options.benchmarks if _is_code(x) or parse_specs([x])[0].is_file)
    return tuple(filter(_is_code, options.benchmarks))


def _is_code(value: str) -> bool:
    return all(spec.named and spec.name in CODE_BENCHMARKS for spec in parse_specs([value]))


def _code_key(sample: FileSample, grader: str | None, options: Options) -> AnswerKey | None:
    """From the row's own tests, else from those that a benchmark has under its id."""
    named = _builtin_name(sample.benchmark)
    if grader not in (None, "python"):
        return None
    if find_tests(sample.extras):
        record = _record(sample, shown_gold(sample))
        if grader or own_tests(record):
            builtin = BUILTINS[named] if named in SUITES["code"] else None
            problem = builtin.read(record) if builtin else read_code(record, id=sample.id)
            return AnswerKey("", problem.details, "python")
    values = _code_benchmarks(options)
    if not values and named in SUITES["code"]:
        values = (named,)
    found = []
    # Rows that have their days are left out by those, and until then need their tests.
    has_day = values and ".." in (options.subset or "") and "contest_date" in sample.extras
    for benchmark, problems in _problems_by_id(values, None if has_day else options.subset):
        held = problems.get(sample.id) or problems.get(sample.id.rpartition("/")[2])
        is_meant = benchmark.name in (named, sample.benchmark)
        if held and (is_meant or sample.benchmark == UNNAMED_BENCHMARK):
            found.append((benchmark.name, held))
    if len(found) == 1:
        return AnswerKey("", {"starter_code": found[0][1].text, **found[0][1].details}, "python")
    if found:
        fault = f"is in {name_some(name for name, _ in found)}. Name one of them with -b."
    elif named in CODE_BENCHMARKS and not values:
        # Its tests are too large to be fetched unasked.
        fault = f"has no tests. Add -b {named} to download them, or -b {named}=FILE."
    elif (grader and not columns_in_gold(sample.gold)) or (values and not sample.gold):
        fault = (
            "has no tests. Give each row `test` and `entry_point`, a `test_list`, or `inputs` and "
            "`outputs`; or name a benchmark that has its id, as in -b humaneval."
        )
    else:
        return None
    return AnswerKey("", fault=f"{sample.place}: problem {sample.id} {fault}")


def _problems_by_id(
    values: tuple[str, ...], subset: str | None
) -> list[tuple[Benchmark, dict[str, Problem]]]:
    if not values:
        return []
    places = [Path(spec.location or "") for spec in parse_specs(values) if spec.is_file]
    return _loaded(
        values, subset, tuple((path.resolve(), path.stat().st_mtime_ns) for path in places)
    )


@lru_cache(maxsize=4)
def _loaded(
    values: tuple[str, ...], subset: str | None, _: object
) -> list[tuple[Benchmark, dict[str, Problem]]]:
    """The last argument changes when a file does."""
    benchmarks = load_benchmarks(values, Options(subset=subset), needs_gold=False)
    return [(each, {problem.id: problem for problem in each.problems}) for each in benchmarks]


def _read_key(sample: FileSample, *, plug_in: bool) -> AnswerKey:
    """A plug-in gets the gold as the file has it, and all other columns as details."""
    if isinstance(sample.gold, UnfitGold):
        return AnswerKey(str(sample.gold), fault=sample.gold.fault)
    instructions = None if plug_in else instructions_in(sample.gold)
    if instructions:
        extras = {**sample.extras, **instructions}
        sample = replace(sample, gold="", find_extras=lambda _: extras)
    gold = _single_gold(sample.gold)
    if gold is None and not plug_in:
        golds = filter(None, dict.fromkeys(as_text(each).strip() for each in sample.gold))
        keys = [_read_key(replace(sample, gold=each), plug_in=False) for each in golds]
        best, *others = sorted(
            keys, key=lambda key: (bool(key.fault), not is_mathematics(key.gold))
        )
        listed = [key.gold for key in others if not key.fault]
        return replace(best, details={**best.details, OTHER_GOLDS: listed})
    if _LOST_VALUE.fullmatch(gold or "") and not plug_in:
        return AnswerKey("", fault=f"{sample.place}: the gold is {gold}, a lost value. Fill it in.")
    record = _record(sample, shown_gold(sample) if gold is None else gold)
    builtin = BUILTINS.get(_builtin_name(sample.benchmark) or "")
    try:
        if builtin and builtin.protocol.grader == "math" and not plug_in:
            problem, grader = builtin.read(record), builtin.protocol.grader
        else:
            problem, protocol = read_custom(record, needs_gold=not plug_in, already_asked=True)
            grader = protocol.grader
    except PasskError as error:
        return AnswerKey(gold or "", fault=str(error))
    if grader == "python" and _CHECK.search(gold or "") and not plug_in:
        tests = find_tests(columns_in_gold(gold) | dict(problem.details))
        if tests and not tests.entry_point:
            fault = f"{sample.place}: the tests in the gold name no function. Add `entry_point`."
            return AnswerKey(gold or "", fault=fault)
    if not plug_in:
        read = COLUMNS if grader == "python" else GRADERS_READ
        details = {key: problem.details[key] for key in read if key in problem.details}
        return AnswerKey(problem.gold, details, grader)
    return AnswerKey(gold if gold and grader == "math" else problem.gold, problem.details, grader)


def choose_grader(
    label: str,
    benchmark: str,
    keys: Sequence[AnswerKey],
    first: Row,
    options: Options,
    *,
    from_tool: bool,
) -> str:
    """People write plain files for our graders, but a tool's task may be about anything."""
    named = options.grader_for(benchmark)
    faults = list(filter(None, (key.fault for key in keys)))
    graders = {key.grader for key in keys}
    builtin = BUILTINS.get(_builtin_name(benchmark) or "")
    if faults and (named or not from_tool):
        raise PasskError(faults[0])
    if named:
        return named
    if not faults and graders in ({"ifeval"}, {"multiple-choice"}, {"python"}):
        return keys[0].grader or ""
    if not faults and all(LETTER.fullmatch(key.gold) for key in keys):
        return "multiple-choice"
    odd = [key.gold for key in keys if not is_mathematics(key.gold)]
    if builtin:
        fits = builtin.protocol.grader == "math"
    else:
        # A task that scores by code of its own fills the gold with a 0.
        is_filler = len(keys) >= _MANY and len({key.gold for key in keys}) == 1
        fits = not from_tool or (2 * len(odd) <= len(keys) and not is_filler)
    if fits and not faults:
        return "math"
    if faults and _builtin_name(benchmark) in CODE_BENCHMARKS:
        raise LeftOut(faults[0])
    has_golds = any(key.gold for key in keys)
    if not has_golds:
        cause = "it holds no gold answers"
    else:
        cause = faults[0] if faults else f"its golds are like {[*odd, keys[0].gold][0][:60]!r}"
    where = label if benchmark == UNNAMED_BENCHMARK else f"{benchmark} in {label}"
    remedies = ["Pass --grader FILE.py:FUNCTION"]
    verdicts = likely_columns("correct", first)
    if verdicts and options.regrade:
        remedies.append("use its own verdicts, with `score` and without --regrade")
    elif verdicts:
        remedies.append(f"use its own verdicts with {spell_flag('correct', verdicts[0])}")
    if not has_golds:
        remedies.append(how_to_give_golds(first))
    raise LeftOut(
        f"none of our graders (math, multiple choice, IFEval, Python) fits {where}: "
        f"{cause.rstrip('.')}. {', or '.join(remedies)}."
    )


def _single_gold(gold: Any) -> str | None:
    """`None` if there are several, of which any is right."""
    if isinstance(gold, tuple):
        golds = {as_text(each).strip() for each in gold}
        return None if len(golds) > 1 else next(iter(golds), "")
    return as_text(gold[0] if isinstance(gold, list) and len(gold) == 1 else gold).strip()


def _record(sample: FileSample, gold: str) -> Record:
    # A gold in a column of this name is taken out of its box.
    column = "solution" if "\\boxed" in gold else "gold"
    own = {"id": sample.id, "problem": "-", column: gold}
    extras = {name: value for name, value in sample.extras.items() if name.casefold() not in own}
    chosen = {"id": "id", "problem": "problem", "gold": column}
    return Record(Row(sample.place, extras | own), 0, chosen)


def is_mathematics(gold: str) -> bool:
    if len(gold) > _LONGEST_ANSWER or re.search(r"\b(?:assert|def|return) ", gold):
        return False
    return not _PROSE.fullmatch(gold) or not re.search(r"[^\W\d_]{3}|\A[Nn]o\Z", gold)
