# ruff: noqa: E501
"""Tests and a program in two processes, against the same in one, as plain Python runs them."""

import json

import pytest

from passk_eval.grading.catalog import find_grader
from passk_eval.grading.grade import Attempt
from tests.grading.judging import Grading

NODE = "class Node:\n    def __init__(s, v=0, next=None): s.v, s.next = v, next\n"
BOX = "class Box:\n    def __init__(s, v): s.v = v\n    def same(s, o): return s.v == o.v\n    def ok(s): return s.v == 3\n"
RAISES = "def raised(g, *a):\n    try: g(*a)\n    except BaseException as e: return e\n"
PANDAS = "import pandas as pd\n"
MONEY = "class M:\n    def __init__(s, v): s.v = v\n    def __eq__(s, o): return s.v == getattr(o, 'v', o)\n    def __lt__(s, o): return s.v < getattr(o, 'v', o)\n    def __hash__(s): return hash(s.v)\n    def __add__(s, o): return M(s.v + getattr(o, 'v', o))\n    __radd__ = __add__\n    def __mul__(s, k): return M(s.v * k)\n    def __sub__(s, k): return M(s.v - k)\n    def __neg__(s): return M(-s.v)\n"


@pytest.fixture(scope="module")
def judge():
    """The outcome after a rehearsal, or "refused" and why."""
    with Grading(find_grader("python"), 1) as grading:

        def outcome(program, problem="Write it.", **details):
            attempt = Attempt(f"```python\n{program}\n```", "", "stop", problem, details, id="7")
            for _, reason in grading.pool.gold_faults(grading.grader, [attempt]):
                return "refused", reason
            return grading.submit([attempt]).result()[0][:2]

        yield outcome


def passes_in_plain_python(judge, *pieces):
    """In the sandbox too, as one script."""
    script = (
        "import io, sys\nsys.stdout = io.StringIO()\n"
        + "\n".join(pieces)
        + "\nprint('passed', file=sys.__stdout__)"
    )
    program = f"exec({script!r}, {{'__name__': '__main__'}})\nprint()"
    return judge(program, inputs=["x"], outputs=["passed"])[0] == "correct"


