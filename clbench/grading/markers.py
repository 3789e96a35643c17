"""Stage 2: finds the spans that are marked as an answer, by a box, a label, tags or a phrase."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from clbench.grading.choices import is_letter
from clbench.grading.expressions import REACH, sentences
from clbench.grading.latex import Span, box_spans
from clbench.grading.prose import Reading, closing_subject, value_in_words
from clbench.grading.symbols import plain_symbols
from clbench.grading.tidy import tidy
from clbench.grading.wording import DOUBT

_MARKER = re.compile(
    r"(?P<tag><(?:final_)?answer>)"
    r"|(?P<hashes>(?<!#)####(?!#))"
    r"|(?P<label>(?:^|(?<=[.?!] ))[ \t]{0,8}(?-i:A):|\bans(?:wers?)? ?[:=]|\banswer[ \t]*+$(?=\n)"
    r"|(?:^|(?<=final ))answer [-\N{EN DASH}\N{EM DASH}](?= )|答案?[:\uff1a】])"
    r"|(?P<phrase>\b(?:answers?(?: to (?:the|this|your) (?:question|problem))?"
    r"|(?:correct|right|best) (?:option|choice)s?) (?:is|are|(?:would|will|should|must) be)\b"
    r"|\b(?:which is|corresponds to|matches) (?:answer )?(?=(?:option|choice)\b)"
    r"|(?:答案|正确的?选项)应?该?[是为]|[故以此应题案]选择?(?=\W{0,4}(?-i:[A-H])))"
    r"|(?P<verdict> (?:is|are|(?:would|must|should) be) (?:the|our|my) "
    r"(?:(?:correct|right|final|desired|required) )?(?:answer|option|choice)s?\b"
    r"(?! is\b| are\b|:))",
    re.IGNORECASE | re.MULTILINE,
)
_SUPPOSITION = re.compile(
    r"(?i)(?:\b(?:if|whether|unless|suppose|assume|assuming|check|verify|tempt\w+|might|wrong|"
    r"incorrect)|(?:n't|\bnot) think)(?: \w+){0,4} $|(?:如果|假设|若)$"
)
_PLACEHOLDER = re.compile(r"(?:\\[hv]?phantom\b.*|\\q?quad|\\[ ,;!]|\\text\{\s*\}|[\s?._~])*+")
_BETWEEN_PARTS = re.compile(
    r"(?:[a-z]+(?= ?,| and\b| or\b))?[ ,;]*(?:and|or)?[ ,;-]*(?:\w(?:_\{?\w\}?)? ?= ?)?"
)


class Statement(NamedTuple):
    kind: str
    start: int
    text: str
    """From the marker to the next marker, or the subject of "... is the answer"."""
    is_last: bool
    """Whether `text` runs to the end of the output."""


def statements(text: str, boxes: list[Span]) -> Iterator[Statement]:
    """The markers after the last box, last first."""
    first, end = boxes[-1].end if boxes else 0, len(text)
    markers = list(_MARKER.finditer(text, first))
    while markers:
        marker = markers.pop()
        kind, start = marker.lastgroup or "", marker.start()
        stop = min(end, marker.end() + REACH)
        body = text[marker.end() : stop]
        if kind == "verdict":
            opening = max(markers[-1].end() if markers else first, start - REACH)
            *earlier, clause = sentences(plain_symbols(text[opening:start])) or [""]
            body = closing_subject(clause)
            # In "so \boxed{5} cm^2 is the answer", the box is the subject.
            if not body or (boxes and opening == first and not earlier):
                continue
            start = max(opening, start - len(body))
        is_supposed = _SUPPOSITION.search(text, max(0, start - 40), start)
        is_option = marker[0].endswith("A:") and re.search(r"\sB:", body)
        is_heading = kind == "hashes" and re.match(r" \d+[.)] [A-Z].*\n+.", body)
        if not (is_supposed or is_option or is_heading):
            yield Statement(kind, start, body, stop == len(text) and kind != "verdict")
        end = start


def answer_boxes(text: str) -> list[Span]:
    return [box for box in box_spans(text) if not _PLACEHOLDER.fullmatch(box.content)]


def read_boxes(text: str, boxes: list[Span]) -> Reading:
    """The last box, with the boxes that stand in one list with it."""
    listed = standing = len(boxes) - 1
    while standing:
        gap = text[boxes[standing - 1].end : boxes[standing].start]
        if DOUBT.search(gap) or "final answer" in gap.lower():
            break
        if listed == standing and _are_parts(boxes[listed - 1], gap, boxes[listed]):
            listed -= 1
        standing -= 1
    contents = [box.content for box in boxes]
    answer, parts = (", ".join(dict.fromkeys(contents[at:])) for at in (listed, standing))
    if parts == answer:  # The parts of (2, 2) look like one answer that is repeated.
        parts = ", ".join(contents[listed:])
    return Reading(answer, parts=parts, value=value_in_words(answer))


def _are_parts(left: Span, gap: str, right: Span) -> bool:
    if left.content == right.content:
        return True
    if len(gap) > 60 or "." in gap or not _BETWEEN_PARTS.fullmatch(tidy(gap).replace("\\\\", "")):
        return False
    # A value and then the letter of its option are not two answers.
    return is_letter(left.content) == is_letter(right.content)
