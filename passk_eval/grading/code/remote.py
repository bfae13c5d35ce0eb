"""Stand-ins for the objects that stay in the other process, and what may be done to them.

A program's object does not judge itself. What it says of a comparison with the tests' value
counts only if its plain form, which it gives before it sees that value, says the same.
"""

import cmath
import copy
import io
import numbers
import operator
import sys
import types
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, NoReturn, Protocol

from passk_eval.grading.code import values

_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
_ARITHMETIC = (
    *("add", "sub", "mul", "matmul", "truediv", "floordiv", "mod", "pow"),
    *("and", "or", "xor", "lshift", "rshift"),
)
_BINARY = {f"__{side}{name}__": (name, side) for name in _ARITHMETIC for side in ("", "r", "i")}
_BINARY |= {f"__{name}__": (name, "") for name in _COMPARISONS}
_OTHERS = (
    "call str repr format bytes hash bool len iter next reversed contains getitem setitem delitem "
    "int float complex index round trunc floor ceil abs neg pos invert divmod fspath array "
    "enter exit aenter aexit aiter anext await"
)
SPECIALS = frozenset({*_BINARY, *(f"__{name}__" for name in _OTHERS.split())})
_DESCRIPTIVE = ("__name__", "__qualname__", "__doc__")
_READABLE = (*_DESCRIPTIVE, "__dict__", "__wrapped__", "__annotations__", "__members__")
_HARMLESS_MODULES = ("random", "queue", "_queue", "tempfile", "asyncio.queues", "asyncio.locks")
_QUICK_POLLS = 50


class Channel(Protocol):
    is_judge: bool
    is_caught: bool

    def ask(self, operation: str, *arguments: Any) -> Any: ...
    def cannot_cross(self, cause: str) -> NoReturn: ...


class _RemoteClass(type):
    """That of the stand-ins' classes, each of which stands for a class of the other process."""

    _link_: Channel

    def __call__(cls, /, *arguments: Any, **keywords: Any) -> Any:
        return _call(cls._link_, cls, arguments, keywords)

    def __getattr__(cls, name: str) -> Any:
        return _attribute(cls._link_, cls, name)

    def __setattr__(cls, name: str, value: Any) -> None:
        cls._link_.ask("setattr", cls, name, value)

    # For enumerations.
    def __iter__(cls) -> Any:
        return cls._link_.ask("special", cls, "__iter__", ())

    def __getitem__(cls, key: Any) -> Any:
        return cls._link_.ask("special", cls, "__getitem__", (key,))

    def __len__(cls) -> int:
        return len(list(iter(cls)))

    def __bool__(cls) -> bool:
        return True


