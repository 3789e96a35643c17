"""Stage 4: compares two answers, and leaves to algebra only what plain rules cannot settle."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction

from clbench.grading.choices import read_choice
from clbench.grading.latex import is_enclosed, split_outside_brackets
from clbench.grading.numbers import read_number
from clbench.grading.structures import (
    COMMA,
    EQUALS,
    LONGEST_ANSWER,
    ends,
    entries,
    is_name,
    is_set,
    members,
    named_set,
    numbered_roots,
    solutions,
)
from clbench.grading.tidy import tidy
from clbench.grading.units import split_unit

MOST_BRACKETS = 150
"""Answers with more brackets, or longer than `LONGEST_ANSWER`, are compared as text."""

_INTEGER = re.compile(r"-?[1-9][0-9]*|0")
_CALCULATION = re.compile(
    r"(?=.*\d[ )]*[^\d ()/])[\d ()]++(?:(?:[-+*/]|\\times|\\cdot|\\div)[\d ()]++)+"
)
_UNION = re.compile(r"\\cup\b")
_APPROX = re.compile(r"\\approx")
_INEQUALITY = re.compile(r"[<>]|\\(?:le|ge|neq?)\b")
_LENGTH = re.compile(r"\|([A-Z]{2})\|")
_IN_BASE = re.compile(
    r"\(?(-?(?=[A-F]*\d)[\dA-F.]+)\)? ?(?:_ ?\{? ?|\(?(?:in )?base )(\d+|[a-z]{3,}) ?[})]?"
)
_CLOCK_OR_RATIO = re.compile(r"0?(\d+) ?: ?(\d+)")
_WORDS = re.compile(r"(?=.*[A-Za-z]{3})[\w' -]+|[Nn][Oo]")
_LEADING_WORDS = re.compile(r"(?i)^(?:an?|the|about|approximately|exactly) (?=\w{3}|-?\d)")


@dataclass(frozen=True)
class Comparer:
    symbolic: Callable[[str, str], bool]
    """Whether a gold expression and an answer's, in that order, are mathematically equal."""

    def matches(self, golds: Sequence[str], answer: str) -> bool:
        """Whether `answer` gives one of `golds`, or lists nothing but some of them."""
        if answer in golds:
            return True
        if not _is_within_limits(answer):
            return False
        if all(map(_INTEGER.fullmatch, (answer, *golds))):
            return False
        golds = [tidy(gold) for gold in golds if _is_within_limits(gold)]
        answer = tidy(answer)
        if any(self._same_answer(gold, answer) for gold in golds):
            return True
        listed = members(answer)
        return len(listed) > 1 and all(
            any(self._same(gold, member) for gold in golds) for member in listed
        )

    def _same_answer(self, gold: str, answer: str) -> bool:
        wanted, chosen = read_choice(gold), read_choice(answer)
        if wanted and chosen:
            return wanted.letters == chosen.letters
        if wanted and len(answer) == 1:
            return wanted.letters == {answer.upper()} or self._same(wanted.text, answer)
        if wanted and (wanted.text or len(gold) == 1):
            return self._same(wanted.text, answer)
        if chosen and chosen.text and self._same(gold, chosen.text):
            return True
        return self._same(gold, answer)

    def _same(self, gold: str, answer: str) -> bool:
        if not gold or not answer:
            return False
        if _squeezed(gold) == _squeezed(answer):
            return True
        if (name := named_set(gold)) and name == named_set(answer):
            return True
        for rule in (self._as_solutions, self._as_collections, self._as_equations):
            if (verdict := rule(gold, answer)) is not None:
                return verdict
        return self._as_quantities(gold, answer)

    def _as_solutions(self, gold: str, answer: str) -> bool | None:
        """Values keep their names, and the values of one solution stay together."""
        roots = numbered_roots(gold), numbered_roots(answer)
        if any(roots) and not entries(gold) and not entries(answer):
            return self._same(roots[0] or gold, roots[1] or answer)
        wanted, given = solutions(gold), solutions(answer)
        if wanted and given and set(wanted.names) == set(given.names):
            return self._same(wanted.as_tuples(wanted.names), given.as_tuples(wanted.names))
        if wanted and "=" not in answer:
            return self._same(wanted.as_tuples(wanted.names), answer)
        if given and "=" not in gold and all(map(entries, members(gold))):
            return self._same(gold, given.as_tuples(given.names))
        return False if any(side and len(side.rows) > 1 for side in (wanted, given)) else None

    def _as_collections(self, gold: str, answer: str) -> bool | None:
        wanted, given = members(gold), members(answer)
        gold_tuple = entries(gold) if len(wanted) == 1 else []  # (1, \pm 2) is two tuples.
        answer_tuple = entries(answer) if len(given) == 1 else []
        if gold_tuple and answer_tuple:
            return ends(gold) == ends(answer) and self._in_order(gold_tuple, answer_tuple)
        if gold_tuple and len(given) > 1 and not is_set(answer):
            return ends(gold) == "()" and self._in_order(gold_tuple, given)
        if answer_tuple and len(wanted) > 1 and not is_set(gold):
            return ends(answer) == "()" and self._in_order(wanted, answer_tuple)
        if wanted == [gold] and given == [answer]:
            is_number = read_number(gold if answer_tuple else answer) is not None
            return False if (gold_tuple or answer_tuple) and is_number else None
        if len(wanted) != len(given):  # Beside a list, 45,135 is one too.
            wanted, given = (_pieces(listed, COMMA) for listed in (wanted, given))
        if _INEQUALITY.search(gold + answer):
            wanted, given = _pieces(wanted, _UNION), _pieces(given, _UNION)
        names = {member.partition("=")[0] for member in wanted if "=" in member}
        if len(names) > 1 and "=" not in answer:
            return self._in_order(wanted, given)
        return self._in_any_order(wanted, given)

    def _in_order(self, wanted: list[str], given: list[str]) -> bool:
        return len(wanted) == len(given) and all(map(self._same, wanted, given))

    def _in_any_order(self, wanted: list[str], given: list[str]) -> bool:
        if len(wanted) != len(given):
            return False
        left = list(given)
        for member in wanted:
            left.sort(key=member.__ne__)
            match = next((other for other in left if self._same(member, other)), None)
            if match is None:
                return False
            left.remove(match)
        return True

    def _as_equations(self, gold: str, answer: str) -> bool | None:
        if len(rounded := split_outside_brackets(answer, _APPROX)) > 1:
            return any(self._same(gold, side) for side in reversed(rounded))
        if len(rounded := split_outside_brackets(gold, _APPROX)) > 1:
            return any(self._same(side, answer) for side in reversed(rounded))
        wanted = split_outside_brackets(gold, EQUALS)
        given = split_outside_brackets(answer, EQUALS)
        if len(wanted) == len(given) == 1:
            return None
        if len(wanted) == 1:
            return not _is_general_form(given) and self._same(gold, given[-1])
        if len(given) == 1:
            return is_name(wanted[0]) and self._same(wanted[-1], answer)
        names = {_LENGTH.sub(r"\1", _squeezed(sides[0])) for sides in (wanted, given)}
        if len(names) == 1 or names == {"y", "f(x)"}:
            return self._same(wanted[-1], given[-1])
        return self.symbolic(gold, answer)

    def _as_quantities(self, gold: str, answer: str) -> bool:
        wanted, given = (split_unit(_LEADING_WORDS.sub("", side)) for side in (gold, answer))
        if wanted.unit and given.unit and wanted.unit != given.unit:
            return False
        if self._as_values(wanted.value, given.value):
            return True
        if wanted.unit == "percent" and not given.unit:
            return self._as_values(_hundredth(wanted.value), given.value)
        if given.unit == "percent" and not wanted.unit:
            return self._as_values(wanted.value, _hundredth(given.value))
        return False

    def _as_values(self, gold: str, answer: str) -> bool:
        if _squeezed(gold) == _squeezed(answer):
            return True
        wanted, given = _number(gold), _number(answer)
        if wanted is not None and given is not None and not (":" in gold and ":" in answer):
            return wanted == given
        for rule in (_as_numerals, _as_clock_times, _as_words):
            if (verdict := rule(gold, answer)) is not None:
                return verdict
        if _INTEGER.fullmatch(gold) and _CALCULATION.fullmatch(answer):
            return False  # Else a model could pass by repeating "What is 47 + 38?".
        if _is_malformed(gold) or _is_malformed(answer):
            return False
        return self.symbolic(
            gold if wanted is None else str(wanted), answer if given is None else str(given)
        )


