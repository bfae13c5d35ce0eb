"""Reads a respelt answer into its structure. Expressions stay text, for `algebra` to compare."""

import itertools
import re

from passk_eval.grading.math import regions
from passk_eval.grading.math.algebra import Algebra
from passk_eval.grading.math.spelling import (
    NUMBER_WORDS,
    VARIABLE,
    Malformed,
    enclosed,
    has_variable,
    split_outside_brackets,
    variables,
)
from passk_eval.grading.math.units import is_word, split_unit
from passk_eval.grading.math.values import (
    Bracketed,
    Collection,
    Equation,
    Matrix,
    Named,
    Numeral,
    Option,
    Proportion,
    Region,
    Scalar,
    Value,
    Words,
)

_LIST = re.compile(r"[,;∨∧⏎]")
_COMMA = re.compile(r"[,;]")
_EQUALS = re.compile(r"[=≈∈]")
_ORDER = re.compile(r"[<>≤≥≠]")
_UNION = re.compile(r"\\cup\b|(?<=[)\]]) ?U ?(?=[(\[][^()]*,)")
_INTERSECTION = re.compile(r"\\cap\b")
_SET_MINUS = re.compile(r"\\setminus|(?<=\\mathbb\{R\}) ?[-\\](?= ?\\?\{)")
_SIGN = re.compile(r"\\pm|\\mp|\+/-")
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")
_CHOICE = re.compile(
    r"⟦? ?(?:(?i:option|choice) ?)?(?:\( ?⟦?([A-J]|[a-e](?=\) ?⟧))⟧? ?\)|([A-J])\)"
    r"|([A-J])(?= ?⟧$|[.:] ?⟧|: ))[.:]? ?⟧?(.*)"
)
_CHOICE_AFTER = re.compile(r"([^,;∨∧]*[^,;∨∧ ]) ?(⟦ ?\((?i:option )?[A-J]\) ?⟧)")
_OTHER_CHOICE = re.compile(
    r"[,;∨∧/][ ⟦]*[A-J]\b|(?<![\w(])\(?⟦?[A-J]⟧?(?: ?[):]|\.? ?⟧)|⟦ ?\(?[a-e]\)|\([A-J]\)"
)
_NUMERAL = re.compile(
    r"\(?(-?[\dA-F]*\d[\dA-F]*(?:\.[\dA-F]+)?|[A-F]{2,})\)?(?:_\{?\(?|\(?(?:in)?base)(\d+"
    r"|[a-z]+)\)?\}?"
)
_MATRIX = re.compile(
    r"(.*?)[(\[]? ?\\begin\{(?:[pbB]?matrix|smallmatrix|array\} ?\{[lcr| ]*)\}(.*?)"
    r"\\end\{[a-zA-Z]+\} ?[)\]]?"
)
_SET_BUILDER = re.compile(rf"{VARIABLE} ?(?:∈ ?\\mathbb\{{R\}} ?)?[|:](.*[<>≤≥≠].*)")
_TRANSPOSED = re.compile(r"(.*[)\]}])\^\{(?:⟦?T⟧?|\\top|\\intercal)\}")
_LEAD_IN = re.compile(
    r"⟦? ?(?:≈|=|(?i:approximately|about|exactly|(?:the )?answer(?: is|:)))(?: ?⟧)?"
)
_KINDS = r"(?:[⟦⟧ ]*\b(?:real|positive|non-?negative|natural|rational|complex|integer|number)s?\b)"
_DOMAIN = (
    r"(?:[⟦⟧ ]*(?:∈|in\b)[⟦⟧ ]*(?:\\mathbb ?\{?[RZNQC]\}?(?:[_^]\{[^{}]*\}|[_^].)*|\(0,\\infty\))"
    r"| ?[>≥] ?[01])"
)
# What the letters of a formula range over, or where an extreme value is reached.
_SIDE_NOTE = re.compile(
    r"(?<=\S),? ?⟦? ?\(? ?⟦? ?(?:"
    rf"(?:for (?:all|every|any|each)\b|\\forall){_KINDS}*[⟦⟧ ]*[a-z](?:, ?[a-z])?\b{_DOMAIN}?"
    rf"|(?:(?:for|where|with)\b|(?<=[,(])|(?<=[,(] ))[⟦⟧ ]*(?<![a-z])[a-zA-Z]"
    rf"(?=.?∈ ?\\mathbb){_DOMAIN}"
    r"|for[⟦⟧ ]+[a-z] ?[>≥] ?[01]"
    rf"|for (?:some|any|an?)(?: arbitrary)?{_KINDS}*(?: constant|(?<=integer))"
    rf"[⟦⟧ ]*[a-zA-Z]{_DOMAIN}?"
    r"|where[⟦⟧ ]+[a-zA-Z][⟦⟧ ]+is (?:an?|any) [a-z ]{0,20}(?:constant|integer|number)"
    r"|(?P<place>(?:attained|achieved|reached|occurr?(?:s|ing)) (?:at|when|for)\b.*)"
    r")[⟧ ]*\)?⟧?(?= ?[∨∧,;⏎]|$)"
)
_LABEL = re.compile(
    r"^⟦(?![^⟧]*\b(?i:not?|wrong|incorrect|maybe|guess|bound|or)\b)(?:([^⟧:]{3,40})(?:: ?⟧|⟧ ?:)"
    r"|( ?(?i:m(?:in|ax)(?:imum)?|least|(?:small|larg|great|low|high)est)"
    r"(?: value)? ?)⟧(?= ?[-\d\\]))"
)
_BARE_LABEL = re.compile(r"^([A-Za-z][a-z]{2,}(?: [A-Za-z]+){0,4}) ?:(?= ?[-\d\\¤(])")
_EMPTY = ("empty set", "no solution", "no solutions", "no real solution", "no real solutions")
_MOST_SIGNS = 4