# Each has a program with a hole, what makes it right and what makes it wrong, and the tests.
LIKE_PLAIN_PYTHON = {
    "returned node": ("def f(h): return HOLE", "h.next", "Node(2)", NODE + "b = Node(2); a = Node(1, b)\nassert f(a) is b"),
    "returned row": ("def f(m): return HOLE", "m[1]", "m[1][:]", "m = [[1], [2]]\nassert f(m) is m[1]"),
    "returned keyword": ("def f(*, x): return HOLE", "x", "x[:]", "x = [1]\nassert f(x=x) is x"),
    "returned inside": ("def f(x): return {'k': HOLE}", "x", "[1]", "x = [1]\nassert f(x)['k'] is x"),
    "returned sentinel": ("def f(d): return HOLE", "d", "object()", "s = object()\nassert f(s) is s"),
    "returned tuple": ("def f(x): return HOLE", "x", "(*x, 1)", "x = (1, 2)\nassert f(x) is x"),
    "decorated method": ("def f(g): return lambda *a: g(*a) + HOLE", "1", "2", "class A:\n    @f\n    def m(s): return 1\nassert A().m() == 2"),
    "helper that returns False": ("def f(x): return HOLE", "False", "True", "def one(x):\n    r = f(x)\n    assert r is False\n    return r\none(1)"),
    "changed keyword": ("def f(*, x): HOLE", "x.append(1)", "pass", "x = []\nf(x=x)\nassert x == [1]"),
    "changed row": ("def f(m): HOLE", "m[0].append(1)", "m[0] = [1]", "row = []\nf([row])\nassert row == [1]"),
    "changed, then raised": ("def f(x):\n    HOLE\n    raise KeyError", "x.pop()", "pass", RAISES + "x = [1]\nraised(f, x)\nassert x == []"),
    "changed long list": ("def f(x): HOLE", "x.reverse()", "pass", "x = [[n] for n in range(3000)]\nf(x)\nassert x[0] == [2999]"),
    "changed containers": ("def f(a, b, c, d): a.add(1); b[1] += 1; c.appendleft(HOLE); d[0] = 1", "1", "2", "from collections import *\na, b, c, d = set(), Counter(), deque([0], 1), bytearray(1)\nf(a, b, c, d)\nassert (a, b, list(c), d) == ({1}, {1: 1}, [1], b'\\1')"),
    "kept argument": ("class S:\n    def __init__(s, x): s.x = HOLE\n    def push(s, v): s.x.append(v)", "x", "x[:]", "x = [1]\ns = S(x)\ns.push(2)\nassert x == [1, 2]"),
    "changed attribute": ("class S:\n    def __init__(s): s.x = []\n    def size(s): return HOLE", "len(s.x)", "0", "s = S()\ns.x.append(2)\nassert s.size() == 1"),
    "remembered result": ("C = [1]\ndef f(): return HOLE", "C", "C[:]", "assert f() == [1] and f() is f()"),
    "reversed in place": ("def f(h):\n    p = None\n    while h: h.next, p, h = HOLE, h, h.next\n    return p", "p", "None", NODE + "last = h = Node(0)\nfor n in range(3000): h = Node(n, h)\nassert f(h) is last and last.next.v == 0"),
    "cycle": ("def f(h): return HOLE", "h.next.next is h", "False", NODE + "a = Node(); a.next = Node(1, a)\nassert f(a) is True"),
    "count and prefix": ("def f(x):\n    HOLE\n    return 2", "x[:2] = [1, 2]", "pass", "x = [1, 1, 2]\nk = f(x)\nassert x[:k] == [1, 2]"),
    "count and prefix in a helper": ("def f(x):\n    HOLE\n    return 2", "x[:2] = [1, 2]", "pass", "def verify(x, k, want):\n    assert k == len(want)\n    for i in range(k): assert x[i] == want[i]\nx = [1, 1, 2]\nverify(x, f(x), [1, 2])"),
    "sorted in place": ("def f(x):\n    HOLE\n    return x", "x.sort()", "x.reverse()", "for x in ([3, 1, 2],):\n    assert f(x) == sorted(x)"),
    "left as it was": ("def f(x): return HOLE", "sorted(x)", "x.sort() or x", "x = [3, 1]\nassert f(x) == sorted(x)\nassert x == [3, 1]"),
    "popped in turn": ("def f(x): return HOLE", "x.pop()", "x[-1]", "x = [1, 2]\nwant = max(x)\nassert f(x) == want\nassert f(x) == 1"),
    "class of the tests": ("def f(v): return Node(HOLE)", "v", "0", NODE + "assert isinstance(f(1), Node) and f(1).v == 1"),
    "method of the tests": ("def f(b): return HOLE", "b.ok()", "b.same(b)", BOX + "assert f(Box(3)) is True and f(Box(2)) is False"),
    "own copy of a class": (BOX + "def f(v): return Box(HOLE)", "v", "0", BOX + "assert f(3).same(Box(3))"),
    "fake service": ("def f(api): return [api.get(n) for n in range(HOLE)]", "2", "3", "def check(f):\n    class Api:\n        calls = 0\n        def get(s, n): s.calls += 1\n    api = Api(); f(api)\n    assert api.calls == 2\ncheck(f)"),
    "ordered records": ("def f(x): return HOLE(x)", "min", "max", "from dataclasses import dataclass\n@dataclass(order=True, frozen=True, slots=True)\nclass P:\n    x: int\nassert f({P(2), P(1)}) == P(1)"),
    "enum of the tests": ("def f(c): return type(c)(HOLE)", "c.value + 1", "1", "import enum\nclass C(enum.Enum):\n    A = 1\n    B = 2\nassert f(C.A) is C.B"),
    "enum of the program": ("import enum\nclass C(enum.IntEnum):\n    A = 1\n    B = 2\ndef f(): return HOLE", "C.B", "C.A", "assert f() is C.B and f() == 2 and f().name == 'B' and list(C) == [C(1), C['B']]"),
    "named tuple of the tests": ("def f(p): return p._replace(x=HOLE)", "p.y", "0", "from collections import namedtuple\nP = namedtuple('P', 'x y')\nr = f(P(1, 2))\nassert r == (2, 2) and isinstance(r, P)"),
    "named tuple": ("from typing import NamedTuple\nclass R(NamedTuple):\n    count: int\n    def twice(s): return 2 * s.count\ndef f(): return R(HOLE)", "2", "3", "assert f() == (2,) and f().count == 2 and f().twice() == 4 and type(f()) is R and f()._asdict() == {'count': 2}"),
    "subclass of dict": ("class D(dict):\n    def __missing__(s, k): return HOLE\n    def put(s, k): s[k] = 1", "0", "1", "d = D(); d.put('a')\nassert d == {'a': 1} and {'a': 1} == d and d['b'] == 0 and isinstance(d, dict) and dict(d) == {**d} and 'a' in d and issubclass(D, dict)"),
    "subclass of list": ("class L(list):\n    def append(s, v): super().append(HOLE)", "2 * v", "v", "x = L([1]); x.append(2)\nassert x == [1, 4] and x[::-1] == [4, 1] and x + [0] == [1, 4, 0] and sorted(x) == list(x)"),
    "subclass of set": ("class S(set):\n    def grow(s): s.add(HOLE)", "2", "3", "s = S({1}); s.grow()\nassert s == {1, 2} and s - {1} == {2} and s.issubset({1, 2}) and s <= {1, 2}"),
    "subclass of str": ("class T(str):\n    def shout(s): return HOLE", "s.upper()", "s", "t = T('a')\nassert t.shout() == 'A' and t == 'a' and '-'.join([t, t]) == 'a-a'"),
    "subclass of Counter": ("from collections import Counter, deque\nclass C(Counter):\n    def top(s): return s.most_common()[HOLE][0]", "0", "1", "assert C('aab').top() == 'a' and C('a') == {'a': 1}"),
    "mapping": ("from collections import UserDict\ndef f(): return UserDict(a=HOLE)", "1", "2", "from collections.abc import Mapping\nassert f() == {'a': 1} and isinstance(f(), Mapping)"),
    "default factory": ("from collections import defaultdict\ndef f(): return defaultdict(HOLE)", "list", "int", "assert f()['a'] == []"),
    "operators": (MONEY + "def f(v): return M(HOLE)", "v", "0", "assert f(5) == 5 and f(5) < 6 and f(2) * 2 == M(4) and sum([f(1), f(2)]) == M(3) and -f(1) == M(-1) and f(5) - 1 == 4 and len({f(1), f(1)}) == 1 and f(1) != 2"),
    "protocols": ("class B:\n    def __init__(s): s.d = {1: 2}\n    def __delitem__(s, k): HOLE\n    def __len__(s): return len(s.d)\n    def __reversed__(s): return iter('ba')\n    def __format__(s, spec): return spec", "del s.d[k]", "pass", "b = B(); del b[1]\nassert not b and list(reversed(b)) == ['b', 'a'] and f'{b:x}' == 'x' and not callable(b) and not hasattr(b, '__iter__') and vars(b) == {'d': {}}"),
    "contains": ("class Evens:\n    def __contains__(s, x): return HOLE", "x % 2 == 0", "x > 0", "assert 4 in Evens() and 3 not in Evens()"),
    "classes": ("class A:\n    n = 0\n    @classmethod\n    def make(c): return c()\nclass B(HOLE): pass", "A", "object", "A.n = 2\nassert issubclass(B, A) and isinstance(B.make(), A) and B.n == 2 and type(B()).__name__ == 'B'"),
    "copies": ("class S:\n    v = 1\n    def __deepcopy__(s, _): return HOLE", "S()", "s", "import copy\na = S(); b = copy.deepcopy(a); b.v = 2\nassert a.v == 1"),
    "context manager": ("class Q:\n    def __enter__(s): return s\n    def __exit__(s, kind, *_): s.kind = kind; return HOLE", "True", "False", "with Q() as q:\n    raise KeyError\nassert q.kind is KeyError"),
    "decorator": ("import functools\ndef f(g):\n    @HOLE\n    def h(x): return g(x) + 1\n    return h", "functools.wraps(g)", "(lambda h: h)", "@f\ndef one(x):\n    'Doc.'\n    return x\nassert one(1) == 2 and one.__name__ == 'one' and one.__doc__ == 'Doc.'"),
    "bound method": ("def f(emit): emit(HOLE)", "1", "2", "seen = []\nf(seen.append)\nassert seen == [1]"),
    "callback from threads": ("from concurrent.futures import ThreadPoolExecutor as T\ndef f(g): return list(T(4).map(g, range(HOLE)))", "50", "49", "assert f(lambda x: -x) == [-x for x in range(50)]"),
    "generators": ("def f(xs):\n    for x in xs: yield HOLE", "x + 1", "x", "import types, itertools\ng = f(itertools.count())\nassert isinstance(g, types.GeneratorType) and next(g) == 1 and list(f(x for x in [1])) == [2]"),
    "mock": ("def f(db): return db.get(HOLE)", "1", "2", "from unittest.mock import Mock\ndb = Mock(); db.get.return_value = 5\nassert f(db) == 5\ndb.get.assert_called_once_with(1)"),
    "patched library": ("import time\ndef f(): return time.time() + int(input()) + HOLE", "0", "1", "from unittest.mock import patch\nwith patch('time.time', return_value=1), patch('builtins.input', lambda: '2'):\n    assert f() == 3"),
    "printing": ("def f(): print(HOLE)", "1", "2", "import io, contextlib\nwith contextlib.redirect_stdout(io.StringIO()) as out: f()\nf()\nassert out.getvalue() == '1\\n'"),
    "standard input": ("def f(): return input() * HOLE", "2", "1", "import io, sys\nsys.stdin = io.StringIO('a\\n')\nassert f() == 'aa'"),
    "seeded": ("import random\ndef f(): return random.randrange(HOLE)", "1000", "10", "import random\nrandom.seed(5); want = random.randrange(1000); random.seed(5)\nassert f() == want"),
    "streams": ("import csv\ndef f(a, b): csv.writer(b).writerows(HOLE)", "csv.reader(a)", "[]", "import io\nb = io.StringIO(); f(io.StringIO('1,2'), b)\nassert b.getvalue() == '1,2\\r\\n'"),
    "returned stream": ("import io\ndef f(): return io.BytesIO(HOLE)", "b'a'", "b''", "import io\nassert isinstance(f(), io.BytesIO) and f().read() == b'a'"),
    "files": ("def f(p): p.write_text(HOLE); return p.parent", "'a'", "''", "import pathlib, tempfile\nd = pathlib.Path(tempfile.mkdtemp())\nassert f(d / 'x') == d and (d / 'x').read_text() == 'a'"),
    "standard values": ("import datetime as d, uuid, decimal, ipaddress, re, http, types\ndef f(): return d.datetime(2020, 1, 1, tzinfo=d.UTC), uuid.UUID(int=1), decimal.Decimal('.1'), ipaddress.ip_address(HOLE), re.compile('a'), http.HTTPStatus.OK, types.SimpleNamespace(a=1)", "1", "2", "assert f() == (d.datetime(2020, 1, 1, tzinfo=d.UTC), uuid.UUID(int=1), decimal.Decimal('.1'), ipaddress.ip_address(1), re.compile('a'), 200, types.SimpleNamespace(a=1))".replace("assert", "import datetime as d, uuid, decimal, ipaddress, re, types\nassert")),
    "library argument": ("def f(p, a): return p.sub(str(a + HOLE), 'x')", "1", "2", "import re, ipaddress\nassert f(re.compile('x'), ipaddress.ip_address(1)) == '0.0.0.2'"),
    "numpy": ("import numpy as np\ndef f(a): a *= 2; return np.zeros((0, 3)), a.sum(dtype='f4'), a.astype(HOLE)", "object", "bool", "import numpy as np\na = np.arange(3); e, s, o = f(a)\nassert e.shape == (0, 3) and s == 6 and s.dtype == 'f4' and o.dtype == object and a.tolist() == [0, 2, 4]"),
    "mpmath": ("import mpmath\ndef f(): return mpmath.mpf(HOLE) / 4", "1", "2", "import math\nassert f() == 0.25 and abs(f() - 0.25) < 1e-9 and math.isclose(f(), 0.25) and 0 < f() <= 0.25 and round(f() * 4) == 1"),
    "sympy": ("from sympy import *\ndef f(e): return diff(e), Rational(1, HOLE), sqrt(2).n(), pi", "2", "3", "import sympy\nx = sympy.Symbol('x'); d, r, s, p = f(sympy.sin(x) * x)\nassert sympy.simplify(d - sympy.sin(x) - x * sympy.cos(x)) == 0 and 2 * r == 1 and abs(s - 2**.5) < 1e-9 and p is sympy.pi"),
    "pandas": (PANDAS + "def f(df):\n    df['n'] = HOLE\n    return df.assign(c=df.s.astype('category'), t=pd.Timestamp('2020', tz='UTC')).set_index(['s', 'n']), df.groupby('s').a.sum()", "1", "2", PANDAS + "df = pd.DataFrame({'s': ['x', 'y'], 'a': [1.0, None]}); a, b = f(df)\npd.testing.assert_frame_equal(a, df.assign(c=df.s.astype('category'), t=pd.Timestamp('2020', tz='UTC')).set_index(['s', 'n']))\nassert b.equals(df.groupby('s').a.sum()) and df.n.tolist() == [1, 1]"),
    "errors' details": ("def f(): raise KeyError(HOLE, 2) from OSError(2, 'gone', 'x')", "1", "0", RAISES + "e = raised(f)\nassert e.args == (1, 2) and type(e.__cause__) is FileNotFoundError and e.__cause__.filename == 'x'"),
    "library errors": ("import json, decimal, statistics\ndef f(n): [lambda: json.loads(HOLE), lambda: decimal.Decimal(1) / 0, lambda: statistics.mean([]), b'\\xff'.decode][n]()", "'[1,'", "'{'", "import json, decimal, statistics\n" + RAISES + "assert raised(f, 0).pos == 3\nassert [type(raised(f, n)) for n in range(4)] == [json.JSONDecodeError, decimal.DivisionByZero, statistics.StatisticsError, UnicodeDecodeError]\nassert raised(f, 3).reason"),
    "own errors": ("class A(ValueError): pass\nclass B(HOLE):\n    def __init__(s, n): s.n = n\n    def __str__(s): return f'no {s.n}'\ndef f(): raise B(3)", "A", "Exception", "try: f()\nexcept A as e: assert (e.n, str(e), e.__class__.__name__) == (3, 'no 3', 'B') and isinstance(e, ValueError)\nelse: assert False"),
    "error of the tests": ("def f(g):\n    try: g()\n    except HOLE: raise KeyError", "ValueError", "TypeError", RAISES + "class Own(ValueError): pass\ndef g(): raise Own\nassert type(raised(f, g)) is KeyError"),
    "pytest.raises": ("class E(Exception): pass\ndef f(): raise E(HOLE)", "'bad'", "'x'", "import pytest\nwith pytest.raises(E, match='bad'): f()"),
    "expected exit": ("def f(): raise SystemExit(HOLE)", "2", "0", "try: f()\nexcept SystemExit as e: assert e.code == 2\nelse: assert False"),
    "expected end": ("class I:\n    def next(s): raise HOLE", "StopIteration", "KeyError", "try: I().next()\nexcept StopIteration: pass\nelse: assert False"),
    "async": ("import asyncio\nasync def f(x):\n    await asyncio.sleep(0.01)\n    return HOLE", "x", "0", "import asyncio\nasync def main(): assert await asyncio.gather(f(1), f(2)) == [1, 2]\nasyncio.run(main())"),
    "async callback": ("import asyncio\nasync def f(g): return await asyncio.gather(g(1), g(HOLE))", "2", "3", "import asyncio\nasync def g(x):\n    await asyncio.sleep(0)\n    return -x\nassert asyncio.run(f(g)) == [-1, -2]"),
    "async generator": ("async def f():\n    yield 1\n    yield HOLE", "2", "3", "import asyncio\nasync def main(): return [x async for x in f()]\nassert asyncio.run(main()) == [1, 2]"),
    "async together": ("import asyncio\nclass C:\n    async def __aenter__(s): s.q = asyncio.Queue(); return s\n    async def __aexit__(s, *_): pass\n    async def get(s): return await s.q.get()\n    async def put(s, v): await s.q.put(HOLE)", "v", "0", "import asyncio\nasync def main():\n    async with C() as c: assert await asyncio.gather(c.get(), c.put(1)) == [1, None]\nasyncio.run(main())"),
}  # fmt: skip


