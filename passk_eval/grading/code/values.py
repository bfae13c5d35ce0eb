"""The values that cross between the tests and a program as data, taken apart and rebuilt.

The parts come from an untrusted program, so rebuilding calls only the constructors named here.
"""

import collections
import importlib
import io
import numbers
import pickle
import sys
from collections.abc import Callable, Collection
from contextlib import suppress
from itertools import chain
from types import MemberDescriptorType, SimpleNamespace
from typing import Any

SCALARS = frozenset({type(None), bool, int, float, str, bytes})
IMMUTABLES = (int, float, str, bytes, tuple, frozenset)
CONTAINERS = (
    *(collections.Counter, collections.OrderedDict, collections.defaultdict, collections.deque),
    *(list, dict, set, SimpleNamespace),
)
Parts = tuple[Any, ...]


def _reduced(value: Any) -> Parts:
    return tuple(value.__reduce_ex__(4)[1])


def _column(values: Any) -> Any:
    """The array behind a pandas Series or Index."""
    if type(values.dtype).__module__.startswith("numpy"):
        return values.to_numpy()
    return values.array


# For each class, the arguments of its own constructor.
_ARGUMENTS: dict[str, Callable[[Any], Parts]] = {
    "builtins.list": lambda x: (tuple(x),),
    "builtins.set": lambda x: (tuple(x),),
    "builtins.frozenset": lambda x: (tuple(x),),
    "builtins.dict": lambda x: (tuple(x.items()),),
    "builtins.bytearray": lambda x: (bytes(x),),
    "builtins.complex": lambda x: (x.real, x.imag),
    "builtins.range": _reduced,
    "builtins.slice": _reduced,
    "array.array": lambda x: (x.typecode, x.tobytes()),
    "datetime.date": _reduced,
    "datetime.time": _reduced,
    "datetime.datetime": _reduced,
    "datetime.timedelta": _reduced,
    "datetime.timezone": _reduced,
    "decimal.Decimal": lambda x: (str(x),),
    "fractions.Fraction": lambda x: (x.numerator, x.denominator),
    "pathlib.PosixPath": lambda x: (str(x),),
    "pathlib.PurePosixPath": lambda x: (str(x),),
    "pathlib.PureWindowsPath": lambda x: (str(x),),
    "uuid.UUID": lambda x: (x.hex,),
    "zoneinfo.ZoneInfo": lambda x: (x.key,),
    "pandas.Series": lambda x: (_column(x), x.index, x.dtype, x.name),
    "pandas.RangeIndex": lambda x: (x.start, x.stop, x.step, None, False, x.name),
    "pandas.MultiIndex": lambda x: (tuple(x.levels), tuple(x.codes), None, tuple(x.names)),
    "pandas.CategoricalDtype": lambda x: (x.categories, x.ordered),
    "pandas.Timedelta": lambda x: (x.asm8,),
    "pandas.Period": lambda x: (str(x), x.freqstr),
    "pandas.Interval": lambda x: (x.left, x.right, x.closed),
}
_BLANKS = ("NoneType", "int", "float", "str", "list", "int64", "float64")
_MUTABLE = ("list", "set", "dict", "bytearray", "array", "ndarray", "Series", "DataFrame")


def _name(kind: type) -> str:
    return f"{str(kind.__module__).partition('.')[0]}.{kind.__name__}"


def is_data_class(kind: type) -> bool:
    """Whether calling it can do no harm."""
    return kind in (*SCALARS, *IMMUTABLES, *CONTAINERS) or _name(kind) in _ARGUMENTS


def is_mutable(value: Any) -> bool:
    return type(value).__name__ in _MUTABLE


def take_apart(value: Any) -> Parts | None:
    """The arguments for `rebuild`, or `None` for a value that is no data."""
    name = _name(type(value))
    if name in _ARGUMENTS:
        return name, *_ARGUMENTS[name](value)
    if name in ("builtins.dict_keys", "builtins.dict_items"):
        return name, tuple(value)
    if value is NotImplemented:
        return ("NotImplemented",)
    if name.startswith("numpy."):
        return _take_numpy_apart(value)
    if name.startswith("pandas."):
        return _take_pandas_apart(value)
    if name.startswith("sympy."):
        return _take_sympy_apart(value)
    return None


def rebuild(name: str, *parts: Any) -> Any:
    package, _, kind = name.partition(".")
    if name in _ARGUMENTS:
        return getattr(importlib.import_module(package), kind)(*parts)
    if name == "builtins.dict_keys":
        return dict.fromkeys(*parts).keys()
    if name == "builtins.dict_items":
        return dict(*parts).items()
    if name == "NotImplemented":
        return NotImplemented
    rebuilders = {"numpy": _rebuild_numpy, "pandas": _rebuild_pandas, "sympy": _rebuild_sympy}
    return rebuilders[package](importlib.import_module(package), (kind, *parts))