def read(text: str, algebra: Algebra) -> Value:
    if _NUMBER.fullmatch(text):
        return Scalar(text)
    text = re.split(r"\\(?:implies|Rightarrow|Longrightarrow)|⇒", text)[-1].strip()
    lead_in = _LEAD_IN.match(text)
    if lead_in:
        text = text[lead_in.end() :].strip()
    choice = _choice(text, algebra)
    if choice:
        return choice
    note = _SIDE_NOTE.search(text)
    if note and (note["place"] or has_variable(text[: note.start()])):
        text = _SIDE_NOTE.sub("", text)
    parts, separators = split_outside_brackets(text, _LIST)
    items = [_item(variant, algebra) for part in parts for variant in _both_signs(part)]
    if len(items) == 1:
        return items[0]
    if any(isinstance(item, Region) for item in items):
        return _combine_conditions(items, separators, algebra)
    return Collection(tuple(items))


def _combine_conditions(items: list[Value], separators: list[str], algebra: Algebra) -> Value:
    try:
        if "∨" in separators or not all(map(_is_condition, items)):
            return regions.union(items)
        common = regions.intersection(items, algebra)
    except Malformed:
        return Collection(tuple(items))
    if common.spans:
        return common
    # A comma means "or" between x < 1 and x > 5. With "and" they contradict each other.
    if "∧" in separators:
        raise Malformed
    return regions.union(items)


def _is_condition(item: Value) -> bool:
    return isinstance(item.value if isinstance(item, Named) else item, Region)


def _both_signs(text: str) -> list[str]:
    signs = _SIGN.findall(text)
    if not signs or r"\{" in text:  # A set's own items are expanded.
        return [text]
    if len(signs) > _MOST_SIGNS:
        raise Malformed
    choices = list(itertools.product("+-", repeat=len(signs)))
    if r"\mp" in signs:
        choices = [tuple(pair[sign == r"\mp"] for sign in signs) for pair in ("+-", "-+")]
    pieces = _SIGN.split(text)
    return ["".join(map("".join, zip(pieces, (*choice, ""), strict=True))) for choice in choices]


