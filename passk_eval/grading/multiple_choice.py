"""The multiple-choice grader: a response scores only if it commits to one option.

A guess is right one time in four, so a letter picked out of the reasoning would solve every
problem at large k. Only a box, a statement, or an option that opens or ends the reply counts.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from string import ascii_uppercase

from passk_eval.grading.final_part import split_final_part, tagged_answer, was_cut_off
from passk_eval.grading.grade import Attempt, Grade, Outcome
from passk_eval.grading.json_answer import json_answer
from passk_eval.grading.math.spelling import closing_brace

VERSION = 4

_WINDOW = 20_000
_LONGEST_ANSWER = 600

_BOX = re.compile(r"\\(?:boxed|fbox) *\{")
_STATEMENT = re.compile(
    r"(?i)(?=[abcfimrs答故#* ])(?:(?:\bans(?:wer)?(?: choice| option| letter)?"
    r"|\b(?:correct|right|best|final|my|selected|closest) "
    r"(?:option|choice|letter|statement|response|one))"
    r"(?: to (?:the|this) \w+| here|,? (?:therefore|then),?)?[*\"]{0,2}"
    r"(?: (?:is|(?:would|must|should|will) be)\b[*]{0,2}:?| ?(?:[:：=→⇒–—]|-+>?(?= ))|(?=\n)"
    r"|(?= \**\(?(?-i:[A-Z])\)?\**\.?\s*\Z))"
    r"|\bI(?:'ll|'d| will| would)? (?:choose|select|pick|go with)\b"
    r"|\bans\.|(?m:^)[ *#]{0,6}correct\**:|答案[是为]?[:：]?|故选|####(?= ?\(?[A-Z]\)?\s*\Z))"
)
_VERDICT_AFTER = re.compile(
    r"(?:(?:\b[Oo]ption|\b[Cc]hoice|\b[Ss]tatement|\b[Ss]o|Therefore|Thus|Hence|[Oo]nly),? |\A|\. )"
    r"[*(]{0,3}([A-Z])[*)]{0,3} is (?:the )?(?:(?:correct|right|best)(?: answer| option| choice"
    r"| one)?|answer)\**(?:,? (?:because|since|as) [^.]*)?\.?\s*\Z"
    r"|(?:\(|\b(?:corresponds? to|corresponding to|match(?:es|ing)"
    r"|(?:which|that|this|it) is|i\.e\.,?) )"
    r"\**(?:[Oo]ption|[Cc]hoice|answer) [*(]{0,3}([A-Z])[*)]{0,3}\.?\**\s*\Z"
    r"|\b(?:So|Thus|Hence|Therefore),? it(?:'s| is| must be) [*(]{0,3}([A-Z])[*)]{0,3}\.?\s*\Z"
)
_UNASSERTED = re.compile(
    r"(?i)\b(?:if|whether|unless|suppose|assum\w+|maybe|perhaps|might|not|wrong|incorrect|tempting"
    r"|example|format|e\.g)\b|n't|\b(?:second|next)[ -]\Z"
)
_DOUBT = re.compile(
    r"(?i)\b(?:wait|hmm+|actually|alternatively|hold on|reconsider|second thought)\b"
)
_SECOND_THOUGHT = re.compile(r"\b(?:[Ww]ait|Hmm+|Actually|Hold on|reconsider|second thought)\b")
_WITHDRAWAL = re.compile(
    r"(?i)\b(?:wait|actually),? no\b|\b(?:that|this)(?:'s| is) (?:wrong|incorrect|not right)"
    r"|\bI made an? (?:mistake|error)"
)
_CLAUSE_BREAK = re.compile(r"[.!?]\s|\n|[,;] (?:so|thus|hence|therefore)\b")
_ON_OPTIONS = re.compile(r"(?i:\b(?:none|not|neither|either|cannot)\b)|\A[\W_]*(?:[A-J][\W_]*)+\Z")
_REVISION = re.compile(
    rf"{_DOUBT.pattern}|\b(?:but|however|instead|rather|no|re(?:comp|calc)\w+)\b"
)
_LEAD_IN = re.compile(r"(?i)\A(?:the )?(?:final |correct )?answer(?: is)?:?")
_LISTED = re.compile(r"(?m)^[ \t*#-]{0,8}\(?([A-Z])[).:]")
_NEW_OPTIONS = re.compile(r"\n\n.*[^:*\s] *\n+\(?A[).] (.+)\n(?:\(?[B-J][).] .+\n)+\n?Answer:")
_REJECTION = re.compile(r"(?i)\b(?:incorrect|wrong|false)\b|[✗❌]|[-–—:] no\b")
_COUNTERFACTUAL = re.compile(r"\b(?:[Ii]f|unless)\b|\b(?:For|Had|Were|Otherwise)\b.*\bwould\b")
_JOINED = re.compile(r"(?i)(?:\W|\b(?:or|and|maybe|text|quad)\b){0,40}")

_USUAL_LETTERS = "ABCDEFGHIJ"

_MARKUP = re.compile(r"\\(?:text|math)[a-z]*|\\(?:left|right|displaystyle)|\\[()\[\]]|[*$`\"{}]")
_FILLER = re.compile(
    r"(?i)\A(?:(?:therefore|thus|clearly|indeed|option|choice|letter|statement)\b|[\s,:])+"
)
_LABEL = re.compile(
    r"[(\[]([A-Za-z])[)\]]|([A-Za-z])\)|([A-Za-z])\.?\Z"
    r"|([A-Z])(?=[.,:;。](?:\s|\Z)|,[A-Z]\b|/| [-–—(&]| (?:because|since|as|which|or|and"
    r"|rather|instead|not|but|while|whereas|(?:al)?though|unlike|over|here)\b)"
)
_OTHER_LABEL = re.compile(
    r"(?:^|\s)\(?([A-Z])\)|\b(?i:or|and|maybe|perhaps|possibly|also|option|be|is) \(?([A-Z])\b"
    r"|\A\s*[,;/&]\s*\(?([A-Za-z])\b(?! [a-z])|\b(?:or|and) \(?([a-z])\)?\.?\Z"
)
_RETRACTION = re.compile(r"(?i)\?|\b(?:is|was|would be) (?:wrong|incorrect|not (?:correct|right))")
# A clause of its own: a later sentence, a contrast, or one that has another option as its subject.
_REMARK = re.compile(
    r"(?:\A\. (?=[A-Z(])|;|\b(?:while|whereas|(?:al)?though|as)\b"
    r"|(?:,(?: and| but)?| but| [-–—]) (?=(?:[Oo]ption )?\(?[A-Z]\b)| \((?=[Oo]ption|[A-Z] ))"
    r"(?=.*\b(?:is|are|was|were|would|does|do|has|have|[a-z]{3,}s [a-z]+)\b).*"
)
_OFFERS = re.compile(
    r"(?i)\b(?:also|too|as well|equally|maybe|perhaps|possibl[ey]|could|might|may|either"
    r"|so is|is (?:correct|right|better))\b"
)
_REJECTS = re.compile(r"(?<=\w)\W+(?:wrong|incorrect|not|but)\b|n't")
_REPLACES = re.compile(r"\A\W*(?:[Oo]r|No|Sorry)\b|\b(?:[Ii]t|answer)(?:'s| is| \w+ be) \(?[A-Z]\b")
_DISMISSAL = re.compile(
    r"\b(?:not|rather than|instead of|as opposed to|unlike|over) (?:[Oo]ptions? )?\(?[A-Z]\b\)?"
    r"(?:(?:,| or| and|, or|, and) \(?[A-Z]\b\)?)*|(?:(?:[Oo]ptions? |and )?\(?\b[A-Z]\)?,? ){1,9}"
    r"(?:is|are) (?:wrong|incorrect|not)\b"
)


@dataclass(frozen=True)
class Choices:
    letters: str
    texts: Sequence[str]

    @classmethod
    def of(cls, attempt: Attempt) -> "Choices":
        choices = attempt.details.get("choices")
        texts = [_squeezed(str(c)) for c in choices] if isinstance(choices, list | tuple) else []
        return cls(ascii_uppercase[: len(texts)] or _USUAL_LETTERS, texts)

    def letter_of(self, text: str) -> str | None:
        """The one option that has exactly this text."""
        text = _squeezed(text)
        return self.letters[self.texts.index(text)] if self.texts.count(text) == 1 else None

    def read(self, answer: str) -> str | None:
        """The letter that this answer commits to; "" if it hedges, `None` if it names no option."""
        answer = _FILLER.sub("", plain(answer))
        label = _LABEL.match(answer)
        letter = label[label.lastindex or 0] if label else None
        named = self.letter_of(answer)
        if named and not (letter and letter in self.letters and len(answer.strip("().")) == 1):
            return named
        if answer[1:2] == " " and self.letter_of(answer[2:]) == answer[0]:
            return answer[0]
        if not (label and letter and letter.upper() in self.letters):
            return None
        letter, rest = letter.upper(), answer[label.end() :]
        described = self.letter_of(rest.lstrip(" .,:-–—"))
        if described:
            return letter if described == letter else ""
        clause = re.split(r"(?<=\w\w)\. |\b(?:because|since)\b", rest, maxsplit=1)[0]
        clause = _REMARK.sub(lambda m: _unless_remark(m[0], letter), clause)
        clause = _DISMISSAL.sub(lambda m: "?" if re.search(rf"\b{letter}\b", m[0]) else "", clause)
        others = {m[m.lastindex or 0].upper() for m in _OTHER_LABEL.finditer(clause)} - {letter}
        return "" if others & set(self.letters) or _RETRACTION.search(clause) else letter


@dataclass(frozen=True)
class _Selection:
    start: int
    end: int
    text: str
    letter: str | None
    boxed: bool = False


def grade(attempt: Attempt) -> Grade:
    options = Choices.of(attempt)
    truncated = was_cut_off(attempt.response, attempt.finish_reason)
    final, ran_on = split_final_part(attempt.response, truncated)
    text = final or ""
    answer = _before_another_question(text, options)
    answer = answer or _choice_of(text, options, truncated and not ran_on)
    if answer is None:
        return Grade(Outcome.UNANSWERED, truncated=truncated)
    if not answer.letter:
        return Grade(Outcome.UNREADABLE, answer.text.strip(), not answer.boxed, truncated)
    outcome = Outcome.CORRECT if answer.letter == options.read(attempt.gold) else Outcome.WRONG
    return Grade(outcome, answer.letter, not answer.boxed, truncated)


def check_gold(attempt: Attempt) -> str | None:
    options = Choices.of(attempt)
    if options.read(attempt.gold):
        return None
    return f"it is not one letter from A to {options.letters[-1]}, or the text of one option"


def _before_another_question(text: str, options: Choices) -> _Selection | None:
    """Options that the problem does not have, and "Answer:", are a question of the model's own."""
    listed = "\nAnswer:" in text and _NEW_OPTIONS.search(text, 0, _WINDOW)
    if not listed or options.letter_of(listed[1]) or _DOUBT.search(text, 0, listed.end()):
        return None
    answer = _choice_of(text[: listed.start()], options, False)
    return answer if answer and answer.letter else None