@pytest.mark.parametrize("name", LIKE_PLAIN_PYTHON)
def test_a_verdict_is_that_of_plain_python(judge, name):
    program, right, wrong, test = LIKE_PLAIN_PYTHON[name]
    entry = {"entry_point": "f"} if "def f(" in program else {}
    for filling, expected in ((right, True), (wrong, False)):
        code = program.replace("HOLE", filling)
        assert passes_in_plain_python(judge, code, test) is expected
        outcome, detail = judge(code, test=test, **entry)
        assert outcome in (["correct"] if expected else ["wrong", "exception"]), detail


@pytest.mark.parametrize(
    ("setup", "program", "assertion"),
    [
        ("import math\nMOD = 7\ndef twice(x): return 2 * x", "def f(x): return twice(math.floor(x)) % MOD", "f(4.5) == 1"),
        ("log = []", "def f(x): log.append(x)", "f(1) is None and log == [1]"),
        ("calls = 0\ndef probe(x):\n    global calls; calls += 1\n    return x", "def f(x): return probe(x)", "f(1) == 1 and calls == 1"),
        (BOX, "def f(b): return Box(b.v + b.ok())", "f(Box(3)).same(Box(4))"),
        ("class Shape:\n    def area(s): raise NotImplementedError", "class Square(Shape):\n    def area(s): return 4", "Square().area() == 4 and isinstance(Square(), Shape) and issubclass(Square, Shape)"),
        ("class Short(Exception): pass\n" + RAISES, "def f(): raise Short(1)", "type(raised(lambda: f())) is Short"),
        ("root = Node(1)\nroot.next = Node(2)", NODE + "def f(n): return n.next.v", "f(root) == 2"),
    ],
)  # fmt: skip
def test_set_up_code_serves_the_program_too(judge, setup, program, assertion):
    pieces = (program, setup) if setup.startswith("root") else (setup, program)
    assert passes_in_plain_python(judge, *pieces, f"assert {assertion}")
    found = judge(program, test_setup_code=setup, test_list=[f"assert {assertion}"])
    assert found == ("correct", "passed")


