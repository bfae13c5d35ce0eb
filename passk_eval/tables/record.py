"""The records of a file, one by one or in blocks, and where they stand."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby, islice
from operator import itemgetter
from typing import Any

from passk_eval.tables.paths import reach

Fields = Mapping[str, Any]


class Values(dict[str, Any]):
    """Cells by column. A dotted path reaches inside them."""

    def __missing__(self, path: str) -> Any:
        if "." not in path and not path.endswith("*"):
            raise KeyError(path)
        return reach(dict(self), path.split("."))[0]

    def get(self, path: str, default: Any = None) -> Any:
        try:
            return self[path]
        except KeyError:
            return default


@dataclass(frozen=True, slots=True)
class Row:
    place: str
    """For messages: "my.csv, line 7"."""
    values: Fields
    around: Fields = field(default_factory=dict)
    """The fields of the summary that holds the row."""


class _ColumnsOf(Mapping[str, Sequence[Any]]):
    """Records stay records; only a column that is asked for is gathered."""

    def __init__(self, records: Sequence[Fields]) -> None:
        self.records = records

    def __getitem__(self, name: str) -> Sequence[Any]:
        return list(map(itemgetter(name), self.records))

    def __contains__(self, name: object) -> bool:
        return name in self.records[0]

    def __iter__(self) -> Iterator[str]:
        return iter(self.records[0])

    def __len__(self) -> int:
        return len(self.records[0])


@dataclass(slots=True)
class Block:
    """Neighbouring rows with the same columns. A column at a time reads several times faster."""

    columns: Mapping[str, Sequence[Any]]
    places: Sequence[Any]
    """For each row, what `spell` turns into its place. Few places are ever needed."""
    spell: Callable[[Any], str] = str
    around: Fields = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.places)

    def place(self, index: int) -> str:
        return self.spell(self.places[index])

    def values(self, index: int) -> Values:
        if isinstance(self.columns, _ColumnsOf):
            return Values(self.columns.records[index])
        return Values({name: cells[index] for name, cells in self.columns.items()})

    def column(self, path: str) -> Sequence[Any]:
        if path in self.columns:
            return self.columns[path]
        return [self.values(index).get(path) for index in range(len(self))]

    def rows(self) -> Iterator[Row]:
        return (Row(self.place(i), self.values(i), self.around) for i in range(len(self)))


def to_blocks(
    records: Sequence[Fields], places: Sequence[Any], spell: Callable[[Any], str] = str
) -> Iterator[Block]:
    """In JSON, each record may have columns of its own."""
    start = 0
    for _, alike in groupby(records, tuple):
        run = list(alike)
        yield Block(_ColumnsOf(run), places[start : start + len(run)], spell)
        start += len(run)


def blocks_of(rows: Iterable[Row], most: int = 1) -> Iterator[Block]:
    """Rows are held `most` at a time, and one may be a problem with all of its responses."""
    rows = iter(rows)
    for some in iter(lambda: list(islice(rows, most)), []):
        yield from to_blocks([row.values for row in some], [row.place for row in some])


def dig(value: Any, *keys: str) -> Any:
    """`value[a][b]`, or `None` where the file has another shape."""
    for key in keys:
        value = value.get(key) if isinstance(value, Mapping) else None
    return value


def dig_fields(value: Any, *keys: str) -> dict[str, Any]:
    """A copy of the object `value[a][b]`, which is empty where the file has another shape."""
    value = dig(value, *keys)
    return dict(value) if isinstance(value, Mapping) else {}


def numbered(path: object, unit: str) -> Callable[[int], str]:
    """Spells places such as "my.csv, line 7"."""
    start = f"{path}, {unit} "
    return lambda number: f"{start}{number}"


class Spelled(float):
    """A JSON number that Python would spell another way: 1e-9, 0.10."""

    text: str


def parse_float(text: str) -> float:
    number = float(text)
    if repr(number) == text:
        return number
    spelled = Spelled(number)
    spelled.text = text
    return spelled
