"""Rewrites the many spellings of an answer into one, and splits it at its outermost brackets.

In the result, upright text stands between ⟦ and ⟧, "or" is ∨, "and" is ∧, relations are single
characters (≤ ≥ ≠ ≈ ∈), and ° and % follow their number.

Its expressions are then written so that a LaTeX parser cannot misread them. math-verify's folds
case, takes n(n+1) for a function call, 3(4) for a mixed number, 1e-9 for Euler's number and I for
the imaginary unit. So each variable gets a harmless letter, and products are spelt out.
"""

import re
import unicodedata
from collections.abc import Callable

_GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΣΦΨΩ"
_GREEK_NAMES = [
    getattr(
        unicodedata.name(letter).split()[-1], "lower" if letter.islower() else "title"
    )().replace("amda", "ambda")
    for letter in _GREEK
]
_CHARACTERS = str.maketrans(
    {letter: f"\\{name} " for letter, name in zip(_GREEK, _GREEK_NAMES, strict=True)}
    | dict.fromkeys("−–—‐‑‒", "-")
    | dict.fromkeys("×·⋅∙•∗", r"\cdot ")
    | dict.fromkeys('\u200b\u200c\u200d\u2060\ufeff“”"`', "")
    | {"÷": "/", "⁄": "/", "∕": "/", "∞": r"\infty ", "±": r"\pm ", "∓": r"\mp ", "∪": r"\cup "}
    | {"⩽": "≤", "⩾": "≥", "≦": "≤", "≧": "≥", "∅": r"\emptyset ", "∖": r"\setminus ", "∶": ":"}
    | {"⌊": r"\lfloor ", "⌋": r"\rfloor ", "⌈": r"\lceil ", "⌉": r"\rceil ", "⟨": "(", "⟩": ")"}
    | {"∩": r"\cap ", "∛": "√[3]", "∜": "√[4]", "∠": r"\angle ", "。": ".", "、": ","}
    | dict.fromkeys("’′", "'")
)
_NUMBER_WORDS = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen twenty"
)
NUMBER_WORDS = {word: value for value, word in enumerate(_NUMBER_WORDS.split())}
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
NUMBER_WORDS |= {
    f"{ten} {unit}".removesuffix(" zero"): 10 * tens + units
    for tens, ten in enumerate(_TENS.split(), 2)
    for units, unit in enumerate(_NUMBER_WORDS.split()[:10])
}
FUNCTIONS = r"(?:arc)?(?:sin|cos|tan|cot|sec|csc)h?|ln|log|exp"

_Rewrites = list[tuple[re.Pattern[str], str | Callable[[re.Match[str]], str]]]

_OPENING = re.compile(r"\\begin\b|\\?\{|[(\[⟦]")
_BRACE = re.compile(r"\\[\\{}]|[{}]")
_BRACKET = re.compile(rf"{_OPENING.pattern}|\\end\b|\\?\}}|[)\]⟧]")


def _rewrites(*rules: tuple[str, str | Callable[[re.Match[str]], str]]) -> _Rewrites:
    return [(re.compile(pattern), replacement) for pattern, replacement in rules]


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text)


