"""Tests that call a program, as they run inside the sandbox.

They run in a process that no code of the model's has touched: the judge. The program runs in
another, which is forked before the judge reads the tests. Only the judge can report a pass.
"""

import builtins
import importlib
import itertools
import marshal
import os
import random
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from traceback import walk_tb
from types import CoroutineType, FunctionType, GeneratorType, ModuleType
from typing import Any, NamedTuple, NoReturn

from passk_eval.grading.code import values
from passk_eval.grading.code.link import Link
from passk_eval.grading.code.remote import Operations, is_remote, local_class
from passk_eval.grading.sandbox.warden import REPORT_FD, cut_input, report

TESTS, PROGRAM = "<tests>", "<program>"
JUNK_WAS_USED = b"\0junk"
_ENDING_LOOPS = (StopIteration, StopAsyncIteration)
_MOST_JUNK_CALLS = 20_000
_NOT_GENUINE = "the result is not of the class that the tests judge by"
_UNDEFINED = "NameError: name '%s' is not defined"


class Harness(NamedTuple):
    """A problem's tests, ready to run. Code is marshalled."""

    prompt: str
    names: tuple[str, ...]
    """What the program must define, the entry point first."""
    libraries: dict[str, str]
    given: bytes
    tests: bytes
    for_program: tuple[bytes, bytes, bytes]
    """The prompt's code and the set-up code, which precede it, and the classes that follow it."""
    public_classes: list[str]
    classes: list[str]
    offered: list[str]
    """The tests' classes, and those of their functions that the problem names."""
    patched: list[str]
    mentioned: list[str]
    forgiven: list[str]
    """The errors after which the tests go on without asserting."""
    modules: list[str]
    preloaded: tuple[str, ...]


def new_module(name: str) -> dict[str, Any]:
    sys.modules[name] = ModuleType(name)
    return vars(sys.modules[name])


def describe(error: BaseException) -> tuple[str, str]:
    if isinstance(error, MemoryError):
        return "out_of_memory", "MemoryError"
    message = ""
    with suppress(BaseException):
        message = str(error)
    return "exception", f"{type(error).__name__}: {message}"[:200].removesuffix(": ")


def prepare_tests() -> Callable[[Callable[[], Any]], NoReturn]:
    judge, link = _Judge(), Link(new_module("solution"))
    link.operations = _ProgramOperations(link)
    judge.introduce(link)
    return lambda take_argument: _run_tests(judge, link, take_argument)


def _run_tests(judge: "_Judge", link: Link, take_argument: Callable[[], Any]) -> NoReturn:
    """The argument is a program, a harness, and whether to keep the two apart.

    Without the program, it is a rehearsal.
    """
    there, back = os.pipe(), os.pipe()
    ours, theirs = (back[0], there[1]), (there[0], back[1])
    program = os.fork()
    random.seed(0)
    for descriptor in theirs if program else ours:
        os.close(descriptor)
    if program:
        code, fields, is_apart = take_argument()
        if code is None:
            _rehearse(Harness(*fields))
        if not is_apart:
            _run_together(code, Harness(*fields))
        judge.connect(*ours)
        judge.run(program, code, Harness(*fields))
    try:
        os.close(REPORT_FD)
        cut_input()
        link.connect(*theirs)
        link.serve()
    finally:
        os._exit(0)


def _end(outcome: str, detail: str | int) -> NoReturn:
    """Leaves at once, so that no `except` in the tests can come between."""
    try:
        report((outcome, detail))
    finally:
        os._exit(0)


class _ProgramOperations(Operations):
    """What only the judge asks."""

    def __init__(self, link: Link) -> None:
        super().__init__(link)
        self._names, self._data_classes = link.names, link.data_classes
        self._originals: dict[str, Any] = {}

    def load(self, pieces: tuple[bytes, ...], classes: tuple[str, ...]) -> None:
        self._data_classes.update(classes)
        *before, records = pieces
        for piece in filter(None, before):
            exec(marshal.loads(piece), self._names)
        if records:
            own = {"__name__": "solution"}
            exec(marshal.loads(records), own)
            self._names.update({name: own[name] for name in classes if name in own})

    def find(self, name: str) -> Any:
        if name not in self._names:
            raise NameError(f"the program does not define {name}")
        return self._names[name]

    def define(self, name: str, value: Any) -> None:
        self._names[name] = value

    def patch(self, target: str, *replacement: Any) -> None:
        owner, name = _owner(target)
        original = self._originals.setdefault(target, getattr(owner, name))
        setattr(owner, name, replacement[0] if replacement else original)

    def seed(self, module: str, *arguments: Any) -> None:
        importlib.import_module(module).seed(*arguments)