def _take_numpy_apart(value: Any) -> Parts | None:
    numpy = sys.modules["numpy"]
    if isinstance(value, numpy.dtype):
        return "numpy.dtype", value.descr if value.names else value.str
    if type(value) is not numpy.ndarray and not isinstance(value, numpy.generic):
        return None
    array = numpy.asarray(value)
    content = tuple(array.flat) if array.dtype.hasobject else array.tobytes()
    return "numpy.array", array.dtype, array.shape, content, array is value


def _rebuild_numpy(numpy: Any, parts: Any) -> Any:
    if parts[0] == "dtype":
        return numpy.dtype(parts[1])
    _, dtype, shape, content, is_array = parts
    if isinstance(content, bytes):
        array = numpy.frombuffer(content, dtype).reshape(shape).copy()
    else:
        array = numpy.fromiter(content, dtype).reshape(shape)
    return array if is_array else array[()]


def _take_pandas_apart(value: Any) -> Parts | None:
    pandas = sys.modules["pandas"]
    if value is pandas.NA or value is pandas.NaT:
        return "pandas.missing", value is pandas.NA
    if isinstance(value, pandas.DataFrame):
        columns = tuple(_column(column) for _, column in value.items())
        return "pandas.DataFrame", columns, value.index, value.columns
    if isinstance(value, pandas.Index):
        return "pandas.index", _column(value), value.name, getattr(value, "freqstr", None)
    if isinstance(value, pandas.api.extensions.ExtensionArray):
        return "pandas.array", tuple(value), value.dtype
    if isinstance(value, pandas.api.extensions.ExtensionDtype):
        return "pandas.dtype", str(value)
    if isinstance(value, pandas.Timestamp):
        return "pandas.Timestamp", value.asm8, value.tzinfo
    return None


def _rebuild_pandas(pandas: Any, parts: Any) -> Any:
    match parts:
        case "missing", is_na:
            return pandas.NA if is_na else pandas.NaT
        case "DataFrame", arrays, index, names:
            columns = {n: pandas.Series(each, dtype=each.dtype) for n, each in enumerate(arrays)}
            frame = pandas.DataFrame(columns, index=range(len(index)))
            return frame.set_axis(index).set_axis(names, axis="columns")
        case "index", array, name, frequency:
            index = pandas.Index(array, array.dtype, name=name, tupleize_cols=False)
            return type(index)(index, freq=frequency) if frequency else index
        case "array", items, dtype:
            return pandas.array(list(items), dtype)
        case "dtype", str(name):
            return pandas.api.types.pandas_dtype(name)
        case "Timestamp", moment, None:
            return pandas.Timestamp(moment)
        case "Timestamp", moment, zone:
            return pandas.Timestamp(moment, tz="UTC").tz_convert(zone)
    raise ValueError(parts[0])


def _take_sympy_apart(value: Any) -> Parts | None:
    sympy, name = sys.modules["sympy"], type(value).__name__
    if not isinstance(value, sympy.Basic):
        return None
    if getattr(sympy.S, name, None) is value:
        return "sympy.constant", name
    if isinstance(value, sympy.Rational):
        return "sympy.Rational", value.p, value.q
    if isinstance(value, sympy.Float):
        return "sympy.Float", tuple(map(int, value._mpf_)), value._prec
    if type(value) is sympy.Symbol:
        return "sympy.Symbol", value.name, value.assumptions0
    is_known = getattr(sympy, name, None) is type(value)
    if is_known and value.args and all(map(_take_sympy_apart, value.args)):
        return "sympy.expression", name, value.args
    return None


def _rebuild_sympy(sympy: Any, parts: Any) -> Any:
    """SymPy evaluates a text that it is given in place of an expression, so none may be."""
    match parts:
        case "constant", str(name) if isinstance(getattr(sympy.S, name), sympy.Basic):
            return getattr(sympy.S, name)
        case "Rational", int(numerator), int(denominator):
            return sympy.Rational(numerator, denominator)
        case "Float", digits, int(precision):
            return sympy.Float(tuple(map(int, digits)), precision=precision)
        case "Symbol", str(name), assumptions:
            return sympy.Symbol(name, **assumptions)
        case "expression", str(name), arguments if issubclass(getattr(sympy, name), sympy.Basic):
            if all(issubclass(type(each), sympy.Basic) for each in arguments):
                return getattr(sympy, name)(*arguments)
    raise ValueError(parts[0])


def overwrite(old: Any, new: Any) -> None:
    """Makes a mutable value that crosses whole equal to its changed copy."""
    if isinstance(old, dict | set):
        old.clear()
        old.update(new)
    elif _name(type(old)) == "numpy.ndarray":
        old.shape = new.shape
        old[...] = new
    elif _name(type(old)).startswith("pandas."):
        old.__init__(new)
    else:
        old[:] = new


