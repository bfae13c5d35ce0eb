"""Which of a file's columns could play a role, and the flags with which it can be read.

A column is proposed only if its name says what it is, and its values agree. A response or a gold
that is an object or a list gets such advice too: graded as it prints, it would give a wrong score.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from functools import lru_cache
from itertools import islice, product
from typing import Any

from passk_eval.errors import PasskError, name_some
from passk_eval.grading.code.tests import columns_in_gold
from passk_eval.problems.custom import instructions_in
from passk_eval.tables import roles
from passk_eval.tables.cells import (
    as_id,
    as_text,
    last_words,
    plain_name,
    spell_flag,
    verdict_reader,
)
from passk_eval.tables.messages import Reply, is_printed_reply
from passk_eval.tables.nested import ColumnFlags
from passk_eval.tables.paths import items_of, leaves, structured
from passk_eval.tables.record import Row, Values

# For each role: words that name it, the surest first; words that may follow; words that rule out.
_WORDS = {
    "problem": (
        "question problem instruction prompt query task item puzzle input q",
        "text content statement str",
        "system judge",
    ),
    "response": (
        "response completion generation generated output reply rollout sample text gen prediction "
        "predict predicted pred answers model_answer llm_answer model_solution chain_of_thought",
        "text content answer solution list raw str",
        "gold truth gt true expected reference ref target prompt question input problem judge",
    ),
    "gold": (
        "gold golden truth groundtruth gt true expected reference refr ref label target solution "
        "answer final ans value",
        "answer solution label letter option choice key value output text str",
        "pred predicted model llm extracted parsed generated has is",
    ),
    "correct": (
        "correct correctness passed pass acc accuracy graded verdict match matched right solved "
        "resolved success ok em score reward status result outcome judgement judgment judge grade "
        "eval evaluation verified equiv equivalent hit",
        "list flag bool binary strict exact answer reward func fn score result",
        "any maj majority best greedy format wrong not n num count total mean avg length tool "
        "parse parsed extraction api http request confidence penalty teacher base baseline ref "
        "reference gold prev previous compile syntax",
    ),
    "n": (
        "n k samples rollouts attempts tries trials generations completions repeats total",
        "per problem question prompt",
        "correct right pass passed solved top",
    ),
    "c": ("correct right pass passed solved success successes hits wins", "count samples", "not"),
}
_WHOLE = (
    "is", "was", "final", "llm", "task", "test", "tests", "all", "check", "math", "rule",
    "verifier", "verify", "extractive", "quasi", "scores", "rewards", "results", "verdicts",
)  # fmt: skip
_LABELS = re.compile(r"(?:(?:task|problem|question|test|case|file|env)_?)?(?:name|key|title|slug)")
_SHORT = re.compile(r"(?i)pred|answer|response|output")
_OF_ANY_JOB = re.compile(r"(?i)(?:success|ok|status|result|outcome)$")
_POSITIONS = re.compile(r"(?:[._](?:\*|\d+))+$")
_BOOKKEEPING = re.compile(r"(?i)(?:^|\.)(?:\w*usage|\w*logprobs|timing|\w*_details)\.")
NOT_SAMPLES = re.compile(
    r"(?i)test|case|step|turn|check|doc|passage|option|shot|example|rubric|criteri"
)
_MOST_TRIES = 60
_ARRAY = re.compile(r"""\[(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")\s+['"]""", re.DOTALL)
_PRINTED = ("['", '["', "{'", '{"')
_PRINTED_OBJECT = re.compile(r"\[?(?:[A-Z][a-z]+)*(?:Completion|Output|Response|Message)\(\w+=")
_ONE_RESPONSE = [name for name in roles.RESPONSE if not name.endswith("s")]


def likely_columns(role: str, row: Row, problems: int | None = None) -> list[str]:
    """Paths whose name and first value suit a role, the likeliest first."""
    cells = dict(islice(leaves(row.values), 2000))
    if role == "n":
        cells |= {path: cell for path, cell in leaves(row.around) if path not in cells}
        # A summary's n is as often the number of problems.
        sizes = {len(cell) for cell in row.values.values() if type(cell) is list}
        listed = {k: v for k, v in cells.items() if as_id(v) in map(str, sizes)}
        cells = listed or {k: v for k, v in cells.items() if k in row.values or v != problems}
    ranks = {path: _rank(role, path) for path, cell in cells.items() if _suits(role, path, cell)}
    if role == "response":
        # Such a `sample` is the sample's number.
        ranks = {k: v for k, v in ranks.items() if not cells[k].isdecimal() or _SHORT.search(k)}
    return sorted((path for path in ranks if ranks[path]), key=ranks.__getitem__)


@lru_cache(maxsize=4096)
def _rank(role: str, path: str) -> int:
    """From 1 for the surest name; 0 if the name does not say that the column has this role."""
    name = last_words(_POSITIONS.sub("", path))
    if _BOOKKEEPING.search(path):
        return 0
    if role == "id":
        fits = roles.MAYBE_ID.fullmatch(name), _LABELS.fullmatch(name)
        return next((rank for rank, found in enumerate(fits, 1) if found), 0)
    naming, following, ruling_out = map(str.split, _WORDS[role])
    if not set(name.split("_")).isdisjoint(ruling_out):
        return 0
    # A `render_score` or a `prefix_match` judges something else.
    is_qualified = role == "correct" and not {*name.split("_")} <= {*naming, *following, *_WHOLE}
    if is_qualified and not re.search(r"correct|acc|passed|solved", name):
        return 0
    for rank, word in enumerate(naming, 1):
        if re.fullmatch(rf"(?:\w+_)?{word}s?(?:_(?:{'|'.join(following)}))*", name):
            return rank
    return 0


def _suits(role: str, path: str, cell: Any) -> bool:
    if role == "correct":
        return verdict_reader(path)(cell) is not None
    if role in ("n", "c"):
        return type(cell) is not bool and as_id(cell).isdecimal()
    if role in ("response", "problem"):
        return isinstance(cell, str)
    return isinstance(cell, str | int | float) and type(cell) is not bool


def verdict_columns(rows: Iterable[Row]) -> list[str]:
    """The columns that hold a verdict in every row."""
    found: dict[str, set[bool | None]] = {}
    for row in rows:
        found = found or {path: set() for path in likely_columns("correct", row)}
        for path, verdicts in found.items():
            verdicts.update(verdicts_in(row.values, path))
        found = {path: verdicts for path, verdicts in found.items() if None not in verdicts}
        if not found:
            break
    return [path for path, verdicts in found.items() if says_something(path, verdicts)]


def says_something(path: str, verdicts: Set[bool | None]) -> bool:
    """A column of zeros holds no verdicts, and neither does a `success` that never fails."""
    return verdicts == {True, False} or (verdicts == {True} and not _OF_ANY_JOB.search(path))


def verdicts_in(values: Any, path: str) -> list[bool | None]:
    cell = structured(values.get(path))
    items, as_verdict = items_of(cell), verdict_reader(path)
    if items is None:
        return [as_verdict(cell)]
    return [None] if NOT_SAMPLES.search(path) else list(map(as_verdict, items))


def naming_columns(role: str, rows: Sequence[Row]) -> list[str]:
    """The likely ids or problems. One value for all rows names none of them."""
    return [
        path
        for path in likely_columns(role, rows[0])
        if len(rows) == 1 or len({as_text(row.values.get(path)) for row in rows}) > 1
    ]


def how_to_give_golds(row: Row) -> str:
    """The flag is offered only where some column is left for it to name."""
    likely = likely_columns("gold", row)
    if likely:
        return f"name the golds with {spell_flag('gold', likely[0])}"
    known = {*roles.ID, *roles.RARE_ID, *roles.PROMPT, *roles.BENCHMARK, "model", "finish_reason"}
    is_left = any(
        _suits("gold", name, cell)
        and plain_name(name) not in known
        and not any(_rank(role, name) for role in ("id", "problem", "response", "correct"))
        for name, cell in row.values.items()
    )
    return "add a `gold` to each row" + (", or name theirs with --gold-column" if is_left else "")


def not_a_verdict(
    rows: Sequence[Row], row: Row, column: str, cell: Any, *, can_grade: bool
) -> PasskError:
    """For a cell of `row`, one of `rows`. It may hold a verdict inside, or be a count."""
    text = as_text(cell).strip()[:60]
    said = f"{row.place}: the verdict `{column}` is {f'`{text}`' if text else 'empty'}"
    remedy = "Write true or false (or 1 or 0)"
    if isinstance(cell, float) and text:
        remedy = "Partial credit has no pass@k: write true or false"
    size = len(items_of(structured(row.values.get(column))) or [cell])
    inner = leaves({column: structured(row.values.get(column))})
    inside = [path for path, part in inner if path != column and _suits("correct", path, part)]
    sizes = likely_columns("n", row) if _suits("c", column, cell) else []
    others = [path for path in verdict_columns(rows) if path != column]
    others = [*inside, *(path for path in others if len(verdicts_in(row.values, path)) == size)]
    if sizes and not inside:
        remedy += f", or add {spell_flag('c', column)} {spell_flag('n', sizes[0])} if it is a count"
    elif others:
        remedy += f", or add {spell_flag('correct', others[0])}"
    if can_grade:
        remedy += ", or grade the responses with --regrade"
    return PasskError(f"{said}, which is neither right nor wrong. {remedy}.")


def working_flags(
    rows: Sequence[Row], given: ColumnFlags, read: Callable[[ColumnFlags], None]
) -> str | None:
    """The fewest further flags under which `read` raises nothing."""
    for flags in islice(_guesses(rows, given), _MOST_TRIES):
        try:
            read(flags)
        except PasskError:
            continue
        return " ".join(spell_flag(role, column) for role, column in flags.items())
    return None


def _guesses(rows: Sequence[Row], given: ColumnFlags) -> Iterator[ColumnFlags]:
    names = {role: likely_columns(role, rows[0], len(rows)) for role in _WORDS}
    names |= {role: naming_columns(role, rows) for role in ("id", "problem")}
    names["correct"] = verdict_columns(rows)

    def some(role: str) -> list[ColumnFlags]:
        return [{role: name} for name in names[role][:2] if role not in given]

    def pairs(first: str, second: str) -> list[ColumnFlags]:
        both = [{**a, **b} for a, b in product(some(first), some(second))]
        return [*some(first), *some(second), *both]

    outcomes = [{}, *some("correct"), *pairs("response", "gold"), *pairs("n", "c")]
    # A text is safer than a number, which may count the samples.
    cells = Values(rows[0].values)
    texts = [each for each in some("problem") if " " in as_id(cells.get(each["problem"]))]
    namings = [{}, *texts[:1], *some("id"), *({"id": each["problem"]} for each in some("problem"))]
    for outcome, naming in product(outcomes, namings):
        flags = {**naming, **outcome}
        if flags and len({*flags.values()} - {*given.values()}) == len(flags):
            yield flags


class UnfitGold(str):
    """Of a tool's tasks, only the one that has it is left out."""

    fault = ""


def is_nested(cell: Any) -> bool:
    return type(cell) in (list, dict) or (type(cell) is str and cell[:2] in _PRINTED)


def refuse_printed_object(cell: Any, place: str) -> None:
    first = cell[0] if type(cell) is list and cell else cell
    if type(first) is str and _PRINTED_OBJECT.match(first):
        raise PasskError(
            f"{place}: the response is an object as Python prints it. Save its text, or the "
            "object as JSON, such as with `reply.model_dump()`."
        )


def check_texts(cell: Any, found: list[Reply], column: str, place: str) -> None:
    odd = next((reply.text for reply in found if type(reply.text) in (list, dict)), None)
    if isinstance(odd, dict):
        parts, row = {k: v for k, v in leaves(odd) if k not in ("role", "type")}, Row(place, odd)
        longest = max(parts, key=lambda name: _textiness(parts[name]), default="NAME")
        part = [*likely_columns("response", row), *likely_columns("gold", row), longest][0]
        part = "NAME" if part[:1].isdecimal() and type(parts.get(part)) is int else part
    elif odd is not None:
        part = f"*.{odd.index(max(odd, key=_textiness))}"
    elif type(cell) is list and [*map(type, cell)] in ([str, int], [str, float], [str, bool]):
        odd, part = cell, "0"
    elif type(cell) is list and {*map(type, cell)} == {int} and column in _ONE_RESPONSE:
        raise PasskError(
            f"{place}: `{column}` is a list of numbers. If they are tokens, decode them; if each "
            f"is an answer, add {spell_flag('response', f'{column}.*')}."
        )
    else:
        return
    raise PasskError(
        f"{place}: a response in `{column}` is {name_some([as_text(odd)])}, which is no text. "
        f"Name the part to grade, as in {spell_flag('response', f'{column}.{part}')}."
    )


def _textiness(part: Any) -> int:
    return len(part) if isinstance(part, str) else -1


def gold_text(gold: Any, column: str, place: str) -> Any:
    if instructions_in(gold) or columns_in_gold(gold):
        return gold
    value = structured(gold) if is_nested(gold) else gold
    if isinstance(value, dict):
        names = likely_columns("gold", Row(place, value)) or [name for name, _ in leaves(value)]
        if len(names) == 1:
            return gold_text(Values(value).get(names[0]), f"{column}.{names[0]}", place)
        remedy = f"Name its part, as in {spell_flag('gold', '.'.join([column, *names[:1]]))}"
    elif type(value) is list and len(value) > 1 and any(type(item) is str for item in value):
        remedy = (
            f"If any one of them is right, add {spell_flag('gold', f'{column}.*')}; if all are "
            "needed, write them as one text"
        )
    else:
        return gold
    unfit = UnfitGold(as_text(gold))
    unfit.fault = f"{place}: the gold {name_some([as_text(value)])} is no text. {remedy}."
    return unfit


def unprinted(cell: Any, place: str) -> Any:
    value = structured(cell)
    # Python reads NumPy's ['a' 'b'] as one text.
    if value is not cell and type(value) is list and len(value) == 1 and _ARRAY.match(cell):
        raise PasskError(
            f"{place}: the responses are printed as a NumPy array, which may be cut short. "
            "Save the table as JSON Lines or Parquet."
        )
    return value if type(value) is list or is_printed_reply(cell) else cell
