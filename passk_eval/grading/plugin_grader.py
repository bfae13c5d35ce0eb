"""A user's grader, named as FILE.py:FUNCTION: its settings, its identity and its kept verdicts."""

import ast
import hashlib
import json
import logging
from collections.abc import Awaitable, Hashable, Iterator, Sequence
from contextlib import closing, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from passk_eval.digest import digest
from passk_eval.errors import PasskError
from passk_eval.grading.final_part import was_cut_off
from passk_eval.grading.grade import Attempt, Grade, Outcome, name_problems
from passk_eval.grading.grader import Grader, Reading
from passk_eval.grading.processes import Processes
from passk_eval.options import expanded

log = logging.getLogger(__name__)

VERSION = 1
"""Of the way in which arguments are passed and results are read."""

OWN_VERSION = "own_version"
"""The field of the identity that holds the plug-in's `VERSION`."""
_OPEN_CALLS = 32
_MOST_ASYNC_PROCESSES = 4
_IS_ASYNC = "is async"


class PluginGrader(Grader):
    is_plugin = True

    @property
    def is_stable(self) -> bool:
        return self._version is not None

    def capacity(self, workers: int) -> tuple[int, int]:
        self.identity()  # Refuses a broken file, and settles `VERSION` for the processes.
        calls = self._setting("CONCURRENCY")
        if calls is not None and (type(calls) is not int or calls < 1):
            raise PasskError(
                f"{self._place()[0]}: CONCURRENCY is {calls!r}. Make it the number of calls that "
                "may be open at once, such as 8."
            )
        if not self._is_async:
            return min(workers, calls or workers), 0
        calls = calls or _OPEN_CALLS
        return min(workers, calls, _MOST_ASYNC_PROCESSES), calls

    def kept_verdicts(self) -> dict[Hashable, Grade]:
        verdicts: dict[Hashable, Grade] = {}
        if self._verdict_file is None:
            return verdicts
        with suppress(OSError), self._verdict_file.open("rb") as lines:
            for line in lines:
                with suppress(ValueError, TypeError):  # A line that a kill has torn.
                    key, outcome, answer, judged = json.loads(line)
                    verdicts.setdefault(key, Grade(Outcome(outcome), answer, judged=judged))
        return verdicts

    def keep(self, key: Hashable, verdict: Grade) -> None:
        if self._verdict_file is None:
            return
        # The line break comes first, so that a torn line spoils no other.
        line = "\n" + json.dumps([key, verdict.outcome, verdict.answer, verdict.judged])
        try:
            self._verdict_file.parent.mkdir(parents=True, exist_ok=True)
            with self._verdict_file.open("ab", buffering=0) as file:
                file.write(line.encode())
        except OSError as error:
            log.warning(
                "The grader's verdicts cannot be kept in %s (%s), so it may be asked again.",
                self._verdict_file.parent,
                error.strerror,
            )
            vars(self)["_verdict_file"] = None

    def golds_to_check(self, attempts: Sequence[Attempt]) -> Sequence[Attempt]:
        """Any gold will do; asking about one shows whether the plug-in loads."""
        return attempts[:1]

    def load(self, method: str) -> object:
        return self._sandbox if self._wants_sandbox else self._plugin

    def _read(self, attempt: Attempt) -> Reading:
        if self._wants_sandbox:
            grade = self._ask_the_sandbox(self._sandbox, attempt)
            truncated = was_cut_off(attempt.response, attempt.finish_reason)
            return Reading(grade._replace(truncated=truncated))
        if not (self._is_async or self.is_stable or self._plugin.takes_answer):
            return Reading(self._plugin.grade(attempt, self.boxed_only))
        # A call may be costly, so it is made once for all that would ask the same.
        grade, _, arguments = self._plugin.read(attempt, self.boxed_only)
        key = arguments and hashlib.sha256(ascii(arguments).encode()).hexdigest()[:32]
        return Reading(grade, key, arguments)

    def judge(self, task: tuple[Attempt, Any]) -> Grade | Awaitable[Grade]:
        if self._is_async:
            return self._plugin.await_verdict(*task)
        return self._plugin.verdict(*task)

    def check_gold(self, attempt: Attempt) -> None:
        return None

    def look_up(self, name: str) -> Any:
        """A setting of the loaded file, as plain data."""
        if name == _IS_ASYNC:
            return self._plugin.is_async
        return json.loads(json.dumps(getattr(self._plugin.module, name, None), default=str))

    @cached_property
    def _plugin(self) -> Any:
        from passk_eval.grading.plugin import Plugin

        return Plugin(self.name, *self._place())

    @cached_property
    def _sandbox(self) -> Any:
        from passk_eval.grading.sandbox.host import Sandbox

        file, function = self._place()
        folder = file.resolve().parent
        if folder in (Path.home(), Path("/"), Path("/tmp")):
            raise PasskError(
                f"The grader {self.name} asks for the sandbox, which would show a model's code all "
                f"of {folder}. Move it to a folder of its own."
            )
        sandbox = Sandbox(
            "passk_eval.grading.plugin:load_in_sandbox",
            [self.name, str(file.resolve()), function],
            memory_bytes=self.limits.memory_bytes,
            readable=[
                x for x in folder.iterdir() if not (x.name.startswith(".") or x.is_symlink())
            ],
            enclosed=self.sandbox,
        )
        self._ask_the_sandbox(sandbox, None)  # Whether the plug-in has loaded.
        return sandbox

    def _ask_the_sandbox(self, sandbox: Any, attempt: Attempt | None) -> Grade:
        fields = attempt and attempt._replace(details=dict(attempt.details))
        job = json.dumps([fields, self.boxed_only], default=str)
        ended = sandbox.run(job, self.limits.cpu_seconds)
        if ended.excess:
            return Grade(Outcome.TIMED_OUT)
        match ended.reported():
            case ("error", str(message)):
                raise PasskError(message)
            case (
                Outcome.CORRECT | Outcome.WRONG | Outcome.UNANSWERED as outcome,
                str() | None as answer,
            ):
                return Grade(Outcome(outcome), answer)
        if attempt and ended.status:
            raise PasskError(
                f"The grader {self.name} died on {name_problems([attempt])} (status "
                f"{ended.status}). An error never counts as a wrong answer; fix the grader."
            )
        return Grade(Outcome.WRONG)  # The model's text has left with status 0.

    @cached_property
    def _wants_sandbox(self) -> bool:
        return "SANDBOX = True" in map(ast.unparse, self._statements_on("SANDBOX"))

    @cached_property
    def _version(self) -> Any:
        return self._setting("VERSION")

    @cached_property
    def _is_async(self) -> bool:
        if self._wants_sandbox:
            return False
        match self._statements_on(self._place()[1]):
            case [ast.FunctionDef(decorator_list=[])]:
                return False
            case [ast.AsyncFunctionDef(decorator_list=[])]:
                return True
        return bool(self._ask_a_process(_IS_ASYNC))

    @cached_property
    def _verdict_file(self) -> Path | None:
        if self.out is None or not self.is_stable:
            return None
        return self.out / ".verdicts" / f"{digest(self._identity())[:16]}.jsonl"

    def _setting(self, name: str) -> Any:
        """A constant of the file, which is run only if the value has to be worked out."""
        match self._statements_on(name):
            case []:
                return None
            case [ast.Assign(value=ast.Constant(str() | int() | float() as value))]:
                return value
        return None if self._wants_sandbox else self._ask_a_process(name)

    def _statements_on(self, name: str) -> list[ast.stmt]:
        """Those at the top of the file that may give this name its value."""
        return [each for each in _parsed(self._place()[0])[1].body if _binds(each, name)]

    def _ask_a_process(self, name: str) -> Any:
        with closing(Processes(self, 1)) as processes:
            return processes.ask("look_up", [name])[0]

    def _place(self) -> tuple[Path, str]:
        return place_of(self.name, "--grader", "compute_score")

    def _identity(self) -> dict[str, Any]:
        path, function = self._place()
        identity = {
            "name": f"plug-in {function}",
            "version": VERSION,
            "sha256": source_digest(path),
        }
        if self._wants_sandbox:
            identity["sandbox"] = self.sandbox
        if self.is_stable:
            from passk_eval.grading.math import verdict

            # Our rules find the answer that it is asked about.
            identity |= {OWN_VERSION: self._version, "rules": verdict.VERSION}
        return identity


