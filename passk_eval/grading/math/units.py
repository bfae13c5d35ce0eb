"""Tells a unit from a variable, a magnitude and a qualification."""

import re
from collections import Counter
from dataclasses import dataclass, replace

from passk_eval.grading.math.spelling import FUNCTIONS, NUMBER_WORDS, depths

_MAGNITUDE_WORDS = {
    12: r"dozen|dutzend|douzaines?|docenas?|dúzias?|dozzin[ae]|dozijn|дюжин\w*",
    100: r"hundred|hundert|centaines?|cientos?|centenas?|centinaia|honderd|сот(?:ен|н\w+)|百|백",
    10**3: r"thousand|tausend|tsd|mille|milliers?|mila|millar(?:es)?|milhar(?:es)?|migliaia|duizend"
    r"|tus[ei]nd?|tysi\w+|tys|tisíc\w*|tuhat\w*|ezer|ribu|nghìn|ngàn|тыс|т[ыи]сяч\w*|хиляди"
    r"|χιλιάδ\w+|ألف|الف|آلاف|هزار|אלף|אלפים|千|천",
    10**4: r"万|萬|만",
    10**6: r"mil[ljy]?i?[oó]n(?:en|es|er|[aeiy]|ów|ů)?|miljoe?n\w*|milh(?:ão|ões)|milioane|millió"
    r"|mio|mln|juta|triệu|миллион\w*|мільйон\w*|милион\w*|млн|εκατομμύρι\w+|مليون|ملايين|میلیون"
    r"|מיליון",
    10**8: r"亿|億|억",
    10**9: r"billion|mil[ljy]?i?[aá]rd\w*|mil[iy]ar|bilh(?:ão|ões)|mrd|mld|tỷ|tỉ|миллиард\w*"
    r"|мільярд\w*|млрд|مليار|میلیارد|מיליארד",
    10**12: r"trillion|триллион\w*|трлн|兆|조",
}
# Their sizes differ between languages or are vague, but none leaves the number as it is.
_UNCERTAIN = (
    r"mil|(?:dozen|hundred|thousand)s|\w*illion\w*|(?:b|tr)il[ljy]?[ih]?[oóõã]\w+|lakhs?|crores?|bn"
)
# These scripts put no space before the unit. 千米 and 千克 are kilometres and kilograms.
_UNSPACED = r"[万萬亿億兆만억]|[千百천백](?![米克瓦焦帕卡伏分])"
_FACTORS = [
    (re.compile(words, re.IGNORECASE), factor) for factor, words in _MAGNITUDE_WORDS.items()
]

MAGNITUDE = rf"(?:{_UNSPACED}|(?i:{'|'.join(_MAGNITUDE_WORDS.values())}|{_UNCERTAIN})\b)"
"""A pattern for any such word."""

