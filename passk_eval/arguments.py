"""The door of every public function: arguments are held against its annotations.

A value that plainly means the right thing, such as a NumPy integer or a generator of paths, is
converted. Ranges and choices are left to the function, whose messages the commands share.
"""

import difflib
import functools
import inspect
import os
import reprlib
import types
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import MISSING, fields, is_dataclass
from io import IOBase
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Literal, Protocol, TypeVar, Union, get_args, get_origin, runtime_checkable

from passk_eval.errors import PasskError

Function = TypeVar("Function", bound=Callable[..., Any])


@runtime_checkable
class Frame(Protocol):
    """A pandas DataFrame or a `datasets.Dataset`, without an import of either."""

    def to_parquet(self, *args: Any, **keywords: Any) -> Any: ...


_WORDS = {
    Frame: "a DataFrame, a Dataset",
    type(None): "None",
    bool: "True or False",
    int: "a whole number",
    float: "a number",
    str: "a text",
    Path: "a path",
    os.PathLike: "a path",
}


class _Unfit(Exception):
    """The value is not of the annotated kind."""


def keywords_of(settings: type) -> Callable[[Function], Function]:
    """Put the fields of a dataclass in place of a function's `**settings`, in its signature.

    A field whose default is mutable shows as `None`, which `checked` takes for "not given".
    """
    keywords = [
        inspect.Parameter(
            each.name,
            inspect.Parameter.KEYWORD_ONLY,
            default=None if each.default is MISSING else each.default,
            annotation=each.type,
        )
        for each in fields(settings)
    ]

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)
        *own, _ = signature.parameters.values()
        function.__signature__ = signature.replace(parameters=[*own, *keywords])  # type: ignore[attr-defined]
        return function

    return decorate


def checked(function: Function) -> Function:
    signature = inspect.signature(function)
    parameters = signature.parameters
    name = function.__qualname__.removesuffix(".__init__")

    @functools.wraps(function)
    def door(*args: Any, **keywords: Any) -> Any:
        try:
            bound = signature.bind(*args, **keywords)
        except TypeError as error:
            raise PasskError(f"{name}(): {_misuse(error, parameters, keywords)}") from None
        for key, value in list(bound.arguments.items()):
            parameter = parameters[key]
            if value is None and _is_optional(parameter):
                del bound.arguments[key]
                continue
            try:
                bound.arguments[key] = _argument(value, parameter)
            except _Unfit as unfit:
                got = f"{type(unfit.args[0]).__name__} {reprlib.repr(unfit.args[0])}"
                raise PasskError(
                    f"{name}(): {key} must be {_described(parameter.annotation)}; got "
                    f"{got.removeprefix('NoneType ')}."
                ) from None
        return function(*bound.args, **bound.kwargs)

    return door  # type: ignore[return-value]


def _misuse(
    error: TypeError, parameters: Mapping[str, inspect.Parameter], keywords: Iterable[str]
) -> str:
    known = [key for key in parameters if key != "self"]
    for key in (key for key in keywords if key not in known):
        for name, parameter in parameters.items():
            for kind in _choices(parameter.annotation):
                if key in getattr(kind, "__dataclass_fields__", ()):
                    return f"{key} is no argument. Write {name}={kind.__name__}({key}=...)."
        close = difflib.get_close_matches(key, known, n=1)
        if close:
            return f"{key} is no argument. Did you mean {close[0]}?"
    named = [key for key in known if parameters[key].kind is inspect.Parameter.KEYWORD_ONLY]
    parts = [", ".join(key for key in known if key not in named)]
    if named:
        parts.append("only by name: " + ", ".join(named))
    return f"{error}. It takes {'; and '.join(filter(None, parts))}."


def _is_optional(parameter: inspect.Parameter) -> bool:
    """Whether `None` stands for its default."""
    if parameter.default is parameter.empty or parameter.annotation in (int, float, bool):
        return False
    return type(None) not in _choices(parameter.annotation)


def _argument(value: Any, parameter: inspect.Parameter) -> Any:
    hint = parameter.annotation
    if parameter.kind is parameter.VAR_KEYWORD:
        return value
    if parameter.kind is parameter.VAR_POSITIONAL:
        return tuple(_fitted(each, hint) for each in value)
    if value is None and hint is bool:
        return False
    return _fitted(value, hint)


def _choices(hint: Any) -> tuple[Any, ...]:
    return get_args(hint) if get_origin(hint) in (Union, types.UnionType) else (hint,)


def _fitted(value: Any, hint: Any) -> Any:
    if isinstance(value, Iterator) and not isinstance(value, IOBase):
        value = list(value)  # Each choice may go through it.
    culprit = value
    for choice in _choices(hint):
        try:
            return _fitted_to(value, get_origin(choice) or choice, get_args(choice))
        except _Unfit as unfit:
            culprit = culprit if unfit.args[0] is value else unfit.args[0]
    raise _Unfit(culprit)


def _fitted_to(value: Any, kind: Any, parts: tuple[Any, ...]) -> Any:
    is_text = isinstance(value, str | os.PathLike)
    if kind in (bool, int, float):
        return _number(value, kind)
    if kind in (str, Literal, Path, os.PathLike):
        if is_text and isinstance(os.fspath(value), str):
            return os.fspath(value) if kind is str else value
    elif kind is Mapping:
        if isinstance(value, Mapping):
            return {_fitted(k, parts[0]): _fitted(v, parts[1]) for k, v in value.items()}
    elif kind is Sequence and get_origin(parts[0]) is Mapping:
        # Rows may be millions; their reader checks each.
        if isinstance(value, list | tuple) and value and isinstance(value[0], Mapping):
            return value
    elif kind is Sequence:
        if is_text and parts == (str,):
            return _fitted(value, str)
        if not is_text and not isinstance(value, bytes | Mapping | IOBase):
            with suppress(TypeError):
                items = [_fitted(each, parts[0]) for each in value]
                return tuple(items) if isinstance(value, tuple) else items
    elif isinstance(kind, type) and (kind in (type(None), Frame) or is_dataclass(kind)):
        if isinstance(value, kind):
            return value
    else:
        return value  # Of any other kind, the function itself is the judge.
    raise _Unfit(value)


def _number(value: Any, kind: type) -> Any:
    plain = value.item() if getattr(value, "ndim", None) == 0 else value  # NumPy's and torch's.
    if kind is bool and isinstance(plain, Integral):
        return bool(plain)
    if kind is not bool and isinstance(plain, Real) and not isinstance(plain, bool):
        if kind is float:
            return plain if isinstance(plain, int) else float(plain)
        if isinstance(plain, Integral) or float(plain).is_integer():
            return int(plain)  # type: ignore[call-overload]
    raise _Unfit(value)


def _described(hint: Any) -> str:
    words: list[str] = []
    for choice in _choices(hint):
        kind, parts = get_origin(choice) or choice, get_args(choice)
        if kind is Literal:
            words += map(repr, parts)
        elif kind is Sequence and get_origin(parts[0]) is Mapping:
            words.append("a list of dicts")
        elif kind is Sequence:
            words.append("a list of those" if words else f"a list, each {_described(parts[0])}")
        elif kind is Mapping:
            words.append(f"a dict from {_described(parts[0])} to {_described(parts[1])}")
        else:
            words.append(_WORDS.get(kind) or ("a value" if kind is Any else kind.__name__))
    *most, last = dict.fromkeys(words)
    return " or ".join(filter(None, [", ".join(most), last]))