# These carry meaning that NFKC would flatten: x² to x2, and 1¾ to 13/4.
_BEFORE_NFKC = _rewrites(
    (r"([⁰¹²³⁴-⁹]+)⁄([₀-₉]+)", r"\\frac{\1}{\2}"),
    (r"(?<=\{)[⁰¹²³⁴-⁹₀-₉]+(?=\})", lambda match: _plain(match[0])),
    (r"[⁰¹²³⁴-⁹⁺⁻ⁿˣ]+", lambda match: f"^{{{_plain(match[0])}}}"),
    (r"[₀-₉ₙ]+", lambda match: f"_{{{_plain(match[0])}}}"),
    (r"[¼-¾⅐-⅞]", lambda match: r"\frac{{{}}}{{{}}}".format(*_plain(match[0]).split("⁄"))),
    (r"[º˚]", "°"),
    (r"ℝ", r"\\mathbb{R}"),
    (r"ℤ", r"\\mathbb{Z}"),
)
_LAYOUT = _rewrites(
    (r"\\\\(?=(?:[dt]?frac|sqrt|text|pi|left|right|cdot|times|infty)\b)(?!.*\\end)", r"\\"),
    (r"\\\\(?:\[\d+\w\w\])?|\\cr(?![a-z])", " ⏎ "),
    (r"\\(?:text|mathrm)(?=\{[,:.=]\})", ""),
    (r"(?<=\d)(?:\{,\}|,\\!|\\[,;:! ]|\\thinspace|[~'])\s*(?=\d{3}(?!\d))", "⎵"),
    (r"(?<=\d)\{,\}(?=\d)", "."),
    (r"\{([,:.=])\}", r"\1"),
    (r"\\\$|\\(?:text)?(?:dollar|pounds)\b|[£¥₹]|^\$(?=[\d.][^$]*$)", "¤"),
    (r"\\(?:text)?euro\b", "€"),
    (r"\$|\\[()\[\]!]|\\(?:display|text|script)style|\\(?:limits|rm|bf|it)\b", ""),
    (r"\\(?:(?i:large|huge)|small|normalsize|(?:math)?strut)\b", ""),
    (r"\\(?:left|right|[bB]igg?[lr]?)(?![a-zA-Z])\.?|\\(?:text)?color\{#?\w+\}", ""),
    (r"\\(?:begin|end)\{(?:aligned|align\*?|equation\*?|gather\*?)\}|&(?=\s*=)", ""),
    # A wide space parts labelled values.
    (
        r"(?<=\d) *\\q?quad *(?=\\text\w*\{(?:[^{}]*(?:: ?\}|\}:)| ?\([a-e]\))|[a-z](?:_\w)? ?=)",
        ", ",
    ),
    (r"\\[,;:> ]|\\q?quad|\\thinspace|\\(?:hspace|[hv]?phantom)\{[^{}]*\}|~(?!=)|\s+", " "),
    (r"^\s*(\*\*|__)(.+)\1\.?\s*$", r"\2"),
    (r"\\(?:[dtcs]|nice)(frac|binom)", r"\\\1"),
    (
        r"(?:\{\s*\})?\^\s*(?:\{\s*(?:\\circ|°|o|\\text\{o\})\s*\}|\\circ|°|o\b)|\\(?:text)?degrees?\b",
        "°",
    ),
    (r"\\imath|\\mathrm i\b", " i"),
    (r"\\bigcup", r"\\cup"),
    (r"\\mathbb\{R\}(?:\^\+|\^\{\+\}|_\{> ?0\})", r"(0,\\infty)"),
    (r"(?<=\d) ?\\text\{ ?x ?\} ?(?=10\^)", r"\\times "),
    (r"(?<=\d)(?:\\text\{([eE][-+]?\d*)\}(?=\d|$)|([eE])\{([-+]?\d+)\})", r"\1\2\3"),
    (r"\\%", "%"),
)
_SYMBOLS = _rewrites(
    (r"\\le(?:q|qslant|qq)?(?![a-zA-Z])|<=", "≤"),
    (r"\\ge(?:q|qslant|qq)?(?![a-zA-Z])|>=", "≥"),
    (r"\\neq?(?![a-zA-Z])|\\not\s*=|(?<=\s)!=", "≠"),
    (r"\\lt(?![a-zA-Z])", "<"),
    (r"\\gt(?![a-zA-Z])", ">"),
    (r"\\(?:approx|simeq|sim)(?![a-zA-Z])|~=", "≈"),
    (r"\\in(?![a-zA-Z])", "∈"),
    (r"(?:\\equiv|≡)(?!.*mod)", "="),
    (r"\\(min|max)(?= ?[=:])", r"⟦\1⟧"),
    (r"^⟦ ?(?:USD?|Rs\.?|INR|GBP) ?⟧ ?¤?(?=\d)", "¤"),
    (r"(?<=[\d}]) *\\frac\{⟦([^⟧]*)⟧\}\{⟦([^⟧]*)⟧(\^\{?\d\}?)?\}$", r"⟦ \1/\2⟧\3"),
    (r"⟦? ?\\AA\b ?⟧?", "⟦ angstrom⟧"),
    (r"^⟦? ?(?:negative|minus)\b ?⟧? ?(?=[\d\\])", "-"),
    (r"(?<=\d) e ?\{([-+]?\d+)\}", r"e\1"),
    (r"\\langle", "("),
    (r"\\rangle", ")"),
    (r"\\lbrace", r"\\{"),
    (r"\\rbrace", r"\\}"),
    (r"\\(?:[lr]?vert|mid)(?![a-zA-Z])", "|"),
    (r"\\colon(?![a-z])", ":"),
    (r":=|\\coloneqq?", "="),
    (r"\\therefore|∴", ""),
    (r"\\varnothing", r"\\emptyset"),
    (r"\\backslash", r"\\setminus"),
    (r"\\var(epsilon|phi|theta)", r"\\\1"),
    (r"\\[lc]?dots[bc]?|\.\.\.+", "…"),
    (r"\*\*", "^"),
    (r"\\times(?![a-zA-Z])|\\ast(?![a-zA-Z])|\*|(?<=\d) x (?=\d)|(?<=\d)x(?=10\^)", r"\\cdot "),
    (r"\\div(?![a-zA-Z])", "/"),
    (r"\b(?:np|math)\.", ""),
    (rf"(?<![\\a-zA-Z⟦])({FUNCTIONS}|sqrt|pi)(?![a-zA-Z])", r"\\\1"),
    (r"(?<![\\a-zA-Z])(?i:infinity|inf)\b", r"\\infty"),
    (r"\+\s*(?=\\infty)", ""),
    (r"√(\[\d\])?\s*(\d+(?:\.\d+)?)", r"\\sqrt\1{\2}"),
    (r"√", r"\\sqrt "),
    (r"(?:,\s*)?(?:\bor\b|\\(?:lor|vee)\b)", " ∨ "),
    (r"(?<=\d)\^\{?⟦?(st|nd|rd|th)⟧?\}?", r"\1"),
    (r"(?:,\s*)?(?:\band\b|\\(?:land|wedge)\b)", " ∧ "),
    (r"\{([^{}]*)\\over\b([^{}]*)\}|^([^{}]*)\\over\b([^{}]*)$", r"\\frac{\1\3}{\2\4}"),
    (r"\{([^{}]*)\\choose\b([^{}]*)\}", r"\\binom{\1}{\2}"),
    (r"(?<![\d.])(\d+) (\d+)/(\d+)(?![\d.^])", r"\1\\frac{\2}{\3}"),
    (r"(?<![\d.])\.(?=\d)", "0."),
    (r"(?<=\d)\.(?![\d\\…])", ""),
    (r" +(?=[_^])|(?<=[_^]) +", ""),
    (r" +", " "),
)
_WRAPPER = re.compile(
    r"\\(?:(text(?:rm|normal|bf|it|sf|tt|up)?|math(?:rm|sf|tt)|[mh]box|operatorname)"
    r"|math(?:bf|it)|boldsymbol|bm|underline|emph|boxed|fbox)\s*\{"
)
_ARGUMENT = re.compile(r"\\(?:frac|binom)|\\sqrt(?:\s*\[[^\]]*\])?|\^")
_LONE_ARGUMENT = re.compile(r"\\[a-zA-Z]+|\w")
_BARE_EXPONENT = re.compile(r"[-+]?(?:\d+(?:\.\d+)?|[a-zA-Z]|\\(?!frac|sqrt)[a-zA-Z]+)")
_DIGIT_GROUPS = re.compile(r"(?<![\d.])\d+(?:[,⎵]\d+)+|(?<![\d.])\d+(?: \d+)+")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(?:[, ⎵]\d{3})+")
_SIMPLE = re.compile(r"-?\d+(?:\.\d+)?", re.ASCII)

