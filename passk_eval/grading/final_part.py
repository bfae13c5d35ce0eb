"""The part of a response in which its final answer can stand, and whether it was cut off."""

import re
from itertools import islice
from typing import NamedTuple

from passk_eval.finishes import plain_finish
from passk_eval.grading.json_answer import leading_object_end
from passk_eval.markers import CLOSES_REASONING, OPENS_REASONING

_END_OF_TURN = re.compile(
    r"<[|｜](?i:eo[mst](?:_id|_token)?|(?:im|turn|role|assistant)_end|return|user"
    r"|end[_▁]?of[_▁]?(?:text|turn|sentence|sequence|message|response)(?:_token)?)[|｜]>"
    r"|<\|(?:im_start|start_header_id)\|>(?!assistant)|<\|start\|>user|<\|turn>user|<turn\|>"
    r"|</s>|<end_of_turn>|<(?:seed:)?eos>"
)
# Any special token that a response ends on has ended it. Elsewhere, <EOS> may be a program's text.
_LAST_TOKENS = re.compile(
    r"(?:(?:<[|｜](?!end_of_box)[\w▁]+[|｜]>|\[\|\w+\|\]|<(?i:eo[st]|pad|file_sep|end(?:_of_\w+)?)>|\[EOS\])\s*)+\Z"
)
_STRAY_CLOSER = re.compile(
    r"(?:</(?!(?i:(?:final_?)?answer)>)[\w-]+>|\[/\w+\]|\\end\{document\}|\"\"\")\Z"
)
_MOST_CLOSERS = 8
# Other tools store gpt-oss's text without its markers, which leaves "analysis…assistantfinal…".
_GLUED = r"(?=[^\s:,.;_=])"
_OPENER = (
    rf"(?i:{'|'.join(map(re.escape, OPENS_REASONING))})"
    r"|(?:<\|channel\|> ?|assistant)(?:analysis|commentary)"
    rf"|\A\s*(?:analysis{_GLUED}|(?:analysis|commentary) to=)"
)
_CLOSER = (
    rf"(?i:{'|'.join(map(re.escape, CLOSES_REASONING))})"
    r"|(?:<\|channel\|> ?|\A\s*)final(?: ?(?:<\|constrain\|>)? ?\w{0,12} ?<\|message\|>)"
    rf"|<\|channel\|>final|assistantfinal(?: ?json(?=[{{\[]))?|\A\s*final(?![a-z]){_GLUED}"
)
_REASONING_TAG = re.compile(rf"(?P<closer>{_CLOSER})|{_OPENER}")
# Each is sought only where its cue is, which is fast. <<Thought>> is a title, as in IFEval.
_TAG_STARTS = {
    "<": re.compile(r"<[/|｜a-zA-Z](?<!<<[a-zA-Z])"),
    "THINK": re.compile(r"\[/?THINK"),
    "◁": re.compile("◁"),
    "assistant": re.compile("assistant"),
}
_CHANNEL_NAMES = ("analysis", "commentary", "final")
_AROUND_REPLY = re.compile(
    r"<\|(?:START_RESPONSE|begin_of_solution)\|>\s*"
    r"|(?:<\|(?:end|start)\|>|\s*<\|(?:END_RESPONSE|end_of_solution)\|>).*",
    re.DOTALL,
)

_ANSWER_TAG = re.compile(r"(?i)<(/?)(?:final_?)?answer>")
_UNFILLED = re.compile(r"(?i)(?:[\W_]|and|your|the|final|answer|goes|here)*")
_BETWEEN_CANDIDATES = re.compile(r"\W*(?:(?:or|and)\W+)?")
_MOST_TAGS = 40
# At the start of a line, a number with words after it is a Markdown heading.
_HASHED_ANSWER = re.compile(
    r"#### ?-?\\?\$?\d[\d,./]*%?"
    r"(?:(?= *(?:\n|#))|(?P<in_line>(?= [A-Z][a-z ])|(?: [a-z]+)(?=\.?\n)))"
)
# How a text begins that is still about the answer before it.
_GOES_ON = re.compile(
    r"[^\w<\\]*(?:\Z|<(?:final_?)?answer>|\\[a-z\[]|(?i:wait|hmm+|but|however|actually|oops|sorry|no|not|or"
    r"|and|maybe|perhaps|alternatively|so|then|thus|therefore|hence|finally|hold|scratch|ignore"
    r"|on (?:second|reflection)|correct\w*|re(?:check|count|comput|calc)\w*"
    r"|(?:did|have|should|am|is|was) (?:I|we|that|this)|(?:the )?(?:final |correct )?answer)\b"
    # These may as well begin a question.
    r"|(?!(?:Which|[^\n]*\d)[^\n]*\?)"
    r"(?:\\|(?:(?i:let|this|that|which|it)|[^.?\n]*\b(?:I|[Ww]e|me))\b))"
)

