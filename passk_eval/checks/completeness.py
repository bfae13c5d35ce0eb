"""Signs that samples were lost, or ended for a reason other than the model's answer."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from passk_eval.conditions import of_episodes, of_programs
from passk_eval.errors import PasskError, name_some
from passk_eval.evaluation import BenchmarkCounts, Health, Ints
from passk_eval.finishes import SHORT_OF_BUDGET
from passk_eval.notices import Notice
from passk_eval.selection import counts_of, name_benchmarks, percent, share, spoken
from passk_eval.stats.dependence import CLEAR_Z, n_follows_outcome
from passk_eval.stats.estimators import pass_at_k

Benchmarks = Sequence[BenchmarkCounts]
Labelled = tuple[str, Benchmarks]

_MANY_LOST, SOME_LOST = 0.005, 0.001
_LOWEST_CEILING_TOKENS, _LOWEST_CEILING_BYTES = 64, 500
_FEWEST_AT_A_CEILING = 8


@dataclass(frozen=True)
class _Loss:
    """A way to lose a sample that says more about the set-up than about the model."""

    trait: str
    happened: str
    notable_share: float
    notable_gap: float
    remedy: str


_LOSSES = (
    _Loss("truncated", "were cut off", 0.05, 0.005, "Try a larger --max-tokens."),
    _Loss("unanswered", "gave no answer", 0.10, 0.005, "Read some with `passk-eval show`."),
    _Loss("timed_out", "timed out in grading", 0.01, 0, "Read some with `passk-eval show`."),
)
_LOSSES_OF_EPISODES = (
    _Loss("truncated", "reached a limit", 0.05, 0.005, "Read some with `passk-eval show`."),
    _Loss("timed_out", "ran out of time", 0.01, 0, "Raise the task's time limit."),
)


def _losses_of(benchmarks: Benchmarks) -> Sequence[_Loss]:
    if any(of_episodes(each.conditions) for each in benchmarks):
        return _LOSSES_OF_EPISODES
    return _LOSSES


def completeness_notices(
    label: str, benchmarks: Benchmarks, others: Benchmarks
) -> Iterator[Notice]:
    """`others` are the same problems on the other side, if there is one."""
    yield from _losses(label, benchmarks)
    yield from _uneven(label, benchmarks, others)
    yield from _failures(label, benchmarks)
    yield from _cuts(label, benchmarks)
    yield from _redrawn(label, benchmarks)
    yield from unreadable_results(label, benchmarks)


def _losses(label: str, benchmarks: Benchmarks) -> Iterator[Notice]:
    for loss in _losses_of(benchmarks):
        found = [(share([each], loss.trait) or 0, spoken(each.name)) for each in benchmarks]
        notable = sorted((x for x in found if x[0] >= loss.notable_share), reverse=True)
        if notable:
            where = name_some(f"{percent(part)} on {name}" for part, name in notable)
            yield Notice(loss.trait, f"Samples of {label} {loss.happened}: {where}. {loss.remedy}")


def _uneven(label: str, benchmarks: Benchmarks, others: Benchmarks) -> Iterator[Notice]:
    """An n is beyond doubt if we planned it, or if the other side has the very same."""
    planned = {
        ours.name
        for ours, theirs in zip(benchmarks, others, strict=False)
        if np.array_equal(ours.n, theirs.n) and not np.array_equal(ours.c, theirs.c)
    }
    uneven = [x for x in benchmarks if np.ptp(x.n) and not x.stop_rule and x.origin != "run"]
    doubted = [each for each in uneven if each.name not in planned]
    z = n_follows_outcome([(each.n, each.c) for each in doubted]) if doubted else 0
    stopped = [each for each in uneven if _stops_at_one_count(each)]
    if stopped:
        message = (
            f"On {name_benchmarks(stopped)}, {label} looks as if sampling stopped at a number of "
            "right or wrong samples, which biases pass@k. Sample to one n; or for a run with "
            "--stop-after, keep the rule with `score --format counts`."
        )
        yield Notice("looks_stopped", message)
    elif z > CLEAR_Z:
        message = (
            f"On {name_benchmarks(doubted)}, the number of samples in {label} depends on the "
            "outcome, which biases pass@k: a job was cut short, sampling stopped on right or wrong "
            "answers, or rows were filtered. Sample every problem to one n."
        )
        yield Notice("looks_stopped", message)
    elif uneven:
        message = (
            f"On {name_benchmarks(uneven)}, the problems of {label} have different numbers of "
            "samples, which is sound unless the job was cut short."
        )
        yield Notice("uneven_n", message)


def _stops_at_one_count(benchmark: BenchmarkCounts) -> bool:
    n = benchmark.n
    between = (n < n.max()) & (n > n.min())
    return len(np.unique(n[between])) >= 4 and any(
        count[between].min() == count[between].max() > 0
        and count[n == n.max()].max() <= count[between][0]
        for count in (benchmark.c, n - benchmark.c)
    )


def _failures(label: str, benchmarks: Benchmarks) -> Iterator[Notice]:
    failed, blank = (share(benchmarks, trait) or 0 for trait in ("failed", "blank"))
    if failed >= _MANY_LOST:
        message = (
            f"{percent(failed)} of the replies in {label} have no content and no tokens, or a "
            "finish reason which says that the server gave up, and count as wrong. Sample them "
            "again; for a stored run, use --fresh."
        )
        yield Notice("failed_replies", message)
    elif failed + blank >= SOME_LOST:
        message = (
            f"{percent(failed + blank)} of the replies in {label} are empty, failed, an error "
            "message or reasoning alone, and count as wrong. If a server is to blame, sample them "
            "again."
        )
        yield Notice("blank_replies", message)


def _redrawn(label: str, benchmarks: Benchmarks) -> Iterator[Notice]:
    redrawn = share([x for x in benchmarks if not x.drawing.seeds_repeat], "redrawn") or 0
    if redrawn >= SOME_LOST:
        yield Notice(
            "redrawn",
            f"{percent(redrawn)} of the samples of {label} were drawn again after a request "
            "or an episode failed, which favours short answers if the long ones fail.",
        )


def unreadable_results(label: str, benchmarks: Benchmarks) -> Iterator[Notice]:
    problems = [
        f"problem {each.ids[place]} of {spoken(each.name)}"
        for each in benchmarks
        if of_programs(each.conditions) and each.health.unreadable is not None
        for place in np.flatnonzero(each.health.unreadable)
    ]
    if problems:
        yield Notice(
            "unreadable_results",
            f"On {name_some(problems)}, programs of {label} pass in one process with their tests, "
            "but not apart from them, so they may be right or may cheat. `passk-eval show "
            "--outcome unreadable` gives the cause.",
        )


def refuse_unreadable(notices: Iterable[Notice], *, is_wrong: bool) -> None:
    """No score rests on programs that have no verdict, unless the user has given them one."""
    for notice in notices:
        if notice.code == "unreadable_results" and not is_wrong:
            raise PasskError(
                f"{notice.message} No sample is lost. Change those tests (docs/code.md says how), "
                "or add --unreadable-is-wrong to count these programs as wrong."
            )


def _cuts(label: str, benchmarks: Benchmarks) -> Iterator[Notice]:
    for each in benchmarks:
        ceiling = _below_budget(each)
        if not ceiling:
            continue
        budget = each.conditions.get("max_tokens")
        asked = f"the budget of {budget:,}" if isinstance(budget, int) else "the budget"
        yield Notice(
            "cut_replies",
            f"On {spoken(each.name)}, replies of {label} were cut {ceiling}, below {asked} that "
            "was asked for. Raise the server's limit on tokens, or give both sides a --max-tokens "
            "that it honours.",
        )
        return


def _below_budget(benchmark: BenchmarkCounts) -> str | None:
    health, budget = benchmark.health, benchmark.conditions.get("max_tokens")
    if "repetition_detection" in benchmark.conditions.get("request_fields", ()):
        return None  # The server was asked to cut loops short.
    early = share([benchmark], "cut_early") or 0
    if early >= SOME_LOST:
        assert health.cut_early is not None
        if health.longest is None:
            return f"short ({percent(early)} of them)"
        tokens = int(np.median(health.longest[health.cut_early > 0]))
        return f"at {tokens:,} tokens or less ({percent(early)} of them)"
    # Some servers say "stop" when they cut. Then many end at one length, with no final answer.
    pile = piled_up(benchmark.n, health)
    if pile and isinstance(budget, int):
        open_ended = sum(int(x.sum()) for x in (health.unanswered, health.unboxed) if x is not None)
        if pile[0] < SHORT_OF_BUDGET * budget and 2 * open_ended >= pile[1]:
            return f"at {pile[0]:,} tokens ({percent(pile[1] / benchmark.n.sum())} of them)"
    return None


def explanations(
    row: str, k: int, gap: float, behind: Labelled, ahead: Labelled, *, of_games: bool = False
) -> Iterator[Notice]:
    """Warnings for each loss of the side that is behind that could account for half of the gap."""
    for loss in _losses_of(behind[1]):
        ours, theirs = share(behind[1], loss.trait), share(ahead[1], loss.trait)
        if ours is None or ours - (theirs or 0) <= loss.notable_gap:
            continue
        pairs = zip(behind[1], ahead[1], strict=True)
        if (
            np.mean([_at_stake(*pair, loss.trait, 1 if of_games else k) for pair in pairs])
            >= gap / 2
        ):
            against = "" if theirs is None else f", against {percent(theirs)} of {ahead[0]}'s"
            yield Notice(
                f"{loss.trait}_could_explain",
                f"{percent(ours)} of {behind[0]}'s samples on {row} {loss.happened}{against}. "
                f"That could explain the change at k={k}. {loss.remedy}",
            )


def _at_stake(behind: BenchmarkCounts, ahead: BenchmarkCounts, trait: str, k: int) -> float:
    """The gain in pass@k, had the samples lost in excess of the other side's been correct."""
    theirs = getattr(ahead.health, trait)
    excess = getattr(behind.health, trait) - (0 if theirs is None else theirs / ahead.n * behind.n)
    n, c = counts_of(behind).unbiased()
    repaired = np.minimum(n, c + np.maximum(0, np.rint(excess)).astype(np.int64))
    return float((pass_at_k(n, repaired, k) - pass_at_k(n, c, k)).mean())


