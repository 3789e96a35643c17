"""Decides whether a model's output gives the gold answer."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self, get_args

from clbench.core.curriculum import Scoring
from clbench.core.errors import InputError, unknown_name
from clbench.grading.choices import read_choice
from clbench.grading.compare import Comparer
from clbench.grading.extract import find_answer, last_words, stated_text
from clbench.grading.prose import Reading
from clbench.grading.structures import has_tuple, is_list, named_set
from clbench.grading.tidy import tidy
from clbench.grading.worker import Worker

GRADER_VERSION = "2"
"""Of the rules. Raise it with every change to this package that could change a verdict."""

DEFAULT_TIMEOUT = 5.0

_CLOSING_WORDS = re.compile(
    r"(?:^(?=\w+(?: \w+)?$)|\b(?:is|be|are|was|has)(?: on)? )([A-Za-z][A-Za-z -]{1,40})$"
)
_WORKING = re.compile(r"####|\\boxed\b|<answer>")
_WORKING_IN_PROSE = re.compile(r"(?i:\banswer(?: is|\W{0,2}:))|\nA:.*\Z|答案")


@dataclass(frozen=True)
class Verdict:
    correct: float
    """True or False. Another scorer than `Grader` may give a fraction."""
    answer: str | None
    """The final answer that was found in the output, or None if there is none."""
    timed_out: bool = False
    """The comparison ran out of time or memory, so the output does not count as correct."""


class Grader:
    """Grades outputs, from any thread. Close it, or use it in a `with` block.

    `scoring` is "math", or "exact" to compare answers as text. `timeout` is the CPU time, in
    seconds, that one symbolic comparison may take.
    """

    def __init__(self, scoring: Scoring = "math", *, timeout: float = DEFAULT_TIMEOUT) -> None:
        if scoring not in get_args(Scoring):
            raise unknown_name("scoring", scoring, get_args(Scoring))
        if not 0 < timeout < math.inf:
            raise InputError(f"timeout must be a positive number of seconds, not {timeout}.")
        self._scoring = scoring
        self._worker = Worker(timeout)

    def grade(
        self, gold: str, output: str, *, truncated: bool = False, alternatives: Sequence[str] = ()
    ) -> Verdict:
        """Grade `output` against `gold`. Any of `alternatives` counts as well."""
        others = [alternatives] if isinstance(alternatives, str) else alternatives
        golds = [text.strip() for text in (gold, *others) if text.strip()]
        if self._scoring == "exact":
            return _grade_text(golds, output, truncated)
        return self._grade_math(list(map(_without_working, golds)), output, truncated)

    def close(self) -> None:
        """End the worker process. Grading again starts another."""
        self._worker.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _grade_math(self, golds: list[str], output: str, truncated: bool) -> Verdict:
        timed_out = False

        def symbolic(gold: str, answer: str) -> bool:
            nonlocal timed_out
            equal = False if timed_out else self._worker.equal(gold, answer)
            timed_out = timed_out or equal is None
            return bool(equal)

        found = find_answer(output, truncated=truncated)
        if found is None:
            return Verdict(False, None) if truncated else _grade_closing_words(golds, output)
        answers = _answers(found, golds)
        for answer in answers:
            if golds and Comparer(symbolic).matches(golds, answer):
                return Verdict(True, answer)
        return Verdict(False, answers[0], timed_out)


def _without_working(gold: str) -> str:
    """A gold answer may be a whole solution, as in GSM8K's own files."""
    if not (_WORKING.search(gold) or _WORKING_IN_PROSE.search(gold)):
        return gold
    found = find_answer(f"{gold}\n", truncated=True)  # So that only a marked answer is found.
    if found is None:
        return stated_text(gold, truncated=True) or gold
    is_equation = re.search(r"(?<![\\a-z])[a-z]", found.whole.partition("=")[0])
    return found.whole if is_equation else found.answer


def _answers(found: Reading, golds: list[str]) -> list[str]:
    """The gold answer's form decides how much of the output's statement is compared."""
    needs_names = found.whole and any("=" in gold or has_tuple(gold) for gold in golds)
    answers = [found.whole if needs_names else found.answer]
    if found.parts not in ("", found.answer) and any(map(is_list, golds)):
        answers.append(found.parts)
    if found.value and not any(read_choice(tidy(gold)) for gold in golds):
        answers.append(found.value)
    return answers


def _grade_closing_words(golds: list[str], output: str) -> Verdict:
    """Without a marker, "So the function is even" states an answer only if a word is wanted."""
    words = _CLOSING_WORDS.search(tidy(last_words(output)))
    tidied = map(tidy, golds)
    if words and any(re.fullmatch(r"[A-Za-z -]{3,}", gold) or named_set(gold) for gold in tidied):
        return Verdict(Comparer(lambda *_: False).matches(golds, words[1]), words[1])
    return Verdict(False, None)


def _grade_text(golds: list[str], output: str, truncated: bool) -> Verdict:
    marked = [stated_text(gold, truncated=True) for gold in golds if _WORKING.search(gold)]
    wanted = {" ".join(gold.split()) for gold in golds + marked if gold}
    if not truncated and " ".join(output.split()) in wanted:
        return Verdict(True, output.strip())
    stated = stated_text(output, truncated=truncated)
    if stated is None:
        return Verdict(False, None)
    stated = " ".join(stated.split())
    for answer in (stated, stated.removesuffix("."), stated.partition(". ")[0]):
        if answer in wanted:
            return Verdict(True, answer)
    return Verdict(False, stated.removesuffix(".") or None)