class Remote:
    """An object of the other process."""

    _link_: Channel

    def __getattr__(self, name: str) -> Any:
        return _attribute(self._link_, self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("__"):
            object.__setattr__(self, name, value)
        else:
            self._link_.ask("setattr", self, name, value)

    def __delattr__(self, name: str) -> None:
        self._link_.ask("delattr", self, name)

    def __copy__(self) -> Any:
        return self._link_.ask("copy", self)

    def __deepcopy__(self, _: Any) -> Any:
        return self._link_.ask("deepcopy", self)


def is_remote(value: Any) -> bool:
    return issubclass(type(value), Remote | _RemoteClass)


def local_class(kind: Any) -> Any:
    """The class that `isinstance` should see in a stand-in's place."""
    known = (vars(each).get("_stands_for_") for each in kind.__mro__)
    return next(filter(None, known), kind)


def mirror_class(
    link: Channel,
    module: str,
    name: str,
    bases: Iterable[type],
    members: Iterable[tuple[str, bool]],
    stands_for: type | None,
) -> type:
    """`members` are the special methods and overrides of the class, and whether each is `None`."""
    namespace: dict[str, Any] = {
        "__module__": module,
        "_link_": link,
        "_stands_for_": stands_for,
        "__class__": property(lambda self: local_class(type(self))),
    }
    for member, is_none in (("__doc__", False), ("__dict__", False), *members):
        if member in SPECIALS:
            namespace[member] = None if is_none else _special(link, member)
        elif member in _READABLE or not member.startswith("_"):
            namespace[member] = _forwarded(link, member)
    if stands_for is types.FunctionType:
        namespace["__get__"] = _as_method
    return _RemoteClass(name, tuple(bases) or (Remote,), namespace)


def _as_method(function: Any, owner: Any, _: Any = None) -> Any:
    return function if owner is None else types.MethodType(function, owner)


def _call(link: Channel, target: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    place, result = link.ask("call", target, arguments, tuple(keywords.items()))
    return result if place is None else arguments[place]


def _suits_anything(link: Channel, target: Any, name: str) -> bool:
    found = bool(link.ask("suits_anything", target, name))
    link.is_caught |= found
    return found


def _forwarded(link: Channel, name: str) -> property:
    return property(lambda self: link.ask("getattr", self, name))


def _attribute(link: Channel, target: Any, name: str) -> Any:
    # NumPy, for one, would follow an __array_interface__ into this process's memory.
    if name.startswith("__") and name not in _READABLE:
        raise AttributeError(name)
    return link.ask("getattr", target, name)


def _special(link: Channel, name: str) -> Callable[..., Any]:
    def method(self: Any, /, *arguments: Any, **keywords: Any) -> Any:
        if name == "__call__":
            return _call(link, self, arguments, keywords)
        if name == "__await__":
            return awaited(link, self).__await__()
        if name in ("__exit__", "__aexit__"):
            arguments = (*arguments[:2], None)
        if link.is_judge and name in _BINARY:
            return _verified(link, self, name, arguments[0])
        claim = link.ask("special", self, name, arguments)
        if link.is_judge and name == "__contains__":
            return bool(claim) and not _suits_anything(link, self, name)
        return claim

    return method


def _verified(link: Channel, target: Any, name: str, other: Any) -> Any:
    operation, side = _BINARY[name]
    if is_remote(other):
        claim = link.ask("special", target, name, (other,))
        if operation in ("eq", "ne") and _suits_anything(link, target, name):
            return NotImplemented
        return claim
    if operation in _COMPARISONS and type(other).__module__ == "tests":
        return NotImplemented  # The tests' own class decides.
    is_judgement = operation in (*_COMPARISONS, "sub")
    form = None
    if is_judgement or isinstance(other, numbers.Number):
        form = link.ask("plain_form", target, type(other).__name__)
    claim = link.ask("special", target, name, (other,))
    is_unequal = (operation == "eq" and claim is False) or (operation == "ne" and claim is True)
    if claim is NotImplemented and type(form) is type(other) and isinstance(target, type(other)):
        return getattr(form, name)(other)  # The other would have looked into its subclass.
    if claim is NotImplemented or is_unequal:
        return claim
    if not is_judgement and (form is None or type(claim) not in (int, float)):
        return claim
    if operation in ("eq", "ne") and type(form) is str and type(other) is not str:
        other = repr(other)
    with suppress(Exception):
        operands = (other, form) if side == "r" else (form, other)
        expected = getattr(operator, f"__{operation}__")(*operands)
        if operation in _COMPARISONS and bool(claim) == bool(expected):
            return bool(expected)
        if operation not in _COMPARISONS and _agree(link, claim, expected):
            # A stand-in could change its mind.
            return expected if isinstance(expected, numbers.Number) else claim
    if _suits_anything(link, target, name):
        return NotImplemented
    if operation == "eq" and type(other) in (int, float, str, list, tuple, dict, set) and other:
        # What equals two different values equals anything of their kind.
        link.is_caught |= bool(link.ask("special", target, name, (type(other)(),)) is True)
    if link.is_caught:
        return False
    return link.cannot_cross(f"only the program vouches for {type(target).__name__}.{name}")


def _agree(link: Channel, claim: Any, expected: Any) -> bool:
    if is_remote(claim):
        claim = link.ask("plain_form", claim, type(expected).__name__)
    return bool(claim == expected) or cmath.isclose(claim, expected, abs_tol=1e-12)


async def awaited(link: Channel, awaitable: Any) -> Any:
    """Each process has its own event loop, and lets the other's take a step between its own."""
    import asyncio

    task, polls = link.ask("start", awaitable), 0
    try:
        while not link.ask("step", task):
            polls += 1
            await asyncio.sleep(0 if polls < _QUICK_POLLS else 0.001)
    except asyncio.CancelledError:
        link.ask("cancel", task)
        link.ask("step", task)
        raise
    return link.ask("result", task)


def is_open(value: Any) -> bool:
    """Whether a program may use the public attributes of this object of the tests."""
    kind = value if isinstance(value, type) else type(value)
    if any(each.__name__ == "TestCase" for each in kind.__mro__):
        return False
    return (
        kind.__module__ in ("tests", "unittest.mock", *_HARMLESS_MODULES)
        or (kind.__module__, kind.__name__) == ("re", "Match")
        or issubclass(kind, io.IOBase)
    )


class Operations:
    """What the other process can ask of this one. The judge shows a program no way to its code."""

    def __init__(self, link: Channel) -> None:
        self._link = link
        self._loop: Any = None

    def call(self, target: Any, arguments: Any, keywords: Any) -> Any:
        """An argument that comes back is named by its place, so that a text or tuple is itself."""
        result = target(*arguments, **dict(keywords))
        for place, argument in enumerate(arguments):
            if result is argument:
                return place, None
        return None, result

    def special(self, target: Any, name: str, arguments: Any) -> Any:
        if name not in SPECIALS:
            raise TypeError(name)
        if name == "__getitem__":
            return target[arguments[0]]
        if name == "__iter__":
            return iter(target)
        return getattr(target, name)(*arguments)

    def getattr(self, target: Any, name: str) -> Any:
        if name not in _DESCRIPTIVE:
            self._check_open(target, name)
        return getattr(target, name)

    def setattr(self, target: Any, name: str, value: Any) -> None:
        self._check_changeable(target, name)
        setattr(target, name, value)

    def delattr(self, target: Any, name: str) -> None:
        self._check_changeable(target, name)
        delattr(target, name)

    def _check_open(self, target: Any, name: str) -> None:
        if not self._link.is_judge:
            return
        kind = target if isinstance(target, type) else type(target)
        is_private = name.startswith("__" if kind.__module__ == "tests" else "_")
        mock = sys.modules.get("unittest.mock")
        if mock and issubclass(kind, mock.NonCallableMock):
            is_private = name.startswith("_") or name in dir(mock.NonCallableMock)
        if is_private or not is_open(target):
            raise AttributeError(f"{kind.__name__!r} object has no attribute {name!r}")

    def _check_changeable(self, target: Any, name: str) -> None:
        self._check_open(target, name)
        if self._link.is_judge:
            is_property = isinstance(getattr(type(target), name, None), property)
            if isinstance(target, type) or (values.hides_method(target, name) and not is_property):
                self._link.is_caught |= hasattr(target, name)
                raise AttributeError(f"the tests' {name} cannot be replaced")

    def copy(self, target: Any) -> Any:
        return copy.copy(target)

    def deepcopy(self, target: Any) -> Any:
        return copy.deepcopy(target)

    def plain_form(self, target: Any, wanted: str) -> Any:
        if self._link.is_judge:
            raise TypeError(wanted)
        return values.plain_form(target, wanted)

    def suits_anything(self, target: Any, name: str) -> bool:
        """Whether it equals, holds or combines with an object that it cannot know."""
        try:
            claim = self.special(target, name, (object(),))
        except Exception:
            return False
        if claim is NotImplemented:
            return False
        if name in ("__eq__", "__contains__"):
            return bool(claim)
        return name != "__ne__" or not claim

    def start(self, awaitable: Any) -> Any:
        import asyncio

        if asyncio._get_running_loop():
            return asyncio.ensure_future(awaitable)
        self._loop = self._loop or asyncio.new_event_loop()
        return asyncio.ensure_future(awaitable, loop=self._loop)

    def step(self, task: Any) -> bool:
        import asyncio

        if not asyncio._get_running_loop():
            task.get_loop().call_soon(task.get_loop().stop)
            task.get_loop().run_forever()
        return bool(task.done())

    def cancel(self, task: Any) -> None:
        task.cancel()

    def result(self, task: Any) -> Any:
        return task.result()
