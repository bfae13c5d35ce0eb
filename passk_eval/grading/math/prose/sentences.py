"""Picks the value that a sentence asserts. Sentences are masked: a mark stands for each value."""

import re
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import permutations

from passk_eval.grading.math.prose.clauses import (
    ADVERBS,
    COPULA,
    claims,
    determined,
    free_numbers,
    statement,
)
from passk_eval.grading.math.prose.mentions import (
    MARK,
    Mention,
    Mentions,
    marks_in,
    mask_words,
    mentions_in,
)
from passk_eval.grading.math.prose.question import Question, topics
from passk_eval.grading.math.spelling import NUMBER_WORDS

_LEADING = re.compile(rf"{ADVERBS}({MARK})(?![\s*]*(?:is|are|=)\s)")
_QUANTIFIER = re.compile(r"(?i)\b(?:every|all|any|some|not|never|always|half|most of|many)\b|n't")
_NEGATION = re.compile(r"\b(?:not|never|cannot)\b|n't")
_COORDINATOR = re.compile(rf",? (?:and|while|whereas|but|as well as) |; |, (?=the |[A-Z]|{MARK})")
_NOUN = re.compile(r"(?: (?:more|fewer|\w+al))? ([a-z]+)")
_SHARES_A_NOUN = re.compile(r" (?:out )?of |[.!*\s]*\Z")
_DENIED = re.compile(
    r"(?i:\bnot|n't|\bnever|\bno longer|\bexceeds|(?:^|\bis )up to|≠|\bneither|\bnor|\bcannot"
    r"|(?:more|less|[a-z]+er) than|\b(?:is|are|be) (?:over|far from)"
    rf"|\bbetween(?: {MARK} and)?|\bexcept|\bunder|\babove|\bbelow"
    r"|(?:multiple|divisor|factor|root|half|square)s? of"
    r"|divisible by"
    r"|\btwice|(?:other|different) (?:than|from)|anything but"
    r"|(?P<bound>at (?:least|most)))"
    r"(?: be| equal(?: to)?| exactly| just| simply)*[\s*]*$"
)
_REQUIREMENT = re.compile(r"\b(?:must|needs?|ha(?:s|ve) to|can) (?!be\b)")
_RIVAL = (
    r"\**(?: (?!or\b|and\b)[a-z]+){0,2}\**[,(]? ?\(?\b(?:or|(?:but|though) it (?:could|might|may)"
    r"(?: also)? be)\b,? (?:(?:possibly|maybe|perhaps|else|even|it (?:could|might|may) be),? )*"
    r"| to |\**(?:[,;] | \()(?:possibly|maybe|perhaps|alternatively),? "
)
_JOINED = re.compile(rf"{MARK}(?:(?P<rival>{_RIVAL})|\**(?:, (?:and )?| and ))\**(?={MARK})")
CONCLUDES = re.compile(r"[\s*]*(?:So|Thus|Therefore|Hence)\b")
_ENDS_LIST = re.compile(rf"{MARK}(?:\W*$|,| and {MARK}| or )")
_OPERATION = re.compile(
    rf"\** (?:(?:plus|minus|times|over|divided by|out of|to the|[-+*/×]) (?:{MARK}|pi\b"
    r"|the (?:square|root)|power|[b-z]\b)|(?:plus|minus|divided by) the\b"
    r"|or (?:more|less|fewer|so)\b|and a half|is (?:wrong|incorrect|not|too|an? \w+ bound)|isn't"
    r"|does(?:n't| not)|fails"
    rf"|(?P<adjacent>{MARK})(?!-))"
)

_THAT_IS = (
    r"(?:,? (?:or|which (?:is|equals|makes|gives|comes to)|that is,?|i\.e\.,?) | \((?:or )?)"
    rf"{ADVERBS}"
)
_APPOSITION = re.compile(_THAT_IS + MARK)
_OPERAND = rf"{MARK}(?: (?!or\b|and\b|which\b|that\b)[a-z]+){{0,3}}?"
_OPERATOR = (
    r" (?:plus|minus|times(?: as [a-z]+ as)?|over|(?:multiplied|divided) by|(?:out )?of"
    r"|(?:more|less|fewer) than|[-+*/×x]) (?:(?:an?|the|his|her|their|its)(?: [a-z]+){0,2} )?"
)
_FACTOR = (
    r"\b(?:twice|double|triple|(?:(?:a|one|two|three)[ -])?(?:half|third|quarter|[a-z]+th)s? of"
    rf"|(?:{'|'.join(list(NUMBER_WORDS)[2:13])}) times) (?:(?:the|his|her|their|its)(?: [a-z]+)? )?"
)
_SUM_IN_WORDS = re.compile(
    rf"(?:(?:{_FACTOR}|{_OPERAND}{_OPERATOR}){_OPERAND}(?:{_OPERATOR}{_OPERAND}){{0,4}}"
    rf"|{MARK} (?:squared|cubed)){_THAT_IS}(?={MARK})"
)
_SIDE_BY_SIDE = re.compile(rf"({MARK})(?:{_THAT_IS}| )({MARK})")