_SAFE_LETTERS = "abcfghjklmnopqrstuvwxyz"
_GREEK_VARIABLES = "|".join(name for name in [*_GREEK_NAMES, "hbar", "ell"] if name != "pi")
_LETTER = rf"(?:\\(?:{_GREEK_VARIABLES})(?![a-zA-Z])|[a-zA-Z]|⟦[^⟧]*⟧)"
_SUBSCRIPT = r"(?: ?_ ?(?:\{(?:[^{}]|\{[^{}]*\})*\}|\\[a-zA-Z]+|⟦[^⟧]*⟧|\w))"
VARIABLE = (
    rf"(?:\\(?:d?dot|bar|hat|vec|tilde|overline) ?\{{{_LETTER}+\}}|{_LETTER}){_SUBSCRIPT}?"
    r"(?:'+|\^\{(?: ?\\prime)+ ?\})?"
)
_DERIVATIVE = rf"\\frac\{{ ?d(?:\^\{{\d\}})? ?{VARIABLE}\}}\{{ ?d ?{VARIABLE}(?:\^\{{\d\}})?\}}"
_NAME = re.compile(
    rf"(?P<name>{_DERIVATIVE}|f ?\([^()]*\)|{VARIABLE}(?:\((?:\d+|{_LETTER})\))?)|\\[a-zA-Z]+"
)
_E_NOTATION = re.compile(r"(?<![\w.])(\d+(?:\.\d+)?)[eE]([-+]?\d+)(?![\w.^]|\\(?!cdot))")
_REPEATING = re.compile(
    r"(\d+)\.(\d*?)(?:\\(?:overline|bar|dot) ?\{(\d+)\}|\\(?:overline|bar|dot) ?(\d)|(\d+?)\5{2,}…)"
)
_MIXED = re.compile(r"(?<![\d.])(\d+) ?\\frac\{ ?(\d+) ?\}\{ ?(\d+) ?\}(?!\^)")
_FUNCTION_HEAD = rf"\\(?:{FUNCTIONS}|sum|prod)(?:_(?:\w|\{{[^{{}}]*\}}))?(?:\^\{{[^{{}}]*\}})? ?"
_PRODUCT = re.compile(
    rf"({_FUNCTION_HEAD}|\\(?!pi|rfloor|rceil)[a-zA-Z]+ ?)"
    r"|(\\[a-z]+|[\w)}!]) ?(?=\(|\\binom)|([)}]) ?(?=\d|\\frac)|(\d) ?(?=\\frac|\{)"
)