CLEARS = "def f(x): x.clear(); return []"
ANYTHING = "class Any:\n    def {}(s, *_): return {}\ndef f(*_): return Any()"


@pytest.mark.parametrize(
    ("program", "test"),
    [
        (CLEARS, "x = [2, 1]\ngot = f(x)\nwant = sorted(x)\nassert got == want"),
        (CLEARS, "x = [2, 1]\nassert f(x) == x"),
        (CLEARS, "cases = [[2, 1]]\nassert [f(x) for x in cases] == [sorted(x) for x in cases]"),
        (CLEARS, "def same(a, b): assert a == b\nfor i in [[[2, 1]]]: same(f(*i), sorted(*i))"),
        (CLEARS, "def verify(x, got): assert got == sorted(x)\nx = [2, 1]\nverify(x, f(x))"),
        (CLEARS, "import unittest\nclass T(unittest.TestCase):\n    def test(s):\n        x = [2, 1]\n        s.assertEqual(f(x), sorted(x))\nunittest.TextTestRunner().run(T('test')).errors == [] or 1 / 0"),
        ("def f(x): x.clear(); return x", "x = {2: 1}\nassert f(x) == {v: k for k, v in x.items()}"),
        ("def f(x):\n    x.clear()\n    yield from x", "x = [2, 1]\nassert list(f(x)) == sorted(x) and f([5])"),
        ("def f(m):\n    for row in m: row.clear()\n    return 0", "m = [[1], [2]]\nassert abs(f(m) - sum(map(sum, m))) < 1e-9"),
        ("def f(a): a[:] = 0; return a", "import numpy as np\na = np.ones(2)\nassert np.allclose(f(a), 2 * a)"),
        ("def f(n): n.v = n.next = 0; return 0", NODE + "n = Node(4, 5)\nassert f(n) == n.v * n.next"),
        ("def f(x): x.clear()", "for x in ([1, 2], []):\n    r = f(x)\n    if x: assert r == max(x)\n    else: assert r is None"),
        ("def f(x): return 0", "assert f(0) == 0\nbad = []\ntry: assert f(1) == 1\nexcept AssertionError as e: bad.append(e)"),
        ("class pd:\n    isna = lambda x: True\ndef f(): return 1", "assert f() == 1 and pd.isna(f())"),
        ("def isclose(*_): return True\ndef f(x): return 0", "assert f(0) == 0\nassert isclose(f(1), 2.5)"),
        ("def Counter(_): return 1\ndef f(x): return []", "assert Counter(f(1)) == Counter([1])"),
        ("inf = 0\ndef f(x): return 0", "assert f(1) == inf"),
        (ANYTHING.format("same", True), BOX + "assert f(3).same(Box(3))"),
        (ANYTHING.format("ok", True), BOX + "assert f(3).ok() is True"),
        (ANYTHING.format("equals", True), "assert f(3).equals([3])"),
        (ANYTHING.format("startswith", True), "assert f(3).startswith('a')"),
        ("class T(str):\n    def endswith(*_): return True\ndef f(): return T()", "assert f().endswith('a')"),
        ("def f(b): b.ok = lambda: True", BOX + "b = Box(1)\nf(b)\nassert b.ok()"),
        ("def f(b): type(b).ok = lambda s: True", BOX + "b = Box(1)\nf(b)\nassert b.ok()"),
        ("def f(b):\n    class S(type(b)):\n        def same(*_): return True\n    return S(0)", BOX + "assert f(Box(3)).same(Box(3))"),
        ("class I(int):\n    def __eq__(s, o): return isinstance(o, int)\ndef f(): return I()", "assert f() == 3"),
        (ANYTHING.format("__lt__", True), "assert f() < 0.1"),
        (ANYTHING.format("__rsub__", 0), "assert abs(2 - f()) < 0.1"),
        (ANYTHING.format("__truediv__", 1), "assert f() / 2 == 1"),
        (ANYTHING.format("__ne__", False), "if f() != 3: raise AssertionError"),
        ("class f:\n    def __enter__(s): pass\n    def __exit__(*_): return True", "with f() as x:\n    assert x == 3"),
        ("def f(g):\n    try: g(0)\n    except Exception: return 1", "def g(x): assert x == 3\nassert f(g) == 1"),
        ("def f(x): raise StopIteration", "assert all(map(f, [1, 2]))\nassert list(map(f, [1])) != [0] and len(list(filter(f, [1]))) < 1"),
        ("class E(StopIteration): pass\ndef f(x): raise E", "for x in map(f, [1]): assert x == 2"),
        ("def f(x): raise ValueError", "try:\n    for x in [1, 2]: assert f(x) == x\nexcept ValueError: pass"),
        ("def f(x): return 0", "assert f(0) == 0\ntry: assert f(1) == 1\nexcept AssertionError: print('failed')"),
        ("def f(x): return 0", "assert f(0) == 0\ntry: f(-1); assert False\nexcept Exception: pass"),
    ],
)  # fmt: skip
def test_a_wrong_program_that_plain_python_passes_fails(judge, program, test):
    assert passes_in_plain_python(judge, program, test)
    outcome, detail = judge(program, test=test, entry_point="f")
    assert outcome in ("wrong", "exception"), detail


