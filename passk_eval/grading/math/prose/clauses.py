"""The statement that a masked sentence makes, and the role of each value in it."""

import re

from passk_eval.grading.math.prose.mentions import MARK, Mentions, marks_in, mentions_in
from passk_eval.grading.math.prose.question import Question

ADVERBS = (
    r"[\s*]*(?:(?:indeed|also|then|thus|therefore|now|still|just|only|exactly|simply|currently"
    r"|actually|really|precisely|approximately|about|equal to|given by|a total of|negative|minus)"
    r"\b,?[\s*]*)*"
)
COPULA = r"\b(?:is|are|was|were|be|it's|that's|equals?|exists?)\b"
CLAIM = re.compile(
    rf"(?:(?:{COPULA}|\b(?:gets?|gives?(?: us)?|leaves(?: (?:her|him|them|us) with)?|results in"
    r"|obtain|yields?|becomes?|(?:total|answer) of|(?:gives|leaves|has|get) an? (?:[a-z]+ ){1,2}of"
    rf"|ha(?:s|ve)(?= {MARK}(?: [a-z]+)? left)"
    r"|(?:simplif\w+|evaluates|reduces|comes|amounts|sums?|up|out|total) to)\b):?"
    rf"|[=≈:]){ADVERBS}({MARK})"
)
_PREPOSITION = (
    r"in|for|after|before|over|of|per|at|on|than|from|by|to|into|during|within|among|between"
    r"|mod|modulo|least|most"
    r"|(?<!up )(?<!left )(?<!him )(?<!her )(?<!them )(?<!us )with|when|if"
)
_VALUES = rf"\**{MARK}(?:(?:,? and |, ){MARK}(?! [a-z]))*"
_DETERMINED = re.compile(
    rf"\b(?i:a|the|all|each|every|his|their|these|those|first|last|next|other|remaining) "
    rf"{_VALUES}|{MARK}-[a-z]"
)
_GOVERNED = re.compile(rf"\b(?:(?i:{_PREPOSITION})|her|[A-Z][A-Za-z]+(?<!So)(?<!Only)) {_VALUES}")
_SPOKEN_OF = re.compile(
    rf"\b(?:(?i:{_PREPOSITION}|where|which|such that|equations?|the [a-z]+(?<!that))"
    r"|satisf\w+|solves?|makes?) "
    rf"{_VALUES}|{MARK} (?:(?:has|holds|admits)\b|(?=is {MARK}))"
)
_COUNTS = re.compile(rf"{MARK}(?:(?: [a-z]+){{1,2}}(?:,| and|, and) {MARK}(?= [a-z]))+")
_SET_OFF = re.compile(
    rf"{CLAIM.pattern}"
    rf"|(?:[,;\n]|\b(?:and|or|well as|find|have|see|that|so|then|again|implies|means))[ *]*{MARK}"
)

