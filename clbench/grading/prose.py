"""Stage 3: reads the answer out of one sentence, whole or not at all."""

import re
from typing import NamedTuple

from clbench.grading.choices import read_choice
from clbench.grading.expressions import REACH, bare_formula, expressions
from clbench.grading.latex import Span, split_outside_brackets
from clbench.grading.numbers import NUMBER_IN_WORDS, read_number
from clbench.grading.tidy import tidy
from clbench.grading.units import KNOWN_UNIT
from clbench.grading.wording import CHANGES_WHAT_PRECEDES, change_before, in_symbols

_IN_WORDS = re.compile(NUMBER_IN_WORDS, re.IGNORECASE)
_ONE_AS_A_PRONOUN = re.compile(
    r"(?i)\b(?:(?:this|that|each|every|no|any|which|(?:the|an?)(?: \w+)?) one\b(?!-)|"
    r"one (?:can|could|may|might|must|should|another)\b)"
)
_VERB = re.compile(
    r"(?:\b(?:is|are|be|was|were|equals?|equal to|get|gives|obtain|simplifies to|namely)|:)\s*$"
)
_NEGATION = re.compile(
    r"(?:\b(?:can)?not|n't|\bnever|\bnor|\brather than|\binstead of)(?: be| equal(?: to)?)? $"
)
_NAME = re.compile(
    r"(?:[A-Za-z]+|\\(?!pi|infty|emptyset)[A-Za-z]+(?: [A-Z]+)?)(?:_\{?\w+\}?)?(?:\([a-z]\))?"
)
_EQUALS = re.compile(r"(?<![<>!/])=++(?!/=)|\\equiv")
_MODULUS = re.compile(r"\\pmod ?(?:\{[^{}]*\}|\w+)$")
_SEVERAL = re.compile(r",(?!\d{3}|\\!)|\b(?:or|and)\b")
_CONNECTIVE = re.compile(
    r"\s*(?:[a-z]+(?<!and)(?<!or))?(?:,|,? ?\b(?:and|or(?: maybe| perhaps| possibly)?))\s*"
)
_MEASURE = re.compile(rf"\d+ {KNOWN_UNIT}")
# What qualifies a result: "when x = 2", "in 3 days", "out of 20".
_CONDITION = re.compile(
    r"[a-z ,]{0,60}?\b(?:(?:when|where|(?:occurs|attained|achieved) at) "
    r"(?:(?!\b(?:so|then|thus|hence|therefore|we|gives?)\b|, (?!and ))[^;])*"
    r"|(?:in|every|after|over) (?:the )?\d+ (?:second|minute|hour|day|week|month|year)s?\.?"
    r"|out of (?:the )?\d+[a-z .]*)"
)
_REASON = re.compile(
    r"\b(?:because|since|when|whenever|if|where|which|as|for|at|with|so|not)\b|[,;(]"
)
_REMARK = re.compile(r"(?<= )\((?:[\d.,]+ [a-z]{3}|[A-Za-z][a-z.]+,? )(?:[^()]|\([^()]*\))*+\)")
_DISCUSSION = re.compile(r"\b(?:is|are|not|fails|gives|has)\b(?! correct| right)")
_NEW_CLAUSE = re.compile(r"[,;]|\b(?:so|and|leaves|leaving)\b")
_PREPOSITION = re.compile(r"\b(?:for|in|the|all|on|after|over|by|per|every|these|those) $")
_NOUNS = re.compile(
    r"(?: (?!(?:is|are|was|were|and|so)\b)[a-z]+){1,3}(?: (?:that|which) (?:is|are))? "
)
_NO_MORE_THAN_A_NOUN = re.compile(r"(?: (?!this|that|which|what)[a-z]{4,})?")
# The words before the value in a box: "Tom has", "Total:".
_LEAD_IN = re.compile(
    r"(?:[A-Za-z][a-z']+\.? (?:[A-Za-z']+ ){0,9}(?:[a-z]{2,}(?<!of)(?<!by)(?<!to)|total of)"
    r"|[A-Z][A-Za-z ]{2,60}:|[\u4e00-\u9fff ]*[共有]) ?"
)
_NOT_A_VALUE = re.compile(r"(?i)\b(?:all|any|every|no|not|never|neither|if|or|from)\b|n't")
# How talk about an answer begins: "The answer is correct", "... is a prime".
_NOT_AN_ANSWER = re.compile(
    r"(?i)(?:not|no longer|in|as|to|of|at|by|between|less|more|greater|given|shown|below|above|"
    r"(?:in)?correct|right|wrong|valid|verified|confirmed|consistent|reasonable|unique|unknown|"
    r"(?:un)?clear|simple|obvious|positive|negative(?! \w)|an? |the(?! empty set)|"
    r"step|let|first|we|i(?=.)|she|he|they|it|there)\b"
)
_LETTER_AS_SUBJECT = re.compile(
    r"(?:^|(?<=[a-z,:] ))(?:\(?[A-H]\)?(?:,| and| or) ){0,7}\(?[A-H]\)?$"
)
_LETTER_AFTER_VALUE = re.compile(r" \((?i:option |choice )?([A-H])\)\.?$")
# "So it must be (C)", "Option C is correct".
_LAST_CHOICE = re.compile(
    r"(?:\b(?i:is|be|option|choice|choose|select|pick|so|thus|hence|therefore)[:,]? |^| (?=\())"
    r"((?:\(?[A-H]\)?(?:,| and| or) ){0,7}"
    r"(?:\([A-H]\)|[A-H]$|[A-H][:)] |(?<!.)[A-H]\. |[A-H](?=,| is (?:correct|right))).*)"
)