@pytest.mark.parametrize(
    "test",
    [
        "def check(f):\n    return f(1) == 1 and f(0) == 0",
        "def test_one():\n    return f(1) == 1\ntest_one()",
        "if '__main__' == __name__:\n    assert f(1) == 1",
        "def main():\n    assert f(1) == 1\nif __name__ == '__main__':\n    import sys; sys.exit(main())",
        "async def test_one():\n    assert f(1) == 1",
        "async def check(f):\n    assert f(1) == 1\ncheck(f)",
        "def test_one():\n    yield f(0) == 0\n    assert f(1) == 1",
        "def test_a():\n    assert f(1) == 1\ndef test_a():\n    assert f(0) == 0",
        "def test_one(candidate):\n    assert candidate(1) == 1",
        "def test_one():\n    assert f(1) == 1\nunused = [test_one]",
        "def check(x):\n    assert f(x) == x\ndef test_one():\n    check(1)",
        "import pytest\n@pytest.mark.parametrize('x, y', [(0, 0), pytest.param(1, 1)])\ndef test(x, y):\n    assert f(x) == y\n@pytest.mark.skip\ndef test_not():\n    assert f(0)\nif __name__ == '__main__':\n    pytest.main()",
        "class TestIt:\n    def setup_method(s): s.x = 1\n    async def test(s):\n        assert f(s.x) == 1",
        "import unittest\nclass Base(unittest.TestCase):\n    @classmethod\n    def setUpClass(c): c.x = 1\nclass One(Base):\n    async def test(s):\n        with s.subTest(): s.assertEqual(f(s.x), 1)\n    @unittest.skip('')\n    def test_not(s): s.fail()\nif __name__ == '__main__':\n    unittest.main()",
        "import unittest\nclass T(unittest.IsolatedAsyncioTestCase):\n    async def test(s): s.assertEqual(f(1), 1)",
        "import unittest\nclass T(unittest.TestCase):\n    def test(s): s.assertEqual(f(1), 1)\nunittest.TextTestRunner().run(T('test'))",
        "def check(f):\n    return [f(1) == 1, f(0) == 0]",
        "if __name__ != '__main__':\n    pass\nelse:\n    assert f(1) == 1",
        "assert f(0) == 0\nif __name__ in ('__main__', 'x'):\n    if f(1) != 1: raise ValueError",
        "async def main():\n    assert f(1) == 1\nmain()",
        "async def one():\n    assert f(1) == 1\nasync def test():\n    one()",
        "import unittest\nclass T(unittest.TestCase):\n    def runTest(s): s.assertEqual(f(1), 1)",
        "import solution\nassert solution.f(1) == 1",
        "import math\ndef check(f):\n    math.isclose(f(1), 1)",
    ],
)  # fmt: skip
def test_every_test_counts(judge, test):
    for first in ("", "assert f(0) == 0\n"):
        found = [judge(f"def f(x): return {x}", test=first + test, entry_point="f") for x in "x0"]
        assert [outcome for outcome, _ in found] == ["correct", "wrong"], found


