"""Finds the answer of a response that has no box, and where a response takes one back."""

import re

from passk_eval.grading.math.boxes import has_box
from passk_eval.grading.math.prose.mentions import MARK, Mentions, marks_in, mask, mentions_in
from passk_eval.grading.math.prose.question import Question, numbers_in, topics
from passk_eval.grading.math.prose.sentences import (
    CONCLUDES,
    asserted_value,
    closing_sentence,
    leading_value,
    without_operands,
)

# In characters. Fixed windows keep the work the same for a response of any length.
_SENTENCE_WINDOW = 1000
_STATEMENT_WINDOW = 4000
_LONGEST_AFTERWORD = 250

_CUES = ("nswer", "A:", "####", "NSWER", "_of_box", "答案")
_STATEMENT = re.compile(
    r"[Aa]nswer(?:(?: to [^.\n]{1,60}?)?\** (?:is|would be|will be|should be|must be)\b"
    r"|\**[ \t]*(?:[:：=]|(?=\n)))|ANSWER\**:|<\|begin_of_box\|>|答案[是为：:]"
    r"|\n(?:####(?= *-?\$?[\d.,/]+ *(?:\n|$)|(?!#)[^\n]{1,40}\s*\Z)|A:)|####(?<![\n#]####)(?!#)"
)
_NOT_ASSERTED = re.compile(
    r"(?i)\b(?:if|whether|suppose|assum\w+|maybe|perhaps|possibly|might|guess|doubt|expect|claims?"
    r"|unless|wrong|incorrect|not|no|says?|check|verify|each|per|tempting|naive|unknown|false"
    r"|unclear)\b|n't\b"
)
_DOUBT = re.compile(
    r"(?i)\b(?:wait|hmm+|but|however|actually|alternatively|let me(?! know)|let's|check|verify"
    r"|maybe|hold on|mistake)\b|="
)
_CLOSING_LEAD = re.compile(
    r"(?i)(?:\W|\b(?:and|so|thus|therefore|hence|then|finally|the|our|my|final|correct)\b"
    r"|\bwe (?:see|find|conclude|get) that\b)*"
)
_CONDITION = re.compile(r"\b(?:if|when|for|unless|provided|assuming|case)\b")
_SENTENCE_END = re.compile(
    r"(?<=[.!?。])(?<!\b[MD]r\.)(?<!\bM[rs]s\.)(?<!\bMs\.)[*\"]*(?:\s+(?=[^a-z\s])|\s*\n)"
    r"|(?<![:\s*])(?<!\bis)[ *]*\n\s*"
)
_SIGN_OFF = re.compile(
    r"(?i)\b(?:let me know|hope|feel free|happy to|thank|any (?:other|more|further))"
    r"|^\W*(?:done|yes|q\.?e\.?d)?\W*$|^\W*(?:this|that)(?:'s| is) (?:the|our|my) (?:final )?answer"
)
_PLAN = re.compile(
    r"[Ww]e (?:now |still |will )?(?:need|have|want|are asked) to (?:find|check|solve|compute"
    r"|calculate|consider|determine)"
)
_UNDECIDED = re.compile(
    r"(?i)\b(?:cannot|can't|unable|impossible to|not (?:sure|enough|possible)"
    r"|do(?:n't| not) (?:know|have (?:the|enough|access)|think)|is missing"
    r"|unknown, (?:al)?though|(?:problem|question) (?:says|states|mentions)"
    r"|too (?:hard|difficult|complex)|won't (?:answer|solve)|(?:it|answer) could be|remains to"
    r"|(?:we|this|that) (?:can |must )?(?:rules? out|rejects?|eliminates?|discards?)"
    r"|answer (?:has|ends|begins|starts|contains|depends)"
    r"|please|contradict\w+|is impossible|no (?:real )?solutions?|extraneous|invalid"
    r"|insufficient|maybe|perhaps|possibly|might|guess|suppose|assume|unclear|try|whether|sorry"
    rf"|{_PLAN.pattern})\b"
    r"|[?:][\s*]*$"
)
_INSTRUCTION = re.compile(
    r"(?i)\A\W*(?:let|next|(?:now|then),? (?:we|let)|given that(?![^,]*,)|first|find|compute"
    r"|calculate|solve|determine|consider|what|how|express|give|round|put|write|substitute"
    r"|multiply|divide|add|subtract|check|note|remember|see"
    r"|we (?:start|begin|set|are given))\b(?!.*(?:, so | to (?:get|obtain|find that) ))"
)
_BEGINS = re.compile(r"(?i)\W*(?:first|let(?!'s| us)|consider|given|check|we (?:start|begin))\b")
_HEADING = re.compile(rf"(?s)(?:.*:|\W*\*\*[^*]+\*\*)(?=.*{MARK})\**")
_REMARK = re.compile(
    r"(?i)\W*(?:(?:to|we(?: can| may)?|let's|let me|as a|quick|sanity|double)[ -])*"
    r"(?:not(?:e|ice)|check\w*|verif\w+|confirm\w*|indeed"
    r"|this (?:matches|confirms|checks|satisfies))\b"
)
_OBJECTION = re.compile(
    r"(?i)\b(?:but|however|not|no|fails?|wrong|instead|should|still|so|thus|hence|therefore|next"
    r"|actually|whether|if)\b|n't|≠|\\neq?\b"
)
_WORD_ANSWER = re.compile(
    r"\*\*([^\W\d]+)\.?\*\*(?!:)|\b(?:is|be|are) (?:an? )?([^\W\d]+)[.!]?[\s*]*$"
    r"|\bfac(?:es|ing) ([^\W\d]+)(?:[.!]?[\s*]*$| when| after)"
    r"|(?:^|[,:*]\s+)(?!The|He\b|She\b|It\b)([A-Z][a-z]+)(?: from \w+)?(?: would| will)? [a-z]+ "
    r"the (?:most|least|\w+est)\b"
)
_RELATIVE = re.compile(
    rf"[\s*]*{MARK}(?: (?:(?:more|less|fewer) than|times) the\b| and/or"
    rf"|,? (?:if|unless)\b.*(?:{MARK}|\bwere\b))"
)