def _choice_of(text: str, options: Choices, cut_off: bool) -> _Selection | None:
    tagged = tagged_answer(text)
    if tagged:
        # The tags hold a response of their own, whose choice is as good as boxed.
        inside = _reply_choice(tagged.text, options, cut_off and not tagged.closed)
        chosen = tagged.text
        if inside and inside.letter is not None:
            chosen = inside.letter or "neither"
        if tagged.closed or inside:
            text = rf"{text[: tagged.start]}\boxed{{{chosen}}}{text[tagged.end :]}"
    return _reply_choice(text, options, cut_off)


def _reply_choice(text: str, options: Choices, cut_off: bool) -> _Selection | None:
    field = json_answer(text)
    if field:
        text = f"Answer: {field.text}\n\n{text[field.end :]}"
    return _final_answer(text[-_WINDOW:].rstrip(" "), options, cut_off)


def _final_answer(text: str, options: Choices, cut_off: bool) -> _Selection | None:
    boxes = list(_boxes(text, options))
    # A box may hold a formula or the value that was worked out, and then it chooses nothing.
    answers = [box for box in boxes if box.letter is not None or _ON_OPTIONS.search(box.text)]
    after = answers[-1].end if answers else 0
    stated = list(_statements(text, after, options, cut_off))
    # What the answer would be in another case is a remark on the one that was given.
    remarks = [each for each in stated if _is_counterfactual(text, each)]
    if remarks:
        given = answers[-1] if answers else _opening_option(text, options, cut_off) or stated[0]
        if not _DOUBT.search(text, given.start):
            stated = [each for each in stated if each is given or each not in remarks]
    if answers and stated and answers[-1].letter == stated[-1].letter:
        answers = [replace(stated[-1], boxed=True)]
    elif stated:
        answers = stated
    if not answers:
        return _unstated_option(text, options, cut_off) or (boxes[-1] if boxes else None)
    last = answers[-1]
    # Reasoning is full of answers that are tried and dropped.
    since = last.end if last.boxed else last.start
    if _WITHDRAWAL.search(text, since) or (not last.boxed and _DOUBT.search(text, since)):
        return _bare_option(text, options) if not cut_off else None
    if boxes and boxes[-1].letter is None and _REVISION.search(text, last.start, boxes[-1].start):
        return boxes[-1]
    for earlier in reversed(answers[:-1]):
        if not _JOINED.fullmatch(text, earlier.end, last.start):
            break
        if earlier.letter != last.letter:
            return _Selection(
                earlier.start, last.end, f"{earlier.text}, {last.text}", "", last.boxed
            )
        last = replace(last, start=earlier.start)
    return last