_COUNT = re.compile(
    rf"(?:{COPULA}|\b(?:ha(?:s|ve)|get|gives|yields|leaves|left with|f(?:i|ou)nd)\b|^\W*\w*,?)"
    rf"{ADVERBS}"
    rf"({MARK})\**(?:$| (?!(?:is|are|and|or|to|by|as|gives)\b)[a-z])"
    r"(?!.*\b(?:is|equals|by|get)\W*$)"
)
_LIST_AFTER_COUNT = re.compile(
    r"(?:[:—–]|(?<=[a-z]s),|,? \(|"
    r"[,.]? \(?(?i:namely|specifically|i\.e\.|(?:which|they|these|those) are),?:?)"
    rf"(?P<items>(?:[\s,;*]|and\b|or\b|{MARK})++)\)?\W*$"
)
_COUNT_AFTER_LIST = re.compile(
    rf"({MARK}(?:(?:,? and |, ){MARK})*+)"
    rf"(?: \(|,? [—–] |,?(?: [a-z]+){{1,4}} )({MARK}) [a-z ]+\W*$"
)
_LABELLED = re.compile(
    rf"(?:[^:=]{{1,40}}:|[A-Za-z *]{{1,40}}(?:=| [-–—]))[ *]*{MARK}(?: [a-z]+)?\W*"
    rf"|\W*(?:\w{{1,4}}\) )?{MARK}\W*|\|.*{MARK}\W*"
)
_DEFINES = re.compile(rf"\s*The [a-z ]{{1,40}} is {MARK}(?: [a-z]+)?\W*")
_RATE_IN_THE_SAME_UNIT = re.compile(rf" ([a-z]+)\b(?! per)[^=]*({MARK}) \1 per ")
_COUNTED_NOUN = re.compile(rf"{MARK}\** ([a-z]+)")
_SUMS_UP = re.compile(
    r"(?i)\b(?:total|(?:al)?together|overall|in all|sum|combined|final(?:ly)?|answer|result)\b"
)


def without_operands(sentence: str, mentions: Mentions) -> str:
    """A sum in words, or a share, gives way to the result that is set beside it."""
    if len(marks_in(sentence)) < 2 or "either" in sentence:
        return sentence
    if _APPOSITION.search(sentence):
        sentence = _SUM_IN_WORDS.sub(lambda m: "" if _is_sum(m, mentions) else m[0], sentence)
    for pair in _SIDE_BY_SIDE.finditer(sentence):
        for share, percent in permutations(pair.groups()):
            is_same = _fraction(mentions[share]) * 100 == _fraction(mentions[percent]) > 0
            if is_same and _is_percent(mentions[percent]):
                return sentence.replace(pair[0], percent)
    return sentence


def _is_sum(words: re.Match[str], mentions: Mentions) -> bool:
    """Only a share multiplies what it is of: 70% of 200 is a sum, and 3 of 8 is none."""
    shares = [mentions[mark] for mark in re.findall(rf"({MARK})(?: percent)? of ", words[0])]
    return all(_is_percent(share) or re.search(r"/|frac|^0?\.", share.text) for share in shares)


def _is_percent(value: Mention) -> bool:
    return value.text.endswith(("%", "%)")) or "percent" in value.unit


def _fraction(value: Mention) -> Fraction:
    """0 unless it is a short decimal or quotient."""
    number = re.sub(r"d?frac\{(\d+)\}\{(\d+)\}", r"\1/\2", value.number.strip("(or)"))
    is_simple = re.fullmatch(r"\d{0,9}\.?\d{1,9}|\d{1,9}/[1-9]\d{0,8}", number, re.ASCII)
    return Fraction(number if is_simple else 0)