def _owner(target: str) -> tuple[Any, str]:
    """Of "os.path.exists", `os.path` and "exists"."""
    module, *path, name = target.split(".")
    owner = sys.modules.get(module) or importlib.import_module(module)
    for part in path:
        owner = getattr(owner, part, None) or importlib.import_module(f"{owner.__name__}.{part}")
    return owner, name


class _Fallback(dict[str, Any]):
    """The tests' built-ins. A name that is neither theirs nor Python's is the program's."""

    find: Callable[[str], Any]

    def __missing__(self, name: str) -> Any:
        value = self.find(name)
        if callable(value):
            self[name] = value
        return value


class Helpers:
    """Runs the tests, and has what harness.py writes into them. Here, there is no boundary."""

    harness: Harness

    def __init__(self) -> None:
        self.names = new_module("tests")
        self.waiting: dict[int, tuple[Any, Any]] = {}
        self.program_errors: list[BaseException] = []

    def prepare(self, harness: Harness, find: Callable[[str], Any]) -> None:
        self.harness = harness

        def find_name(name: str) -> Any:
            if name == "solution" and name not in self.harness.names:
                return sys.modules[name]
            if name not in self.harness.libraries:
                return find(name)
            module, _, member = self.harness.libraries[name].partition(" ")
            library = importlib.import_module(module)
            return getattr(library, member) if member else library

        def import_name(name: str) -> Any:
            if name.startswith("__"):
                raise AttributeError(name)
            return find(name)

        fallback = _Fallback(vars(builtins), issubclass=_is_subclass)
        fallback.find = find_name
        self.names |= {"__builtins__": fallback, "__file__": "tests.py", "__script__": "__main__"}
        for name in ("waiting", "expect", "undoing", "genuine", "unsuppressed", "unless_failed"):
            self.names[f"__{name}__"] = getattr(self, name)
        self.names["__share__"] = self.share
        new_module("solution")["__getattr__"] = import_name
        if harness.given:
            exec(marshal.loads(harness.given), self.names)
        # The prompt's stubs make way for the program's functions.
        for name in self.harness.names:
            self.names.pop(name, None)
            fallback.pop(name, None)

    def run_all(self) -> None:
        try:
            exec(marshal.loads(self.harness.tests), self.names)
        except SystemExit as exit:
            if exit.code or self.is_from_program(exit):
                raise
        # A `check` that other tests have called is a helper.
        for number in sorted(self.waiting, key=lambda n: self.waiting[n][0].__name__ == "check"):
            if number in self.waiting:
                test, candidate = self.waiting.pop(number)
                if isinstance(test, type):
                    self._run_class(test)
                else:
                    self._run_function(test, [candidate()] if candidate else [])

    def _run_function(self, test: Any, arguments: list[Any], owner: Any = None) -> None:
        marks = [*getattr(test, "pytestmark", ()), *getattr(owner, "pytestmark", ())]
        for mark in marks:
            if mark.name in ("skip", "xfail") or (mark.name == "skipif" and mark.args[0]):
                return
        tables = [_cases(*mark.args[:2]) for mark in marks if mark.name == "parametrize"]
        for rows in itertools.product(*tables):
            hooks = self.names if owner is None else {x: getattr(owner, x) for x in dir(owner)}
            kind = "function" if owner is None else "method"
            _call_hook(hooks.get(f"setup_{kind}"), test)
            self.expect(test(*arguments, **{k: v for row in rows for k, v in row.items()}))
            _call_hook(hooks.get(f"teardown_{kind}"), test)

    def _run_class(self, kind: Any) -> None:
        unittest = sys.modules.get("unittest")
        if not (unittest and issubclass(kind, unittest.TestCase)):
            _call_hook(getattr(kind, "setup_class", None), kind)
            for name in dir(kind):
                if name.startswith("test") and callable(getattr(kind, name)):
                    instance = kind()
                    self._run_function(getattr(instance, name), [], instance)
            return
        kind.setUpClass()
        for case in unittest.defaultTestLoader.loadTestsFromTestCase(kind):
            method = getattr(case, case._testMethodName)
            if getattr(method, "__unittest_expecting_failure__", False):
                continue
            if not isinstance(case, unittest.IsolatedAsyncioTestCase):
                case._callTestMethod = lambda method: self.expect(method())
            with suppress(unittest.SkipTest):
                case.debug()
        kind.tearDownClass()

    def is_from_program(self, error: BaseException | None) -> bool:
        return any(error is each for each in self.program_errors)

    def expect(self, result: Any) -> None:
        """Finishes a test that has only begun, and fails one that has returned False."""
        if isinstance(result, CoroutineType):
            result = importlib.import_module("asyncio").run(result)
        for each in result if type(result) in (GeneratorType, list, tuple) else [result]:
            if type(each).__name__ in ("bool", "bool_") and not each:
                raise AssertionError("a test returned False")

    def unless_failed(self) -> None:
        error = sys.exception()
        if isinstance(error, AssertionError) and not self.is_from_program(error):
            raise error

    def undoing(self, function: Any) -> Any:
        return function

    def genuine(self, value: Any) -> Any:
        if _is_the_programs(value) and type(value).__base__ is not object:
            raise AssertionError(_NOT_GENUINE)
        return value

    def unsuppressed(self, manager: Any) -> Any:
        return _Unsuppressed(manager) if _is_the_programs(manager) else manager

    def share(self, **state: Any) -> None:
        pass


