"""Stage 2: finds the sentence that holds the answer of a reply without a marker."""

import re
from itertools import dropwhile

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
    r"(?:and )?we(?: are|'re) done|(?:black)?square\W*$|希望|confidence:|"
    r"note:(?!.*(?:\b(?:so|leav\w+|but)\b|= ?\W?[\d.,]+\W*$))|"
    r"(?:so,? )?(?:this|that)(?: is|'s) (?:it|all|(?:the|our|my) (?:final )?answer)\W*$|$)"
)
# The opening of a check, which may run on for several sentences.
_CHECK = re.compile(
    r"(?i)\W*+(?:(?:(?:let(?:'s| us| me)|to|(?:we|you) can|as a) )?(?:quick(?:ly)? |sanity )?"
    r"(?:double.)?(?:check|confirm(?=\W+\d)|verif(?:y|ication)|(?:check|verify)ing(?!,))"
    r"(?: (?:it|this|that|(?:the|our|my) \w+))?(?: by [a-z ]+)?\s*+(?:[:,.\N{EM DASH}]|- |$)|"
    r"let(?:'s| us| me) (?:check|verify) that |proof:|"
    r"(?:plugging|substituting)\b.*[✓✔]|经?检验|验[证算])"
)
_SO = "so|thus|hence|therefore|finally|only"
_CONCLUSION = re.compile(rf"(?i)(?:\b(?:{_SO})\b|所以|因此).{{0,200}}\d")
_REMARK = re.compile(
    r"(?i)\s*+(?:\(|\W*+(?:note|indeed|because|explanation|(?:this|that|it)(?:'s| is| was| took|"
    r" includes| covers| counts| uses| assumes| accounts| comes from| follows)\b)|.*[✓✔✅])"
)
_NEXT_STEP = re.compile(
    rf"(?i)=|所以|因此|\b(?:{_SO}|since|then|now|leav\w+|left|remain\w*|total|answer)\b"
)
_DIGITS = r"\d++(?:[.,]\d++)*+"
_RESULT = re.compile(rf"(?:= ?\\?\$?|(?<![\d.,])(?={_DIGITS}[a-z ]*+{BOLD_END}))({_DIGITS})")
_PREMISE = re.compile(r"(?i)\W*+(?:if|with|since|given|for|after|from|using|of|at)\b[^,]*$")
# After a bold value, the same sentence reaches another result, or lists another value.
_GOES_ON = re.compile(
    r"(?i)(?:(?!\b(?:because|since|as|which|for|if|when|that|at)\b)[^(])*?"
    r"(?:=|\b(?:so|then|but|leav\w+|(?:is|are|makes?|gives?)(?= \W?\d))\b).*\d"
    r"|[a-z ]{0,20},? or\b|,? (?:and )?\W?\d"
)
_BOLD_LINE = re.compile(rf"\s*+(\W?\d[\d.,/]*+%?(?: [a-z]+)?){BOLD_END}\.?\n")
_LIST_OF_OPTIONS = re.compile(
    r"^ ?\(?A[.):] .*+\n++(?: ?\(?[B-H][.):] .*+\s*+){1,7}\Z", re.MULTILINE
)
_LONGEST_CHECK = 16  # In sentences and blank lines.


def closing_sentence(text: str) -> str:
    """The last sentence, apart from a sign-off, a closing check, and remarks on a bold value."""
    if _LIST_OF_OPTIONS.search(text[-REACH:]):
        return ""
    if text.count(BOLD_END) == 1 and (first := _BOLD_LINE.match(text)) and not DOUBT.search(text):
        return first[1]  # The answer comes first, and its explanation after.
    pieces = _without_sign_off(sentences(text))
    pieces = _up_to_bold_sentence(_without_sign_off(pieces[: _start_of_check(pieces)]))
    sentence = pieces.pop() if pieces else ""
    if re.fullmatch(r"[a-z ]+\.?\s*", sentence):  # A unit below a displayed formula.
        while len(pieces) > 1 and pieces[-1].isspace():
            pieces.pop()
    # A line break before a lower-case word, or a stop after a choice letter, ends no sentence.
    is_wrapped = pieces and pieces[-1].endswith("\n") and re.match(r" ?[a-z]{2}", sentence)
    if is_wrapped or (pieces and re.fullmatch(r"[A-H]\.", pieces[-1])):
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


def _up_to_bold_sentence(pieces: list[str]) -> list[str]:
    """A bold value wins over remarks, and loses to more working. Otherwise neither is sure."""
    end = max((at + 1 for at, piece in enumerate(pieces) if BOLD_END in piece), default=0)
    later = [p for p in pieces[end:] if p.strip() and (DOUBT.search(p) or not _REMARK.match(p))]
    if not end or any(map(DOUBT.search, later)) or (later and _NEXT_STEP.search(pieces[-1])):
        return pieces
    results = _RESULT.findall("".join(pieces[end - 1 :]))
    if later and set(re.findall(_DIGITS, pieces[-1])[-1:]) & set(results):
        return pieces  # The last sentence repeats a result.
    is_last_word = not later or (len(later) == 1 and _CONCLUSION.search(pieces[end - 1]))
    return pieces[:end] if is_last_word else []


def _without_sign_off(pieces: list[str]) -> list[str]:
    return list(dropwhile(_SIGN_OFF.match, reversed(pieces)))[::-1]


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
