"""Numbers as people read them: in points, and never p=0.000."""

from collections.abc import Iterable, Sequence

from passk_eval.evaluation import BenchmarkCounts


def points(fraction: float, decimals: int = 1) -> str:
    return f"{100 * fraction:.{decimals}f}"


def signed(fraction: float, decimals: int = 1) -> str:
    return f"{100 * fraction:+.{decimals}f}" if fraction else points(0, decimals)


def decimals_to_show(fractions: Iterable[float]) -> int:
    """Enough that none of these reads as zero, within reason."""
    smallest = min((abs(fraction) for fraction in fractions if fraction), default=1)
    return 1 if smallest >= 0.0005 else 2


def intervals(ends: Sequence[Sequence[str] | None], blank: str = "") -> list[str]:
    """Of each low and high, with the figures aligned."""
    low, high = (max((len(each[end]) for each in ends if each), default=0) for end in (0, 1))
    return [f"[{each[0]:>{low}}, {each[1]:>{high}}]" if each else blank for each in ends]


def with_intervals(triples: Sequence[Sequence[str]]) -> list[str]:
    """Of each value, low and high."""
    ends = intervals([each[1:] for each in triples])
    return [f"{each[0]} {text}" for each, text in zip(triples, ends, strict=True)]


def unpadded(cell: str) -> str:
    """For a format that aligns figures by itself."""
    return " ".join(cell.split()).replace("[ ", "[")


def p_value(p: float, alpha: float) -> str:
    if p < 0.001:
        return "<0.001" if alpha >= 0.001 else f"{p:.1e}"
    decimals = 3 if p < 0.1 else 2
    # Rounding must not carry a p-value across alpha.
    while decimals < 6 and (round(p, decimals) < alpha) != (p < alpha):
        decimals += 1
    return f"{p:.{decimals}f}"


def confidence(alpha: float) -> str:
    return f"{100 * (1 - alpha):.6g}%"


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def span(least: int, most: int) -> str:
    return f"{least} to {most}" if most > least else str(least)


def rounded(count: int) -> str:
    for unit, suffix in ((10**9, "B"), (10**6, "M")):
        if count >= unit:
            return f"{count / unit:,.1f}{suffix}"
    return f"{count:,}"


def in_words(name: str) -> str:
    """A field or an outcome under its JSON name, as people read it."""
    return name.replace("_", " ")


def sample_size(benchmarks: Sequence[BenchmarkCounts]) -> str:
    described = []
    full = [benchmark.n for benchmark in benchmarks if not benchmark.stop_rule]
    if full:
        described.append(f"n={span(min(n.min() for n in full), max(n.max() for n in full))}")
    for rule in dict.fromkeys(each.stop_rule for each in benchmarks if each.stop_rule):
        floor = f" (at least {rule.floor} samples)" if rule.floor else ""
        described.append(f"n={rule.planned_n} stopped at {rule.after} correct{floor}")
    return " or ".join(described)