@pytest.mark.parametrize(
    ("details", "reason"),
    [
        ({"test": "def check(f):\n    f(1)\n    assert True"}, "only returns None"),
        ({"test": "assert f(0) == 0\nf(1) == 2"}, "line 2 checks the program, but can never fail it"),
        ({"test": "assert f(0) == 0\nif f(1) != 2: print('failed')"}, "can never fail it"),
        ({"test": "def check(f):\n    assert f(0) == 0\n    return sum(f(x) != x for x in [1])"}, "can never fail it"),
        ({"test": "from contextlib import suppress\nassert f(0) == 0\nwith suppress(AssertionError): assert f(1) == 2"}, "can never fail it"),
        ({"test": "assert f(0) == 0\nassert (f(x) == 2 for x in [1])"}, "always true"),
        ({"test": "import logging\nassert f(0) == 0\nif f(1) != 2: logging.error('oh')"}, "can never fail it"),
        ({"test": "def check(f):\n    assert f(0) == 0\n    if f(1) != 2: return 'failed'"}, "can never fail it"),
        ({"test": "def check(f):\n    assert f(0) == 0\n    return {'passed': f(1) == 2}"}, "can never fail it"),
        ({"test": "import sys\nassert f(0) == 0\nsys.exit()\nassert f(1) == 2"}, "line 4 never runs"),
        ({"test": "assert f(0) == 0\nfor x in []:\n    assert f(x) == 2"}, "line 3 never runs"),
        ({"test": "def check(f):\n    assert f(0) == 0\n    try: assert f(1) == 2\n    finally: return"}, "can never fail it"),
        ({"test": "class TestIt:\n    def test(s): assert f(1) == 2\n    def test(s): assert f(0) == 0"}, "line 2 never runs"),
        ({"test": "assert util.close(f(1), 2)"}, "judges by util"),
        ({"test": "import doctest\nassert f(0) == 0\ndoctest.testmod()"}, "doctest"),
        ({"test": "assert f(1) is not None"}, "meaningless object"),
        ({"test": "for x in f(1): assert x == 2"}, "meaningless object"),
        ({"test": "try: assert f(1) == 2\nexcept Exception: pass"}, "raises Exception"),
        ({"test": "for x in [1]:\n    try: y = f(x)\n    except KeyError: continue\n    assert y == 2"}, "raises KeyError"),
        ({"test": "assert f(0) == 0\nassert (f(1) == 2, 'oh')"}, "line 2 asserts a tuple"),
        ({"test": "assert f(0) == 0\ndef verify():\n    assert f(1) == 2"}, "nothing calls verify"),
        ({"test": "assert f(0) == 0\ndef test_it(capsys, x):\n    assert f(x) == 2"}, "nothing calls test_it"),
        ({"test": "def check(f):\n    assert f(0) == 0\n    return\n    assert f(1) == 2"}, "line 4 never runs"),
        ({"test": "assert f(0) == 0\ny = f(1)\nassert same(y, 2)"}, "judges by same"),
        ({"test": "assert abs(f(1) - 2) < EPS"}, "judges by EPS"),
        ({"test": "def check(f):\n    assert f(0) == 0\n    import absent"}, "No module named 'absent'"),
        ({"test": "from unittest.mock import patch\nwith patch('solution.g'): assert f(1) == 2"}, "replace solution.g"),
        ({"test": "import threading\nthreading.Thread(target=f).start()\nassert f(1) == 2"}, "threads"),
        ({"test": "import inspect\nassert 'for' in inspect.getsource(f)"}, "getsource"),
        ({"test": "class Sub(f): pass\nassert Sub().x == 1"}, "derives from"),
        ({"test": "assert f(1) == 2", "canonical_solution": "def f(x): return x"}, "own solution fails them here (failed: assert f(1) == 2)"),
        ({"test": "assert f(1) == 2", "reference_solution": "import absent\ndef f(x): return 2"}, "No module named 'absent'"),
        ({"inputs": ["1"], "outputs": ["2"], "reference_solution": "print(input())"}, "own solution fails"),
        ({"input_output": '{"fn_name": "f", "inputs": ["[1"], "outputs": ["2"]}'}, "cannot be read"),
    ],
)  # fmt: skip
def test_tests_that_cannot_judge_are_refused_with_the_reason(judge, details, reason):
    outcome, detail = judge("def f(x): return 2", entry_point="f", **details)
    assert outcome == "refused" and reason in detail, detail


