"""The IFEval grader: a response is correct when it follows every instruction of its prompt.

There are 25 types (Zhou et al. 2023). Their parameters are named as in the data set.
"""

import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, Literal, get_args

from langdetect.detector_factory import PROFILES_DIRECTORY, DetectorFactory
from langdetect.lang_detect_exception import LangDetectException

from passk_eval.errors import PasskError
from passk_eval.finishes import plain_finish
from passk_eval.grading.final_part import without_reasoning
from passk_eval.grading.grade import Attempt, Grade, Outcome

VERSION = 3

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


def grade(attempt: Attempt) -> Grade:
    """Strict: the response as it stands."""
    return _grade(attempt, lambda text: [text])


def grade_loose(attempt: Attempt) -> Grade:
    """Loose: each instruction may also be met without the first line, the last line, or `*`."""
    return _grade(attempt, loose_forms)


def check_gold(attempt: Attempt) -> str | None:
    try:
        read_instructions(attempt)
    except PasskError as error:
        return str(error)
    return None


def loose_forms(text: str) -> list[str]:
    lines = text.split("\n")
    trimmed = ["\n".join(kept).strip() for kept in (lines[1:], lines[:-1], lines[1:-1])]
    forms = [text, *trimmed]
    return list(dict.fromkeys([*forms, *(form.replace("*", "") for form in forms)]))


def _grade(attempt: Attempt, forms_of: Callable[[str], list[str]]) -> Grade:
    instructions = read_instructions(attempt)
    truncated = plain_finish(attempt.finish_reason) == "length"
    # Only the reasoning is taken off. What looks like a run-on question may be what was asked for.
    reply = without_reasoning(attempt.response)
    if reply is None or not reply.strip():
        return Grade(Outcome.UNANSWERED, truncated=truncated)
    forms = forms_of(reply)
    missed = [each.kind for each in instructions if not any(map(each.is_followed, forms))]
    if missed:
        return Grade(Outcome.WRONG, "missed " + ", ".join(missed), truncated=truncated)
    return Grade(Outcome.CORRECT, "followed all", truncated=truncated)


@dataclass(frozen=True)
class Instruction:
    kind: str
    arguments: Mapping[str, Any]

    def is_followed(self, text: str) -> bool:
        return bool(text.strip()) and CHECKS[self.kind](text, **self.arguments)


def read_instructions(attempt: Attempt) -> list[Instruction]:
    """From the problem's details or, for a file of responses, from a JSON object in its gold."""
    source: Any = attempt.details
    if "instruction_id_list" not in source:
        with suppress(ValueError):
            source = json.loads(attempt.gold)
    kinds, arguments = (
        source.get(key) if isinstance(source, Mapping) else None
        for key in ("instruction_id_list", "kwargs")
    )
    if not (kinds and isinstance(kinds, list | tuple) and isinstance(arguments, list | tuple)):
        raise PasskError("the ifeval grader needs the lists instruction_id_list and kwargs")
    if len(kinds) != len(arguments):
        raise PasskError(f"there are {len(kinds)} instructions, but {len(arguments)} kwargs")
    return [_instruction(str(kind), given) for kind, given in zip(kinds, arguments, strict=True)]


def _instruction(kind: str, given: Any) -> Instruction:
    if kind not in CHECKS:
        raise PasskError(f"{kind} is not one of IFEval's 25 instruction types")
    arguments = {}
    for name, annotation in CHECKS[kind].__annotations__.items():
        if name not in ("text", "return"):
            value = given.get(name) if isinstance(given, Mapping) else None
            arguments[name] = _typed(value, annotation)
            if arguments[name] is None or (name == "language" and not _is_known(arguments[name])):
                raise PasskError(f"{kind} cannot use {name}={value!r}")
    return Instruction(kind, arguments)


def _typed(value: Any, annotation: Any) -> Any:
    """The value as the check's parameter is annotated, or `None` if it is no such thing."""
    if annotation is int:
        # pandas turns a column of integers and nulls into floats.
        digits = str(value).removesuffix(".0")
        return int(digits) if digits.isdecimal() else None
    if annotation is str:
        return value if isinstance(value, str) and value.strip() else None
    if annotation is Relation:
        return value if value in get_args(Relation) else None
    is_words = isinstance(value, list | tuple) and all(_typed(word, str) for word in value)
    return list(value) if is_words and value else None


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
    """A text without letters is in no language."""
    return _detect(text[:_ENOUGH]) == language


def _sentence_count(text: str, relation: Relation, num_sentences: int) -> bool:
    return _holds(count_sentences(text), relation, num_sentences)


def _paragraph_count(text: str, num_paragraphs: int) -> bool:
    return len(_divided(text, "***")) == num_paragraphs


def _word_count(text: str, relation: Relation, num_words: int) -> bool:
    return _holds(len(_WORD.findall(text)), relation, num_words)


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
    return text.isupper() and _in_language(text, "en")


def _is_lowercase_english(text: str) -> bool:
    return text.islower() and _in_language(text, "en")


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


def _is_known(code: str) -> bool:
    return code in {name.partition("-")[0] for name in _factory().get_lang_list()}


@lru_cache(maxsize=64)
def _detect(text: str) -> str | None:
    detector = _factory().create()
    detector.append(text)
    try:
        return str(detector.detect()).partition("-")[0]
    except LangDetectException:
        return None