def _item(text: str, algebra: Algebra) -> Value:
    if not text:
        raise Malformed
    text = _LABEL.sub(r"⟦\1\2⟧=", _BARE_LABEL.sub(r"⟦\1⟧:", text))
    sides, relations = split_outside_brackets(text, _EQUALS)
    if relations:
        return _equation(sides, relations, algebra)
    sides, relations = split_outside_brackets(text, _ORDER)
    if relations:
        return regions.from_inequalities([split_unit(side)[0] for side in sides], relations)
    parts, unions = split_outside_brackets(text, _UNION)
    if unions:
        return regions.union([_item(part, algebra) for part in parts])
    parts, intersections = split_outside_brackets(text, _INTERSECTION)
    if intersections:
        return regions.intersection([_item(part, algebra) for part in parts], algebra)
    parts, minuses = split_outside_brackets(text, _SET_MINUS)
    if len(minuses) == 1:
        removed = re.sub(r"^\{(.*)\}$", r"\\{\1\\}", parts[1])
        return regions.difference(_item(parts[0], algebra), _item(removed, algebra), algebra)
    transposed = _TRANSPOSED.fullmatch(text)
    if transposed:
        match _matrix(transposed[1]) or _group(transposed[1], algebra):
            case Matrix(rows):
                return Matrix(tuple(zip(*rows, strict=False)))
            case Bracketed() as vector:
                return vector
    return _matrix(text) or _choice(text, algebra) or _group(text, algebra) or _atom(text)


def _equation(sides: list[str], relations: list[str], algebra: Algebra) -> Value:
    if len(sides) == 2 and re.fullmatch(VARIABLE, sides[1]) and not has_variable(sides[0]):
        sides = sides[::-1]
    # In 1/3 ≈ 0.33 the exact form is the answer.
    if relations[-1] != "∈" and not has_variable(sides[-2]) and not _NUMBER.fullmatch(sides[-2]):
        decimal = split_unit(sides[-1])[0]
        is_rounded = "." in decimal or relations[-1] == "≈"
        if is_rounded and algebra.is_rounding(split_unit(sides[-2])[0], decimal):
            sides = sides[:-1]
    values = [_item(side, algebra) for side in sides[1:]]
    if values and _is_name(sides[0], sides[-1]):
        # Steps such as the 2y of x = 2y = 6 cannot be checked.
        steps = [
            v for side, v in zip(sides[1:], values[:-1], strict=False) if not has_variable(side)
        ]
        value = Equation((*steps, values[-1])) if steps else values[-1]
        if relations[0] == "∈" and isinstance(value, Bracketed):
            value = regions.union([value])
        return Named(re.sub(r"[⟦⟧]", "", sides[0]), value)
    if "∈" in relations:
        raise Malformed
    first = _item(sides[0], algebra)
    return Equation((first, *values)) if values else first


def _is_name(left: str, right: str) -> bool:
    """Whether the left side names what was asked for, or is part of an equation still to solve."""
    if re.fullmatch(r"⟦[^⟧]*⟧|[A-Z]?[a-z]{3,}(?: [a-z]+)*|[a-zA-Z]|(?:m ?)?\\angle[\w {}]+", left):
        return left not in variables(right)
    names = variables(left)
    if re.fullmatch(r"(?:[a-zA-Z]\()+-?\d+\)+", left):
        return True
    if not names or len(set(names)) < len(names) or set(names) & set(variables(right)):
        return False
    if re.fullmatch(rf"{VARIABLE}(?:\^\{{-1\}})? ?\([^()]*(?:\([^()]*\)[^()]*)*\)", left):
        return True
    if re.fullmatch(rf"\( ?{VARIABLE}(?:, ?{VARIABLE})+ ?\)", left):
        return True
    rest = re.sub(rf"{VARIABLE}(?:\(-?\d+\))?|\\[a-zA-Z]+", "", left)
    # |z| and m + n are names of results, but |x| = 4 is still to solve and x + y = 4 is a line.
    if re.search(r"[\d^!]|^-", rest) or r"\sqrt" in left or set(names) <= {"x", "y"}:
        return False
    return right != "0" or re.fullmatch(VARIABLE, left) is not None


def _matrix(text: str) -> Matrix | None:
    match = _MATRIX.fullmatch(text) if r"\begin" in text else None
    if not match:
        return None
    factor = match[1].strip().removesuffix(r"\cdot")
    if r"\begin" in match[2] or re.search(r".[-+]$", factor):
        raise Malformed
    scale = "(-1)" if factor == "-" else f"({factor})"

    def entry(cell: str) -> Scalar:
        return Scalar(f"{scale}({cell})" if factor else cell.strip())

    rows = [row.split("&") for row in match[2].split("⏎") if row.strip()]
    return Matrix(tuple(tuple(map(entry, row)) for row in rows))