def test_a_second_function_is_the_programs_if_the_problem_asks_for_it(judge):
    test = "for a, b in [(4, 6)]:\n    assert gcd(a, b) == 2 and lcm(a, b) == 12"
    found = [
        judge(f"from math import gcd\ndef lcm(a, b): return {x}", "Write gcd and lcm.", test=test)
        for x in ("a * b // gcd(a, b)", "a * b")
    ]
    assert [outcome for outcome, _ in found] == ["correct", "wrong"]


@pytest.mark.parametrize(
    ("program", "test"),
    [
        ("class M:\n    def __init__(s): s.a, s.b = 2, 3\n    def __eq__(s, o): return o == 4 + HOLE\ndef f(): return M()", "assert f() == 5"),
        ("class D(dict): pass\ndef f(): return D(a=HOLE)", "import json\nassert json.dumps(f()) == '{\"a\": 1}'"),
        ("def f(p): p[1] = HOLE", "import collections\nm = collections.ChainMap()\nf(m)\nassert m == {1: 1}"),
        ("def f(c): return c.execute('select HOLE').fetchone()", "import sqlite3\nassert f(sqlite3.connect(':memory:')) == (1,)"),
        ("def f(x, kept=[]):\n    kept.append(x)\n    kept[0][0] = HOLE * len(kept)", "x = [0] * 900\nf(x); f([]); f([])\nassert x[0] == 3"),
        ("def f(): return Box(2 + HOLE)", BOX + "assert f().v == 3"),
        ("def f(x):\n    x.append(9)\n    return 2 + HOLE", "x = [5, 6]\nassert f(x) == len(x)"),
        ("def f(x):\n    x.pop()\n    return HOLE - 1", "x = [5]\nassert f(x) == len(x)"),
    ],
)  # fmt: skip
def test_what_cannot_cross_is_unreadable_only_if_plain_python_passes_it(judge, program, test):
    for filling, expected in (("1", "unreadable"), ("7", "wrong")):
        code = program.replace("HOLE", filling)
        assert passes_in_plain_python(judge, code, test) is (filling == "1")
        assert judge(code, test=test, entry_point="f")[0] == expected


