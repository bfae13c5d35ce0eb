"""Which k a set of samples can speak for, and which test suits them."""

from collections.abc import Sequence
from dataclasses import dataclass

from passk_eval.criteria import Ks, Method, TestName, asked_ks
from passk_eval.errors import PasskError
from passk_eval.evaluation import BenchmarkOutline, Outline, StopRule
from passk_eval.notices import Notice

DEFAULT_KS = (1, 256)


@dataclass(frozen=True)
class SampleSize:
    """The fewest samples that a problem has, or was planned to have, and where that is."""

    n: int
    rule: StopRule | None
    place: str
    can_be_sampled: bool = True
    """For a result file, -n only takes fewer of the samples that are there."""

    @classmethod
    def of(cls, benchmark: BenchmarkOutline, label: str) -> "SampleSize":
        n, rule, place = benchmark.n, benchmark.stop_rule, label
        if not rule and n.min() < n.max():
            place = f"problem {benchmark.ids[int(n.argmin())]} of {benchmark.name} in {label}"
        return cls(rule.planned_n if rule else int(n.min()), rule, place, benchmark.can_be_sampled)

    @classmethod
    def planned(cls, n: int, rule: StopRule | None) -> "SampleSize":
        return cls(n, rule, "the run to be sampled")


def sizes_of(sources: Sequence[Outline]) -> list[SampleSize]:
    return [SampleSize.of(each, source.label) for source in sources for each in source.benchmarks]


def choose_ks(
    k: Ks, sizes: Sequence[SampleSize], *, needs_variance: bool = False
) -> tuple[tuple[int, ...], list[Notice]]:
    """A k that the samples cannot give is refused if asked for, and left out of the defaults."""
    asked = asked_ks(k)
    kept, notices = [], []
    for each in asked or DEFAULT_KS:
        obstacle = _obstacle(each, sizes, needs_variance)
        if obstacle is None:
            kept.append(each)
        elif asked or each == 1:
            raise PasskError(" ".join(obstacle))
        else:
            notices.append(Notice("k_left_out", f"{obstacle[0]} So it is left out. {obstacle[1]}"))
    return tuple(kept), notices


def _obstacle(k: int, sizes: Sequence[SampleSize], needs_variance: bool) -> tuple[str, str] | None:
    """The cause, and the remedy."""
    least = min(sizes, key=lambda size: size.n)
    if k > least.n:
        cause = f"k={k} needs n >= {k}, and {least.place} has n={least.n}."
        return cause, _remedy(least.n, k, sizes)
    stopped = [size for size in sizes if size.rule and 2 * k > size.n]
    if needs_variance and stopped:
        least = min(stopped, key=lambda size: size.n)
        cause = (
            f"k={k} cannot be tested: {least.place} uses --stop-after with n={least.n}, which is "
            "less than twice k."
        )
        return cause, _remedy(least.n // 2, 2 * k, sizes)
    return None


def _remedy(largest_k: int, needed_n: int, sizes: Sequence[SampleSize]) -> str:
    more = f"with -n {needed_n}" if _can_reach(needed_n, sizes) else f"{needed_n} times a problem"
    if largest_k < 1:
        return f"Sample {more}."
    if largest_k == 1:
        return f"Use -k 1, or sample {more}."
    return f"Use -k {largest_k} or less, or sample {more}."


def _can_reach(n: int, sizes: Sequence[SampleSize]) -> bool:
    return all(size.can_be_sampled for size in sizes if size.n < n)


def choose_test(
    method: Method, ks: Sequence[int], sizes: Sequence[SampleSize]
) -> tuple[TestName, list[Notice]]:
    if method.test not in (None, "subsample"):
        return method.test, []
    obstacle = subsample_obstacle(method.m, max(ks), sizes)
    if obstacle is None:
        return "subsample", []
    if method.test is None:
        message = f"The calibrated test is used, since the paper's test {obstacle}."
        return "calibrated", [Notice("test_changed", message)]
    remedies = ["--test calibrated"]
    if not any(size.rule for size in sizes):
        half = min(size.n for size in sizes) // 2
        m = max(method.m, *ks)
        if max(ks) <= half:
            remedies.append(f"-m {half}")
        elif _can_reach(2 * m, sizes):
            remedies.append(f"-n {2 * m} -m {m}" if m > method.m else f"-n {2 * m}")
    raise PasskError(f"the subsample test {obstacle}. Use {' or '.join(remedies)}.")


def subsample_obstacle(m: int, k: int, sizes: Sequence[SampleSize]) -> str | None:
    """Why the paper's test would be unsound, if it would."""
    for size in sizes:
        if size.rule:
            return f"does not apply to samples that stop early, as those of {size.place} do"
    if k > m:
        return f"cannot estimate k={k} from subsamples of m={m}"
    least = min(sizes, key=lambda size: size.n)
    if least.n < 2 * m:
        return (
            f"raises false alarms with fewer than 2m={2 * m} samples a problem, and "
            f"{least.place} has n={least.n}"
        )
    return None


def default_ks(
    sizes: Sequence[SampleSize], *, needs_variance: bool = False
) -> tuple[tuple[int, ...] | None, list[Notice]]:
    """For people who name no k: 1 and the largest there is. `None` where 256 can be shown."""

    def largest(size: SampleSize) -> int:
        return size.n // 2 if size.rule and needs_variance else size.n

    least, wanted = min(sizes, key=largest), DEFAULT_KS[-1]
    if not 1 < largest(least) < wanted:
        return None, []
    message = (
        f"k={largest(least)} is shown in place of k={wanted}: it is the largest that n={least.n} "
        f"allows, in {least.place}."
    )
    return (1, largest(least)), [Notice("k_left_out", message)]
