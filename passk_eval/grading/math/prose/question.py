"""What a problem asks for and what it gives, going by its text and by the form of its gold."""

import re
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache

from passk_eval.grading.math.prose.mentions import Mention

_WINDOW = 4000
_LAYOUT = re.compile(
    r"\\[()\[\],;! ]|\\(?:left|right|displaystyle|cdot|times|math[a-z]+|operatorname|text[a-z]*)"
    r"|(?<=\\)[dt](?=frac)|[\s${}*·×]"
)
_ASKS = re.compile(
    r"(?i)\b(?:find|compute|determine|evaluate|calculate|express|simplify|expand|factor|convert"
    r"|write|solve|give|enter|what|which(?=[^.]*\?)|how)\b"
)
_ON_FORMAT = re.compile(r"(?i)\b(?:answers?|box\w*|step by step|json)\b")
_SENTENCE_END = re.compile(r"(?<=[.?])\$?\s+(?=[A-Z(])|\n\n")
_CONDITIONS = re.compile(r"\b(?:if|when|given|where|such that|so that|for which|in terms of)\b")
_COUNTS = re.compile(r"(?i)how many|number of|\bcount\b")
_JOINS = re.compile(r"[\w+\-/^(]")
_JOINS_ON = re.compile(r"[\w+\-/^)]|\.\d")
_NUMBER = re.compile(r"\d+(?:,\d{3})*(?:\.\d+)?")
_WORD = re.compile(r"(?<![\\A-Za-z])[A-Za-z]{3,}")
_COMMON = frozenset(
    re.findall(
        r"\w+",
        "the and are was were has have had does did will would there that this what which how "
        "many much find compute determine calculate value number for with from his her its their "
        "she they therefore thus hence",
    )
)


class Form(Enum):
    VALUE = auto()
    LIST = auto()
    TUPLE = auto()
    WORD = auto()


def squeezed(formula: str) -> str:
    """Without what two spellings of one formula may differ in."""
    formula = re.sub(r"\\[dt]?frac ?(\{[^{}]*\}|\d)", r"\1/", formula)
    return _LAYOUT.sub("", formula).replace("²", "^2").replace("³", "^3").replace("−", "-")


def topics(text: str) -> set[str]:
    """The words that say what a text is about, cut to their stems."""
    words = (word.lower() for word in _WORD.findall(text))
    return {word.removesuffix("s")[:6] for word in words if word not in _COMMON}


def _stem(noun: str) -> str:
    return re.escape(re.sub(r"(?:ie|e)?s$|y$", "", noun))


@dataclass(frozen=True)
class Question:
    form: Form = Form.VALUE
    problem: str = ""
    """Empty where it is not known."""
    wants_equation: bool = False

    @property
    def wants_list(self) -> bool:
        return self.form in (Form.LIST, Form.TUPLE)

    @property
    def text(self) -> str:
        return self.problem[-_WINDOW:]

    @property
    def request(self) -> str:
        return _request(self.text)

    @property
    def numbers(self) -> frozenset[str]:
        return numbers_in(self.text)

    @property
    def formulas(self) -> str:
        return _formulas(self.text)

    @property
    def wants_count(self) -> bool | None:
        """`None` where the request is not known."""
        return bool(_COUNTS.search(self.request)) if self.request else None

    @property
    def compares(self) -> bool:
        return bool(re.search(r"differ|exceed|ratio|\b(?:than|times|product)\b", self.request))

    def names(self, formula: str) -> bool:
        """Whether the request holds this formula, as a whole."""
        return bool(formula) and Question(problem=self.request).gives(formula)

    def asks_how_many(self, noun: str) -> bool:
        asks = rf"(?i)(?:how many|number of)(?: [a-z]+){{0,2}} {_stem(noun)}"
        return len(noun) > 2 and re.search(asks, self.request) is not None

    def counts(self, noun: str, number: str) -> bool:
        """Whether the request asks how many of these there are, and this is no given count."""
        given = rf"\b{re.escape(number)}\W+{_stem(noun)}"
        return self.asks_how_many(noun) and not re.search(given, self.text)

    def has_phrase(self, words: list[str], number: str) -> bool:
        """Whether the problem has this number after the same two words."""
        phrase = r"\W+".join([*words, re.escape(number)])
        return len(words) == 2 and bool(re.search(rf"(?i){phrase}(?![\d^/]|\.\d)", self.text))

    def states(self, value: Mention) -> bool:
        return value.is_equation and value.number in self.numbers and self.gives(value.text)

    def gives(self, formula: str) -> bool:
        """Whether the problem states this formula, as a whole and not as part of a longer one."""
        text, formula = f" {self.formulas}  ", squeezed(formula)
        place = text.find(formula, 1)
        while formula and place > 0:
            if not (_JOINS.match(text, place - 1) or _JOINS_ON.match(text, place + len(formula))):
                return True
            place = text.find(formula, place + 1)
        return False


@lru_cache(maxsize=256)
def _request(problem: str) -> str:
    """The last sentence that asks for something, from its verb up to any conditions."""
    for sentence in reversed(_SENTENCE_END.split(problem)):
        verb = _ASKS.search(sentence)
        if verb and not _ON_FORMAT.search(sentence):
            return _CONDITIONS.split(sentence[verb.start() :])[0]
    return ""


@lru_cache(maxsize=256)
def numbers_in(text: str) -> frozenset[str]:
    return frozenset(each.replace(",", "").removesuffix(".00") for each in _NUMBER.findall(text))


@lru_cache(maxsize=256)
def _formulas(problem: str) -> str:
    """With a bar for each word, which would else run into the formula beside it."""
    return squeezed(re.sub(r"(?<![\\\w])[A-Za-z]{2,}(?= [A-Za-z$\\(]|[,.?:])", "¦", problem))
