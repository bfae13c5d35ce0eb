"""Turns a problem's tests into code for the judge, so that each of them counts. It runs nothing.

The names between double underscores that it writes into the tests are those of `judge.Helpers`.
"""

import ast
import builtins
import marshal
import re
import sys
from collections.abc import Iterator
from typing import Any

from passk_eval.grading.code.extraction import bound_by, names_in, starter_code, stubs
from passk_eval.grading.code.flow import (
    FUNCTIONS,
    DataFlow,
    SourceTree,
    has_assertion,
    is_assertion,
    last_name,
    library_names,
    root_of,
)
from passk_eval.grading.code.judge import TESTS, Harness
from passk_eval.grading.code.tests import Tests, UnusableTests

_ALIASES = {"np": "numpy", "npt": "numpy.testing", "pd": "pandas", "nx": "networkx"}
_PACKAGES = ("numpy", "pandas", "scipy", "sympy", "torch", "pytest", "networkx")
_PRELOADED = ("numpy", "unittest", "pytest", "asyncio")
_VERDICT_METHODS = {"equals", "all", "any", "startswith", "endswith"}
_VERDICT_METHODS |= {name for name in (*dir(str), *dir(set)) if name.startswith("is")}
_OUT_OF_REACH = {
    "threads": "Thread ThreadPoolExecutor ProcessPoolExecutor to_thread run_in_executor",
    "fixtures": "fixture",
    "the program's source or signature": "getsource getsourcelines signature getfullargspec "
    "iscoroutinefunction isgeneratorfunction __code__ __globals__",
    "the program's environment or folder": "chdir environ putenv",
    "the program's log or warnings": "assertLogs assertWarns assertWarnsRegex warns catch_warnings",
    "doctest": "testmod run_docstring_examples",
}
_CHECKS = ("check", "check_the_program")
_REPORTS = ("print", "debug", "info", "warn", "warning", "error", "exception")
_COMPARISONS = {"allclose", "isclose", "array_equal", "equals"}
_STREAMS = ("sys.stdin", "sys.stdout", "sys.stderr")


def build_harness(written: Tests, starter: str, problem: str) -> Harness:
    text, setup_lines, entry_point = written.source, written.setup_lines, written.entry_point
    target = re.split(r"\W", entry_point)[0]
    prompt, given = starter_code(starter, target)
    tests = _TestCode(
        SourceTree(text), entry_point, "\n".join(dict.fromkeys((problem, starter))), given
    )
    setup = [each for each in tests.body if each.lineno <= setup_lines]
    public = [each for each in setup if tests.stands_alone(each)]
    records = tests.records(after=setup_lines)
    imports = tests.library_imports()
    classes = [each for each in (*ast.parse(given).body, *public) if isinstance(each, ast.ClassDef)]
    for_program = _compiled(given, "<prompt>"), _compiled(public), _compiled(records)
    fault = next(tests.faults(), None)
    if fault:
        raise UnusableTests(fault)
    read = {each.id for each in tests.source.all(ast.Name)} | {*re.findall(r"\w+", entry_point)}
    uses_prompt = read & (bound_by(given) - {target}) or "*" in bound_by(given)
    forgiven = sorted({*tests.forgiven()})
    tests.rewrite(public)
    modules = tests.imported_modules() + [each.partition(" ")[0] for each in imports.values()]
    return Harness(
        prompt=prompt,
        names=tuple(tests.borrowed),
        libraries=imports,
        given=_compiled(given if classes or uses_prompt else "", "<prompt>"),
        tests=_compiled(tests.body, TESTS),
        for_program=for_program,
        public_classes=[x.name for x in (*classes, *records) if isinstance(x, ast.ClassDef)],
        classes=[each.name for each in tests.classes],
        offered=tests.offered(),
        patched=[*_STREAMS, *tests.patched()],
        mentioned=sorted({last_name(each) for each in tests.source.all(ast.Name, ast.Attribute)}),
        forgiven=forgiven,
        modules=modules,
        preloaded=tuple(name for name in _PRELOADED if name in modules),
    )


def _compiled(code: str | list[ast.stmt], name: str = "<set-up>") -> bytes:
    if not code:
        return b""
    tree = code if isinstance(code, str) else ast.Module(code, [])
    return marshal.dumps(compile(tree, name, "exec", dont_inherit=True, optimize=0))