_TURN_CUES = ("Human:", "ser:", "SER:", "You are a", "\nuser\n", "[INST]", "<problem>")
_NEXT_TURN = re.compile(
    r"[\n.$}][ #*]{0,4}(?:Human|User|USER):|[\n.]You are an? (?:AI|helpful) "
    r"|\n(?:user\n|\[INST\]|<problem>)"
)
_QUESTION_HEADING = re.compile(
    r"\n[ \t#*\[]{0,8}(?:\\textbf\{)?(?:(?i:new|next|another|similar|follow-up|practice|bonus) )?"
    r"(?:(?i:question|problem|exercise)|Q|Example|Instruction|问题)"
    r"(?: ?#?\d{1,4}(?: \([^()\n]{1,30}\))?[*\]]{0,2}(?:[:.)\n]| [-–—] )|[*]{0,2}[:：\]\n])"
)
_UNHEADED_QUESTION = re.compile(
    r"\n[ \t#*]{0,8}(?:Solution|Task|Input|Prompt)[*]{0,2}[:\n]"
    r"|\n(?=[^\n])(?![^\n]{0,400}\b(?:I|[Ww]e|[Ww]ait|[Bb]ut|Hmm|me|answer\?))"
    r"(?:(?:(?<=\n\n)|[^\n]{5,400}\. )(?:Find|Compute|Calculate|Determine|Solve|Evaluate|Simplify) "
    r"[^\n]{1,400}[.?$][ \t]*\n"
    r"|(?:[^\n]{0,400}[.,] )?(?:[Ww]hat is|Which|[Hh]ow (?:many|much|long|far|old))[^\n?]{3,200}\?)"
)
_QUESTION_IN_LINE = re.compile(
    r"[.}$] ?(?:Question|Problem|Q)(?: \d+)?:"
    r"|[.\n] ?(?:Here(?:'s| is)|Now,? (?:try|for|consider)|Try|Let's (?:try|solve|do)) "
    r"(?:another|a (?:new|similar|different|related)|the next) (?:problem|question|exercise|one)"
    r"|[.\n] ?(?:(?:Now,? try|Try) this(?: one| problem)?:|Another (?:example|problem):"
    r"|(?:Now,? s|S)olve the following)"
)
_ANSWERED = re.compile(r"boxed ?\{[^}]|[Aa]nswer(?: is|:)|#### ?-?\d")
_FIRST_ANSWER = re.compile(
    r"(?:boxed|fbox) ?\{[^}]|#### -?[\d,.]+\n|</answer>"
    r"|(?:The|(?:So|Thus|Therefore|Hence),? the)(?: final)? answer is (?!not)[^\n]{1,40}(?:\n|Q)"
)
_ANSWER_CUES = ("boxed", "fbox", "nswer is ", "#### ", "</answer>")
_PART = re.compile(r"\W*(?:First|Step|Part|Case)\b")
_STATES_RESULT = re.compile(r"\b(?:total|result|sum) is \$?\d+\$?\.$")
_PREAMBLE = re.compile(
    r":\**$|^\s*(?:[-*•#]|\d+\. )|\b(?:[Ll]et(?:'s| us| me)|restate|[Gg]iven|step by step|Sure)\b"
)
_MOST_RESTATEMENTS = 3
_RUN_ON_WINDOW = 50_000
"""Characters after the first answer in which a question without a heading is looked for."""

_BROKEN_OFF = ("abort", "content_filter", "error")
_CLOSING_MARK = re.compile(
    r"(?:[.!?。][\"')*$]{0,3}|\\\]|\$\$|\*\*|```|</[\w-]+>|\[/\w+\]|<[|｜]?[\w▁]+[|｜]?>"
    r"|^\}|\": .*\}|\. \([^()]*(?:\([^()]*\)[^()]*)*=[^()]*\)|^\\\([^=]*\\\)|^\$[^=$]+\$"
    r"|(?:boxed|fbox) ?\{.*\}(?:\$|\\\))?(?: [a-z]+){0,3})$"
)
_ANSWER_LINE = re.compile(r"(?:^A:|####|[Aa]nswer(?: is:?|\**:))[ *]*\S")
_RESULT = re.compile(
    r"(?:[=:]|\b(?:is|has))[ *]*-?\\?\$?\d[\d,.]*(?:%|°[CF]?)?"
    r"(?: (?!(?:and|or|the|a|of|to|in|for|is|x|so|per)$)[a-z]{2,}){0,3}$"
)
_SUMMING_UP = re.compile(r"(?i)\b(?:total|final(?:ly)?|therefore|thus|hence|together|overall)\b")
_OPEN_FORMULA = re.compile(r"\$\$?[^$\d.][^$]*|\\[(\[](?:(?!\\[)\]]).)*")
_CALCULATOR_NOTE = re.compile(r"<<[-+*/().\d]+(?:=|$)")
_OPTION = re.compile(r"[*(]*[A-J][).]")
_STEP_NUMBER = re.compile(r"[#* ]*(?:Step )?\d+\.\**")