_COMMANDS = ("Find", "Compute", "Calculate", "Determine", "Solve", "Evaluate", "Simplify")
_ASKED = re.compile(
    r"\n(?:(?:[A-Z]|\d+ [a-z])[^\n?]{8,400}+\?"
    rf"|\n(?:[A-Z][^\n]{{5,400}}\. )?(?:{'|'.join(_COMMANDS)}) "
    r"[^\n:]{1,200}\.(?=\n))"
)
_ASKED_IN_LINE = re.compile(
    r"(?:(?:So|Thus|Therefore|Hence|answer is)\b[^\n?]{1,120}?\.|boxed\{[^\n{}]+\}[$.]*)"
    r"( [A-Z][^\n?=]{8,300}+\?)"
)
_CONCLUDED = re.compile(r"(?:\A|\n|\. )(?:So|Thus|Therefore|Hence)\b(?:(?!\. )[^\n])*\Z")
_STORY = re.compile(r"(?!.*\b(?:Wait|But|Hmm+|Let|answer|about)\b)[^=]*\d[^=]*\.\s[^=]*\?")
_OWN_VOICE = re.compile(
    r"\b(?:I|[Ww]e|me|us|Wait|But|Hmm+|So|Now|Next|Then|Step|Why|Or|answer|this)\b"
    r"|^\s*(?:Is|Does|Did|(?:What|How) (?:if|about))\b"
)
_MOST_QUESTIONS = 5