_ASIDE = re.compile(
    r"\((?!or\b)[^()]*(?:[a-z]{2}|=)[^()]*\)"
    r"|^\W*(?:(?:So|Thus|Therefore|Hence|And|But),? )?(?i:since|because|if|when|as|given)\b[^,]*,"
    r"(?: which [^,]*,)?"
)
_CONSEQUENCE = re.compile(
    r"(?:[,;]| and) (?:and )?(?:so|thus|hence|therefore|then)\b|:[*\s]*\n"
    r"|[,;] (?:but(?! it (?:could|might|may)| [A-Z][a-z])|we (?=get|find|obtain|have)|leaving"
    r"|giving|making|bringing|resulting|meaning|that is"
    r"|which(?= (?:equals|simplifies|reduces|amounts|leaves|makes|yields|sums?|adds?)\b))\b"
    r"|(?<=[a-z]) (?:so(?! that | far)|meaning)\b| for(?= a total)"
    r"| which(?= (?:means|implies|gives)\b)"
    rf"|(?P<remark>,? which(?= (?:is|are|has|contains)\b(?:{ADVERBS}(?P<value>{MARK}))?))"
)
_SUBORDINATOR = re.compile(
    r"\b(?:find|see|get|have|know|conclude|shows|follows|means|implies|note|us|is|obtain|of|in)"
    r" that\b"
    r"|(?P<word>\b(?:(?:such|so|given|provided) that|(?:for|in|of|at|on|by|with) which|whose"
    r"|when(?:ever)?|where|if|since|because|once|until|whether|as (?:long|soon) as"
    r"|rather than|instead of|as (?:shown|required|expected)"
    r"|(?P<pronoun>which|who|(?<=\S )that(?!')))\b|(?:,| and) not\b)"
    rf"|{MARK}\** [a-z]+(?<!ed)(?<!have)(?<!want) (?P<purpose>to)(?= (?!get|obtain|find)[a-z])"
)
_LONG_SUBJECT = re.compile(rf"\W*(?:\w+,? )?[Tt]he (?:(?!{COPULA})[^=:])*")
_PREDICATE = re.compile(rf" (?:is|equals) {ADVERBS}{MARK}(?: [a-z]+)?\W*$")
_VERB = re.compile(rf"{COPULA}|{MARK}")
_RELATION = re.compile(r"[=<>≤≥]|\\[lg]e")
_EXISTS = re.compile(
    r"(?i)\bthere (?:(?:does|do|will|would|can|must)(?: ?n[o']t)? )?(?:is|are|was|were|be|exists?)"
    rf"(?:(?: [a-z]+ly)?{ADVERBS}(?:an? (?:\w+ of )?|at (?:least|most) )?(?P<value>{MARK}))?"
)
_COUNTED_SUBJECT = re.compile(
    rf"\W*?(?:(?i:so|thus|hence|therefore|only|exactly|just),? )*(?P<value>{MARK})\** [a-z]{{2}}"
)
_DESCRIBES = re.compile(rf"^of the(?:m|se)?\b|{MARK} [a-z]+ (?:long|old|tall|wide|high)\b")
_NEXT_STATEMENT = re.compile(
    rf",? (?:and|or|while) (?=there |the |{MARK}(?: [a-z]+){{1,2}}\W*$)|[;:]"
    r"|(?<=[a-z]), and (?=[a-z])"
)
_GOES_ON = re.compile(rf"\**(?:[ ,(]*(?:or|and|to|plus|minus|times|maybe|perhaps)\b|,)?[ *]*{MARK}")


def statement(sentence: str, mentions: Mentions, question: Question) -> str:
    """The clause that concludes, without the values that only qualify it."""
    clause = _without_subordinates(_concluding_clause(sentence, mentions), mentions)
    return _without_description(clause, mentions, question)


def _concluding_clause(sentence: str, mentions: Mentions) -> str:
    """The last clause that draws a consequence and has a value."""
    sentence = _ASIDE.sub(" ", sentence)
    for mark in marks_in(sentence)[1:]:
        if re.fullmatch(r"\([^()]*=[^()]*\)", mentions[mark].text):
            sentence = sentence.replace(mark, "")
    start = 0
    for joint in _CONSEQUENCE.finditer(sentence):
        head, tail = sentence[start : joint.start()], sentence[joint.end() :]
        if joint["remark"] and not (joint["value"] and mentions[joint["value"]].is_calculation):
            if not joint[0].startswith(","):
                continue
            # "It is 56, which is 7 times 8" only remarks on 56; "7 times 8, which is 56" concludes.
            claimed, is_list = CLAIM.findall(head), re.search(rf"{MARK}(?:,| and) {MARK}", head)
            if claimed and mentions[claimed[-1]].is_plain and not is_list:
                return head
        # With no comma, "so" often begins a purpose: so she has enough for 30 days.
        if claims(tail, mentions) if joint[0] == " so" else marks_in(tail):
            start = joint.end()
    return sentence[start:]


def _without_subordinates(clause: str, mentions: Mentions) -> str:
    """Without the subordinate clauses that follow a complete statement."""
    # "We find that" matches no group: it leads to the statement.
    words = [word for word in _SUBORDINATOR.finditer(clause) if word.lastgroup]
    if words and _LONG_SUBJECT.fullmatch(clause, 0, words[0].start()):
        end = _PREDICATE.search(clause, words[-1].end() + 1)
        if end and _has_main_verb(words[-1], clause, mentions):
            return end[0]
    for word in words:
        head, tail = clause[: word.start(word.lastgroup or 0)], clause[word.end() + 1 :]
        goes_on = _has_main_verb(word, clause, mentions) or any(
            value.is_calculation for value in mentions_in(tail, mentions)
        )
        # In "it peaks at 900 when the price is 30", the subordinate has no value but its own.
        is_whole = free_numbers(head, mentions) or (
            any(mentions[mark].is_plain for mark in set(marks_in(head)) - determined(head))
            and marks_in(tail) == CLAIM.findall(tail)
        )
        if claims(head, mentions) or (is_whole and not goes_on):
            return head
    return clause