def leading_value(
    sentence: str, mentions: Mentions, question: Question, *, is_heading: bool
) -> str | None:
    """The value with which the rest of "the answer is ..." begins.

    After the heading "Answer:" it may be a mere subject: 3 loaves cost $4.
    """
    leading = _LEADING.match(re.sub(rf"^not {MARK},? but", lambda m: " " * len(m[0]), sentence))
    if not leading or re.search(rf"=\s*{MARK}", sentence):
        return None
    if is_heading and re.match(rf"(?: [a-z]+){{2,}} {MARK}", sentence[leading.end() :]):
        return None
    return _with_companions(sentence, leading.start(1), mentions, question)


def asserted_value(
    sentence: str,
    mentions: Mentions,
    question: Question,
    earlier: Sequence[Mention],
    *,
    is_answer: bool = False,
) -> str | None:
    """`earlier` are the values before the sentence, whose last a conclusion tends to repeat.

    With `is_answer`, the response has said that the sentence is its answer.
    """
    concludes = bool(earlier or CONCLUDES.match(sentence))
    working = [value for value in mentions_in(sentence, mentions) if value.is_calculation]
    earlier = [*working, *earlier]
    sentence = counted(sentence, mentions, question) or sentence
    sentence, mentions = mask_words(sentence, mentions, counts=bool(question.wants_count))
    clause = statement(sentence, mentions, question)
    groups = _candidates(clause, mentions, question, earlier, concludes, is_answer)
    marks = next(filter(None, groups), [])
    if len(marks) == 1 and _has_a_rival_rate(marks[0], sentence, mentions, question):
        return None
    values = [
        _with_companions(clause, clause.index(mark), mentions, question)
        for mark in _choose(marks, clause, mentions, question, earlier)
    ]
    return ", ".join(dict.fromkeys(filter(None, values))) if values and all(values) else None


def _candidates(
    clause: str,
    mentions: Mentions,
    question: Question,
    earlier: Sequence[Mention],
    concludes: bool,
    is_answer: bool,
) -> Iterator[list[str]]:
    """Groups of values, from the most plainly asserted to the least."""

    def is_worked_out(mark: str) -> bool:
        results = (x for x in earlier if x.is_result and x.number == mentions[mark].number)
        return not all(map(question.states, results))

    def is_own(mark: str, *, claimed: bool = False) -> bool:
        """A number of the problem's text is only being mentioned, unless there is more to it."""
        value = mentions[mark]
        if value.number not in question.numbers or value.is_calculation:
            return True
        if question.states(value) or is_worked_out(mark):
            return not question.states(value)
        words = re.findall(r"[A-Za-z]+", clause.partition(mark)[0])[-2:]
        return (claimed or is_asked_for(mark)) and not question.has_phrase(words, value.number)

    def is_asked_for(mark: str) -> bool:
        """As in "he needs 3 boxes", where the problem asks how many boxes."""
        noun = _NOUN.match(clause.partition(mark)[2])
        if mark in determined(clause) or mark not in affirmed:
            return False
        is_money = "$" in mentions[mark].text and "ow much" in question.request and mark in free
        return is_money or bool(noun and question.asks_how_many(noun[1]))

    affirmed, free = _NEGATION.split(clause)[0], free_numbers(clause, mentions)
    bold = marks_in("".join(re.findall(r"\*\*(?:[^*]+:|(.+?))\*\*", clause)))
    if len(bold) == 1 and is_own(bold[0], claimed=f"*{bold[0]}" in clause):
        yield bold
    claimed = [mark for mark in claims(clause, mentions) if is_own(mark, claimed=True)]
    # An answer is judged by its end: "there are 48, and he keeps 37" does not answer 48.
    later = [mark for mark in free if is_answer and claimed and mark > claimed[-1] and is_own(mark)]
    if not later or len(_parts_with([claimed[-1], *later], clause)) < 2:
        yield claimed
    numbers = [mark for mark in marks_in(clause) if mentions[mark].is_number]
    numbers = [mark for mark in numbers if not mentions[mark].is_ordinal] or numbers
    in_digits = [mark for mark in numbers if not mentions[mark].is_spelt]
    own = list(filter(is_own, in_digits))
    if earlier and earlier[-1].is_result and len(_parts_with(free, clause)) < 2:
        yield [mark for mark in own if mentions[mark].number == earlier[-1].number][:1]
    asked = [mark for mark in numbers if is_asked_for(mark) and is_own(mark)]
    if len(asked) == 1 and len(_parts_with(free, clause)) < 2:
        # In "48 of 63 goats", the noun belongs to both numbers.
        others = [x for x in own if x not in asked and mentions[x].text[0] != "("]
        if any(_SHARES_A_NOUN.match(clause.partition(x)[2]) for x in others):
            return
        yield asked
    # A number that is not asserted outright stands only where nothing speaks against it: no
    # negation before it, and no number in words, which may be the answer.
    spelt = [mark for mark in numbers if mark not in {*in_digits, *determined(clause)}]
    in_words = [mark for mark in spelt if mentions[mark].text != "1"]
    # Where the answer itself holds two new numbers, its grammar does not say which is meant.
    is_divided = is_answer and question.problem and len(set(own) - determined(clause)) > 1
    if not (in_words or is_divided):
        yield [mark for mark in free if mark in own and mark in affirmed]
    yield list(filter(is_worked_out, own))
    if concludes or is_answer:
        yield [mark for mark in in_words if mark in free[:1] and mark in affirmed]
    # "They meet after 3 days" asserts 3; "all of the 12 are prime" does not assert 12.
    if concludes and len(in_digits) == 1 and not (in_words or _QUANTIFIER.search(clause)):
        yield [mark for mark in own if mark not in determined(clause)]
    # What is given as the answer asserts its only value, even a number of the problem.
    if is_answer and not in_words and not _NEGATION.search(clause):
        unknown = [mark for mark in in_digits if mark not in determined(clause)]
        yield from (each for each in (unknown, list(filter(is_own, unknown))) if len(each) == 1)