class Tagged(NamedTuple):
    """What a pair of answer tags holds, and where it stands."""

    text: str
    start: int
    end: int
    closed: bool = True


def without_reasoning(response: str) -> str | None:
    """What the user is meant to read: no reasoning, no markers, nothing past the end of the turn.

    It is `None` if the response never leaves its reasoning. One without markers is unchanged.
    """
    passages, _ = _passages(response)
    return next(filter(str.strip, reversed(passages)), passages[0] if passages else None)


def split_final_part(response: str, cut_off: bool = False) -> tuple[str | None, bool]:
    """The final part, and whether the response ran on past it, which shows it to be complete.

    That part comes after the reasoning and before any invented next question. It is `None` if the
    response never leaves its reasoning.
    """
    passages, ended = _passages(response)
    # Without its markers, Gemma's reasoning has a visible start and no visible end.
    if cut_off and response.startswith("thought\n") and passages == [response]:
        return None, False
    final = None
    for passage in passages:
        question = _invented_question(passage)
        if question is not None:
            return _without_closers(passage[:question]), True
        if passage.strip() or final is None:
            final = passage
    return final and _without_closers(final), ended


def tagged_answer(text: str) -> Tagged | None:
    """The last filled answer tags. Several side by side are all candidates."""
    blocks = _answer_blocks(text)
    if not blocks:
        return None
    run = [blocks.pop()]
    while blocks and _BETWEEN_CANDIDATES.fullmatch(text, blocks[-1].end, run[0].start):
        run.insert(0, blocks.pop())
    texts = dict.fromkeys(each.text for each in run)
    return run[-1]._replace(text=" or ".join(texts), start=run[0].start)


def _answer_blocks(text: str) -> list[Tagged]:
    """A prompt may hold the first tag, and a stop string remove the last."""
    if ">" not in text or ("nswer>" not in text and "NSWER>" not in text):
        return []
    blocks = []
    opening: tuple[int, int] | None = (0, 0)
    for tag in islice(_ANSWER_TAG.finditer(text), _MOST_TAGS):
        if not tag[1]:
            opening = tag.span()
        elif opening:
            inside = _without_closers(text[opening[1] : tag.start()]).strip()
            blocks.append(Tagged(inside, opening[0], tag.end()))
            opening = None
    if opening and opening[1]:
        blocks.append(Tagged(text[opening[1] :].strip(), opening[0], len(text), closed=False))
    return [each for each in blocks if not _UNFILLED.fullmatch(each.text[:100])]


def _without_closers(text: str) -> str:
    """Without closing tags and fences at its end that close nothing of the answer."""
    for _ in range(_MOST_CLOSERS):
        bare = text.rstrip()
        if not bare.endswith((">", "]", "}", '"', "`")):
            break
        closer = _STRAY_CLOSER.search(bare[-40:])
        if closer:
            text = bare.removesuffix(closer[0]).rstrip()
        elif bare.endswith("```") and bare.count("```") % 2:
            text = bare.rstrip("`").rstrip()
        elif bare.endswith((".}", '."}')) and bare.count("}") > bare.count("{"):
            text = bare.rstrip('"}')
        else:
            break
    return text


def _passages(response: str) -> tuple[list[str], bool]:
    """The turn's stretches outside reasoning, and whether a marker ended the turn."""
    last = response.rstrip()[-1:] in (">", "]") and _LAST_TOKENS.search(response[-200:])
    if last and not _REASONING_TAG.search(last[0]):
        response = response.removesuffix(last[0])
    places = []
    for cue, tag_start in _TAG_STARTS.items():
        if cue in response:
            places += [tag.start() for tag in tag_start.finditer(response)]
    places.sort()
    if response[:20].lstrip().startswith(_CHANNEL_NAMES):
        places.insert(0, 0)
    if not places:
        return [response], bool(last)
    end = _END_OF_TURN.search(response, places[0])
    text = response[: end.start()] if end else response
    passages: list[str] = []
    start: int | None = 0
    for tag in filter(None, (_REASONING_TAG.match(text, place) for place in places)):
        if tag["closer"]:
            # With no opening tag, which chat templates put in the prompt, all so far was reasoning.
            if start and text[start : tag.start()].strip():
                passages.append(text[start : tag.start()].lstrip())
            start = tag.end()
        elif start is not None:
            before = text[start : tag.start()]
            # What precedes the first reasoning is no conclusion, unless a new question follows it.
            if before.strip() and (start or _invented_question(before) is not None):
                passages.append(before.lstrip())
            start = None
    if start is not None:
        passages.append(text[start:].lstrip() if start else text)
    return [_AROUND_REPLY.sub("", x) if "<|" in x else x for x in passages], bool(end or last)


