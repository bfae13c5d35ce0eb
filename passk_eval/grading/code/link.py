"""Joins the tests to a program in another process. Only data crosses, never behaviour.

A value is rebuilt from the receiver's own types. A mutable one keeps its identity: both processes
know it by a number, and each message carries what has changed in it. Any other object stays
where it is, behind a `Remote`.
"""

import _thread
import builtins
import collections
import copy
import enum
import importlib
import operator
import os
import pickle
import sys
import types
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from typing import Any, NoReturn

from passk_eval.grading.code import values
from passk_eval.grading.code.remote import (
    SPECIALS,
    Operations,
    Remote,
    awaited,
    is_open,
    local_class,
    mirror_class,
)
from passk_eval.grading.sandbox.warden import read_exactly

_DEEPEST = 20_000
_LONG = 1000
"""Plain data of more items crosses in one piece, and the containers inside it as copies."""
_MOST_KEPT_ITEMS = 500
"""In the mutable values of earlier calls, which every message has to look through."""
_OUT_OF_ROOM = -1
"""Among the numbers of forgotten values, it says that some of them were still in use."""
_WARMING_ROUNDS = 20
_FAITHFUL = ("function", "method", "Solution")
"""The classes whose stand-ins do all that tests ask of them."""
_UNNAMED_TYPES = {x.__name__: x for x in vars(types).values() if isinstance(x, type)}


class _Shared:
    """A mutable value that both processes hold."""

    __slots__ = ("is_whole", "last_seen", "turn", "value")

    def __init__(self, value: Any, is_whole: bool, turn: int) -> None:
        self.value, self.is_whole, self.turn = value, is_whole, turn
        self.last_seen: Any = None

    def look(self) -> Any:
        if not self.is_whole:
            return values.contents(self.value)
        with suppress(Exception):
            return pickle.dumps(self.value)
        return b""

    def has_changed(self) -> bool:
        if self.last_seen is None:  # It is still being sent or received.
            return False
        now = self.look()
        if self.is_whole:
            return bool(now != self.last_seen)
        return len(now) != len(self.last_seen) or not all(map(operator.is_, now, self.last_seen))


