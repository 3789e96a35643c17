"""Reads the letters of a multiple-choice answer."""

import re
from typing import NamedTuple

from clbench.grading.expressions import REACH
from clbench.grading.tidy import tidy

_LETTER = r"(?:\( ?[A-Ha-h] ?\)|\[[A-H]\]|[A-H](?![A-Za-z0-9']))"
_JOINED = r" ?(?:, ?and|, ?or|and|or|[,;&/]) ?"
_CHOICE = re.compile(
    rf"(?:(?i:options?|choices?|letter) )?(?P<letters>{_LETTER}(?:(?:{_JOINED}| ){_LETTER})*+)"
    r"(?P<mark> ?[:.),]| -(?= ))?(?P<text>.*)"
)
_GOES_ON_AS_A_FORMULA = re.compile(
    r" ?(?:[-+*/^_=<>|{]|\\(?:cup|cap|subset|in|times|cdot|le|ge))|[(\\]"
)
_ARTICLE = re.compile(r"A (?!(?:and|or|because|since|as|is)\b)[a-z]{2}")
_ANOTHER_OPTION = re.compile(
    r"\b(?:or|and) \(?[A-H][).:]|\bor (?:\w+ )?[A-H]$|(?:^| )(?:\([A-H]\)|[B-H][:)]) "
)


class Choice(NamedTuple):
    letters: frozenset[str]
    text: str
    """What follows the letters, such as the `12` of `C: 12`."""


def is_letter(answer: str) -> bool:
    """Whether an answer, as it was written, is a choice."""
    return bool(re.search("[A-H]", answer) and read_choice(tidy(answer[:REACH])))


def read_choice(answer: str) -> Choice | None:
    """Read a tidied `C`, `(C) 12`, `C: 12`, `A and C` or `AC`."""
    if re.fullmatch("A?B?C?D?E?F?G?H?", answer) and answer:
        return Choice(frozenset(answer), "")
    match = _CHOICE.fullmatch(answer)
    if not match or _ARTICLE.match(answer) or _ANOTHER_OPTION.search(match["text"]):
        return None
    is_set_off = match["mark"] or re.search(r"[A-H] ?[)\]]$", match["letters"])
    if not is_set_off and _GOES_ON_AS_A_FORMULA.match(match["text"]):
        return None
    letters = re.findall(r"\b[A-H]\b", match["letters"].upper())
    if " or " in match["letters"]:
        letters.append("or")  # A hedge between two options is not the choice of both.
    return Choice(frozenset(letters), match["text"].strip())