def piled_up(n: Ints, health: Health) -> tuple[int, int] | None:
    """The most tokens of any sample, and how many end just there, if too many for chance."""
    if health.longest is None or health.at_longest is None:
        return None
    ceiling = int(health.longest.max(initial=0))
    there = health.at_longest[health.longest == ceiling]
    piled = there.sum() >= max(_FEWEST_AT_A_CEILING, n.sum() / 100) and (there > 0).sum() >= 2
    return (ceiling, int(there.sum())) if piled and ceiling >= _LOWEST_CEILING_TOKENS else None


def lower_ceiling(n: Ints, ours: Health, theirs: Health) -> str | None:
    """Where our samples are cut, if the other side's go far beyond that."""
    cut = ours.at_limit is not None and ours.at_limit.sum() >= _FEWEST_AT_A_CEILING
    if ours.longest is not None and theirs.longest is not None:
        ceiling, longer = int(ours.longest.max()), theirs.longest
        if (cut or piled_up(n, ours)) and ceiling >= _LOWEST_CEILING_TOKENS:
            return f"{ceiling:,} tokens" if (longer * SHORT_OF_BUDGET > ceiling).any() else None
    elif cut and ours.longest_text is not None and theirs.longest_text is not None:
        # A token may be one letter or ten, so the other side must be much longer, and often.
        ceiling = int(ours.longest_text.max())
        if ceiling >= _LOWEST_CEILING_BYTES and (theirs.longest_text > 2 * ceiling).mean() >= 0.25:
            return f"about {ceiling:,} characters"
    return None