def _is_counterfactual(text: str, statement: _Selection) -> bool:
    lead_in = text[max(0, statement.start - 200) : statement.start].rpartition("\n")[2]
    lead_in = _CLAUSE_BREAK.split(lead_in)[-1]
    sentence = lead_in + text[statement.start : statement.end].partition(". ")[0]
    return _COUNTERFACTUAL.search(sentence) is not None


def _boxes(text: str, options: Choices) -> Iterator[_Selection]:
    for box in _BOX.finditer(text):
        end = closing_brace(text, box.end(), box.end() + _LONGEST_ANSWER)
        if end is None:
            continue
        inside = text[box.end() : end]
        if plain(inside) and not _BOX.search(inside):
            letter = options.read(_LEAD_IN.sub("", plain(inside)))
            after = plain(text[end + 1 : end + 41].partition("\n")[0])
            if letter and re.match(r",? ?(?:or|and|/)\b|/", after):
                letter = options.read(f"({letter}) {after}")
            yield _Selection(box.start(), end + 1, inside, letter, boxed=True)


def _statements(text: str, start: int, options: Choices, cut_off: bool) -> Iterator[_Selection]:
    chosen = None
    for statement in _STATEMENT.finditer(text, start):
        lead_in = _CLAUSE_BREAK.split(text[max(0, statement.start() - 200) : statement.start()])
        following = text[statement.end() : statement.end() + _LONGEST_ANSWER].lstrip(" \n*$:")
        line, newline, below = following.removeprefix("\\[").lstrip().partition("\n")
        if _UNASSERTED.search(lead_in[-1]) or (cut_off and not newline and ". " not in line):
            continue
        letter = options.read(line)
        if chosen and line.startswith("not ") and options.read(line[4:]) not in (None, "", chosen):
            continue  # It rules out another option.
        if letter and _LISTED.match(line) and _LISTED.match(below.lstrip()):
            letter = ""  # It goes on to list the options.
        if letter is not None or re.match(r"(?i)not\b|n?either\b|none\b", plain(line)):
            chosen, end = letter, text.find(line, statement.end()) + len(line)
            yield _Selection(statement.start(), end, line, letter)


