"""IFEval's 25 instruction types (Zhou et al. 2023). Parameters are named as in the data set."""

import json
import re
from collections.abc import Callable, Mapping
from functools import cache, lru_cache
from pathlib import Path
from typing import Literal

from langdetect.detector_factory import PROFILES_DIRECTORY, DetectorFactory
from langdetect.lang_detect_exception import LangDetectException

Relation = Literal["at least", "less than"]

_POSTSCRIPTS = {"P.S.": r"p\.\s?s\.", "P.P.S": r"p\.\s?p\.\s?s"}

_WORD = re.compile(r"\w+")
_TOKEN_BREAK = re.compile(r"""[\s;@#$%&?!*()\[\]{}<>"“”‘’«»`]+|[,:](?!\d)|--|\.{2,}""")
_CLITIC = re.compile(r"(?i)(?<=\w)(?=(?:n't|'(?:s|m|d|ll|re|ve))\W*$)")
_CLOSERS = "\"')]}”’*"
_OPENERS = "\"'([{“‘*"
_ABBREVIATIONS = frozenset(
    "mr mrs ms dr prof st jr sr vs inc corp co ltd gen col lt sen rep ft ave "  # noqa: SIM905
    "jan feb aug sept oct nov dec".split()
)
_DOTTED = re.compile(r"(?:[a-z]{1,2}\.)+[a-z]")

_ENOUGH = 20_000  # The detector reads 10,000 characters, but cleans all that it is given.


def _holds(count: int, relation: Relation, bound: int) -> bool:
    return count >= bound if relation == "at least" else count < bound


def _divided(text: str, divider: str) -> list[str]:
    """The parts between dividers; none at all if a part in the middle is empty."""
    parts = [part.strip() for part in text.split(divider)]
    return [part for part in parts if part] if all(parts[1:-1]) else []


def _has_keywords(text: str, keywords: list[str]) -> bool:
    return all(keyword.lower() in text.lower() for keyword in keywords)


def _keyword_count(text: str, keyword: str, relation: Relation, frequency: int) -> bool:
    return _holds(text.lower().count(keyword.strip().lower()), relation, frequency)


def _avoids_words(text: str, forbidden_words: list[str]) -> bool:
    patterns = (rf"(?<!\w){re.escape(word)}(?!\w)" for word in forbidden_words)
    return not any(re.search(pattern, text, re.IGNORECASE) for pattern in patterns)


def _letter_count(text: str, letter: str, let_relation: Relation, let_frequency: int) -> bool:
    return _keyword_count(text, letter, let_relation, let_frequency)


def _in_language(text: str, language: str) -> bool:
    return is_written_in(text, language)


def _sentence_count(text: str, relation: Relation, num_sentences: int) -> bool:
    return _holds(count_sentences(text), relation, num_sentences)


def _paragraph_count(text: str, num_paragraphs: int) -> bool:
    return len(_divided(text, "***")) == num_paragraphs


def _word_count(text: str, relation: Relation, num_words: int) -> bool:
    return _holds(count_words(text), relation, num_words)


def _paragraph_starts(text: str, num_paragraphs: int, nth_paragraph: int, first_word: str) -> bool:
    paragraphs = [paragraph for paragraph in text.split("\n\n") if paragraph.strip()]
    if len(paragraphs) != num_paragraphs or not 1 <= nth_paragraph <= num_paragraphs:
        return False
    word = paragraphs[nth_paragraph - 1].split(maxsplit=1)[0].lstrip("'\"")
    return re.split(r"""[.,?!'"]""", word, maxsplit=1)[0].lower() == first_word.lower()


def _placeholder_count(text: str, num_placeholders: int) -> bool:
    return len(re.findall(r"\[[^\[\]\n]*\]", text)) >= num_placeholders


def _has_postscript(text: str, postscript_marker: str) -> bool:
    marker = postscript_marker.strip()
    return bool(re.search(_POSTSCRIPTS.get(marker, re.escape(marker)), text, re.IGNORECASE))


def _bullet_count(text: str, num_bullets: int) -> bool:
    starts = [line.lstrip()[:2] for line in text.split("\n")]
    return sum(start.startswith(("-", "*")) and start != "**" for start in starts) == num_bullets


def _is_set_phrase(text: str) -> bool:
    return any(f"My answer is {word}." in text for word in ("yes", "no", "maybe"))


def _highlight_count(text: str, num_highlights: int) -> bool:
    spans = re.findall(r"\*([^\n*]*)\*", text) + re.findall(r"\*\*([^\n*]*)\*\*", text)
    return sum(bool(span.strip()) for span in spans) >= num_highlights


def _section_count(text: str, section_spliter: str, num_sections: int) -> bool:
    return len(re.findall(rf"{re.escape(section_spliter.strip())}\s?\d+", text)) >= num_sections