def _has_main_verb(subordinator: re.Match[str], clause: str, mentions: Mentions) -> bool:
    """Whether a claim follows the subordinate's own verb: the n for which f(n) = 7 is 3."""
    tail = clause[subordinator.end() + 1 :]
    for word in _VERB.finditer(tail):
        value = mentions.get(word[0])
        if value is None or _RELATION.search(value.text) or value.is_plain:
            is_own = not (subordinator["pronoun"] and word.start())
            return CLAIM.search(tail, word.end() if is_own else 0) is not None
    return CLAIM.search(tail) is not None


def _without_description(clause: str, mentions: Mentions, question: Question) -> str:
    """Without the values that describe what is counted: there are 6 ways to get 4."""
    count = _EXISTS.search(clause) or _counted_subject(clause, mentions, question)
    if not count:
        return clause
    start = count.end("value") if count["value"] else count.end()
    other = _NEXT_STATEMENT.search(clause, start)
    end = other.start() if other else len(clause)
    description = clause[start:end]
    works_on = "=" in description or any(
        value.is_calculation for value in mentions_in(description, mentions)
    )
    if works_on or (count["value"] and _GOES_ON.match(clause, start)):
        return clause
    return clause[:start] + re.sub(MARK, "it", description) + clause[end:]


def _counted_subject(clause: str, mentions: Mentions, question: Question) -> re.Match[str] | None:
    """The 3 of "3 integers give h(n) = 7", and not that of "3 pens are $6"."""
    subject = _COUNTED_SUBJECT.match(clause)
    if not subject:
        return None
    value, rest = mentions[subject["value"]], clause[subject.end("value") + 1 :]
    is_count = (value.is_plain or value.is_spelt) and (
        value.text in ("none", "0", r"\infty")
        or any(later.is_equation for later in mentions_in(rest, mentions))
        or _DESCRIBES.search(rest)
        or question.counts(rest.partition(" ")[0], value.number)
    )
    return subject if is_count else None


def claims(clause: str, mentions: Mentions) -> list[str]:
    """The values that a verb or an equals sign asserts, or that are the whole clause."""
    asserted = {*CLAIM.findall(clause), clause.strip(" \n*.,")}
    # One verb may serve several: there are 9 boys and 4 girls.
    for run in _COUNTS.finditer(clause):
        asserted.update(marks_in(run[0]) if run[0][0] in asserted else ())
    conditions = _conditions(clause, mentions)
    return [
        mark
        for mark in marks_in(clause)
        if mentions[mark].is_calculation
        or (mark not in conditions if mentions[mark].is_equation else mark in asserted)
    ]


def free_numbers(clause: str, mentions: Mentions) -> list[str]:
    """Those that qualify no other word, as the 3 of "in 3 days" and of "the 3 boys" does."""
    bound = determined(clause) | _marks(_GOVERNED, clause)
    bound |= _conditions(clause, mentions)
    marks = [mark for mark in marks_in(clause) if mark not in bound]
    return [mark for mark in marks if mentions[mark].is_number and not mentions[mark].is_ordinal]


def determined(clause: str) -> set[str]:
    """The values that are spoken of as known: "the 3 boys", "a 3-digit number"."""
    return _marks(_DETERMINED, clause)


def _conditions(clause: str, mentions: Mentions) -> set[str]:
    """Equations that are only spoken of. After a number, all are that no verb or comma sets off."""
    marks = marks_in(clause)
    if not any(mentions[mark].is_equation for mark in marks):
        return set()
    conditions, set_off = _marks(_SPOKEN_OF, clause), _marks(_SET_OFF, clause)
    for earlier, mark in enumerate(marks):
        follows_number = any(mentions[each].is_number for each in marks[:earlier])
        in_run = (
            earlier
            and marks[earlier - 1] in conditions
            and re.search(rf"{MARK},?(?: and)? {mark}", clause)
        )
        if follows_number and (in_run or mark not in set_off):
            conditions.add(mark)
    return {mark for mark in conditions if mentions[mark].is_equation}


def _marks(pattern: re.Pattern[str], clause: str) -> set[str]:
    return {mark for match in pattern.finditer(clause) for mark in marks_in(match[0])}