def _parsed(code: str, at: ast.AST) -> Any:
    [statement] = ast.parse(code).body
    for node in ast.walk(statement):
        ast.copy_location(node, at)
    return statement


def _wrapped(helper: str, node: ast.expr) -> ast.expr:
    call = _parsed(f"__{helper}__()", node).value
    call.args = [node]
    return call


def _is_test_class(node: ast.ClassDef) -> bool:
    if any("Test" in last_name(base) for base in node.bases):
        return True
    return any(map(_is_test, node.body)) and (node.name.startswith("Test") or bool(node.bases))


def _is_test(node: ast.AST) -> bool:
    return isinstance(node, FUNCTIONS) and node.name.startswith("test")


def _always_fails(node: ast.AST) -> bool:
    if isinstance(node, ast.Assert):
        return isinstance(node.test, ast.Constant)
    return isinstance(node, ast.Raise) or last_name(getattr(node, "value", node)) == "fail"


def _is_call_of(statement: ast.AST, *names: str) -> bool:
    return isinstance(statement, ast.Expr) and last_name(statement.value) in names


def _only_reports(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Pass | ast.Continue) or _is_call_of(statement, *_REPORTS)


def _is_always_true(node: Any) -> bool:
    if isinstance(node, ast.ListComp):
        return isinstance(node.elt, ast.Compare)
    return isinstance(node, ast.Tuple | ast.GeneratorExp | ast.Lambda)