class Reading(NamedTuple):
    """An answer, and other readings of the same statement for gold answers of certain forms."""

    answer: str
    whole: str = ""
    """The equations of which `answer` is the right side, for a gold answer that is one too."""
    parts: str = ""
    """`answer` with the values stated before it, for a gold answer that has several parts."""
    value: str = ""
    """The value behind a letter or a sentence in `answer`, for a gold answer that is no letter."""


def read_opening(sentence: str) -> tuple[Reading, str] | None:
    """Read a sentence that starts with its answer. Also gives the words that are left over."""
    text = re.sub(r"(?i)^(?:options?|choices?|letter) ", "", tidy(sentence))
    if choice := read_choice(text):
        reason = choice.text if _REASON.match(choice.text + " ") else ""
        return Reading(text.removesuffix(reason).rstrip(", ")), ""
    if formula := bare_formula(sentence):
        return _stated([Span(0, len(formula), formula)]), ""
    found = expressions(sentence)
    words = _IN_WORDS.match(sentence)
    if words and not sentence[words.end() :].startswith(" of "):
        found.insert(0, _in_digits(words))
    if not found or found[0].start > 0:
        return None
    first = 0
    # "9 eggs at $2 = 18" is one calculation, but "5 when x = 2" is a value and its reason.
    for index in range(1, len(found)):
        gap = sentence[found[index - 1].end : found[index].start]
        if _REASON.search(gap) or _CONNECTIVE.fullmatch(gap) or sentence[found[index].start] == "(":
            break
        if "=" in found[index].content or (
            _NAME.fullmatch(found[first].content) and _VERB.search(gap)
        ):
            first = index
    if letter := _LETTER_AFTER_VALUE.match(sentence, found[first].end):
        return Reading(letter[1], value=_right_side(found[first].content)), ""
    last = first
    while last + 1 < len(found) and _are_listed(sentence, found[last], found[last + 1]):
        last += 1
    rest = sentence[found[last].end :]
    if CHANGES_WHAT_PRECEDES.match(rest):
        return Reading(sentence.rstrip(".")), rest
    return _stated(found[first : last + 1]), rest