def respell(text: str, *, commas_separate: bool = False) -> str:
    """With `commas_separate`, 100,200 is two numbers."""
    if _SIMPLE.fullmatch(text):
        return text
    if not text.isascii():
        text = _plain(_apply(_BEFORE_NFKC, text)).translate(_CHARACTERS)
    text = _unwrap(_apply(_LAYOUT, text.replace('"', "").strip()))
    text = _brace_arguments(_apply(_SYMBOLS, text))
    return _join_thousands(text, commas_separate).strip(" ⏎").rstrip(" .,;")


def _apply(rules: _Rewrites, text: str) -> str:
    for pattern, replacement in rules:
        text = pattern.sub(replacement, text)
    return text


def _unwrap(text: str) -> str:
    """Drops commands that only change the look, innermost first, and marks upright text."""
    for wrapper in reversed(list(_WRAPPER.finditer(text))):
        end = closing_brace(text, wrapper.end(), len(text))
        if end is not None:
            inside = text[wrapper.end() : end]
            if wrapper[1]:
                inside = _mark_text(inside.replace("⟦", "").replace("⟧", ""))
            text = text[: wrapper.start()] + inside + text[end + 1 :]
    return text


def _mark_text(text: str) -> str:
    """Numbers, separators and the constants i and e are mathematics, wherever they stand."""
    if text.strip() in ("i", "e") or text == "d":
        return f" {text}"
    if re.fullmatch(FUNCTIONS, text):
        return f" \\{text} "
    pieces = re.split(
        r"(\b(?:or|and)\b|[,;=%°¤€]|(?<![\^{\w-])-?\.?\d[\dA-F.:/⎵]*(?:e-?\d+)?)", text
    )
    return "".join(
        f"⟦{piece}⟧" if index % 2 == 0 and re.search(r"[^\W\d]", piece) else piece
        for index, piece in enumerate(pieces)
    )