_SYNONYMS = """
    mm millimeter millimetre; cm centimeter centimetre; dm decimeter; m meter metre;
    km kilometer kilometre; nm nanometer; in inch inche; ft foot feet; yd yard; mi mile;
    mg milligram; g gram; kg Kg KG kilo kilogram; lb pound; oz ounce; ton tonne; mol mole;
    ml mL milliliter millilitre; L l liter litre; gal gallon; qt quart; pint; cup; acre;
    ms millisecond; s sec second; min minute; h hr hour; day; week; month; yr year;
    ° deg degree; rad radian; % percent pct; ¤ dollar USD; € euro; cent ¢; am AM; pm PM;
    K kelvin Kelvin; C celsius Celsius; F fahrenheit Fahrenheit; N newton; J joule; kJ; W watt; kW;
    V volt; A amp ampere; T tesla; Hz hertz; Pa pascal; kPa; atm; eV; keV; MeV; erg; ohm Omega
"""
_CANONICAL = {name: names.split()[0] for names in _SYNONYMS.split(";") for name in names.split()}
_COMPOUNDS = {"mph": "mi/h", "kph": "km/h", "kmph": "km/h", "cc": "cm^{3}"}
_MAGNITUDE = re.compile(rf"[⟦⟧ .]*({MAGNITUDE})")
_LARGEST_FACTOR = 10**16
_MONEY_MAGNITUDES = {"k": 10**3, "m": 10**6, "mn": 10**6, "b": 10**9, "bn": 10**9}
_FILLER = {"unit", "total", "each", "in", "of", "the", "a", "left", "long", "old"}
# These change or withdraw the value before them.
_QUALIFIER = re.compile(
    rf"(?:{FUNCTIONS}|{'|'.join(NUMBER_WORDS)}|pi|sqrt|root|factorial|half"
    r"|halve|third|\w+(?:rth|fth|xth|nth|hth|dth)|grand|plus|minus|negative|over|mod"
    r"|modulo|power|divided|twice|doubled?|not|no|never|if|unless|than|least|most|maybe|perhaps"
    r"|possibly|probably|wrong|incorrect|impossible|except|excluded|but|base|is|below|above"
    r"|binary|ternary|octal|hex|hexadecimal|etc|otherwise|unsure|guess|retracted)s?"
)
_SENSES = (
    "north south east west increase decrease profit gain loss clockwise counterclockwise up down"
)
_TAIL_START = re.compile(r"[⟦°%¤€¢]|\\mu(?= ?⟦)|\\Omega$|\\Omega(?= ?⟦)|(?<=[\d\s})])[^\W\d_]")
_TAIL = re.compile(r"(?:[^\W\d_]|[⟦⟧°%¤€¢ /.'()-]|\\(?:cdot|mu|Omega)|\^\{-?\d\})+")
_TOKEN = re.compile(r"[^\W\d_]+|[°%¤€¢/]|\^\{-?\d\}")
_WITHOUT_SPACE = re.compile(r"(?:cm|mm|km|kg|ft|mph|ml|mL)\b|[aApP][mM]$")
_ORDINAL = re.compile(r"(?:1 ?⟦?st|2 ?⟦?nd|3 ?⟦?rd|(?:[04-9]|1\d) ?⟦?th)\b")


def _factor_of(word: str) -> int | None:
    return next((factor for words, factor in _FACTORS if words.fullmatch(word)), None)


@dataclass(frozen=True)
class Unit:
    powers: frozenset[tuple[str, int]] = frozenset()
    """Of units of measure."""
    nouns: frozenset[str] = frozenset()
    """What is counted, where nothing is measured."""
    senses: frozenset[str] = frozenset()
    """Words that stand for a sign, such as east or loss."""

    def agrees_with(self, other: "Unit") -> bool:
        """A unit may be left out, but two that are stated must be the same."""
        if self.senses and other.senses and self.senses != other.senses:
            return False
        if not (self.powers or self.nouns) or not (other.powers or other.nouns):
            return True
        return self.powers == other.powers and bool(self.powers or self.nouns & other.nouns)


NO_UNIT = Unit()
PERCENT = Unit(frozenset({("%", 1)}))


def is_word(letters: str) -> bool:
    """Whether letters look like a word, and not like a product such as abc or xyz."""
    ordered = "".join(sorted(letters))
    return len(letters) > 2 and (
        not letters.isascii()
        or (bool(re.search("[aeiouAEIOU]", letters)) and ordered not in "abcdefgh ijk uvwxyz")
    )


def is_measure(word: str) -> bool:
    return _measure(word) is not None or word in _COMPOUNDS


def split_unit(text: str) -> tuple[str, Unit]:
    """The expression, with any "million" multiplied in, and its unit."""
    money = NO_UNIT
    currency = re.match(r"-? ?([¤€])", text)
    if currency:
        money = Unit(frozenset({(currency[1], 1)}))
        text = text.replace(currency[1], "", 1).strip()
        short = re.fullmatch(r"([-\d.]+) ?⟦? ?([a-zA-Z]{1,2}) ?⟧?", text)
        if short and short[2].lower() in _MONEY_MAGNITUDES:
            return f"({short[1]})\\cdot {_MONEY_MAGNITUDES[short[2].lower()]}", money
    depth = None
    for start in _TAIL_START.finditer(text):
        head, tail = text[: start.start()], text[start.start() :]
        if not _TAIL.fullmatch(tail) or not re.search(r"(?:[\w})\]!|]|\\rfloor) ?$", head):
            continue
        depth = depth or depths(text)
        is_argument = tail[0] == "°" and re.search(rf"\\(?:{FUNCTIONS})", head)
        if depth[start.start()] or is_argument or not _can_start_unit(head, tail):
            continue
        if re.search(r"[⟧%}] *[a-zA-Z]$|° *[a-z]$", tail):  # That italic letter is a variable.
            break
        factor, tail = _take_magnitudes(tail)
        unit = read_unit(tail)
        if unit is None:
            break
        head = head.strip() if factor == 1 else f"({head})\\cdot {factor}"
        return head, replace(money, senses=unit.senses) if currency and unit != PERCENT else unit
    return text, money