def read_ending(sentence: str) -> Reading | None:
    """The last expression, the right side of the last equation, or a number in words."""
    if choice := _LAST_CHOICE.search(tidy(sentence)):
        chosen = read_choice(choice[1])
        is_discussed = _DISCUSSION.search if choice.start(1) else _DISCUSSION.match
        if chosen and not is_discussed(chosen.text.partition(" because ")[0]):
            return Reading(choice[1])
    for text in (_REMARK.sub("", sentence), sentence):
        if found := _candidates(text):
            found = _without_fragments(text, _without_conditions(text, found))
            reading = _closing_list(text, found) if found else None
            return reading if reading and reading.answer else None
    return None


def read_words(sentence: str) -> Reading | None:
    """A short answer in words, such as `Monday`, `June 20` or `no solution`."""
    words = sentence.rstrip(".!").strip("\"'")
    is_short = re.fullmatch(r"[A-Z]\w+ \d+|[^\W\d]+(?:[ '-][^\W\d]+){0,2}", words)
    return Reading(words) if is_short and not _NOT_AN_ANSWER.match(words) else None


def closing_subject(clause: str) -> str:
    """The whole value or choice with which `clause` ends, as before "is the answer"."""
    clause = in_symbols(clause.strip())
    found = expressions(clause)
    if not found or not _NO_MORE_THAN_A_NOUN.fullmatch(clause, found[-1].end):
        letters = _LETTER_AS_SUBJECT.search(clause[-60:])
        return letters[0] if letters else ""
    first = _start_of_list(clause, found)
    # In "with 3 boxes, 18 is the answer", the comma ends a clause.
    if len(clause[: found[first].start].split()) > 1:
        is_clause = re.search(r",\s*$", clause[: found[-1].start]) and "=" not in found[-1].content
        first = len(found) - 1 if is_clause else first
    start = found[first].start
    if _NAME.fullmatch(found[-1].content) and not read_choice(tidy(found[-1].content)):
        return ""
    is_fragment = change_before(clause, start) or _follows(_NEGATION, clause, start)
    return "" if is_fragment else clause[start:]


def value_in_words(answer: str) -> str:
    """The one value of an answer that is a sentence, such as `\\text{Tom has 26 coins}`."""
    if not re.search(r"(?<![\\A-Za-z])[A-Za-z]{2,}[ :]|[共有]", answer) or len(answer) > REACH:
        return ""
    sentence = tidy(answer)
    if word := re.fullmatch(r"The(?: [a-z]+){1,3} is (?:an? )?([A-Za-z]{3,})", sentence):
        return word[1]
    found = expressions(sentence)
    if len(found) != 1 or not _LEAD_IN.fullmatch(sentence, 0, found[0].start):
        return ""
    reading = None if _NOT_A_VALUE.search(sentence) else read_ending(sentence)
    return reading.answer if reading else ""


def _candidates(sentence: str) -> list[Span]:
    """Names such as `$x$` and numbers in words count after a verb, or where nothing else does."""
    found = expressions(sentence)
    taken = [e[:2] for e in found] + [m.span() for m in _ONE_AS_A_PRONOUN.finditer(sentence)]
    words = [
        _in_digits(match)
        for match in _IN_WORDS.finditer(sentence)
        if not any(start <= match.start() and match.end() <= end for start, end in taken)
    ]
    values = [e for e in found if not _NAME.fullmatch(e.content)]
    names = [e for e in found if _NAME.fullmatch(e.content)]
    stated = values + [
        e
        for e in names + words
        if _follows(_VERB, sentence, e.start) or (e.start, e.end) == (0, len(sentence))
    ]
    if values:
        stated += [
            word
            for word in words
            if word not in stated
            and _NEW_CLAUSE.search(sentence, values[-1].end, word.start)
            and not _follows(_PREPOSITION, sentence, word.start)
        ]
    return [e for e in sorted(stated or words) if not _follows(_NEGATION, sentence, e.start)]


def _follows(pattern: re.Pattern[str], sentence: str, position: int) -> bool:
    return bool(pattern.search(sentence, max(0, position - 30), position))


def _in_digits(words: re.Match[str]) -> Span:
    number = read_number(words[0].replace(" quarters", "-quarters"))
    percent = "%" if words.string.startswith(" percent", words.end()) else ""
    return Span(*words.span(), f"{words[0] if number is None else number}{percent}")


