"""Takes an output through the first three stages, and settles which of its statements counts."""

import re
from collections.abc import Iterator

from clbench.grading.choices import is_letter
from clbench.grading.closing import closing_sentence, up_to_bold
from clbench.grading.expressions import sentences
from clbench.grading.latex import Span, mentions_a_box
from clbench.grading.markers import Statement, answer_boxes, read_boxes, statements
from clbench.grading.markup import BOLD_END, with_json_as_tag, without_bullets, without_markup
from clbench.grading.prose import Reading, read_ending, read_opening, read_words
from clbench.grading.reply import before_run_on, own_turn
from clbench.grading.symbols import plain_symbols
from clbench.grading.wording import DOUBT, in_symbols

_PLAIN_INTEGER = re.compile(r":? *+(-?[0-9]++)\.?[ \t]*+(?:\n\s*+)?\Z")
_FILLER = re.compile(
    r"(?i)(?:[\s:,=]|(?:therefore|thus|then|hence|actually|really|indeed|just|simply|clearly|"
    r"exactly|about|approximately|roughly|equal to|still|instead|also)\b)*+"
)
_BOLD_IN_TAG = re.compile(rf"(?<=<answer>)(?=\s*+[A-Za-z]{{2}}[^<]*{BOLD_END})[^<]++(?=</)")
_ROUNDED = re.compile(r" (?:about|approximately|roughly)\b")
# A question, a bound, a denial, or the last of several fields of JSON.
_STATES_NOTHING = re.compile(
    r"\?$|\banswer (?:is|must be) (?:\w+ than|at (?:least|most)|between|half of)\b[^,;=]*$"
    r"""|(?:not|n't)(?: be)? the (?:\w+ )?answer\W*$|(?:^|, ?)["']\w+["']:"""
)
_WITHDRAWAL = re.compile(
    r"(?i)[^\d.!?\n]{0,40}?\W{1,12}(?:(?:wait|no|oops|hm+|actually|but|sorry)\W{1,5}){0,4}"
    r"(?:(?:that|this)(?:'s| is| was) (?:wrong|incorrect|not (?:right|correct))|scratch that|"
    r"(?:that|this) can(?:not|'t) be right|i made an? (?:mistake|error))\b"
)


def final_answer(text: str, *, truncated: bool = False) -> str | None:
    """The last final answer that `text` states, or None.

    Without a marker such as a box or "the answer is", it is read from the last sentence, unless
    the text is `truncated`.
    """
    found = find_answer(text, truncated=truncated)
    return found.answer if found else None


def find_answer(output: str, *, truncated: bool) -> Reading | None:
    return _find(_own_reply(output), truncated)


def last_words(output: str) -> str:
    """The closing sentence of the reply, for an answer that is not mathematics."""
    return closing_sentence(_own_reply(output)).replace(BOLD_END, "")


def stated_text(output: str, *, truncated: bool) -> str | None:
    """The last marked answer as it is written, or else the last line. For exact matching."""
    text = before_run_on(without_bullets(own_turn(output)), _marked_text)
    if text.lstrip().startswith(("{", "```")):
        text = with_json_as_tag(text)
    last_line = None if truncated else text.strip().rpartition("\n")[2].strip()
    return _marked_text(text) or last_line or None


def _marked_text(text: str) -> str | None:
    boxes = answer_boxes(text)
    for statement in statements(text, boxes):
        body = statement.text.split("</")[0] if statement.kind == "tag" else statement.text
        if line := body.lstrip(": \t\r\n").partition("\n")[0].strip():
            return line
    return boxes[-1].content if boxes else None


def _own_reply(output: str) -> str:
    said = without_markup(with_json_as_tag(own_turn(output)))
    said = _BOLD_IN_TAG.sub(lambda tag: up_to_bold(closing_sentence(tag[0])), said)
    return before_run_on(said, lambda passage: _find(passage, True))