def _unstated_option(text: str, options: Choices, cut_off: bool) -> _Selection | None:
    """The option with which a reply begins or ends. If these differ, it must have thought again."""
    opening = _opening_option(text, options, cut_off)
    closing = None if cut_off else _bare_option(text, options)
    if opening is None or _WITHDRAWAL.search(text) or _SECOND_THOUGHT.search(text):
        return closing
    if closing and closing.letter != opening.letter and not _LISTED.match(closing.text):
        return None
    return opening


def _opening_option(text: str, options: Choices, cut_off: bool) -> _Selection | None:
    """A reply that begins with an option has chosen it, unless it is going through them all."""
    line, _, rest = text.strip().lstrip("# ").partition("\n")
    letter = len(line) <= _LONGEST_ANSWER and options.read(line)
    remark = plain(line).lstrip("(")[1:].strip(" ).:-–—")
    if not letter or (cut_off and not rest and not remark):
        return None
    is_option_alone = not remark or letter in (options.letter_of(remark), options.letter_of(line))
    # "A:" may as well name the speaker.
    if not is_option_alone and (line.startswith("A:") or _REJECTION.search(remark)):
        return None
    following = rest.strip().partition("\n")[0]
    if options.read(following[:_LONGEST_ANSWER]) not in (None, letter) and len(following) < 4:
        return None
    listed = _LISTED.search(rest)
    if remark and listed:
        between = rest[: listed.start()].strip(" \n*")
        if not between or (ord(listed[1]) == ord(letter) + 1 and not between.endswith(":")):
            return None
    return _Selection(0, len(line), line, letter)