def _is_within_limits(text: str) -> bool:
    return len(text) <= LONGEST_ANSWER and sum(map(text.count, "([{")) <= MOST_BRACKETS


def _pieces(listed: list[str], separator: re.Pattern[str]) -> list[str]:
    return [piece for member in listed for piece in split_outside_brackets(member, separator)]


def _is_general_form(sides: list[str]) -> bool:
    """Whether this is an equation such as `2x + 3y = 0`, which does not say the answer is 0."""
    return (
        sides[1:] == ["0"]
        and not is_name(sides[0])
        and bool(re.search(r"(?<![\\A-Za-z])[a-z]", sides[0]) and re.search(r"\d", sides[0]))
    )


def _number(text: str) -> Fraction | None:
    if text.startswith(("(", "{")) and is_enclosed(text):
        text = text[1:-1].strip()
    return read_number(text.replace(":", "/"))


def _hundredth(value: str) -> str:
    number = _number(value)
    return rf"\frac{{{value}}}{{100}}" if number is None else str(number / 100)


def _as_numerals(gold: str, answer: str) -> bool | None:
    """Digits in a base. One side may leave the base off, as the problem names it."""
    wanted, given = _IN_BASE.fullmatch(gold), _IN_BASE.fullmatch(answer)
    if wanted and given:
        is_same_base = read_number(wanted[2]) == read_number(given[2])
        return is_same_base and wanted[1].lstrip("0") == given[1].lstrip("0")
    if wanted or given:
        return (wanted[1] if wanted else gold) == (given[1] if given else answer)
    return None


def _as_clock_times(gold: str, answer: str) -> bool | None:
    """4:30 is not 2:15, although the ratios are equal, and 9:00 is 9."""
    wanted, given = _CLOCK_OR_RATIO.fullmatch(gold), _CLOCK_OR_RATIO.fullmatch(answer)
    if not wanted and not given:
        return None
    on_the_hour = (answer if wanted else gold, "00")
    return len({time.groups() if time else on_the_hour for time in (wanted, given)}) == 1


def _as_words(gold: str, answer: str) -> bool | None:
    """Words are not products of letters: `listen` is not `silent`."""
    are_words = [bool(_WORDS.fullmatch(side)) for side in (gold, answer)]
    if all(are_words) and not re.search(r"\d[a-z]{3}", gold):
        return gold.casefold() == answer.casefold()
    if any(are_words) and (_number(gold) is not None or _number(answer) is not None):
        return False
    return None


def _is_malformed(text: str) -> bool:
    """A parser would read `8 5` as a sum or a product, and `47 +` as 47."""
    if read_number(text) is not None:
        return False
    return bool(re.search(r"(?<![_\d])\d++ \d|[-+*/^=]$|\.\.|\d\.\d+\.\d", text))


def _squeezed(text: str) -> str:
    return re.sub(r"(?<!\d) | (?!\d)", "", text)