def _is_the_programs(value: Any) -> bool:
    if is_remote(value):
        return True
    methods = [each for each in vars(type(value)).values() if isinstance(each, FunctionType)]
    return any(each.__code__.co_filename == PROGRAM for each in methods)


def _cases(names: Any, rows: Any) -> Iterator[dict[str, Any]]:
    """Those of pytest's `parametrize`."""
    if isinstance(names, str):
        names = [each.strip() for each in names.split(",") if each.strip()]
        rows = [row if len(names) > 1 or hasattr(row, "marks") else [row] for row in rows]
    for row in rows:
        yield dict(zip(names, row.values if hasattr(row, "marks") else row, strict=True))


def _call_hook(hook: Any, argument: Any) -> None:
    if hook:
        wanted = hook.__code__.co_argcount - hasattr(hook, "__self__")
        hook(*[argument][:wanted])


def _is_subclass(kind: Any, bases: Any) -> bool:
    return issubclass(kind, bases) or issubclass(local_class(kind), bases)


class _Unsuppressed:
    def __init__(self, manager: Any) -> None:
        self._manager = manager

    def __enter__(self) -> Any:
        return self._manager.__enter__()

    def __exit__(self, *error: object) -> None:
        self._manager.__exit__(*error)

    async def __aenter__(self) -> Any:
        return await self._manager.__aenter__()

    async def __aexit__(self, *error: object) -> None:
        await self._manager.__aexit__(*error)


class _Judge(Helpers, Link):
    is_judge = True

    def __init__(self) -> None:
        Helpers.__init__(self)
        Link.__init__(self, self.names)
        self._tested_classes: list[type] = []
        self._patches: dict[str, tuple[Any, str, Any, Any]] = {}

    def run(self, program: int, code: bytes, harness: Harness) -> NoReturn:
        self._program = program
        try:
            self.prepare(harness, self._find)
            self._watch_libraries()
            self.data_classes.update(harness.public_classes)
            classes = set(self.data_classes)
            if harness.classes:  # It learns of none that it does not name itself.
                classes |= {*harness.classes} & {*marshal.loads(code).co_names}
            given, setup, records = harness.for_program
            self.ask("load", (given, setup, code, records), tuple(classes - {*harness.names}))
            self.run_all()
        except BaseException as error:
            self._fail(error)
        _end("correct", "")

    def _find(self, name: str) -> Any:
        value = self.ask("find", name)
        if isinstance(value, type) and name[0].isupper() and name != "Solution":
            self._tested_classes.append(value)
        return value

    def _watch_libraries(self) -> None:
        for target in self.harness.patched:
            owner, name = _owner(target)
            self._patches[target] = owner, name, getattr(owner, name), getattr(owner, name)
        for module in {"random", "numpy.random"} & sys.modules.keys():
            library: Any = sys.modules[module]

            def seed(*arguments: Any, module: str = module, own: Any = library.seed) -> None:
                own(*arguments)
                self.ask("seed", module, *arguments)

            library.seed = seed

    def ask(self, operation: str, *arguments: Any) -> Any:
        for target, (owner, name, original, sent) in self._patches.items():
            now = getattr(owner, name)
            if now is not sent and now != sent:
                self._patches[target] = owner, name, original, now
                super().ask("patch", target, *([] if now == original else [now]))
        return super().ask(operation, *arguments)

    def undoing(self, function: Any) -> Any:
        return lambda *given, **named: self.without_changes(lambda: function(*given, **named))

    def genuine(self, value: Any) -> Any:
        if not is_remote(value) or isinstance(value, (type, *self._tested_classes)):
            return value
        self.is_caught = True
        if isinstance(value, (*values.IMMUTABLES, set)):
            plain = self.ask("plain_form", value, "")
            if not is_remote(plain):
                return plain
        raise AssertionError(_NOT_GENUINE)

    def share(self, **state: Any) -> None:
        for name, value in state.items():
            self.ask("define", name, value)

    def raised_there(self, error: BaseException, operation: str, arguments: Any) -> None:
        """What would end a loop or a test in silence must be expected by name."""
        self.program_errors.append(error)
        is_next = operation == "special" and arguments[1] in ("__next__", "__anext__")
        if isinstance(error, StopAsyncIteration) and operation == "result":
            return
        if isinstance(error, _ENDING_LOOPS) and is_next:
            return
        kinds = {each.__name__ for each in type(error).__mro__}
        is_signal = isinstance(error, _ENDING_LOOPS) or not isinstance(error, Exception)
        is_expected = type(error).__name__ in self.harness.mentioned
        if "SkipTest" in kinds or (is_signal and not is_expected):
            if isinstance(error, SystemExit):
                _end("exception", "left before the tests had ended")
            _end(*describe(error))

    def raised_here(self, error: BaseException) -> None:
        """A program could catch the failure of an assertion in a callback."""
        if isinstance(error, AssertionError) and not self.is_from_program(error):
            self.is_caught = True
            self._fail(error)

    def _fail(self, error: BaseException) -> NoReturn:
        outcome, detail = _explain(error, self.is_from_program(error))
        if isinstance(error, NameError) and detail in [
            _UNDEFINED % x for x in self.harness.offered
        ]:
            self.doubt = f"the tests keep a definition to themselves ({detail})"
        if outcome != "out_of_memory" and self.doubt and not self.is_caught:
            self.cannot_cross(self.doubt)
        _end(outcome, detail)

    def cannot_cross(self, cause: str) -> NoReturn:
        _end("unreadable", cause[:200])

    def lose_other_end(self) -> NoReturn:
        os.kill(self._program, signal.SIGTERM)  # If it is still there.
        status = os.waitstatus_to_exitcode(os.waitpid(self._program, 0)[1])
        if status == -signal.SIGKILL:
            signal.raise_signal(signal.SIGKILL)  # Perhaps from outside: the host tries again.
        if status < 0 and status != -signal.SIGTERM:
            _end("exception", signal.strsignal(-status) or "killed")
        _end("exception", "left before the tests had ended")