def _find(reply: str, truncated: bool) -> Reading | None:
    text = reply.replace(BOLD_END, "")
    boxes = answer_boxes(text)
    firm = _firm_answers(text, boxes, truncated)
    last = next(firm, None)
    if last is None:
        return _loose_answer(reply, truncated)
    found, end = last
    if withdrawal := _WITHDRAWAL.match(text, end):
        return _loose_answer(text[withdrawal.end() :], truncated)
    may_be_cut, is_choice = truncated and end == len(text), is_letter(found.answer)
    before = next(firm, None) if may_be_cut or is_choice else None
    # In a loop that repeats "The answer is 18.", the cap may fall after the 1.
    if may_be_cut and before and before[0].answer.startswith(found.answer):
        return before[0]
    if not is_choice:
        return found
    # The 12 of "the answer is 12, which is option B" stands, unless it was called in doubt.
    earlier = [box.content for box in boxes[-2:]] + ([before[0].answer] if before else [])
    values = [value for value in earlier if not is_letter(value)]
    if values and not DOUBT.search(text, text.rfind(values[-1])):
        return found._replace(value=values[-1])
    return found


def _firm_answers(text: str, boxes: list[Span], truncated: bool) -> Iterator[tuple[Reading, int]]:
    """Markers that are followed by a value, and boxes, last first. Each with where it ends."""
    for statement in statements(text, boxes):
        reading = _read_statement(statement, truncated, after_box=bool(boxes))
        # After a box, "the answer is even" is a remark, unless the box has been called in doubt.
        if reading and boxes and re.fullmatch(r"[A-Za-z][a-z][a-z -]+", reading.answer):
            lead = text[max(boxes[-1].end, statement.start - 80) : statement.start]
            is_aside = reading.answer.lower() == "yes" and "no" not in boxes[-1].content.lower()
            reading = reading if DOUBT.search(lead) and not is_aside else None
        if reading:
            is_ending = statement.is_last and text.endswith(reading.answer)
            at = max(statement.start, text.find(reading.answer, statement.start))
            yield reading, len(text) if is_ending else at + len(reading.answer)
    if boxes:
        yield read_boxes(text, boxes), boxes[-1].end


def _read_statement(statement: Statement, truncated: bool, after_box: bool) -> Reading | None:
    if plain := _PLAIN_INTEGER.match(statement.text):
        return Reading(plain[1])
    if statement.kind == "tag" and "</" in statement.text:
        return _read_tag(plain_symbols(statement.text.partition("</")[0]).strip())
    sentence, rest = _first_sentence(statement.text)
    is_final = statement.is_last and not rest.strip()
    is_unclosed = truncated and is_final and sentence.count("{") > sentence.count("}")
    if is_unclosed or sentence.endswith("?") or mentions_a_box(sentence):
        return None
    opening = read_opening(sentence)
    if opening is None:
        is_heading = statement.kind == "hashes" and not is_final
        is_cut = truncated and is_final and not sentence.endswith(".")
        return None if is_heading or is_cut else read_words(sentence)
    reading, words = opening
    if after_box and (re.search(r"\b(?:if|than)\b", words) or _ROUNDED.match(statement.text)):
        return None
    # "A:" and "Answer:" also open whole worked solutions.
    is_working = (reading.whole or len(words.split()) > 4) and re.search(r"\d", rest)
    return reading if reading.answer and not (statement.kind == "label" and is_working) else None


def _first_sentence(text: str) -> tuple[str, str]:
    text = plain_symbols(text)
    if re.match(r"[ :]*[^${}]*\}", text):  # The marker stood inside \text{...}.
        text = text.replace("}", "", 1).replace("\\]", "").replace("$", "")
    filler = _FILLER.match(text)
    first, *rest = sentences(text[filler.end() if filler else 0 :]) or [""]
    return in_symbols(first.strip()), "".join(rest)


def _read_tag(content: str) -> Reading | None:
    sentence, rest = _first_sentence(content)
    opening = read_opening(sentence)
    if opening and not (opening[0].whole and rest.strip()):
        return opening[0]
    return read_ending(closing_sentence(content)) or (Reading(content) if content else None)


def _loose_answer(text: str, truncated: bool) -> Reading | None:
    """Read a marker that is followed by a sentence, or else the closing sentence."""
    for statement in statements(text, []):
        sentence, rest = _first_sentence(statement.text)
        is_complete = bool(rest) or sentence.endswith(".") or not truncated
        is_called_final = text[max(0, statement.start - 6) : statement.start].lower() == "final "
        is_only_bold = BOLD_END in sentence and BOLD_END not in rest and statement.kind != "hashes"
        is_meant = is_called_final or is_only_bold or sentence.startswith("that ")
        if is_meant and is_complete and (reading := read_ending(up_to_bold(sentence))):
            return reading
    sentence = "" if truncated else closing_sentence(text)
    if _STATES_NOTHING.search(sentence) or mentions_a_box(sentence):
        return None
    return read_ending(up_to_bold(sentence))