def _has_a_rival_rate(mark: str, sentence: str, mentions: Mentions, question: Question) -> bool:
    """In "24 laps at 6 laps per minute", with both values new, grammar does not say which."""
    rest = sentence.partition(mark)[2]
    rate = _RATE_IN_THE_SAME_UNIT.match(rest) if question.problem and " per " in rest else None
    return bool(rate and question.numbers.isdisjoint(mentions[x].number for x in (mark, rate[2])))


def _choose(
    marks: list[str],
    clause: str,
    mentions: Mentions,
    question: Question,
    earlier: Sequence[Mention],
) -> list[str]:
    """Those that make up the answer, of values that are asserted alike."""
    if len({mentions[mark].result for mark in marks}) < 2:
        return marks[-1:]
    # An unsolved equation is a step on the way to the last value, and no rival to it.
    rivals = [mark for mark in marks if mentions[mark].is_solved or mentions[mark].is_calculation]
    parts = _parts_with([*rivals, marks[-1]], clause)
    if len(parts) == 1 and marks[-1] not in claims(clause, mentions):
        return [mark for mark in marks if earlier and mentions[mark].number == earlier[-1].number]
    if len(parts) > 1 and not question.wants_list:
        parts = [one_asked_for(parts, mentions, question) or ""]
    return [[mark for mark in marks if mark in part][-1] for part in parts if part]


def _parts_with(marks: Sequence[str], clause: str) -> list[str]:
    return [part for part in _COORDINATOR.split(clause) if set(part) & set(marks)]


def _ties(joint: re.Match[str], mentions: Mentions, question: Question) -> bool:
    """In "a = 7 and b = 2" the values belong together only if several were asked for."""
    first, second = mentions[joint[0][0]].subject, mentions[joint.string[joint.end()]].subject
    return bool(joint["rival"] or question.wants_list or not (first and second) or first == second)


def _with_companions(
    sentence: str, position: int, mentions: Mentions, question: Question
) -> str | None:
    """The value at `position`, with those that "or", "and" or a comma tie to it."""
    joints = [joint for joint in _JOINED.finditer(sentence) if _ties(joint, mentions, question)]
    first = last = position
    for joint in reversed(joints):
        starts_list = re.search(r"\b(?:are|be|is|get) \**$", sentence[: joint.start()])
        if (
            joint.end() == first
            and not mentions[joint[0][0]].is_spelt
            and (joint["rival"] or question.wants_list or starts_list)
        ):
            first = joint.start()
    for joint in joints:
        ends_list = _ENDS_LIST.match(sentence, joint.end())
        if joint.start() == last and (joint["rival"] or question.wants_list or ends_list):
            last = joint.end()
    denial = _DENIED.search(sentence, max(0, first - 40), first)
    # "She must score at least 9" answers a question about a minimum; "it is at least 9" is a bound.
    if denial and not (denial["bound"] and _REQUIREMENT.search(sentence)):
        return None
    operation = _OPERATION.match(sentence, last + 1)
    if operation and not (operation["adjacent"] and mentions[operation["adjacent"]].is_spelt):
        return None
    values = mentions_in(sentence[first : last + 1], mentions)
    # In "the side is 2a = 16", the words have named the quantity.
    is_named = len(values) == 1 and re.search(r"(?<!equation )\b(?:is|equals) $", sentence[:first])
    results = [
        v.text.rpartition("=")[2] if is_named and not question.wants_equation else v.result
        for v in values
    ]
    separator = r" \text{ or } " if " or " in sentence[first:last] else ", "
    answer = separator.join(r.strip() + v.unit for r, v in zip(results, values, strict=True))
    return f"-{answer}" if sentence[:first].endswith(("negative ", "minus ")) else answer


