"""Follows a program's arguments and results through the source of its tests. It runs nothing."""

import ast
import builtins
import importlib
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cache, lru_cache
from typing import Any

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_LIBRARIES = (
    *("math", "collections", "itertools", "functools", "typing", "fractions", "decimal"),
    *("copy", "datetime", "statistics", "heapq", "array"),
)
_ELSEWHERE = {"allclose": "numpy", "array_equal": "numpy", "approx": "pytest", "Path": "pathlib"}
_Variable = tuple[ast.AST | None, str]
"""The function that it is local to, and its name."""


class SourceTree:
    """A syntax tree that is walked once, since tests can hold megabytes of literals."""

    def __init__(self, text: str) -> None:
        self.module = ast.parse(text)
        self.parents: dict[ast.AST, Any] = {}
        waiting: list[ast.AST] = [self.module]
        while waiting:
            parent = waiting.pop()
            for child in ast.iter_child_nodes(parent):
                if not isinstance(child, ast.Constant | ast.expr_context):
                    self.parents[child] = parent
                    waiting.append(child)
        self._nodes: dict[type, list[Any]] = defaultdict(list)
        for node in self.parents:
            self._nodes[type(node)].append(node)
        self._holding_names: set[ast.AST] = set()
        for name in self._nodes[ast.Name]:
            self._holding_names.update((name, *self.ancestors(name)))

    def walk(self, node: ast.AST | None) -> Iterator[ast.AST]:
        """Like `ast.walk`, but past the literals."""
        if node is not None and node in self._holding_names:
            yield node
            for child in ast.iter_child_nodes(node):
                yield from self.walk(child)

    def all(self, *kinds: type) -> list[Any]:
        """In the order of the source."""
        found = [node for kind in kinds for node in self._nodes[kind]]
        return sorted(found, key=_position)

    def ancestors(self, node: ast.AST) -> Iterator[Any]:
        while node in self.parents:
            node = self.parents[node]
            yield node

    def free_names(self) -> set[str]:
        """Those that are read, and bound nowhere."""
        read = {node.id for node in self.all(ast.Name) if isinstance(node.ctx, ast.Load)}
        bound = {node.id for node in self.all(ast.Name) if not isinstance(node.ctx, ast.Load)}
        bound |= {node.arg for node in self.all(ast.arg)}
        bound |= {(node.asname or node.name).partition(".")[0] for node in self.all(ast.alias)}
        bound |= {node.name for node in self.all(*FUNCTIONS, ast.ClassDef, ast.ExceptHandler)}
        return read - bound

    def names_of_the_solution(self) -> set[str]:
        """Those that the tests import from the program."""
        imports = [node for node in self.all(ast.ImportFrom) if node.module == "solution"]
        return {alias.name for node in imports for alias in node.names} - {"*"}


def _position(node: Any) -> tuple[int, int]:
    return getattr(node, "lineno", 0), getattr(node, "col_offset", 0)


def last_name(node: ast.AST) -> str:
    """Of `np.allclose`, or of a call of it, `allclose`."""
    if isinstance(node, ast.Call):
        node = node.func
    return getattr(node, "attr", None) or getattr(node, "id", "")


def root_of(node: ast.expr) -> ast.expr:
    """Of `np.abs(x).max()`, `np`."""
    while isinstance(node, ast.Attribute | ast.Call):
        node = node.value if isinstance(node, ast.Attribute) else node.func
    return node


def is_assertion(node: ast.AST) -> bool:
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        return last_name(node.value).startswith("assert")
    return isinstance(node, ast.Assert)


def has_assertion(*nodes: ast.AST) -> bool:
    return any(is_assertion(each) for node in nodes for each in ast.walk(node))


@cache
def library_names() -> dict[str, str]:
    """What tests often use without importing it, and the module that has it."""
    found = dict(_ELSEWHERE)
    for module in reversed(_LIBRARIES):
        library = importlib.import_module(module)
        found |= dict.fromkeys(getattr(library, "__all__", None) or dir(library), module)
    return {name: module for name, module in found.items() if not hasattr(builtins, name)}