def count_filled(value: Any, is_whole: bool) -> int:
    """How many items are not zero or empty, in a value that crosses whole or in `contents`."""
    if not is_whole:
        value = value[value[0] + 1 :]
    elif hasattr(value, "__array__"):
        value = value.__array__().flat
    elif not isinstance(value, Collection):
        return 1
    return sum(type(each).__name__ not in _BLANKS or bool(each) for each in value)


def base_among(kind: type, bases: tuple[type, ...]) -> Any:
    return next((each for each in kind.__mro__ if each in bases), None)


def plain_copy(value: Any) -> Any:
    """Of an instance of a subclass of a built-in type, without what the subclass overrides."""
    base = base_among(type(value), (*IMMUTABLES, list, dict, set, collections.deque))
    if base is dict:
        return dict(dict.items(value))
    if base in (int, float, str, bytes):
        return base.__getnewargs__(value)[0]
    return base and base(base.__iter__(value))


def attributes(value: Any) -> dict[str, Any]:
    state: Any = object.__getstate__(value)
    if isinstance(state, tuple):  # With slots.
        return (state[0] or {}) | state[1]
    return state or {}


def set_attributes(value: Any, new: dict[str, Any]) -> None:
    """Leaves out those that would hide a method or a property of the class."""
    getattr(value, "__dict__", {}).clear()
    for name, each in new.items():
        if not hides_method(value, name):
            object.__setattr__(value, name, each)


def hides_method(value: Any, name: str) -> bool:
    for kind in type(value).__mro__:
        if name in vars(kind):
            member = vars(kind)[name]
            return hasattr(member, "__get__") and not isinstance(member, MemberDescriptorType)
    return name.startswith("__")


def contents(value: Any) -> Parts:
    """What a container or an instance holds, one level deep. `refill` puts it back."""
    kind = type(value)
    if kind is list:
        return 0, *value
    own = {} if kind in (dict, set) else attributes(value)
    items: Any = ()
    base = base_among(kind, CONTAINERS)
    if isinstance(value, dict):
        items = chain.from_iterable(base.items(value))
    elif base not in (None, SimpleNamespace):
        items = base.__iter__(value)
    return len(own), *own, *own.values(), *items


def refill(value: Any, held: Parts) -> None:
    if type(value) is list:
        value[:] = held[1:]
        return
    count = held[0]
    names, own, items = held[1 : count + 1], held[count + 1 : 2 * count + 1], held[2 * count + 1 :]
    if type(value) not in (dict, set):
        set_attributes(value, dict(zip(names, own, strict=True)))
    base = base_among(type(value), CONTAINERS)
    if base in (None, SimpleNamespace):
        return
    base.clear(value)
    if isinstance(value, dict):
        for key, item in zip(items[::2], items[1::2], strict=True):
            base.__setitem__(value, key, item)
    elif base is set:
        set.update(value, items)
    else:
        base.extend(value, items)


def plain_form(value: Any, wanted: str) -> Any:
    """An object as a value of the `wanted` kind, by its own conversions; else its `repr`."""
    copy = plain_copy(value)
    if copy is not None:
        return copy
    if type(value).__name__ == wanted:
        return repr(value)
    conversions: list[Callable[[Any], Any]] = [_number]
    for kind in (str, list, tuple, set, frozenset, dict):
        if kind.__name__ == wanted:
            conversions = [kind]
    if wanted in ("list", "tuple"):
        conversions.append(lambda x: conversions[0](attributes(x).values()))
    if wanted == "str" and type(value).__str__ is object.__str__:
        conversions = []
    for convert in conversions:
        with suppress(Exception):
            return convert(value)
    with suppress(Exception):
        [only] = attributes(value).values()
        if type(only).__name__ == wanted or isinstance(only, numbers.Number):
            return only
    return repr(value)


def _number(value: Any) -> Any:
    if isinstance(value, numbers.Integral) or hasattr(value, "__index__"):
        with suppress(TypeError):
            return value.__index__()
    if hasattr(value, "numerator") and hasattr(value, "denominator"):
        return rebuild("fractions.Fraction", int(value.numerator), int(value.denominator))
    for conversion in (float, complex):
        with suppress(TypeError):
            return conversion(value)
    return int(value)


class _DataPickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        raise TypeError("not plain data")


class _DataUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        raise TypeError("not plain data")


def dump_data(value: Any) -> bytes | None:
    """`None` unless it holds only scalars and the exact built-in containers."""
    file = io.BytesIO()
    try:
        _DataPickler(file, 5).dump(value)
    except (TypeError, RecursionError):
        return None
    return file.getvalue()


def load_data(content: bytes) -> Any:
    """Runs nothing, since it can name no function or class."""
    return _DataUnpickler(io.BytesIO(content)).load()
