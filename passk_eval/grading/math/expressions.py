"""Writes expressions so that a LaTeX parser cannot misread them.

math-verify's parser folds case, takes n(n+1) for a function call, 3(4) for a mixed number, 1e-9
for Euler's number and I for the imaginary unit. Here each variable gets a harmless letter, and
products are spelt out.
"""

import re

from passk_eval.grading.math.spelling import FUNCTIONS, GREEK_NAMES, closing_brace

_SAFE_LETTERS = "abcfghjklmnopqrstuvwxyz"
_GREEK = "|".join(name for name in [*GREEK_NAMES, "hbar", "ell"] if name != "pi")
_LETTER = rf"(?:\\(?:{_GREEK})(?![a-zA-Z])|[a-zA-Z]|⟦[^⟧]*⟧)"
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


class Unreadable(Exception):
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
    text = _MIXED.sub(r"(\1+\\frac{\2}{\3})", _REPEATING.sub(_repeating_decimal, text))
    text = re.sub(r"(\d+(?:\.\d+)?) ?°", r"{\\frac{\1\\pi}{180}}", text)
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