_THAT = r"(?:that|this|which|it)(?: answer| result| value| count)?"
_BUT = r"(?:hmm+|wait|no|but|however|actually|hold on)[,.!]*"
_HARMLESS = (
    r"(?:matter|change|affect|alter|need|necess|require|count|surpris|an? (?:problem|issue))"
)
_CALLED_WRONG = (
    rf"{_THAT}(?:'s| is| was) (?:wrong|incorrect|not (?:(?:the )?(?:right|correct)|it\b)|a mistake)"
    r"|(?:that|this) can(?:no|')t be right"
    rf"|(?P<vague>{_BUT} {_THAT}(?: (?:does|did|is|can)(?: not|n't)|'s not))(?! {_HARMLESS})"
    rf"|{_BUT} {_THAT} (?:fails|overlooks|ignores|misses|forgets|(?:over|double[- ])counts)"
)
_ADMITTED = (
    r"(?<!if )(?<!whether )(?<!in case )I (?:made an? (?:mistake|error)|was wrong|retract|withdraw"
    r"|take (?:it|that) back|(?:mis|over|under|double[- ])counted|mis(?:read|calculated|understood)"
    r"|overlooked|missed|left out|dropped(?! the unit)|meant|forgot(?! to (?:mention|box|say)))"
)
_REPLACED = (
    r"(?:scratch|ignore|disregard) (?:that|this)(?: answer|(?! \w))|no,? wait|correction:|oops\b"
    r"|(?:wait|hmm+),? no\b|(?:actually|sorry),? (?:it|the \w+) (?:is|should)"
    r"|(?:but|so) the (?=(?:correct|true|right|real) (?:value|count|total) is)"
    r"|(?<=[\d$}]), but it(?:'s| is)(?= (?:really |actually )?\$?-?\d)"
)
_RETRACTION = re.compile(rf"(?i)(?:\b|(?=, but))(?:{_CALLED_WRONG}|{_ADMITTED}|{_REPLACED})")

SECOND_THOUGHT = re.compile(
    r"\b(?:Wait|Actually|Hmm+|Hold on|On (?:second thought|reflection)|[Rr]e(?:count|check|comput))"
)


def unboxed_answer(text: str, *, cut_off: bool, question: Question) -> str | None:
    """A closing statement such as "the answer is 12"; else what the last sentence asserts."""
    text = "\n" + text[-_STATEMENT_WINDOW:].rstrip(" ")
    has_cue = any(cue in text for cue in _CUES)
    for statement in reversed(list(_STATEMENT.finditer(text))[-4:] if has_cue else ()):
        before, cue, rest = text[: statement.start()], statement[0], text[statement.end() :]
        clause = re.split(r"[.!?\n,;:]", before[-80:])[-1]
        if cue[0] in "Aa" and _NOT_ASSERTED.search(clause):
            if len(rest) < 40 and "\n" not in rest.strip():
                return None  # The response ends on "I doubt that the answer is 12".
            continue
        if cut_off and not _closes(before, clause, cue, rest):
            return None
        withdrawn = after_retraction(rest)
        if withdrawn:
            text = rest[withdrawn:]
            break
        later = None if cut_off else _later_conclusion(cue, rest, question)
        if later:
            return later
        names_value, answer = _stated_value(before, cue, rest, cut_off, question)
        if names_value:
            return answer
    return None if cut_off else _last_sentence_value(text, question)


def enclosed_answer(text: str, question: Question) -> str | None:
    """The answer of a text that is given as the answer. Working in it is judged by its end."""
    if _STATEMENT.search("\n" + text[-_STATEMENT_WINDOW:]):
        return unboxed_answer(text, cut_off=False, question=question)
    masked, mentions = mask(text[-_SENTENCE_WINDOW:])
    first, *later = _SENTENCE_END.split(masked, maxsplit=1)
    if later or len(mentions) > 1:
        answer = _last_sentence_value(text, question, is_answer=True)
        if answer or (later and len(first.split()) > 2) or _is_undecided(masked, question):
            return answer
    answer = unboxed_answer(f"Answer: {text}", cut_off=False, question=question)
    if answer is None and not mentions:
        return _last_sentence_value(text, question, is_answer=True)
    return answer


def invented_question(text: str, question: Question) -> int | None:
    """Where a response that has concluded in prose goes on to a problem of its own making.

    A question that is a step of the solution speaks of the problem's things and numbers.
    """
    if "?" not in text and ("boxed" in text or not any(word in text for word in _COMMANDS)):
        return None
    spans = [each.span() for each in _ASKED.finditer(text, 0, _STATEMENT_WINDOW)]
    if question.problem and "?" in text[:_STATEMENT_WINDOW]:
        spans += [each.span(1) for each in _ASKED_IN_LINE.finditer(text, 0, _STATEMENT_WINDOW)]
    for start, end in sorted(spans)[:_MOST_QUESTIONS]:
        if not numbers_in(text[start:end]):  # Its story may stand on the lines above.
            paragraph = text.rfind("\n\n", max(0, start - _LONGEST_AFTERWORD), start + 1)
            start = start if paragraph < 0 else paragraph
        before = text[:start]
        is_invented = _is_invented(text[start:end], before, has_box(text), question)
        if is_invented and (
            has_box(before) or unboxed_answer(before, cut_off=False, question=question)
        ):
            return start
    return None