def _brace_arguments(text: str) -> str:
    r"""Turns \frac12 into \frac{1}{2}, \sqrt(x+1) into \sqrt{x+1}, and 2^10 into 2^{10}."""
    for command in reversed(list(_ARGUMENT.finditer(text))):
        position = command.end()
        takes_two = command[0] in (r"\frac", r"\binom")
        for _ in range(2 if takes_two else 1):
            head, rest = text[:position], text[position:].lstrip()
            end = _closing_bracket(rest) if rest[:1] in ("{", "(") else None
            lone = (_LONE_ARGUMENT if takes_two else _BARE_EXPONENT).match(rest)
            if end is not None:
                argument, rest = rest[1:end], rest[end + 1 :]
            elif lone:
                argument, rest = lone[0], rest[lone.end() :]
                # Typed without braces, 2^3^2 groups from the right.
                if command[0] == "^" and rest[:2] == "^{":
                    end = closing_brace(rest, 2, len(rest)) or len(rest)
                    argument, rest = argument + rest[: end + 1], rest[end + 1 :]
            else:
                break
            text = f"{head}{{{argument}}}{rest}"
            position += len(argument) + 2
    return text


def _join_thousands(text: str, commas_separate: bool) -> str:
    def join(match: re.Match[str]) -> str:
        before = text[: match.start()]
        in_tuple = len(re.findall(r"[(\[]|\\\{", before)) > len(re.findall(r"[)\]]|\\\}", before))
        if _THOUSANDS.fullmatch(match[0]) and not (
            "," in match[0] and (in_tuple or commas_separate)
        ):
            return re.sub(r"\D", "", match[0])
        return match[0]

    text = _DIGIT_GROUPS.sub(join, text)
    return re.sub(r"(?<![\d.])\d{1,3}(?:⎵\d{3})+|\.\d{3}(?:⎵\d{3})+", _drop_gaps, text).replace(
        "⎵", " "
    )


def _drop_gaps(match: re.Match[str]) -> str:
    return match[0].replace("⎵", "")


def depths(text: str) -> list[int]:
    """How many brackets enclose each character. `[0, 1)` is balanced, as intervals need."""
    result: list[int] = []
    depth = 0
    for bracket in _BRACKET.finditer(text):
        result += [depth] * (bracket.start() - len(result))
        opens = _OPENING.match(bracket[0]) is not None
        depth += 1 if opens else -1
        result += [depth - opens] * len(bracket[0])
    return result + [depth] * (len(text) - len(result))


def split_outside_brackets(text: str, separator: re.Pattern[str]) -> tuple[list[str], list[str]]:
    """The stripped parts, and the separators between them."""
    matches = list(separator.finditer(text))
    if matches:
        depth = depths(text)
        matches = [match for match in matches if depth[match.start()] == 0]
    starts = [0, *(match.end() for match in matches)]
    ends = [*(match.start() for match in matches), len(text)]
    parts = [text[start:end].strip() for start, end in zip(starts, ends, strict=True)]
    return parts, [match[0].strip() for match in matches]