def _bare_option(text: str, options: Choices) -> _Selection | None:
    """A response that is only an option, or ends on one without having gone through the others."""
    before, _, line = text.strip().rpartition("\n")
    verdict = _VERDICT_AFTER.search(line[-200:])
    if verdict:
        sentence = re.split(r"[.!?]\s", line[-200:][: verdict.start()])[-1]
        if _UNASSERTED.search(sentence) or len(re.findall(r"is (?:also )?correct", text)) > 1:
            return None
        line = verdict[verdict.lastindex or 0]
    elif _LISTED.search(before) or len(line) > _LONGEST_ANSWER:
        return None
    letter = options.read(line)
    return _Selection(0, 0, line, letter) if letter else None


def _unless_remark(clause: str, letter: str) -> str:
    """Nothing, if the clause only speaks of other options. One that offers another is a hedge."""
    if "?" in clause or re.search(rf"\b{letter}\b\)? (?:is|was)", clause):
        return clause
    if _COUNTERFACTUAL.search(clause):
        return ""
    if _REPLACES.search(clause) or (_OFFERS.search(clause) and not _REJECTS.search(clause)):
        return re.sub(r"\b(?=[B-Z]\b|A(?! [a-z])|A (?:is|could|might|may))", "or ", clause)
    return ""


def plain(text: str) -> str:
    """Without LaTeX and Markdown."""
    return " ".join(re.sub(r"\\[ ,;:]|~", " ", _MARKUP.sub("", text)).split())


def _squeezed(text: str) -> str:
    """For comparing option texts. Case is kept, as it tells mV from MV."""
    return plain(text).replace(" ", "").removesuffix(".")