def _is_invented(line: str, before: str, is_boxed: bool, question: Question) -> bool:
    """`is_boxed` is whether the response has a box anywhere, which only plain signs overrule."""
    numbers = numbers_in(line)
    new_numbers = numbers - question.numbers - numbers_in(before)
    # A problem of its own brings its own givens, and then asks.
    is_story = bool(question.problem and len(new_numbers) > 1 and _STORY.fullmatch(line.strip()))
    if is_story and not is_boxed:
        return True
    if not ("?" in line or numbers) or _OWN_VOICE.search(line):
        return False
    if has_box(before):
        return is_story
    known, words = f"{question.text}\n{before}".lower(), topics(line) - {"solve"}
    shared = [word for word in words if word in known]
    is_foreign = len(words) > 1 and not shared and "?" in line
    if is_boxed:
        return is_foreign and len(words) > 2 and bool(new_numbers)
    is_asked = bool(question.problem) and "?" in line
    if is_asked and new_numbers and _CONCLUDED.search(before[-_LONGEST_AFTERWORD:].rstrip()):
        return True
    if 2 * len(new_numbers) <= len(numbers):
        return is_foreign
    if is_asked:
        return 2 * len(shared) <= len(words) or len(numbers) > 1
    return not shared


def _closes(before: str, clause: str, cue: str, rest: str) -> bool:
    """Whether a statement in a cut-off response was its conclusion, and not a step on the way."""
    if cue[0] in "\n#":
        return bool(before.strip()) and not _DOUBT.search(rest) and "\nB:" not in rest
    return not (
        _DOUBT.search(rest)
        or re.search(r" to (?!\w+ (?:question|problem))", cue)
        or (cue[0] in "Aa" and not _CLOSING_LEAD.fullmatch(clause))
        or _CONDITION.search(_SENTENCE_END.split(rest.strip(), maxsplit=1)[0])
    )


def _later_conclusion(cue: str, rest: str, question: Question) -> str | None:
    """The end of the text that follows a statement, if the solution went on."""
    sentence, *later = _SENTENCE_END.split(rest.strip(" \n*"), maxsplit=1)
    if not later:
        return None
    heads_solution = cue.endswith(":") and "=" in later[0] and len(sentence.split()) > 3
    if heads_solution or re.match(r"Actually|On second thought", later[0]):
        return _last_sentence_value(rest, question)
    went_on = len(rest) > _LONGEST_AFTERWORD or SECOND_THOUGHT.search(later[0])
    return _last_sentence_value(rest, question, only_conclusion=True) if went_on else None


def word_answer(text: str, question: Question) -> str | None:
    """The word that the last sentence stresses or ends on: "she faces **east**", "so f is odd"."""
    sentences = _SENTENCE_END.split(text[-_SENTENCE_WINDOW:].rstrip())
    last = next((each for each in reversed(sentences) if not _SIGN_OFF.search(each)), "")
    words = _WORD_ANSWER.findall(last)
    if (
        len(words) != 1
        or _is_undecided(last, question)
        or re.search(r"\b(?:not|or|if)\b|n't", last)
    ):
        return None
    return "".join(words[0])


