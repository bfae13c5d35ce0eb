"""Whether both sides were given the same problems, all of them, with weights that were chosen."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from passk_eval import conditions
from passk_eval.checks.pairing import Lineup, PairedOutline, Pairing, gold_key, words
from passk_eval.criteria import waiver_name
from passk_eval.digest import digest
from passk_eval.errors import name_some
from passk_eval.evaluation import BenchmarkCounts, BenchmarkOutline
from passk_eval.notices import Finding, Notice
from passk_eval.problems.catalog import builtin_name
from passk_eval.selection import counts_of, percent, spoken
from passk_eval.stats.dependence import CLEAR_Z_OF_ONE, kept_score_higher
from passk_eval.stats.estimators import Floats
from passk_eval.tables.messages import bare_problem

Digests = Mapping[str, Any]

NOT_THE_CHECKPOINT = "The change may come from that rather than from the checkpoint."
WAIVERS = {"text": "problem-texts", "prompt": "problem-prompts", "gold": "golds"}
_OPTIONS = re.compile(r"\n(?:\n[A-Z]\) [^\n]*)+\Z")


def problem_notices(lineup: Lineup) -> Iterator[Notice]:
    yield from lineup.notices
    yield from _left_out(lineup)
    if isinstance(lineup, Pairing):
        yield from _chosen_by_outcome(lineup)
    for pair in lineup.benchmarks:
        yield from _differences(pair, lineup.labels)


def _left_out(lineup: Lineup) -> Iterator[Notice]:
    """How much of each side --common drops, and how that scored."""
    size = sum(len(pair.base.ids) for pair in lineup.benchmarks)
    parts = []
    for side, kept in lineup.sides:
        total = sum(len(each.ids) for each in side.benchmarks)
        dropped = total - size
        if not dropped:
            continue
        part = f"{dropped:,} of the {total:,} problems of {side.label} ({percent(dropped / total)})"
        if isinstance(kept[0], BenchmarkCounts):
            shared = _rates(kept)
            rate = max(0.0, _rates(side.benchmarks).sum() - shared.sum()) / dropped
            part += f", with pass@1 {100 * rate:.1f} against {100 * shared.mean():.1f} on the rest"
        parts.append(part)
    if parts:
        message = f"Only the {size:,} shared problems are compared"
        if lineup.unshared:
            message += f": {lineup.unshared}"
        yield Notice("problems_left_out", f"{message}. That drops {'; '.join(parts)}.")


def _chosen_by_outcome(pairing: Pairing) -> Iterator[Notice]:
    """A side that lacks the hard problems may lack just those that it got wrong."""
    sides = pairing.sides
    for (side, kept), (other, _), sign in zip(sides, sides[::-1], (1, -1), strict=True):
        whole = {each.name: each for each in side.benchmarks}
        rates = [
            (_rates([whole[x.name]]), np.isin(whole[x.name].ids, x.ids))
            for x in kept
            if len(x.ids) < len(whole[x.name].ids)
        ]
        if rates and sign * kept_score_higher(rates) > CLEAR_Z_OF_ONE:
            yield Notice(
                "chosen_problems",
                f"{other.label} lacks the {'harder' if sign > 0 else 'easier'} problems, so its "
                "own outcomes may have chosen those that it has, as in a job that was cut short. "
                "Complete it.",
            )


def _rates(benchmarks: Sequence[BenchmarkOutline]) -> Floats:
    scored = [each for each in benchmarks if isinstance(each, BenchmarkCounts)]
    return np.concatenate([counts_of(each).pass_at(1) for each in scored])


def tiny_benchmarks(lineup: Lineup) -> list[PairedOutline]:
    """Those that look like a stray value in a column, and that nobody has named."""
    largest = max(len(pair.base.ids) for pair in lineup.benchmarks)
    tiny = []
    for pair in lineup.benchmarks:
        size = len(pair.base.ids)
        if size < 15:
            is_tiny = 4 * size <= largest
        else:
            is_tiny = size < 30 and 20 * size <= largest and not builtin_name(pair.name)
        if is_tiny and not any(_names(given, pair.name) for given in lineup.base.named):
            tiny.append(pair)
    return tiny


def _names(given: str, benchmark: str) -> bool:
    """As NAME, NAME=FILE or NAME.jsonl."""
    return benchmark == given.partition("=")[0] or Path(given).name.startswith(f"{benchmark}.")


def weight_notices(lineup: Lineup) -> Iterator[Notice]:
    tiny = tiny_benchmarks(lineup)
    if not tiny:
        return
    noun, verb = ("benchmark", "weighs") if len(tiny) == 1 else ("benchmarks", "weigh")
    size = sum(len(pair.base.ids) for pair in tiny)
    total = sum(len(pair.base.ids) for pair in lineup.benchmarks)
    yield Notice(
        "tiny_benchmark",
        f"The tiny {noun} {name_some(pair.name for pair in tiny)} ({size:,} of {total:,} problems) "
        f"{verb} {len(tiny) / len(lineup.benchmarks):.0%} of the average. Mend the `source` or "
        "`benchmark` column, use --pool, or name the benchmarks with -b.",
    )


def digests_of(benchmark: BenchmarkOutline) -> Sequence[Digests]:
    """For each problem, short stand-ins for what is known of it, which give no text away."""
    if benchmark.digests is not None:
        return benchmark.digests
    return [problem_digests(benchmark, index) for index in range(len(benchmark.ids))]


def problem_digests(benchmark: BenchmarkOutline, index: int) -> dict[str, Any]:
    found: dict[str, Any] = {}
    text = benchmark.texts[index] if benchmark.texts else ""
    if text:
        # A run lists a question's options under it, and a file keeps them apart.
        forms = [text, _OPTIONS.sub("", text)] if benchmark.origin == "run" else [text]
        found["text"] = list(dict.fromkeys(_short(words(bare_problem(x))) for x in forms))
    if benchmark.golds and benchmark.golds[index]:
        found["gold"] = _short(gold_key(benchmark.golds[index]))
    turns = _turns(benchmark, index)
    if turns:
        is_bare = turns == [("user", words(text))] and benchmark.origin == "plain"
        found["bare prompt" if is_bare else "prompt"] = _short(turns)
    if benchmark.details is not None:
        found["details"] = conditions.graded_by(benchmark.conditions, benchmark.details[index])
    return found


def _short(value: object) -> str:
    return digest(value)[:10]


def _turns(benchmark: BenchmarkOutline, index: int) -> list[tuple[str, str]]:
    if benchmark.conversations and benchmark.conversations[index]:
        turns = json.loads(benchmark.conversations[index])
        return [(turn["role"], words(turn["content"])) for turn in turns]
    if benchmark.origin == "run" and benchmark.texts:
        return [("user", words(benchmark.texts[index]))]
    return []


def _differences(pair: PairedOutline, labels: tuple[str, str]) -> Iterator[Notice]:
    name = spoken(pair.name)
    base, candidate = sides = pair.base, pair.candidate
    exported = base.digests is not None or candidate.digests is not None
    if not all(x.texts or x.conversations or x.details or x.digests for x in sides) or (
        not exported and _as_given(base) == _as_given(candidate)
    ):
        return
    differing: dict[str, list[int]] = {}
    for index, (ours, theirs) in enumerate(zip(*map(digests_of, sides), strict=True)):
        parts = list(_other_details(ours, theirs, sides))
        if "text" in ours and "text" in theirs and not {*ours["text"]} & {*theirs["text"]}:
            parts.append("text")
        elif _other_prompt(ours, theirs, sides, index):
            parts.append("prompt")
        # Where both golds are at hand, matching has compared them.
        if exported and len({x["gold"] for x in (ours, theirs) if "gold" in x}) > 1:
            parts.append("gold")
        for part in parts:
            differing.setdefault(part, []).append(index)
    for part, indexes in differing.items():
        code, what, shown = "details_differ", f"{part}, which the grader reads,", None
        if part in ("text", "prompt"):
            code, what = "prompts_differ", "problem's text" if part == "text" else "prompt"
            shown = _parting(*(_asked(side, indexes[0], part) for side in sides))
        elif part == "gold":
            code, what = "golds_differ", "gold answer"
        elif base.details and candidate.details:
            shown = [json.dumps(x.details and x.details[indexes[0]].get(part)) for x in sides]
        values = f": {shown[0]} in {labels[0]}, {shown[1]} in {labels[1]}" if shown else ""
        ids = name_some((base.ids[index] for index in indexes), 3)
        message = f"In {name}, the {what} differs for {ids}{values}. {NOT_THE_CHECKPOINT}"
        yield Finding(code, message, difference=WAIVERS.get(part, waiver_name(f"details {part}")))


def _as_given(benchmark: BenchmarkOutline) -> object:
    return benchmark.origin, benchmark.texts, benchmark.conversations, benchmark.details


def _other_details(
    ours: Digests, theirs: Digests, sides: Sequence[BenchmarkOutline]
) -> Iterator[str]:
    first, second = ours.get("details"), theirs.get("details")
    if first is None or second is None:
        return
    # Of a file that a plug-in graded, only the columns that the plug-in names are kept.
    in_files = [each for each, x in zip((first, second), sides, strict=True) if x.origin != "run"]
    names = first | second
    if len(in_files) == 1 and not conditions.reads_few_columns(sides[0].conditions):
        names = in_files[0]
    yield from (name for name in names if first.get(name) != second.get(name))


def _other_prompt(
    ours: Digests, theirs: Digests, sides: Sequence[BenchmarkOutline], index: int
) -> bool:
    """A run keeps its system prompt and template apart from its problems, and a file does not."""
    if (sides[0].origin == "run") == (sides[1].origin == "run"):
        # A plain file's bare prompt may be just the problem, unless its peer logs whole ones.
        names = ["prompt"]
        if sides[0].origin == sides[1].origin:
            names.append("bare prompt")
        found = [next((x[name] for name in names if name in x), None) for x in (ours, theirs)]
        return None not in found and found[0] != found[1]
    run, file = sides if sides[0].origin == "run" else sides[::-1]
    if "prompt" not in (theirs if run is sides[0] else ours) or not run.texts:
        return False
    *earlier, (_, question) = _turns(run, index)
    sent = words(run.conditions.get("prompt", "{problem}").replace("{problem}", question))
    sent = " ".join([*(content for _, content in earlier), sent])
    return not all(content in sent for _, content in _turns(file, index))


def _asked(benchmark: BenchmarkOutline, index: int, part: str) -> str:
    if part == "text":
        return words(benchmark.texts[index]) if benchmark.texts else ""
    return " ".join(f"{role}: {content}" for role, content in _turns(benchmark, index))


def _parting(first: str, second: str) -> Sequence[str] | None:
    found = conditions.differences({"": first}, {"": second}) if first and second else ()
    return next(((each.first, each.second) for each in found), None)