def _is_json(text: str) -> bool:
    inside = re.sub(r"\A```(?:json|Json|JSON)?", "", text.strip()).removesuffix("```")
    try:
        json.loads(inside.strip(), parse_int=str)
    except (ValueError, RecursionError):
        return False
    return True


def _has_title(text: str) -> bool:
    titles = (line.partition("<<")[2].rpartition(">>")[0] for line in text.split("\n"))
    return any(title.lstrip("<").rstrip(">").strip() for title in titles)


def _has_two_responses(text: str) -> bool:
    responses = _divided(text, "******")
    return len(responses) == len(set(responses)) == 2


def _repeats_prompt(text: str, prompt_to_repeat: str) -> bool:
    return text.strip().lower().startswith(prompt_to_repeat.strip().lower())


def _ends_with(text: str, end_phrase: str) -> bool:
    return text.strip().strip('"').lower().endswith(end_phrase.strip().lower())


def _is_quoted(text: str) -> bool:
    text = text.strip()
    return len(text) > 1 and text[0] == text[-1] == '"'


def _capital_word_count(text: str, capital_relation: Relation, capital_frequency: int) -> bool:
    return _holds(count_capital_words(text), capital_relation, capital_frequency)


def _is_capital_english(text: str) -> bool:
    return text.isupper() and is_written_in(text, "en")


def _is_lowercase_english(text: str) -> bool:
    return text.islower() and is_written_in(text, "en")


def _has_no_comma(text: str) -> bool:
    return "," not in text


CHECKS: Mapping[str, Callable[..., bool]] = {
    "keywords:existence": _has_keywords,
    "keywords:frequency": _keyword_count,
    "keywords:forbidden_words": _avoids_words,
    "keywords:letter_frequency": _letter_count,
    "language:response_language": _in_language,
    "length_constraints:number_sentences": _sentence_count,
    "length_constraints:number_paragraphs": _paragraph_count,
    "length_constraints:number_words": _word_count,
    "length_constraints:nth_paragraph_first_word": _paragraph_starts,
    "detectable_content:number_placeholders": _placeholder_count,
    "detectable_content:postscript": _has_postscript,
    "detectable_format:number_bullet_lists": _bullet_count,
    "detectable_format:constrained_response": _is_set_phrase,
    "detectable_format:number_highlighted_sections": _highlight_count,
    "detectable_format:multiple_sections": _section_count,
    "detectable_format:json_format": _is_json,
    "detectable_format:title": _has_title,
    "combination:two_responses": _has_two_responses,
    "combination:repeat_prompt": _repeats_prompt,
    "startend:end_checker": _ends_with,
    "startend:quotation": _is_quoted,
    "change_case:capital_word_frequency": _capital_word_count,
    "change_case:english_capital": _is_capital_english,
    "change_case:english_lowercase": _is_lowercase_english,
    "punctuation:no_comma": _has_no_comma,
}


def count_words(text: str) -> int:
    return len(_WORD.findall(text))


def count_capital_words(text: str) -> int:
    """A hyphenated word is one word; a contraction is two, as in the Penn Treebank."""
    tokens = (part for token in _TOKEN_BREAK.split(text) for part in _CLITIC.split(token[:100]))
    return sum(token.isupper() for token in tokens)


def count_sentences(text: str) -> int:
    words = text.split()
    return bool(words) + sum(map(_ends_sentence, words, words[1:]))


def _ends_sentence(word: str, following: str) -> bool:
    word = word.removesuffix('",').rstrip(_CLOSERS)
    if word.endswith(("?", "!")):
        return True
    if not word.endswith(".") or word.endswith(".."):
        return False
    stem = word[:-1].lstrip(_OPENERS).casefold()
    if stem in _ABBREVIATIONS or _DOTTED.fullmatch(stem):
        return False
    if len(stem) == 1 and stem.isalpha():  # An initial.
        return not following[0].isalpha()
    if stem.isdigit():
        return not following[0].islower()
    return True


@cache
def _factory() -> DetectorFactory:
    # The detector samples n-grams at random. Fix its seed, and the order of its languages.
    factory = DetectorFactory()
    profiles = sorted(Path(PROFILES_DIRECTORY).iterdir())
    factory.load_json_profile([path.read_text(encoding="utf-8") for path in profiles])
    factory.set_seed(0)
    return factory


def is_known(code: str) -> bool:
    return code in {name.partition("-")[0] for name in _factory().get_lang_list()}


def is_written_in(text: str, code: str) -> bool:
    """A text without letters is in no language."""
    return _detect(text[:_ENOUGH]) == code


@lru_cache(maxsize=64)
def _detect(text: str) -> str | None:
    detector = _factory().create()
    detector.append(text)
    try:
        return str(detector.detect()).partition("-")[0]
    except LangDetectException:
        return None