def _without_conditions(sentence: str, found: list[Span]) -> list[Span]:
    """Drop what only qualifies a stated result: "is 5 when x = 2", "= 12 pages in 3 days"."""
    for index in range(len(found) - 1, 0, -1):
        result = found[index - 1]
        is_stated = "=" in result.content or _follows(_VERB, sentence, result.start)
        if is_stated and _CONDITION.fullmatch(sentence, result.end):
            return found[:index]
    return found


def _without_fragments(sentence: str, found: list[Span]) -> list[Span]:
    """Nothing if words change the last value. But "12 primes less than 40" counts the primes."""
    last = found[-1]
    words = change_before(sentence, last.start)
    if words and "=" not in last.content:
        found = [span for span in found if span.end <= words.start()]
        if not found or change_before(sentence, found[-1].start):
            return []
        last = found[-1]
        is_difference = last.end + 1 == words.start() and words[0].endswith("than ")
        if not is_difference and not _NOUNS.fullmatch(sentence, last.end, words.start()):
            return []
    is_changed = "=" not in last.content and CHANGES_WHAT_PRECEDES.match(sentence, last.end)
    return [] if is_changed else found


def _start_of_list(sentence: str, found: list[Span]) -> int:
    first = len(found) - 1
    while first and _are_listed(sentence, found[first - 1], found[first]):
        first -= 1
    return first


def _closing_list(sentence: str, found: list[Span]) -> Reading:
    """The last expression, with those before it if they form a list such as "are 2 and 3"."""
    first = _start_of_list(sentence, found)
    listed, last = found[first:], _reading(found[-1:])
    if len(listed) == 1:
        return last
    names = {name[:1] for span in listed if (name := _left_side(span.content))}
    link = sentence[listed[-2].end : listed[-1].start]
    is_announced = _follows(_VERB, sentence, listed[0].start) or not listed[0].start
    if len(names) < 2 and (" or" in link or ("and" in link if names else is_announced)):
        return _reading(listed)
    return last._replace(parts=", ".join(span.content for span in listed))


def _are_listed(sentence: str, left: Span, right: Span) -> bool:
    gap = sentence[left.end : right.start]
    if gap == " " and all(_MEASURE.fullmatch(span.content) for span in (left, right)):
        return True  # 5 feet 3 inches
    if gap.strip() == ";" and "=" in left.content and "=" in right.content:
        gap = ","
    joined = _CONNECTIVE.fullmatch(gap) or (gap.isspace() and sentence.endswith(",$", 0, left.end))
    if not joined or re.match(r" (?:is|are|was|were|remains?)\b", sentence[right.end :]):
        return False
    left_name, right_name = (_left_side(span.content) for span in (left, right))
    if left_name is None:
        return right_name is None
    return all(name is None or _NAME.fullmatch(name) for name in (left_name, right_name))


def _left_side(expression: str) -> str | None:
    sides = split_outside_brackets(expression, _EQUALS)
    return sides[0] if len(sides) > 1 else None


def _stated(listed: list[Span]) -> Reading:
    """In "the answer is 2x + y = 0", the answer is the equation."""
    reading = _reading(listed)
    return reading._replace(answer=reading.whole or "0") if reading.answer == "0" else reading


def _reading(listed: list[Span]) -> Reading:
    whole = ", ".join(span.content for span in listed)
    answer = ", ".join(_right_side(span.content) for span in listed)
    return Reading(answer, whole if whole != answer else "")


def _right_side(expression: str) -> str:
    sides = split_outside_brackets(expression, _EQUALS)
    if any(len(split_outside_brackets(tidy(side), _SEVERAL)) > 1 for side in sides[1:-1]):
        return expression  # x = 2 or x = 3
    if len(sides) == 2 and read_number(sides[0]) is not None and re.fullmatch("[a-z]", sides[1]):
        return sides[0]  # 8 = x
    return _MODULUS.sub("", sides[-1]).strip()