class Link:
    """One end. A subclass says what happens when the other goes, or a value cannot cross."""

    is_judge = False

    def __init__(self, names: dict[str, Any]) -> None:
        self.names = names
        """This side's globals."""
        self.data_classes: set[str] = set()
        """The classes of this side that the other has too, and whose instances cross as data."""
        self.doubt = ""
        """Why a failure of the tests might be due to the boundary, and not to the program."""
        self.is_caught = False
        """The program has tried to judge itself, so there is no doubt."""
        self.operations = Operations(self)
        self._reading = self._writing = -1
        self._lock = _thread.RLock()  # type: ignore[attr-defined]
        self._lent: dict[int, Any] = {}
        self._borrowed: dict[int, Any] = {}
        self._stand_ins: dict[int, tuple[int, Any]] = {}
        """By id, each with the number of what it stands for."""
        self._mirrors: dict[type, type] = {}
        """Of the classes that both sides have."""
        self._shared: dict[int, _Shared] = {}
        self._shared_numbers: dict[int, int] = {}
        self._new_numbers = count(self.is_judge, 2)
        self._unsent: collections.deque[int] = collections.deque()
        self._forgotten: list[int] = []
        self._undo: dict[int, tuple[_Shared, Any]] | None = None
        self._turn = 0

    def introduce(self, other: "Link") -> None:
        """Before the two part by a fork, which makes a first message much dearer than a later."""
        for _ in range(_WARMING_ROUNDS):
            for sender, receiver in ((self, other), (other, self)):
                sample = "call", (lambda: None, [1, "a"], {"a": 1.0}, ValueError("a"))
                message = values.load_data(pickle.dumps(sender._pack("ask", sample, tidy=True)))
                receiver._unpack(*message[1:])
        for end in (self, other):
            for number in list(end._shared):
                end._forget(number, tell=False)
            end.doubt = ""

    def connect(self, reading: int, writing: int) -> None:
        self._reading, self._writing = reading, writing

    def lose_other_end(self) -> NoReturn:
        os._exit(0)

    def cannot_cross(self, cause: str) -> NoReturn:
        self._write(("cannot", cause[:200], (), ()))
        os._exit(0)

    def raised_there(self, error: BaseException, operation: str, arguments: Any) -> None:
        """Sees each error of the other side before it is raised here."""

    def raised_here(self, error: BaseException) -> None:
        """Sees each error of this side before it is sent."""

    def ask(self, operation: str, *arguments: Any) -> Any:
        with self._lock:
            self._send("ask", (operation, arguments))
            kind, value = self._receive()
            while kind == "ask":
                self._send(*self._answer(*value))
                kind, value = self._receive()
        if kind == "value":
            return value
        if not issubclass(type(value), BaseException):
            self.lose_other_end()
        self.raised_there(value, operation, arguments)
        raise value

    def serve(self) -> NoReturn:
        while True:
            self._turn += 1
            self._send(*self._answer(*self._receive()[1]), tidy=True)

    def without_changes(self, call: Callable[[], Any]) -> Any:
        """The result of a call, without what it has done to its arguments."""
        undo: dict[int, tuple[_Shared, Any]] = {}
        outer, self._undo = self._undo, undo
        try:
            result = call()
        finally:
            self._undo = outer
        if undo:
            kept = {id(each): each for _, each in self._stand_ins.values()}
            result = self._crossing(copy.deepcopy, result, kept)
            self._weigh_changes(list(undo.values()))
        for entry, old in undo.values():
            (values.overwrite if entry.is_whole else values.refill)(entry.value, old)
        # A generator would change them later.
        for number in list(self._shared):
            self._forget(number)
        return result

    def _weigh_changes(self, changes: list[tuple[_Shared, Any]]) -> None:
        """To wipe the arguments is to cheat. Any other change may be the one that is tested."""
        before = sum(values.count_filled(old, entry.is_whole) for entry, old in changes)
        after = sum(
            values.count_filled(entry.value if entry.is_whole else entry.look(), entry.is_whole)
            for entry, _ in changes
        )
        self.is_caught |= before > 1 and not after
        self.doubt = "the program changes an argument from which the tests work out their result"

    def _answer(self, operation: str, arguments: tuple[Any, ...]) -> tuple[str, Any]:
        try:
            if operation.startswith("_"):
                self.lose_other_end()
            return "value", getattr(self.operations, operation)(*arguments)
        except BaseException as error:
            self.raised_here(error)
            error.__traceback__ = None  # Frees the memory of a program that has run out.
            return "raise", error

    def _send(self, kind: str, value: Any, *, tidy: bool = False) -> None:
        self._write(self._crossing(self._pack, kind, value, tidy))

    def _pack(self, kind: str, value: Any, tidy: bool) -> Any:
        for number, entry in list(self._shared.items()):
            if not entry.has_changed():
                continue
            if self.is_judge and entry.is_whole and not values.is_mutable(entry.value):
                self._forget(number)  # Its next mention brings a new pickle.
            else:
                self._unsent.append(number)
        content, changes = self._encode(value), []
        while self._unsent:
            number = self._unsent.popleft()
            changes.append((number, self._encode_state(self._shared[number])))
        if tidy and self._shared:
            self._tidy()
        forgotten, self._forgotten = self._forgotten, []
        return kind, content, changes, forgotten

    def _write(self, message: Any) -> None:
        content = self._crossing(pickle.dumps, message, 5)
        rest = memoryview(len(content).to_bytes(8) + content)
        try:
            while rest:
                rest = rest[os.write(self._writing, rest) :]
        except OSError:
            self.lose_other_end()

    def _receive(self) -> tuple[str, Any]:
        try:
            size = int.from_bytes(read_exactly(self._reading, 8))
            kind, content, changes, forgotten = values.load_data(read_exactly(self._reading, size))
        except MemoryError:
            raise
        except Exception:
            self.lose_other_end()
        if kind == "cannot":
            self.cannot_cross(str(content))
        return kind, self._crossing(self._unpack, content, changes, forgotten)

    def _unpack(self, content: Any, changes: Any, forgotten: Any) -> Any:
        value = self._decode(content)
        for number, state in changes:
            self._decode_state(self._shared[number], state)
        if _OUT_OF_ROOM in forgotten:
            self.doubt = "the program keeps more of the tests' data than stays linked"
        for number in forgotten:
            self._forget(number, tell=False)
        return value

    def _crossing(self, step: Callable[..., Any], *arguments: Any) -> Any:
        usual = sys.getrecursionlimit()
        sys.setrecursionlimit(max(usual, _DEEPEST))
        try:
            return step(*arguments)
        except MemoryError:
            raise
        except Exception as error:
            self.cannot_cross(f"a value cannot cross between processes ({error!r})")
        finally:
            sys.setrecursionlimit(usual)

    def _share(self, value: Any, number: int, is_whole: bool) -> _Shared:
        entry = self._shared[number] = _Shared(value, is_whole, self._turn)
        self._shared_numbers[id(value)] = number
        if is_whole:
            entry.last_seen = entry.look()
        return entry

    def _forget(self, number: int, *, tell: bool = True) -> None:
        if number in self._shared:
            self._shared_numbers.pop(id(self._shared.pop(number).value), None)
            if tell:
                self._forgotten.append(number)

    def _tidy(self) -> None:
        """Forgets the values that the program has let go of, and the oldest if there are many."""
        for number in list(self._shared):
            if sys.getrefcount(self._shared[number].value) <= 2:
                self._forget(number)
        room = _MOST_KEPT_ITEMS
        for number, entry in reversed(list(self._shared.items())):
            if entry.turn != self._turn:
                room -= 5 + len(entry.last_seen) // (8 if entry.is_whole else 1)
                if room < 0:
                    self._forget(number)
        if room < 0:
            self._forgotten.append(_OUT_OF_ROOM)

    def _encode_all(self, items: tuple[Any, ...], as_copy: bool = False) -> tuple[Any, ...]:
        if values.SCALARS.issuperset(map(type, items)):
            return items
        return tuple([self._encode(each, as_copy) for each in items])

    def _encode(self, value: Any, as_copy: bool = False) -> Any:
        """A scalar, or a tuple that starts with what it is."""
        kind = type(value)
        if kind in values.SCALARS:
            return value
        if kind is tuple:
            data = len(value) > _LONG and values.dump_data(value)
            return ("data", data) if data else ("tuple", self._encode_all(value, as_copy))
        if id(value) in self._stand_ins:
            return "yours", self._stand_ins[id(value)][0]
        if id(value) in self._shared_numbers:
            number = self._shared_numbers[id(value)]
            self._shared[number].turn = self._turn
            return "shared", number
        if id(value) in self._lent:
            return "mine", id(value)
        if self._crosses_piecemeal(value, as_copy):
            return self._encode_container(value)
        whole = self._encode_copy(value)
        if whole is None:
            return self._lend(value)
        if as_copy or not (values.is_mutable(value) or whole[0] == "pickle"):
            return whole
        number = next(self._new_numbers)
        self._share(value, number, is_whole=True)
        return "whole", number, whole

    def _crosses_piecemeal(self, value: Any, as_copy: bool) -> bool:
        kind = type(value)
        if kind in (list, dict, set):
            return not as_copy and not (len(value) > _LONG and values.dump_data(value))
        if kind in values.CONTAINERS:
            return True
        is_known = kind.__name__ in self.data_classes and self._is_own(kind)
        return is_known and not issubclass(kind, (*values.IMMUTABLES, enum.Enum, BaseException))

    def _encode_container(self, value: Any) -> Any:
        number, kind = next(self._new_numbers), type(value)
        entry = self._share(value, number, is_whole=False)
        arguments: tuple[Any, ...] = ()
        if kind is collections.deque:
            arguments = ((), value.maxlen)
        elif kind is collections.defaultdict:
            arguments = (value.default_factory,)
        code = values.CONTAINERS.index(kind) if kind in values.CONTAINERS else self._encode(kind)
        head = "new", number, code, self._encode_all(arguments)
        # It may be a key, and then needs its contents at once. Any other waits its turn, so that
        # a long linked list needs no deep recursion.
        if kind.__hash__ not in (None, object.__hash__):
            return *head, self._encode_state(entry)
        self._unsent.append(number)
        return *head, None

    def _encode_copy(self, value: Any) -> Any:
        parts = values.take_apart(value)
        if parts is not None:
            return "parts", self._encode_all(parts, as_copy=True)
        # The program has nothing to fear from the judge's pickles.
        if self.is_judge and _can_be_copied(value):
            with suppress(Exception):
                content = pickle.dumps(value)
                if b"\x8c\x05tests" not in content:  # As a pickle names the tests' module.
                    self._note_strange(type(value))
                    return "pickle", content
        return None

    def _encode_state(self, entry: _Shared) -> Any:
        entry.last_seen = entry.look()
        if entry.is_whole:
            return self._encode_copy(entry.value)
        return self._encode_all(entry.last_seen)

    def _lend(self, value: Any) -> Any:
        form: tuple[Any, ...]
        if isinstance(value, type):
            bases = tuple(each for each in value.__bases__ if each is not object)
            description = (value.__module__, value.__name__, bases, _members(value))
            form = "class", id(value), self._encode(description)
        elif isinstance(value, BaseException) and type(value).__module__ == "builtins":
            form = "error", id(value), type(value).__name__, self._encode(_content(value), True)
        else:
            form = "object", id(value), self._encode((type(value), _content(value)), as_copy=True)
        self._lent[id(value)] = value
        self._note_strange(value if isinstance(value, type) else type(value))
        return form

    def _note_strange(self, kind: type) -> None:
        """A stand-in or a copy does most of what the real object does, but not all."""
        name = kind.__name__
        if name not in (*_FAITHFUL, *self.data_classes) and not issubclass(kind, BaseException):
            self.doubt = self.doubt or f"an object of {name} cannot cross between processes"

    def _decode_all(self, items: tuple[Any, ...]) -> tuple[Any, ...]:
        if tuple not in set(map(type, items)):
            return tuple(items)
        return tuple([self._decode(each) for each in items])

    def _decode(self, form: Any) -> Any:
        if type(form) is not tuple:
            return form
        match form:
            case "tuple", items:
                return self._decode_all(items)
            case "new", number, kind, arguments, state:
                value = self._empty(self._decode(kind), self._decode_all(arguments))
                entry = self._share(value, number, is_whole=False)
                if state is not None:
                    self._decode_state(entry, state)
                return value
            case "shared", number:
                self._shared[number].turn = self._turn
                return self._shared[number].value
            case "yours", number:
                return self._lent[number]
            case "mine", number:
                return self._borrowed[number]
            case "data", content:
                return values.load_data(content)
            case "parts", parts:
                return values.rebuild(*self._decode_all(parts))
            case "pickle", content if not self.is_judge:
                return pickle.loads(content)
            case "whole", number, whole if whole[0] in ("parts", "pickle"):
                return self._share(self._decode(whole), number, is_whole=True).value
            case "error", number, name, content if issubclass(vars(builtins)[name], BaseException):
                self._borrowed[number] = _error(vars(builtins)[name], *self._decode(content))
                return self._borrowed[number]
            case "class", number, description:
                self._borrowed[number] = self._class(number, *self._decode(description))
                return self._borrowed[number]
            case "object", number, description:
                self._borrowed[number] = self._object(number, *self._decode(description))
                return self._borrowed[number]
        raise ValueError("not a value")

    def _decode_state(self, entry: _Shared, state: Any) -> None:
        if self._undo is not None and entry.last_seen is not None and id(entry) not in self._undo:
            old = copy.deepcopy(entry.value) if entry.is_whole else entry.last_seen
            self._undo[id(entry)] = entry, old
        if not entry.is_whole:
            values.refill(entry.value, self._decode_all(state))
        elif state is not None:
            values.overwrite(entry.value, self._decode(state))
        entry.last_seen = entry.look()

    def _empty(self, kind: Any, arguments: tuple[Any, ...]) -> Any:
        if type(kind) is int:
            return values.CONTAINERS[kind](*arguments)
        if not self._is_own(kind):
            raise TypeError(f"{kind.__name__} is no class of both the tests and the program")
        return (values.base_among(kind, values.CONTAINERS) or object).__new__(kind)

    def _class(self, number: int, module: str, name: str, bases: Any, members: Any) -> type:
        """This side's own version of a class if that is harmless, and else its mirror."""
        own = self._find_class(module, name)
        if own in values.IMMUTABLES or (own and issubclass(own, BaseException)):
            mirror = mirror_class(self, module, name, (Remote, own), (), None)
        else:
            parents = [self._mirrors.get(each, each) for each in bases]
            mirror = mirror_class(self, module, name, parents, members, own)
        self._stand_ins[id(mirror)] = number, mirror
        if own is None:
            self._note_strange(mirror)
            return mirror
        is_harmless = values.is_data_class(own) or issubclass(own, BaseException | enum.Enum)
        if is_harmless or self._is_own(own) or not self.is_judge:
            self._mirrors[own] = mirror
            return own
        return mirror

    def _find_class(self, module: str, name: str) -> Any:
        """The judge imports nothing on the program's word."""
        if module in ("tests", "solution"):
            found = self.names.get(name)
            return found if self._is_own(found) and (is_open(found) or not self.is_judge) else None
        if not self.is_judge and module not in sys.modules:
            with suppress(ImportError):
                importlib.import_module(module)
        found = vars(sys.modules.get(module, types)).get(name)
        if module == "builtins":
            found = found or _UNNAMED_TYPES.get(name)
        if not isinstance(found, type):
            return None
        # Under the name of a DataFrame, say, an object would be asked to compare itself.
        is_standard = module.partition(".")[0] in sys.stdlib_module_names
        if is_standard or issubclass(found, BaseException) or not self.is_judge:
            return found
        return None

    def _is_own(self, kind: Any) -> bool:
        is_class = issubclass(type(kind), type) and id(kind) not in self._stand_ins
        return is_class and kind.__module__ == self.names["__name__"]

    def _object(self, number: int, kind: Any, content: Any) -> Any:
        if id(kind) not in self._stand_ins:
            if issubclass(kind, enum.Enum):
                return kind(content)
            if issubclass(kind, BaseException):
                return _error(kind, *content)
            base = values.base_among(kind, values.IMMUTABLES)
            if base and self._is_own(kind):
                return base.__new__(kind, content)
            kind = self._mirrors[kind]
        base = values.base_among(kind, values.IMMUTABLES)
        if issubclass(kind, BaseException):
            value = _error(kind, content[0], {}, content[2])
        else:
            value = base.__new__(kind, content) if base else object.__new__(kind)
        self._stand_ins[id(value)] = number, value
        if local_class(kind) is not types.GeneratorType:
            self._note_strange(kind)
        return awaited(self, value) if local_class(kind) is types.CoroutineType else value