def read_unit(text: str) -> Unit | None:
    """`None` if the text says more than what the value counts or measures."""
    text = text.replace(r"\cdot", " ").replace("per cent", "%")
    text = re.sub(r"\b([apAP])\.?[mM]\b", lambda match: f"{match[1].lower()}m", text)
    tokens = _TOKEN.findall(re.sub(r"\w+", lambda word: _COMPOUNDS.get(word[0], word[0]), text))
    powers: Counter[str] = Counter()
    nouns: set[str] = set()
    senses: set[str] = set()
    sign, next_power, last = 1, 1, None
    for index, token in enumerate(tokens):
        word, measure = token.lower(), _measure(token)
        if _QUALIFIER.fullmatch(word) or _MAGNITUDE.match(word):
            return None
        if word in ("/", "per"):
            sign = -1
        elif word in ("square", "sq", "cubic", "cu") and index + 1 < len(tokens):
            next_power = 2 if word[0] == "s" else 3
        elif word in ("squared", "cubed") or word[0] == "^":
            if index == 0 or last in ("°", "%"):
                return None
            if last:
                exponent = {"squared": 2, "cubed": 3}.get(word) or int(word[2:-1])
                powers[last] += sign * (exponent - 1)
        elif measure and not nouns and (token != "in" or index + 1 == len(tokens) or not powers):
            powers[measure] += sign * next_power
            next_power, last = 1, measure
        elif word in _SENSES.split():
            senses.add(word)
        elif word.removesuffix("s") not in _FILLER:
            # In a symbol, case matters: mW is not MW.
            nouns.add(token if len(token) < 3 else re.sub(r"e?s$|e$", "", word))
            last = None
    if len(powers) > 1:
        powers.pop("°", None)  # °C is C.
    return Unit(frozenset(powers.items()), frozenset(() if powers else nouns), frozenset(senses))


def _measure(word: str) -> str | None:
    if len(word) > 2 and word not in _CANONICAL:
        word = word.lower().removesuffix("s")
    return _CANONICAL.get(word)


def _can_start_unit(head: str, tail: str) -> bool:
    word = re.match(r"⟦?( ?)\(?([^\W\d_]*)", tail)
    assert word is not None
    letters = word[2]
    if not letters or _MAGNITUDE.fullmatch(letters) or _ORDINAL.search(head[-3:] + tail[:4]):
        return True
    if tail[0] == "⟦":
        spaced = bool(word[1]) or head.endswith(" ")
        # Chinese, Japanese and Korean have words of one character.
        known = (
            letters >= "\u3040"
            or is_measure(letters)
            or is_word(letters)
            or _WITHOUT_SPACE.match(letters)
        )
        return bool(known or (spaced and letters not in ("x", "y", "z", "n", "k")) or "." in tail)
    if _WITHOUT_SPACE.match(tail) or re.match(r"m/s\b|[ap]\.m\b", tail):
        return head[-1] in " 0123456789"
    # A lone italic letter is a variable: 5 m may as well be five times m.
    return head.endswith(" ") and len(letters) > 1 and (is_measure(letters) or is_word(letters))


def _take_magnitudes(tail: str) -> tuple[int, str]:
    factor = 1
    while factor < _LARGEST_FACTOR:
        word = _MAGNITUDE.match(tail)
        size = word and _factor_of(word[1])
        if not (word and size):
            break
        factor *= size
        tail = tail[word.end() :]
    return factor, tail