def _stated_value(
    before: str, cue: str, rest: str, cut_off: bool, question: Question
) -> tuple[bool, str | None]:
    """Whether the statement names a value, and the value, unless it is denied or unfinished."""
    rest = re.sub(r"<\|end_of_box\|>", "\n\n", rest[:_SENTENCE_WINDOW])
    masked, mentions = mask(re.sub(r"^[\s:]*(?:\*+:?\s+)?", "", rest))
    sentence, *later = _SENTENCE_END.split(masked, maxsplit=1)
    if (cut_off and not later and not re.search(r"[a-z$)]\.$", rest)) or "?" in sentence[-3:]:
        return True, None
    if not re.search(MARK, sentence):
        words = re.fullmatch(r"[\s*]*([^\W\d]+(?:[ -][^\W\d]+){0,2})[\s*.!]*", sentence)
        if not words or re.search(r"\b(?:not|un(?:known|clear)|follows|below|correct)\b", words[1]):
            return False, None
        return True, words[1]
    if _RELATIVE.match(sentence) or (later and re.match(r"Or\b", later[0])):
        return True, None
    sentence = without_operands(sentence, mentions)
    is_heading = not cue.endswith(("is", "be"))
    answer = leading_value(sentence, mentions, question, is_heading=is_heading)
    if cut_off:
        # "Answer:" often heads the whole solution, whose first sentence concludes nothing.
        first = next(iter(mentions.values()))
        return True, None if is_heading and "=" in first.text else answer
    if answer is None and not _is_undecided(sentence, question):
        earlier = list(mask(before[-_LONGEST_AFTERWORD:])[1].values())
        is_whole = is_heading and not (later and marks_in(later[0]))
        answer = asserted_value(sentence, mentions, question, earlier, is_answer=is_whole)
    return True, answer


def _last_sentence_value(
    text: str, question: Question, *, only_conclusion: bool = False, is_answer: bool = False
) -> str | None:
    text = text.rstrip()
    if text.endswith("```"):
        return None
    # Cut at a break, so as not to begin inside a formula.
    start = text.rfind("\n\n", -_SENTENCE_WINDOW, -_LONGEST_AFTERWORD)
    if start >= 0:
        text = text[start:]
    elif len(text) > _SENTENCE_WINDOW:
        tail = text[-_SENTENCE_WINDOW:]
        text = tail.partition("\n\n")[2] or tail.partition("\n")[2] or tail.partition(". ")[2]
    masked, mentions = mask(text)
    sentences = _SENTENCE_END.split(masked)
    while sentences and _is_postscript(sentences, mentions):
        sentences.pop()
    if not sentences:
        return None
    last = closing_sentence(sentences, mentions, question)
    if last is None or (only_conclusion and not CONCLUDES.match(last)):
        return None
    last = without_operands(_without_plan(last, mentions), mentions)
    if _is_undecided(last, question) or _INSTRUCTION.match(last):
        return None
    first = min(marks_in(last), default="")
    earlier = [mention for mark, mention in mentions.items() if mark < first]
    return asserted_value(last, mentions, question, earlier, is_answer=is_answer)


def _is_undecided(sentence: str, question: Question) -> bool:
    if "guess" in question.text:  # Then it is what the problem is about.
        sentence = sentence.replace("guess", "")
    return _UNDECIDED.search(sentence) is not None


def _without_plan(sentence: str, mentions: Mentions) -> str:
    """Words that say what is to be done do not count against a sentence that goes on to do it."""
    values, heading = mentions_in(sentence, mentions), _HEADING.match(sentence)
    if heading and (_INSTRUCTION.match(heading[0]) or _PLAN.search(heading[0])):
        rest = sentence[heading.end() :]
        if len(rest.split()) > 1 or any(value.is_result for value in values):
            return rest
    if values and values[-1].is_calculation and not _BEGINS.match(sentence):
        return _INSTRUCTION.sub("", _PLAN.sub("", sentence))
    return sentence


def _is_postscript(sentences: list[str], mentions: Mentions) -> bool:
    """Whether the last is a pleasantry, a check in brackets, or a remark on a conclusion."""
    *before, last = sentences
    text = re.sub(MARK, lambda mark: mentions[mark[0]].text, last)
    if (text == last and _SIGN_OFF.search(last)) or re.fullmatch(r"\([^()]*=[^()]*\)", text):
        return True
    return bool(before and _REMARK.match(last) and not _OBJECTION.search(text))


def after_retraction(afterword: str) -> int | None:
    """Where the text that follows an answer has withdrawn it, if it does."""
    for retraction in _RETRACTION.finditer(afterword) if len(afterword) > 8 else ():
        # "The other root is 7, but this does not fit" speaks of the 7.
        sentence = re.split(r"[.\n]\s", afterword[: retraction.start()])[1:]
        if not (retraction["vague"] and sentence and re.search(r"\d", sentence[-1])):
            return retraction.end()
    return None