class _TestCode:
    def __init__(self, source: SourceTree, entry_point: str, problem: str, given: str) -> None:
        self.source, self.body = source, source.module.body
        self._entry_point, self._given = entry_point, ast.parse(given)
        self._target = re.split(r"\W", entry_point)[0]
        # MBPP's problems show an assertion, with any helper that it uses.
        self._prose = re.sub(r"(?m)^\s*assert .*", "", problem)
        self._assertions = [x for x in source.all(ast.Assert, ast.Expr) if is_assertion(x)]
        self.classes = [each for each in source.all(ast.ClassDef) if not _is_test_class(each)]
        self._free_the_name_check()
        wanted = [self._target, *stubs(self._given.body), *sorted(source.names_of_the_solution())]
        self._free = source.free_names() - bound_by(given) - {*dir(builtins), *wanted}
        self._free -= {"__file__", "solution", *(["candidate"] if entry_point else [])}
        self._wanted = wanted
        self.borrowed = list(
            dict.fromkeys([*wanted, *sorted(self._free - {*self.library_imports()})])
        )
        self._flow = DataFlow(source, [*self.borrowed, "candidate", "solution"])
        self._driven = [each for each in source.all(*FUNCTIONS) if self._can_be_driven(each)]

    def _free_the_name_check(self) -> None:
        """One of MBPP's functions is itself called `check`, and tested by another."""
        reads = [x for x in self.source.all(ast.Name) if x.id == "check"]
        for node in self.body:
            if isinstance(node, FUNCTIONS) and node.name == "check":
                are_inside = all(node in self.source.ancestors(each) for each in reads)
                if are_inside and (reads or self._target == "check"):
                    node.name = _CHECKS[1]

    def library_imports(self) -> dict[str, str]:
        """Tests may lean on a program's imports, but get their own: "MODULE" or "MODULE NAME"."""
        found = {}
        names = self.source.all(ast.Name)
        called = {last_name(x) for x in self.source.all(ast.Call) if isinstance(x.func, ast.Name)}
        owners = {x.id for x in names if isinstance(self.source.parents[x], ast.Attribute)}
        for name in self._free:
            is_module = name in (*_ALIASES, *_PACKAGES) or name in sys.stdlib_module_names
            if is_module and name in owners and name not in called:
                found[name] = _ALIASES.get(name, name)
            elif name in library_names() and not self._is_to_be_written(name):
                found[name] = f"{library_names()[name]} {name}"
        return found

    def _is_to_be_written(self, name: str) -> bool:
        """As `lcm` is, although a library has one, if the problem asks for it or it is tested."""
        if re.search(rf"\b{'class ' if name[0].isupper() else ''}{name}\b", self._prose):
            return True
        return any({*names_in([x])} - {*dir(builtins), "self"} == {name} for x in self._assertions)

    def stands_alone(self, statement: ast.stmt) -> bool:
        """Whether it can run before there is a program."""
        needs = {*self.borrowed, *self._free}
        for each in self.body[: self.body.index(statement)]:
            if needs & {*names_in([each])}:
                needs |= {*names_in([each], ast.Store), getattr(each, "name", "")}
        is_import = isinstance(statement, ast.ImportFrom) and statement.module == "solution"
        return not (is_import or is_assertion(statement) or needs & {*names_in([statement])})

    def records(self, after: int) -> list[ast.stmt]:
        """The classes that only hold data, such as a list's node, and the imports that they need.

        A program gets these. Any other class of the tests might hold the solution.
        """
        imports = [x for x in self.body if isinstance(x, ast.Import | ast.ImportFrom)]
        known = {*dir(builtins), *bound_by("\n".join(map(ast.unparse, imports)))}
        known -= self.source.names_of_the_solution()
        records: list[ast.stmt] = []
        for each in self.classes:
            methods = [x.name for x in each.body if isinstance(x, FUNCTIONS)]
            is_record = all(re.fullmatch(r"__(?!call)\w+__", name) for name in methods)
            is_outer = each in self.body and each.lineno > after
            if is_record and is_outer and SourceTree(ast.unparse(each)).free_names() <= known:
                known.add(each.name)
                records.append(each)
        needed = {*names_in(records), "annotations"}
        return [x for x in imports if records and bound_by(ast.unparse(x)) & needed] + records

    def offered(self) -> list[str]:
        words = re.findall(r"\w+", self._prose)
        named = [x for x in self.body if isinstance(x, FUNCTIONS) and x.name in words]
        return [each.name for each in (*self.classes, *named)]

    def imported_modules(self) -> list[str]:
        """Those that the tests cannot do without."""
        found = []
        for node in self.source.all(ast.Import, ast.ImportFrom):
            if not any(isinstance(x, ast.Try | ast.If) for x in self.source.ancestors(node)):
                is_from = isinstance(node, ast.ImportFrom)
                found += [node.module or ""] if is_from else [each.name for each in node.names]
        return [name for name in found if name != "solution"]

    def patched(self) -> Iterator[str]:
        """What the tests replace in a library, and so must be replaced for the program too."""
        for call in self.source.all(ast.Call):
            if last_name(call) == "patch" and not self._flow.results_in(call.func):
                yield str(getattr(next(iter(call.args), None), "value", ""))
        for node in self.source.all(ast.Attribute):
            if isinstance(node.ctx, ast.Store) and last_name(node.value) in self._modules():
                yield ast.unparse(node)

    def _modules(self) -> set[str]:
        imported = {x.asname or x.name for each in self.source.all(ast.Import) for x in each.names}
        return {*imported, "solution", *(self._free & sys.stdlib_module_names)}

    def _can_be_driven(self, function: Any) -> bool:
        """Whether the judge should call it, unless the tests do."""
        scopes = self.source.ancestors(function)
        if any(isinstance(each, (*FUNCTIONS, ast.ClassDef)) for each in scopes):
            return False
        required = function.args.args[: len(function.args.args) - len(function.args.defaults)]
        if function.name in _CHECKS:
            return len(required) <= 1
        if not _is_test(function):
            return False
        if not required or function.decorator_list:
            return True
        is_called = required[0].arg in {last_name(each) for each in self._flow.calls}
        return len(required) == 1 and is_called and bool(self._entry_point)

    def faults(self) -> Iterator[str]:
        """Why these tests could fail a right program, or pass a wrong one."""
        used = {last_name(each) for each in self.source.all(ast.Name, ast.Attribute)}
        yield from self._out_of_reach()
        for function in self.source.all(*FUNCTIONS):
            owner = self.source.parents[function]
            is_run = function in self._driven or function.name in used or function.decorator_list
            if isinstance(owner, ast.ClassDef):
                is_hook = re.match(
                    r"__|set_?up|tear_?down|async|runTest", function.name, re.IGNORECASE
                )
                is_run = is_run or is_hook or (_is_test(function) and _is_test_class(owner))
            if not is_run and has_assertion(function) and self._flow.results_in(function):
                yield f"nothing calls {function.name}, so its assertions never run"
        for assertion in self._assertions:
            if _is_always_true(getattr(assertion, "test", None)):
                yield f"line {assertion.lineno} asserts a tuple or the like, which is always true"
        for statement in self._unheeded():
            yield f"line {statement.lineno} checks the program, but can never fail it"
        for statement in self._unreachable():
            if has_assertion(statement) and self._flow.results_in(statement):
                yield f"the assertion in line {statement.lineno} never runs"
        for name in self._judging_names():
            yield f"line {name.lineno} judges by {name.id}, and does not define it"

    def _out_of_reach(self) -> Iterator[str]:
        imported = {each.name for each in self.source.all(ast.alias)}
        for node in self.source.all(ast.Attribute):
            is_of_a_module = last_name(node.value) in (*self._modules(), "futures")
            if is_of_a_module or node.attr.startswith(("__", "assert")):
                imported.add(node.attr)
            if last_name(node.value) == "patch":
                yield f"they use patch.{node.attr}, which cannot reach the program's process"
        for what, names in _OUT_OF_REACH.items():
            for name in sorted(imported & set(names.split())):
                yield f"they use {what} ({name}), which tests in another process cannot"
        for target in self.patched():
            if target.partition(".")[0] not in (*sys.stdlib_module_names, *_PACKAGES):
                yield f"they replace {target}, which cannot reach the program's process"
        for node in self.source.all(ast.ClassDef):
            for base in {*map(last_name, node.bases)} & {*self.borrowed}:
                yield f"{node.name} derives from the program's {base}, which is in another process"

    def _unheeded(self) -> Iterator[ast.stmt]:
        """Comparisons of results that no assertion has, and that lead to no failure either."""
        asserted = {call for each in self._assertions for call in self._flow.results_in(each)}
        for node in self.source.all(ast.Compare):
            if self._flow.results_in(node) - asserted:
                above = list(self.source.ancestors(node))
                statement = next(each for each in above if isinstance(each, ast.stmt))
                tests = {each.name for each in above if each in self._driven}
                is_in_a_test = bool(tests - {*names_in(self._assertions)})
                if self._is_idle(statement, is_in_a_test):
                    yield statement
        for node in self.source.all(ast.Expr):
            if _is_call_of(node, "map") or isinstance(node.value, ast.GeneratorExp):
                yield node
        for node in self.source.all(ast.With):
            if re.search(
                r"suppress\(.*\b(?:Assertion|\w*Exception)", _head(node.items[0].context_expr)
            ):
                yield from filter(is_assertion, node.body)
        for node in self.source.all(ast.Try):
            if any(isinstance(x, ast.Return | ast.Break | ast.Continue) for x in node.finalbody):
                yield from filter(is_assertion, node.body)

    def _is_idle(self, statement: ast.stmt, is_in_a_test: bool) -> bool:
        """A number or a report that a test returns may tell of passes or of failures."""
        if isinstance(statement, ast.If):
            return all(self._is_idle(x, is_in_a_test) for x in statement.body + statement.orelse)
        value = getattr(statement, "value", statement)
        if isinstance(statement, ast.Return) and is_in_a_test:
            if isinstance(value, ast.Constant):
                return type(value.value) in (int, float, str)
            is_report = isinstance(value, ast.Dict | ast.JoinedStr)
            return (
                is_report
                or last_name(value.left if isinstance(value, ast.BinOp) else value) == "sum"
            )
        if isinstance(statement, ast.Expr) and isinstance(value, ast.Compare | ast.BoolOp):
            return True
        return isinstance(statement, ast.Pass) or _is_call_of(statement, *_REPORTS)

    def _unreachable(self) -> Iterator[ast.stmt]:
        for node in self.source.all(ast.If):
            if isinstance(node.test, ast.Constant) and not node.test.value:
                yield from node.body
        for node in self.source.all(ast.For):
            if _head(node.iter) in ("[]", "()", "{}", "range(0)"):
                yield from node.body
        for node in self.source.all(ast.Return, ast.Break, ast.Continue, ast.Expr):
            body = getattr(self.source.parents[node], "body", [])
            is_exit = _is_call_of(node, "exit", "quit") and node.value not in self._flow.calls
            leaves = is_exit or not isinstance(node, ast.Expr)
            if leaves and node in body:
                yield from body[body.index(node) + 1 :]
        for node in self.source.all(ast.ClassDef):
            last = {each.name: each for each in node.body if isinstance(each, FUNCTIONS)}
            yield from (each for each in node.body if _is_test(each) and each not in last.values())

    def _judging_names(self) -> Iterator[ast.Name]:
        """Those that the problem does not ask for, and that weigh what it does ask for."""
        unasked = {
            name
            for name in self.borrowed
            if name not in self._wanted
            and not re.match("[A-Z](?![A-Z_])", name)  # A class, such as an error's.
            and not self._is_to_be_written(name)
        }
        # Rewards and some files come without the problem.
        if not unasked or len(self._prose.split()) < 2:
            return
        for assertion in self._assertions:
            calls = self._flow.results_in(assertion)
            calls = {each for each in calls if last_name(root_of(each)) not in unasked}
            for node in self.source.walk(assertion) if calls else ():
                is_argument = any(each in calls for each in self.source.ancestors(node))
                if isinstance(node, ast.Name) and node.id in unasked and not is_argument:
                    yield node

    def rewrite(self, setup: list[ast.stmt]) -> None:
        for call in self._flow.calls_to_undo():
            call.func = _wrapped("undoing", call.func)
        self._check_who_judges()
        self._keep_failures()
        self._run_every_test()
        self._share_state(setup)
        if self._entry_point not in ("", "candidate") and "candidate" in self.source.free_names():
            place = sum(getattr(each, "module", "") == "__future__" for each in self.body)
            self.body.insert(place, _parsed(f"candidate = {self._entry_point}", self.body[0]))

    def _check_who_judges(self) -> None:
        """In `assert f().equals(x)`, the method must be the tests' own, or a library's."""
        classes = [*self.classes, *(x for x in self._given.body if isinstance(x, ast.ClassDef))]
        methods = {
            method.name
            for each in classes
            for method in each.body
            if isinstance(method, FUNCTIONS) and each.name not in self._wanted
        }
        for call in self.source.all(ast.Call):
            name = last_name(call)
            if not isinstance(call.func, ast.Attribute) or name not in methods | _VERDICT_METHODS:
                continue
            is_asked_for = re.search(rf"(?<!def )\b{name}\b", self._prose)
            if self._is_verdict(call) and (name in ("all", "any") or not is_asked_for):
                call.func.value = _wrapped("genuine", call.func.value)

    def _is_verdict(self, node: ast.AST) -> bool:
        parent = self.source.parents[node]
        if isinstance(parent, ast.Compare):
            return isinstance(getattr(parent.comparators[0], "value", None), bool)
        if isinstance(parent, ast.Call):
            return last_name(parent) in ("assertTrue", "assertFalse")
        return isinstance(parent, ast.Assert | ast.If | ast.BoolOp | ast.UnaryOp | ast.GeneratorExp)

    def _silent_handlers(self) -> Iterator[tuple[ast.Try, ast.ExceptHandler]]:
        for node in self.source.all(ast.Try):
            for handler in node.handlers:
                rest = [x for x in handler.body if not _only_reports(x)]
                if all(isinstance(x, ast.AugAssign) or _is_call_of(x, "append") for x in rest):
                    yield node, handler

    def forgiven(self) -> Iterator[str]:
        """The built-in errors by which a program would skip a comparison."""
        for node, handler in self._silent_handlers():
            checks = [x for x in node.body if is_assertion(x) and self._flow.results_in(x)]
            is_expected = any(map(_always_fails, (*node.body, *node.orelse)))
            loops = (x for x in self.source.ancestors(node) if isinstance(x, ast.For))
            rest = getattr(next(loops, None), "body", [])
            is_expected = is_expected or any(map(_always_fails, rest))
            is_skipped = checks or isinstance(handler.body[-1], ast.Continue)
            if handler.type and is_skipped and not is_expected:
                yield from (name for name in names_in([handler.type]) if hasattr(builtins, name))

    def _keep_failures(self) -> None:
        """From a handler that would drop them, and from a program's context manager."""
        for node, handler in self._silent_handlers():
            loops = [each for each in node.body if isinstance(each, ast.For)]
            if has_assertion(*loops) and all(map(_only_reports, handler.body)):
                handler.body.insert(0, _parsed("raise", handler))
            elif has_assertion(*node.body):
                handler.body.insert(0, _parsed("__unless_failed__()", handler))
        for node in self.source.all(ast.With, ast.AsyncWith):
            for item in node.items if has_assertion(*node.body) else ():
                if self._flow.results_in(item.context_expr):
                    item.context_expr = _wrapped("unsuppressed", item.context_expr)

    def _run_every_test(self) -> None:
        """Each test is noted where it is defined, and crossed off if the tests call it."""
        functions = self.source.all(*FUNCTIONS)
        own = {each.name for each in functions}
        for name in self.source.all(ast.Name):
            guard = next(x for x in self.source.ancestors(name) if isinstance(x, ast.stmt))
            if name.id == "__name__" and isinstance(guard, ast.If):
                read = {*names_in([guard])}
                is_testing = self._flow.results_in(guard) and "input" not in read
                if is_testing or has_assertion(guard) or own & read:
                    name.id = "__script__"
        # A call only begins a coroutine or a generator.
        begun = [x for x in functions if isinstance(x, ast.AsyncFunctionDef)]
        begun += [self._function_around(each) for each in self.source.all(ast.Yield)]
        driven = {
            x.name for x in functions if x in self._driven or (x in begun and has_assertion(x))
        }
        waiting = {x.name for x in functions if isinstance(x, ast.AsyncFunctionDef)}
        for node in self.source.all(ast.Expr):
            # These would look for the tests in another module, and then exit.
            if re.search(r"\b(?:unittest|pytest)\.main\(", _head(node)):
                node.value = _parsed("None", node).value
            elif (
                isinstance(node.value, ast.Call) and last_name(node.value) in driven | _COMPARISONS
            ):
                scope = self._function_around(node)
                if isinstance(scope, ast.AsyncFunctionDef) and last_name(node.value) in waiting:
                    node.value = ast.copy_location(ast.Await(node.value), node)
                node.value = _wrapped("expect", node.value)
        classes = [each for each in self.source.all(ast.ClassDef) if _is_test_class(each)]
        for number, node in enumerate([*self._driven, *classes]):
            candidate = "None"
            if isinstance(node, FUNCTIONS):
                node.body.insert(0, _parsed(f"__waiting__.pop({number}, None)", node))
                if len(node.args.args) > len(node.args.defaults) and not node.decorator_list:
                    candidate = f"lambda: {self._entry_point or None}"
            parent = self.source.parents[node]
            body = parent.body if node in parent.body else parent.orelse
            note = _parsed(f"__waiting__[{number}] = {node.name}, {candidate}", node)
            body.insert(body.index(node) + 1, note)

    def _function_around(self, node: ast.AST) -> Any:
        return next((x for x in self.source.ancestors(node) if isinstance(x, FUNCTIONS)), None)

    def _share_state(self, setup: list[ast.stmt]) -> None:
        """The program's copy of the set-up code must count and log where the tests look."""
        assignments = [each for each in setup if isinstance(each, ast.Assign | ast.AnnAssign)]
        variables = {*names_in(assignments, ast.Store)}
        shared = [
            each.name
            for each in setup
            if isinstance(each, FUNCTIONS) and variables & {*names_in([each], ast.expr_context)}
        ]
        for each in assignments:
            if each.value and re.fullmatch(r"\[\]|\{\}|(?:list|set|dict)\(\)", _head(each.value)):
                shared += names_in([each], ast.Store)
        if shared:
            arguments = ", ".join(f"{name}={name}" for name in dict.fromkeys(shared))
            call = _parsed(f"__share__({arguments})", setup[-1])
            self.body.insert(self.body.index(setup[-1]) + 1, call)


def _head(node: Any) -> str:
    """The source of a short node; a long one is of no interest, and slow to spell."""
    is_short = node.end_lineno - node.lineno < 5 and node.end_col_offset < 200
    return ast.unparse(node) if is_short else ""
