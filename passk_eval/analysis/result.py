"""What every result can do in a notebook or a training script."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field, fields, is_dataclass, replace
from numbers import Real
from typing import TYPE_CHECKING, Any, Generic, Protocol, Self, TypeVar

if TYPE_CHECKING:
    import pandas

Row = TypeVar("Row", bound=Any)

_NAMES = ("source", "method", "benchmark", "name", "test")
_SIZES = ("n", "budget", "gain")
_VERDICTS = {"better": 1.0, "inconclusive": 0.0, "worse": -1.0}
# MLflow is the strictest of the trackers: it takes neither @ nor ^, and reads a key as a path.
_UNFIT_IN_A_KEY = re.compile(r"[^\w.-]+|^\.+")
_MEASURES = {"pass@k": "pass_at", "pass^k": "pass_all", "maj@k": "maj_at"}
_LONGEST_PART = 60
# Left out where nothing was run, so that the other columns keep their places.
_OF_SOME_GRADERS = ("wrong", "exception", "syntax_error", "out_of_memory", "judge_only")


class Display(Protocol):
    """Puts a result into words. Analysis has none: the public functions give each result one."""

    def gist(self, result: Any) -> str: ...

    def text(self, result: Any) -> str: ...

    def html(self, result: Any) -> str: ...


@dataclass(frozen=True, repr=False)
class Result:
    """The base of a frozen dataclass with `repr=False`, whose tables are tuples of rows."""

    display: Display | None = field(default=None, kw_only=True, repr=False, compare=False)

    def shown_by(self, display: Display) -> Self:
        """Also the results that it holds."""
        held: dict[str, Any] = {
            name: part.shown_by(display)
            for name, part in vars(self).items()
            if isinstance(part, Result)
        }
        return replace(self, display=display, **held)

    def __repr__(self) -> str:
        kind = type(self).__name__
        return f"<{kind}: {self.display.gist(self)}>" if self.display else f"<{kind}>"

    def __str__(self) -> str:
        return self.display.text(self) if self.display else repr(self)

    def _repr_html_(self) -> str | None:
        return self.display.html(self) if self.display else None

    def to_frame(self: Any) -> "pandas.DataFrame":
        """The rows, for pandas."""
        return frame([*getattr(self, "slices", ()), *self.rows])

    def to_metrics(self) -> dict[str, float]:
        """Every figure under a key such as `aime24/pass_at_256`, for W&B, MLflow or TensorBoard."""
        tables = [records(table) for table in _tables(self)]
        # A lone source is not named, so that each training step logs the same keys.
        sources = {row["source"] for table in tables for row in table if "source" in row}
        parts: dict[str, str] = {}
        metrics = {"passed": float(self.passed)} if hasattr(self, "passed") else {}
        cost = getattr(self, "cost", None)
        if cost:
            metrics |= {f"cost/{name}": float(value) for name, value in vars(cost).items()}
        for row in (row for table in tables for row in table):
            names = [row.pop(key) for key in _NAMES[len(sources) == 1 :] if key in row]
            path = [parts.setdefault(name, _key_part(name, parts)) for name in names]
            sizes = {key: row.pop(key, None) for key in _SIZES}
            path += [f"{key}_{size:g}" for key, size in sizes.items() if size]
            k = row.pop("k", None)
            measure = f"{_MEASURES[row.get('metric', 'pass@k')]}_{k}" if k else ""
            for name, value in row.items():
                value = _VERDICTS.get(value) if name == "verdict" else value
                if isinstance(value, Real) and math.isfinite(value):
                    last = measure if name == "estimate" else f"{measure}_{name}".lstrip("_")
                    metrics["/".join([*path, last])] = float(value)
        return metrics


class HasAverage(Generic[Row]):
    """A result whose last rows are those of the average, or of the only benchmark."""

    rows: tuple[Row, ...]

    @property
    def overall(self) -> tuple[Row, ...]:
        return tuple(row for row in self.rows if row.benchmark == self.rows[-1].benchmark)


def records(rows: Iterable[Any]) -> list[dict[str, Any]]:
    """A nested `base_health.truncated` becomes `base_truncated`."""
    flat = []
    for row in rows:
        record: dict[str, Any] = {}
        hidden = {each.name for each in fields(row) if not each.repr}
        for name, value in asdict(row).items():
            if name in hidden:
                continue
            if name.endswith("health"):
                record |= {name.removesuffix("health") + key: part for key, part in value.items()}
            else:
                record[name] = value
        flat.append(record)
    idle = {key for key in flat[0] if key.endswith(_OF_SOME_GRADERS)} if flat else set()
    idle = {key for key in idle if all(record.get(key) is None for record in flat)}
    return [{key: each for key, each in record.items() if key not in idle} for record in flat]


def frame(rows: Iterable[Any]) -> "pandas.DataFrame":
    import pandas

    return pandas.DataFrame(records(rows))


def _tables(result: Any) -> Iterator[tuple[Any, ...]]:
    for each in fields(result):
        value = getattr(result, each.name)
        if isinstance(value, Result):
            yield from _tables(value)
        elif each.repr and isinstance(value, tuple) and value and _is_row(value[0]):
            yield value


def _is_row(value: object) -> bool:
    return is_dataclass(value) and (hasattr(value, "benchmark") or hasattr(value, "k"))


def _key_part(name: str, taken: dict[str, str]) -> str:
    part = base = _UNFIT_IN_A_KEY.sub("_", name[-_LONGEST_PART:]).strip("_") or "_"
    for number in range(2, len(taken) + 2):
        if part in taken.values():
            part = f"{base}_{number}"
    return part