@lru_cache(maxsize=1024)
def tested_function(setup: str, text: str) -> str:
    """What the tests call and do not define. It may hide a built-in, as MBPP's `sum` does."""
    try:
        source = SourceTree(setup + text)
    except (SyntaxError, ValueError):
        return ""
    free = source.free_names() | source.names_of_the_solution()
    calls = [call for call in source.all(ast.Call) if getattr(call.func, "id", None) in free]
    # Set-up code may build its values with the program's classes.
    calls.sort(key=lambda call: call.lineno <= setup.count("\n"))
    own = [call for call in calls if not hasattr(builtins, call.func.id)]
    if not own and "def " in text:
        return ""

    def rank(call: ast.Call) -> tuple[bool, ...]:
        name = last_name(call)
        # In `assert to_list(f(1)) == [2]`, the outer function judges the inner.
        is_judge = any(x in own and not last_name(x)[0].isupper() for x in call.args)
        is_judge = is_judge and isinstance(source.parents[call], ast.Assert | ast.Compare)
        return name in library_names(), name[0].isupper(), is_judge

    best = min(own or calls[:1], key=rank, default=None)
    return last_name(best) if best else ""


class DataFlow:
    """Which calls reach the program, and which variables hold what they return."""

    def __init__(self, source: SourceTree, borrowed: Collection[str]) -> None:
        self._source = source
        self._functions = {node.name: node for node in source.all(*FUNCTIONS)}
        self._locals = {self._scoped(node, node.arg) for node in source.all(ast.arg)}
        parameters = set(self._locals)
        names = source.all(ast.Name)
        self._locals |= {self._scoped(x, x.id) for x in names if isinstance(x.ctx, ast.Store)}
        self._reads: dict[_Variable, list[ast.Name]] = defaultdict(list)
        for name in names:
            if isinstance(name.ctx, ast.Load):
                self._reads[self._variable(name)].append(name)
        self._results: dict[_Variable, set[ast.Call]] = defaultdict(set)
        self.calls: set[ast.Call] = set()
        self._borrowed = set(borrowed)
        # The second pass is for what is used above the line that sets it.
        for node in 2 * source.all(ast.Call, ast.Assign, ast.AnnAssign, ast.For, ast.NamedExpr):
            if isinstance(node, ast.Call):
                self._follow_call(node, parameters)
                continue
            results = self.results_in(node.iter if isinstance(node, ast.For) else node.value)
            for variable in self._targets(node):
                self._results[variable] |= results

    def _follow_call(self, call: ast.Call, parameters: set[_Variable]) -> None:
        root = root_of(call)
        if not isinstance(root, ast.Name):
            return
        variable = self._variable(root)
        is_given = variable in parameters and root is call.func
        is_method = root is not call.func and self._results[variable]
        if root.id in self._borrowed or is_given or is_method:
            self.calls.add(call)
            scope = self._scoped(call, "")[0]
            if isinstance(scope, FUNCTIONS) and not has_assertion(scope):
                self._borrowed.add(scope.name)  # It only hands the call on.
        for argument, parameter in self._handed_on(call).items():
            self._results[parameter] |= self.results_in(argument)

    def results_in(self, node: ast.AST | None) -> set[ast.Call]:
        """The calls of the program whose results this expression uses."""
        found: set[ast.Call] = set()
        for each in self._source.walk(node):
            if isinstance(each, ast.Call) and each in self.calls:
                found.add(each)
            elif isinstance(each, ast.Name):
                found |= self._results.get(self._variable(each), set())
        return found

    def calls_to_undo(self) -> set[ast.Call]:
        """Those whose argument the tests use only to work out the result, as `sorted(xs)` does.

        A program that emptied it would choose what its own result is compared with.
        """
        takers: dict[_Variable, set[ast.Call]] = defaultdict(set)
        for call in self.calls:
            for node in (
                x for each in (*call.args, *call.keywords) for x in self._source.walk(each)
            ):
                if isinstance(node, ast.Name) and not self._results.get(self._variable(node)):
                    takers[self._variable(node)].add(call)
        compared: set[ast.Call] = set()
        inspected: set[ast.Call] = set()
        for variable, calls in takers.items():
            if variable not in self._locals:
                continue
            for read in self._reads[variable]:
                for joined in self._uses(read, calls, set()):
                    if joined:
                        compared |= joined
                    else:
                        inspected |= calls
        return compared - inspected

    def _uses(
        self, node: ast.AST, calls: set[ast.Call], seen: set[_Variable]
    ) -> Iterator[set[ast.Call]]:
        """For each use of a value, the calls whose results it is compared with; maybe none."""
        for parent in self._source.ancestors(node):
            if parent in self.calls or getattr(parent, "msg", None) is node:
                return
            if isinstance(parent, ast.If) and any(map(self.results_in, parent.body)):
                return  # It chooses what the result is compared with.
            if isinstance(parent, ast.Assert | ast.If | ast.While) or is_assertion(parent):
                yield set()
                return
            if isinstance(parent, ast.stmt):
                # What was worked out before a call is safe from it.
                earlier = {call for call in calls if _position(call) < _position(parent)}
                is_alias = isinstance(node, ast.Name)
                for variable in self._targets(parent):
                    yield from self._uses_of(variable, calls if is_alias else earlier, seen)
                return
            joined = self.results_in(parent) & calls
            if joined and node in self._handed_on(parent):
                yield from self._uses_of(self._handed_on(parent)[node], calls, seen)
                return
            if joined:
                yield set() if _keeps_apart(parent) else joined
                return
            node = parent

    def _uses_of(
        self, variable: _Variable, calls: set[ast.Call], seen: set[_Variable]
    ) -> Iterator[set[ast.Call]]:
        if calls and variable not in seen:
            seen.add(variable)
            for read in self._reads[variable]:
                yield from self._uses(read, calls, seen)

    def _handed_on(self, call: ast.AST) -> dict[ast.AST, _Variable]:
        """The parameter that each argument becomes, in a call of the tests' own function."""
        if not isinstance(call, ast.Call) or last_name(call) not in self._functions:
            return {}
        function = self._functions[last_name(call)]
        names = [each.arg for each in function.args.args if each.arg != "self"]
        return {each: (function, name) for each, name in zip(call.args, names, strict=False)}

    def _targets(self, node: Any) -> list[_Variable]:
        targets = getattr(node, "targets", None) or [getattr(node, "target", None)]
        names = [x for each in targets if each for x in ast.walk(each) if isinstance(x, ast.Name)]
        return [self._variable(name) for name in names if isinstance(name.ctx, ast.Store)]

    def _scoped(self, node: ast.AST, name: str) -> _Variable:
        functions = (each for each in self._source.ancestors(node) if isinstance(each, FUNCTIONS))
        return next(functions, None), name

    def _variable(self, name: ast.Name) -> _Variable:
        for scope in self._source.ancestors(name):
            if (scope, name.id) in self._locals:
                return scope, name.id
        return None, name.id


def _keeps_apart(node: ast.AST) -> bool:
    """Whether an argument that meets a result here is checked itself, as in `xs[:f(xs)] == [1]`."""
    if isinstance(node, ast.Compare):
        return len(node.ops) > 1 or isinstance(node.ops[0], ast.Is | ast.IsNot | ast.NotIn)
    if isinstance(node, ast.Call):
        return last_name(node) in ("assertIs", "assertIsNot", "assertNotIn")
    return isinstance(node, ast.Subscript | ast.Tuple | ast.List | ast.BoolOp)