def _choice(text: str, algebra: Algebra) -> Option | None:
    after = _CHOICE_AFTER.fullmatch(text)
    match = _CHOICE.fullmatch(text) or (after and _CHOICE.fullmatch(f"{after[2]} {after[1]}"))
    if not match or re.match(r"[ ⟦]*(?:[=<>≤≥≠∈^]|\\cdot|is (?:wrong|incorrect|not))", match[4]):
        return None
    if _OTHER_CHOICE.search(match[4]):
        return None
    if "⟦" not in match[0][:3] and re.match(r" ?[-+/(]\D", match[4]):  # (A)(B + 1) is a product.
        return None
    letter, rest = match[1] or match[2] or match[3], match[4].strip()
    if rest.count("⟧") > rest.count("⟦"):
        rest = "⟦" + rest
    try:
        return Option(letter.upper(), read(rest, algebra) if rest else None)
    except Malformed:
        return Option(letter.upper()) if rest[0].isalnum() or rest[0] in "⟦\\" else None


def _group(text: str, algebra: Algebra) -> Value | None:
    if text in (r"\emptyset", r"\{\}", r"\{ \}"):
        return Collection((), braced=True)
    if text in (r"\mathbb{R}", r"\mathbb R"):
        return regions.REALS
    brackets = enclosed(re.sub(r"^[A-Z] ?(?=\([^()a-zA-Z]*,)", "", text))  # The point P(3, 7).
    if not brackets:
        return None
    opening, inside, closing = brackets
    parts, commas = split_outside_brackets(inside, _COMMA)
    builder = opening == r"\{" and _SET_BUILDER.fullmatch(inside)
    if builder:
        return read(builder[1].strip(), algebra)
    if opening == r"\{" or (opening == "{" and commas):
        items = (_item(variant, algebra) for part in parts for variant in _both_signs(part))
        return Collection(tuple(items), braced=True)
    if commas:
        return Bracketed(opening, tuple(_item(part, algebra) for part in parts), closing)
    if opening + closing not in ("()", "[]", "{}"):
        raise Malformed
    inner = enclosed(inside)
    while inner and inner[0] + inner[2] == "()" and "," not in inside:
        inside = inner[1]
        inner = enclosed(inside)
    return _item(inside, algebra)


def _atom(text: str) -> Value:
    numeral = _NUMERAL.fullmatch(
        re.sub(r"[⟦⟧ ]|^(?:\\overline)?\{(\w+)\}|(?<=_\{)⟦base", r"\1", text)
    )
    if numeral:
        base = int(numeral[2]) if numeral[2].isdigit() else NUMBER_WORDS.get(numeral[2])
        if base:
            return Numeral(numeral[1].lstrip("0"), base)
    words = _words(text)
    if words:
        return words
    expression, unit = split_unit(text)
    terms, colons = split_outside_brackets(expression, re.compile(":"))
    if colons:
        return Proportion(tuple(terms), unit)
    # Upright letters that are no unit are variables.
    return Scalar(re.sub(r"⟦ ?([a-zA-Z]{1,2}) ?⟧", r" \1", expression).strip(), unit)


def _words(text: str) -> Value | None:
    if text == "…":
        return Words(text)
    plain = re.sub(r"[⟦⟧]", " ", text).strip(" .!")
    if not re.fullmatch(r"[^\W\d_]+(?:(?: +|['-](?=\w\w)|')[^\W\d_]+)*", plain):
        return None
    upright = text.startswith("⟦") and text.endswith("⟧") and len(plain) > 1
    words = re.findall(r"[^\W\d_]+", plain)
    spelt = any(is_word(word) or (len(word) > 2 and word.isupper()) for word in words)
    if not (upright or spelt or plain.lower() == "no"):
        return None
    phrase = re.sub(r"^(?:an?|the) ", "", " ".join(words).lower())
    if phrase in NUMBER_WORDS:
        return Scalar(str(NUMBER_WORDS[phrase]))
    if phrase in ("all real numbers", "all reals"):
        return regions.REALS
    return Collection((), braced=True) if phrase in _EMPTY else Words(phrase)