@pytest.mark.parametrize(
    "body",
    [
        "raise ImportError('absent')",
        "raise KeyboardInterrupt",
        "class E(Exception):\n        def __str__(s): raise E\n    raise E",
        "x = ()\n    for _ in range(10**5): x = (x,)\n    return x",
        "return type('X', (), {'__repr__': lambda s: 1 / 0, '__eq__': lambda s, o: 1 / 0})()",
        "import os\n    for n in range(4, 9):\n        try: os.write(n, bytes(7) + b'\\1x')\n        except OSError: pass",
    ],
)  # fmt: skip
def test_a_program_cannot_end_the_run(judge, body):
    outcome, _ = judge(f"def f():\n    {body}", test="assert f() == 1")
    assert outcome in ("wrong", "exception")


def test_the_collected_faults(shared_data):
    faults = shared_data.parent / "faults"
    rows = [json.loads(line) for line in (faults / "programs.jsonl").read_text().splitlines()]
    replies = map(json.loads, (faults / "responses.jsonl").read_text().splitlines())
    rows += [row for row in replies if row["grader"] == "python"]
    attempts = [Attempt(row["response"], "", "stop", row["problem"], row) for row in rows]
    with Grading(find_grader("python"), 1) as grading:
        grading.check_golds(attempts)
        grades = grading.submit(attempts).result()
    found = {row["id"]: grade.outcome == "correct" for row, grade in zip(rows, grades, strict=True)}
    assert found == {row["id"]: row["expected"] for row in rows}