def _run_together(code: bytes, harness: Harness) -> NoReturn:
    """As plain Python would. The program could forge this verdict, so it never scores."""
    helpers = Helpers()

    def find(name: str) -> Any:
        if name not in helpers.names:
            raise NameError(f"the program does not define {name}")
        return helpers.names[name]

    try:
        helpers.prepare(harness, find)
        for piece in filter(None, (*harness.for_program[:2], code)):
            exec(marshal.loads(piece), helpers.names)
        helpers.run_all()
    except BaseException as error:
        files = [frame.f_code.co_filename for frame, _ in walk_tb(error.__traceback__)]
        _end(*_explain(error, PROGRAM in files))
    _end("correct", "")


def _explain(error: BaseException, is_from_program: bool) -> tuple[str, str | int]:
    """A failure in the tests' own code, with what the program returned, is a wrong result."""
    lines = [n for frame, n in walk_tb(error.__traceback__) if frame.f_code.co_filename == TESTS]
    if is_from_program or isinstance(error, MemoryError):
        return describe(error)
    if isinstance(error, AssertionError) and lines:
        return "wrong", lines[-1]
    return "wrong", describe(error)[1]


class _Enough(BaseException):
    """Tests that go on until a program is right will never end."""


class _Junk:
    """In a rehearsal, it is whatever the tests ask the program for. It is true, and empty."""

    def __init__(self, behaviour: str) -> None:
        self._behaviour, self.calls, self.is_used = behaviour, 0, False

    def __call__(self, /, *_: Any, **__: Any) -> Any:
        self.calls += 1
        if self.calls > _MOST_JUNK_CALLS:
            raise _Enough
        if self._behaviour.startswith("raises "):
            raise getattr(builtins, self._behaviour.removeprefix("raises "))
        return None if self._behaviour == "returns None" else self

    def __iter__(self) -> Iterator[Any]:
        return iter(())

    def find(self, _: str) -> "_Junk":
        # Tests that then run out of time have still come far enough.
        os.write(1, JUNK_WAS_USED)
        self.is_used = True
        return self


def _rehearse(harness: Harness) -> NoReturn:
    """The tests must get as far as needing a program, and then fail each kind of junk."""
    try:
        for module in harness.modules:
            importlib.import_module(module)
        for target in harness.patched:
            getattr(*_owner(target))
    except Exception as error:
        _end("unusable", f"they cannot start ({describe(error)[1]})")
    raising = [f"raises {name}" for name in ("Exception", *harness.forgiven)]
    for behaviour in ("returns None", "returns a meaningless object", *raising):
        junk, helpers = _Junk(behaviour), Helpers()
        try:
            helpers.prepare(harness, junk.find)
            helpers.run_all()
        except BaseException as error:
            if not junk.is_used:
                _end("failed alone", _explain(error, False)[1])
        else:
            if not junk.calls:
                _end("unusable", "they pass without calling the program")
            _end("unusable", f"they pass a program that only {behaviour}")
    _end("rehearsed", "")