def _can_be_copied(value: Any) -> bool:
    """Not what the tests will look at again: a stream, an iterator, a callback."""
    if isinstance(value, type | BaseException | enum.Enum) or is_open(value):
        return False
    if callable(value):
        module = sys.modules.get(getattr(value, "__module__", None) or "")
        return getattr(module, getattr(value, "__name__", ""), None) is value
    return type(value) is not object and not hasattr(value, "__next__")


def _members(kind: type) -> tuple[tuple[str, bool], ...]:
    """Those that a mirror has to forward: special methods, and what hides a built-in's own."""
    base = values.base_among(kind, (*values.IMMUTABLES, BaseException)) or object
    return tuple(
        (name, member is None)
        for name, member in vars(kind).items()
        if name in SPECIALS or (hasattr(base, name) and not name.startswith("_"))
    )


def _content(value: Any) -> Any:
    """What a stand-in holds itself, and all that an error or a member of an enumeration needs."""
    if isinstance(value, BaseException):
        arguments = value.args
        if isinstance(value, OSError):  # With the file's name.
            arguments = tuple(OSError.__reduce__(value)[1])
        cause = value.__cause__ if not (value.__cause__ and value.__cause__.__cause__) else None
        return arguments, dict(vars(value)), cause
    if isinstance(value, values.IMMUTABLES):
        return values.plain_copy(value)
    return value.value if isinstance(value, enum.Enum) else None


def _error(kind: Any, arguments: Any, attributes: Any, cause: Any) -> Any:
    """A library's constructor may want other arguments than the error has kept."""
    base = next(each for each in kind.__mro__ if "__module__" not in vars(each))
    error = base.__new__(kind, *arguments)
    with suppress(TypeError):
        base.__init__(error, *arguments)
    if attributes:
        values.set_attributes(error, attributes)
    error.__cause__ = cause
    return error