def closing_sentence(
    sentences: Sequence[str], mentions: Mentions, question: Question
) -> str | None:
    """The last sentence, unless it is merely the last item of a list."""
    first = len(sentences) - 1
    while first and _are_parallel(sentences[first - 1], sentences[-1], mentions, question):
        first -= 1
    items = sentences[first:]
    lists_those = first and re.match(r"Th(?:ey|[eo]se) are\b", items[0])
    count = counted(" ".join(sentences[first - 1 :] if lists_those else items), mentions, question)
    if count:
        return count
    values = [marks[-1] for marks in map(marks_in, items) if marks]
    if len({mentions[mark].result for mark in values}) < 2:
        return items[-1]
    if question.wants_list and all(re.fullmatch(rf"\W*{MARK}\W*", item) for item in items[1:]):
        return "They are " + ", ".join(values)
    return one_asked_for(items, mentions, question)


def counted(sentence: str, mentions: Mentions, question: Question) -> str | None:
    """The "There are 3 pairs" of a sentence that also lists them, if a count is wanted."""
    if question.wants_list or question.wants_count is False:
        return None
    tally = _COUNT_AFTER_LIST.search(sentence)
    if tally:
        listed = ",".join(item.text for item in mentions_in(tally[1], mentions))
        size = len(re.sub(r"\([^()]*\)", "", listed).split(","))
        if size > 1 and str(size) == mentions[tally[2]].text:
            return f"There are {tally[2]}"
    listing = _LIST_AFTER_COUNT.search(sentence)
    if not listing:
        return None
    head, items = sentence[: listing.start()], mentions_in(listing["items"], mentions)
    masked, mentions = mask_words(head, mentions)
    count = _COUNT.search(masked)
    if not (count and items) or any(item.is_calculation for item in items):
        return None
    # "There is 1 solution: x = 8" may as well answer with the 8.
    is_one = question.wants_count and mentions[count[1]].text == "1"
    return head if is_one or len(items) > 1 or items[0].is_list else None


def one_asked_for(parts: Sequence[str], mentions: Mentions, question: Question) -> str | None:
    """The last statement, if it sums up the others; else the only one on what was asked."""
    values = [mentions_in(part, mentions) for part in parts]
    last = values[-1][-1]
    used = re.findall(r"\d+(?:\.\d+)?", last.text.rpartition("=")[0]) if last.is_calculation else []
    builds_on = any(value.number in used for earlier in values[:-1] for value in earlier)
    if builds_on or (_SUMS_UP.search(parts[-1]) and not question.compares):
        return parts[-1]
    fitting = [
        part for part in parts if any(map(question.asks_how_many, _COUNTED_NOUN.findall(part)))
    ]
    if len(fitting) == 1 and not question.compares and " and " not in question.request:
        return fitting[0]
    about = [topics(part) for part in parts]
    asked = topics(question.request) - set.intersection(*about)
    fitting = [
        part
        for part, words, own in zip(parts, about, values, strict=True)
        if words & asked or any(question.names(value.subject) for value in own)
    ]
    return fitting[0] if len(fitting) == 1 else None


def _are_parallel(first: str, second: str, mentions: Mentions, question: Question) -> bool:
    """Whether two sentences state a value each, in the same form and with no working."""
    first = re.split(r":[*\s]*\n", first)[-1]
    if not (marks_in(first) and marks_in(second)) or second.startswith("="):
        return False
    forms = (_LABELLED, _DEFINES) if question.request else (_LABELLED,)
    is_alike = re.sub(MARK, "", first).strip() == re.sub(MARK, "", second).strip() or any(
        form.fullmatch(first) and form.fullmatch(second) for form in forms
    )
    return is_alike and all(value.is_solved for value in mentions_in(first + second, mentions))