def _invented_question(text: str) -> int | None:
    """Where the model stops answering and makes up a question of its own."""
    # What looks like a question inside a JSON reply is part of a field.
    end = leading_object_end(text)
    if end:
        text = "boxed{0}".ljust(end)[:end] + text[end:]
    starts = _ends_of_closed_answers(text)[:1] if ">" in text or "#" in text else []
    turn = any(map(text.__contains__, _TURN_CUES)) and _NEXT_TURN.search(text)
    if turn:
        starts.append(turn.start() + 1)
    if "\n" in text:
        for count, heading in enumerate(_QUESTION_HEADING.finditer(text)):
            if count >= _MOST_RESTATEMENTS or not _restates(text[: heading.start()], heading[0]):
                starts.append(heading.start())
                break
    answer = _first_answer(text)
    if answer is not None:
        end = answer + _RUN_ON_WINDOW
        question = _QUESTION_IN_LINE.search(text, answer, end)
        if question:
            starts.append(question.start() + 1)
        is_part = _PART.match(text[max(0, answer - 200) : answer].rpartition("\n")[2])
        question = None if is_part else _UNHEADED_QUESTION.search(text, answer, end)
        if question:
            starts.append(question.start())
    return min(starts, default=None)


def _ends_of_closed_answers(text: str) -> list[int]:
    """Tags and hashes close an answer. It stands, unless what follows goes on about it."""
    ends = [block.end for block in _answer_blocks(text) if block.closed]
    if "####" in text and not ends:
        for answer in islice(_HASHED_ANSWER.finditer(text), _MOST_TAGS):
            before = text[: answer.start()].rstrip(" #")
            if before.strip() and (answer["in_line"] is None or before[-1] != "\n"):
                ends.append(answer.end())
    return [end for end in ends if not _GOES_ON.match(text[end : end + 400])]


def _first_answer(text: str) -> int | None:
    """The first box or, in a response without any, the first stated answer."""
    for cue in _ANSWER_CUES:
        place = text.find(cue)
        answer = place >= 0 and _FIRST_ANSWER.search(text, max(0, place - 24), place + 1000)
        if answer:
            return answer.start()
    return None


def _restates(before: str, heading: str) -> bool:
    """Whether a heading after this text belongs to the real question's solution."""
    if _ANSWERED.search(before):
        return False
    last_line = before.rstrip()[-300:].rpartition("\n")[2]
    if _STATES_RESULT.search(last_line) and "Example" not in heading:
        return False
    return not last_line or "Example" in heading or bool(_PREAMBLE.search(last_line))


def was_cut_off(response: str, finish_reason: str | None) -> bool:
    """By the finish reason or, where that says nothing, by the look of the ending."""
    plain = plain_finish(finish_reason)
    if plain:
        return plain == "length"
    if (finish_reason or "").strip().lower() in _BROKEN_OFF:
        return True
    if not _looks_cut_off(response):
        return False
    # A reply may be as short as a bare value, which its reasoning would make look like prose.
    reply = without_reasoning(response)
    return not reply or reply == response or _looks_cut_off(reply)


def _looks_cut_off(response: str) -> bool:
    before, _, last_line = response.rstrip()[-400:].strip().rpartition("\n")
    if not before and (len(last_line.split()) <= 1 or not re.search(r"[A-Za-z]{2} ", last_line)):
        return _OPEN_FORMULA.fullmatch(last_line) is not None  # A bare value has no other ending.
    if not before and _OPTION.match(last_line):
        return False  # An option's text has no full stop.
    if _STEP_NUMBER.fullmatch(last_line) and "nswer" not in before[-30:]:
        return True
    # More was to come after a trailing space, and after GSM8K's calculator notes: an answer line.
    has_notes = _CALCULATOR_NOTE.search(f"{before}\n{last_line}") and not response.endswith(".\n")
    if has_notes or re.search(r"\d,$|\w $", response[-2:]):
        return not _ANSWER_LINE.search(last_line) and "boxed" not in last_line
    lead = (before[-120:] if before.rstrip().endswith(":") else "") + last_line
    return not (
        _CLOSING_MARK.search(last_line)
        or _ANSWER_LINE.search(last_line)
        or re.search(r"[Aa]nswer(?: is)?[:*\s]*$", before)
        or (
            _RESULT.search(last_line)
            and last_line.count("(") <= last_line.count(")")
            and (response[-1] == "\n" or _SUMMING_UP.search(lead))
        )
    )
