"""Stage 2: finds the sentence that holds the answer of a reply without a marker."""

import re

from clbench.grading.expressions import REACH, expressions, sentences
from clbench.grading.markup import BOLD_END
from clbench.grading.symbols import plain_symbols
from clbench.grading.wording import DOUBT, in_symbols

_SIGN_OFF = re.compile(
    r"(?i)\W*+(?:(?:i )?hope\b|(?:please |just )?let me know|thanks?\b|feel free|q\.?e\.?d|done\b|"
    r"(?:would|do) you\b|if you(?:'d| would)? (?:like|want|need|have (?:any|more|other))\b|"
    r"(?:shall|should|can) i\b|want\b|need (?:any|more|help|me)|(?:is there )?anything else|"
    r"does (?:that|this) (?:help|make sense)|i can (?:also|show|explain|help)|good luck|"
    r"(?:i'm |i am )?happy to|any (?:\w+ )?questions|is (?:that|this) clear|if anything|"
    r"(?:and )?we(?: are|'re) done|(?:black)?square\W*$|希望|"
    r"(?:so,? )?(?:this|that)(?: is|'s) (?:it|all|(?:the|our|my) (?:final )?answer)\W*$|$)"
)
_CHECK = re.compile(
    r"(?i)\W*+(?:(?:(?:let(?:'s| us| me)|to|(?:we|you) can|as a) )?(?:quick(?:ly)? |sanity )?"
    r"(?:double.)?(?:check|verif(?:y|ication)|(?:check|verify)ing(?!,))"
    r"(?: (?:it|this|that|(?:the|our|my) \w+))?(?: by [a-z ]+)?\s*+(?:[:,.]|$)|"
    r"let(?:'s| us| me) (?:check|verify) that |proof:|经?检验|验[证算])"
)
_CONCLUSION = re.compile(
    r"(?i)(?:\b(?:so|thus|hence|therefore|finally|only)\b|所以|因此).{0,200}\d"
)
_REMARK = re.compile(
    r"(?i)\s*+(?:\(|\W*+(?:note|indeed|because|explanation|(?:this|that|it)(?:'s| is| was| took|"
    r" includes| covers| counts| uses| assumes| accounts| comes from| follows)\b)|.*[✓✔✅])"
)
_PREMISE = re.compile(r"(?i)\W*+(?:if|with|since|given|for|after|from|using|of|at)\b[^,]*$")
_GOES_ON = re.compile(
    r"(?i)(?:(?!\b(?:because|since|as|which|for|if|when|that|at)\b)[^(])*?"
    r"(?:=|\b(?:so|then|but|leav\w+|(?:is|are|makes?|gives?)(?= \W?\d))\b).*\d"
    r"|[a-z ]{0,20},? or\b|,? (?:and )?\W?\d"
)
_BOLD_LINE = re.compile(rf"\s*+(\W?\d[\d.,/]*+%?(?: [a-z]+)?){BOLD_END}\.?\n")
_LIST_OF_OPTIONS = re.compile(
    r"^ ?\(?A[.):] .*+\n++(?: ?\(?[B-H][.):] .*+\s*+){1,7}\Z", re.MULTILINE
)
_LONGEST_CHECK = 16
"""In sentences and blank lines."""


def closing_sentence(text: str) -> str:
    """The last sentence, apart from a sign-off, a closing check, and remarks on a bold value."""
    if _LIST_OF_OPTIONS.search(text[-REACH:]):
        return ""
    if text.count(BOLD_END) == 1 and (first := _BOLD_LINE.match(text)) and not DOUBT.search(text):
        return first[1]  # The answer comes first, and its explanation after.
    pieces = sentences(text)
    _drop_sign_off(pieces)
    del pieces[_start_of_check(pieces) :]
    _drop_sign_off(pieces)
    said = [at for at, piece in enumerate(pieces) if piece.strip() and not _is_remark(piece)]
    if said and BOLD_END in pieces[said[-1]]:
        del pieces[said[-1] + 1 :]
    sentence = pieces.pop() if pieces else ""
    if re.fullmatch(r"[a-z ]+\.?\s*", sentence):  # A unit below a displayed formula.
        while len(pieces) > 1 and pieces[-1].isspace():
            pieces.pop()
    # A line break before a lower-case word, or a stop after a choice letter, ends no sentence.
    if pieces and (re.fullmatch(r"[A-H]\.", pieces[-1]) or _is_wrapped(pieces[-1], sentence)):
        sentence = pieces[-1].rstrip() + " " + sentence.lstrip()
    if len(sentence) > REACH:
        sentence = sentence[-REACH:].partition(" ")[2]
    sentence = plain_symbols(sentence).strip()
    # A dash before a lone number is a bullet only in a reply that has words.
    if re.fullmatch(r"- \d+\W*", sentence) and not re.search("[a-z]{3}", text):
        return sentence
    return re.sub(r"^[-*•>] +", "", sentence)


def up_to_bold(sentence: str) -> str:
    """End a sentence at its last bold value, unless that is a premise or leads on to a result."""
    lead = sentence.rpartition(BOLD_END)[0].replace(BOLD_END, "")
    sentence = in_symbols(sentence.replace(BOLD_END, ""))
    if not lead:
        return sentence
    # The whole of an expression counts, even if only a part is bold.
    bold = len(in_symbols(lead))
    end = max([bold, *(span.end for span in expressions(sentence) if span.start < bold)])
    is_premise = _PREMISE.match(lead) and "," in sentence[end:]
    if is_premise or _GOES_ON.match(sentence, end):
        return sentence
    return sentence[:end] + re.split(r"[\d$\\]", sentence[end:])[0]


def _drop_sign_off(pieces: list[str]) -> None:
    while pieces and _SIGN_OFF.match(pieces[-1]):
        pieces.pop()


def _start_of_check(pieces: list[str]) -> int:
    """Where a check begins that runs to the end, and neither fails nor concludes anything."""
    start = len(pieces)
    for at in range(start - 1, max(0, start - _LONGEST_CHECK), -1):
        if DOUBT.search(pieces[at]):
            break
        if _CHECK.match(pieces[at]):
            start = at
        elif _CONCLUSION.search(pieces[at]):
            break
    return start


def _is_remark(sentence: str) -> bool:
    return BOLD_END not in sentence and bool(_REMARK.match(sentence)) and not DOUBT.search(sentence)


def _is_wrapped(line: str, next_line: str) -> bool:
    return line.endswith("\n") and bool(re.match(r" ?[a-z]{2}", next_line))