def enclosed(text: str) -> tuple[str, str, str] | None:
    """The opening bracket, the inside and the closing one, if one pair holds the whole text."""
    match = re.fullmatch(r"(\\\{|[(\[{])(.*?)(\\\}|[)\]}])", text)
    if match and min(depths(match[2]), default=0) >= 0:
        return match[1], match[2].strip(), match[3]
    return None


def _closing_bracket(text: str) -> int | None:
    """Where the bracket of any kind with which the text begins is closed."""
    depth = 0
    for bracket in _BRACKET.finditer(text):
        depth += 1 if _OPENING.match(bracket[0]) else -1
        if depth == 0:
            return bracket.start()
    return None


def closing_brace(text: str, start: int, end: int) -> int | None:
    """Where the group whose inside begins at `start` closes, if it does so before `end`."""
    depth = 1
    for brace in _BRACE.finditer(text, start, end):
        depth += {"{": 1, "}": -1}.get(brace[0], 0)
        if depth == 0:
            return brace.start()
    return None


class Malformed(Exception):
    """The text is no mathematical expression."""


def has_variable(text: str) -> bool:
    return any(name not in ("e", "i") for name in variables(_E_NOTATION.sub("1", text)))


def variables(text: str) -> list[str]:
    return [_plain_name(match[0]) for match in _NAME.finditer(text) if match["name"]]


def disambiguate(*texts: str) -> list[str] | None:
    """The expressions, with the same letter for the same variable; `None` if letters run out."""
    letters = {"e": "e", "i": "i"}
    unused = iter(_SAFE_LETTERS)

    def rename(match: re.Match[str]) -> str:
        if not match["name"]:
            return match[0]
        name = _plain_name(match[0])
        if name not in letters:
            letters[name] = next(unused, "")
        return f" {letters[name]}"

    renamed = [_PRODUCT.sub(_product, _NAME.sub(rename, _exact_numbers(text))) for text in texts]
    return None if "" in letters.values() else [text.strip() for text in renamed]


def _plain_name(name: str) -> str:
    return re.sub(r"[ {}⟦⟧^]", "", name).replace(r"\prime", "'")


def _product(match: re.Match[str]) -> str:
    return match[1] or f"{match[0]}\\cdot "


def _exact_numbers(text: str) -> str:
    text = _E_NOTATION.sub(r"(\1\\cdot 10^{\2})", text)
    # Each of these is slow on a long run of digits, so it is tried only where it can match.
    if "…" in text or "\\" in text:
        text = _REPEATING.sub(_repeating_decimal, text)
    text = _MIXED.sub(r"(\1+\\frac{\2}{\3})", text)
    if "°" in text:
        text = re.sub(r"(\d+(?:\.\d+)?) ?°", r"{\\frac{\1\\pi}{180}}", text)
    if "%" in text:
        text = re.sub(r"(\d+(?:\.\d+)?) ?%", r"(\\frac{\1}{100})", text)
    text = re.sub(r"\\log_ ?(\d)", r"\\log_{\1}", text)
    text = re.sub(r"(?<!\\sqrt)\[((?:[^\[\]]|\[\d\])*)\]", r"(\1)", text)
    text = re.sub(rf"({_FUNCTION_HEAD})(\d+|[a-z])(?= ?\\cdot)", r"\1(\2)", text)
    # \sin{2t} and \exp{at} take their braces as brackets.
    for function in reversed(list(re.finditer(rf"{_FUNCTION_HEAD}(?<![_^])\{{", text))):
        end = closing_brace(text, function.end(), len(text))
        if end is not None:
            text = f"{text[: function.end() - 1]}({text[function.end() : end]}){text[end + 1 :]}"
    return text


def _repeating_decimal(match: re.Match[str]) -> str:
    whole, fixed, period = match[1], match[2], match[3] or match[4] or match[5]
    return f"({whole}.{fixed or 0}+\\frac{{{period}}}{{{'9' * len(period)}{'0' * len(fixed)}}})"