def place_of(name: str, flag: str, example: str) -> tuple[Path, str]:
    """Of FILE.py:FUNCTION."""
    file, _, function = name.rpartition(":")
    if not file or not function.isidentifier():
        raise PasskError(
            f"{flag} {name} names no function. Write FILE.py:FUNCTION, "
            f"as in {flag} {file or name}:{example}."
        )
    path = expanded(file)
    if not path.is_file():
        raise PasskError(f"{flag} {name}: there is no file {path}. Give the path of a Python file.")
    return path, function


def source_digest(path: Path) -> str:
    """Covers the file and the modules beside it that it imports, wherever they are moved."""
    sha256, files = hashlib.sha256(), [path.resolve()]
    for file in files:
        source, tree = _parsed(file)
        sha256.update(hashlib.sha256(source).digest())
        imported = dict.fromkeys(_local_imports(tree, file, files[0].parent))
        files += [found for found in imported if found not in files]
    return sha256.hexdigest()


def _parsed(file: Path) -> tuple[bytes, ast.Module]:
    try:
        source = file.read_bytes()
        return source, ast.parse(source)
    except (OSError, SyntaxError, ValueError) as error:
        raise PasskError(f"The file {file} cannot be read: {error}.") from None


def _binds(node: ast.AST, name: str) -> bool:
    match node:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return node.name == name
        case ast.Name(ctx=ast.Store()):
            return node.id == name
        case ast.alias():
            return (node.asname or node.name) == name
    return any(_binds(child, name) for child in ast.iter_child_nodes(node))


def _local_imports(tree: ast.AST, file: Path, root: Path) -> Iterator[Path]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            folder, names = root, [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            folder = file.joinpath(*[".."] * node.level).resolve() if node.level else root
            names = [f"{node.module or ''}.{alias.name}" for alias in node.names]
        else:
            continue
        for name in names:
            place = folder
            for part in filter(None, name.split(".")):
                place /= part
                yield from filter(Path.is_file, (place.with_suffix(".py"), place / "__init__.py"))
