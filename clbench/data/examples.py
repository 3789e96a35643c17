"""Makes examples from anyone's rows, so that what is trained is also what is graded."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from clbench.core.curriculum import Example, Scoring
from clbench.data.backslashes import eaten_command, explain
from clbench.data.decimal_commas import DecimalMark, Gold, restated, with_decimal_commas, with_point
from clbench.data.doubtful_golds import doubt_about
from clbench.data.reading import Rows
from clbench.data.rows import Row, fold
from clbench.grading import Grader, final_answer


class _Form(NamedTuple):
    """A way to state the final answer: how a prompt asks for it, and how a solution ends."""

    request: str
    ending: str


_BOX = _Form("Put the final answer in \\boxed{}.", "The final answer is \\boxed{{{}}}.")
_HASHES = _Form('End with a line "#### " followed by the final answer.', "#### {}")
_PROSE = _Form("End with the final answer.", "The answer is {}")

_WORKING = re.compile(r"####(?!#)|\\boxed\b")
_DECORATION = re.compile(r"[\s,$]|\\[!,$ ]")


def read_examples(
    rows: Rows,
    *,
    problem: str | None = None,
    solution: str | None = None,
    answer: str | None = None,
    scoring: Scoring = "math",
    decimal: DecimalMark | None = None,
) -> tuple[dict[Row, Example], str]:
    """Each row's example, and a prompt that asks for the answer as the solutions state it.

    `problem`, `solution` and `answer` name columns that go by other names. A missing answer or
    solution is made from the other, and noted in `rows`. An empty answer cell stays empty.
    `decimal` says whether the answer 3,5 has a decimal comma; by default, the answers must show it.
    """
    table = list(rows)
    columns = _Columns(problem, solution, answer)
    answers = _Answers(rows, scoring)
    answered = {row._file for row in table if any(map(row.has, columns.names("answer")))}
    examples = {}
    for row in table:
        has_column = row._file in answered
        _check_backslashes(rows, row, columns, has_answer_column=has_column)
        examples[row] = answers.with_answer(row, columns.read(row), has_column=has_column)
        if doubt := doubt_about(examples[row].answer):
            rows.note(doubt, row)
    if scoring == "math" or decimal:  # As text, 3,5 is compared with what was trained on.
        examples |= _with_decimal_points(rows, examples, columns, decimal)
    stated = {row: answers.states(e.solution, e.answer) for row, e in examples.items()}
    form = _commonest_form((e.solution for row, e in examples.items() if stated[row]), scoring)
    for row, example in examples.items():
        if not example.answer:
            rows.note("without an answer, which only training can use", row)
        elif not stated[row]:
            examples[row] = answers.with_ending(row, example, form)
    return examples, f"{{problem}}\n\n{form.request}"


class _Columns(NamedTuple):
    """The names that the user gave."""

    problem: str | None
    solution: str | None
    answer: str | None

    def names(self, role: str) -> list[str]:
        """The given name, or else the usual ones that were not given for another role."""
        if given := getattr(self, role):
            return [given]
        usual = ("problem", "question") if role == "problem" else (role,)
        return [name for name in usual if name not in map(fold, filter(None, self))]

    def read(self, row: Row) -> Example:
        problem, solution, answer = map(self.names, self._fields)
        needed = {role: [name] for role, name in self._asdict().items() if name}
        for role, names in ({"problem": problem, "answer": answer + solution} | needed).items():
            if not any(map(row.has, names)):
                mend = f"Rename one, or give its name as the option {role}=NAME."
                raise row.error(f"no column {' or '.join(map(repr, names))}. {row._listing} {mend}")
        example = Example(
            problem=row.text(*problem),
            solution=row.text(*solution, required=False),
            answer=row.text(*answer, required=False),
            origin=row.origin,
        )
        if not example.solution and not example.answer:
            raise row.error("its answer and solution are empty; fill one in or remove the row")
        return example


class _Answers:
    """Reads solutions as the grader will read a model that has learned from them."""

    def __init__(self, rows: Rows, scoring: Scoring) -> None:
        self._note = rows.note
        self._exact = Grader("exact") if scoring == "exact" else None  # It starts no process.

    def with_answer(self, row: Row, example: Example, *, has_column: bool) -> Example:
        if _WORKING.search(example.answer) and (answer := self._marked(example.answer)):
            self._note("with working in the answer column, from which the answer was taken", row)
            return replace(example, solution=example.solution or example.answer, answer=answer)
        if has_column:
            return example
        if answer := self._marked(example.solution):
            self._note("with the answer taken from the solution", row)
        elif answer := self._read(example.solution):
            self._note("with no marked answer, so it was guessed from the solution's end", row)
        return replace(example, answer=answer)

    def with_ending(self, row: Row, example: Example, form: _Form) -> Example:
        working = "" if example.solution == example.answer else example.solution
        if self._marked(working):
            remark = "with a solution whose final answer is not written as in the answer column"
            self._note(f"{remark}; check that they agree", row)
            return example
        forms = (form, _BOX, _HASHES)
        tries = [f"{working}\n{f.ending.format(example.answer)}".strip() for f in forms]
        solution = next((text for text in tries if self.states(text, example.answer)), None)
        if solution is None:
            self._note("with an answer that the grader cannot read back whole; simplify it", row)
        elif working:
            self._note("with a solution that does not state its answer, so that was added", row)
        else:
            self._note("without a worked solution, so the answer alone is trained on", row)
        return replace(example, solution=solution or tries[0])

    def states(self, solution: str, answer: str) -> bool:
        """Whether there is working, in which the grader finds the answer."""
        if solution in ("", answer) or not answer:
            return False
        if self._exact:
            return bool(self._exact.grade(answer, solution).correct)
        return _plain(self._read(solution)) == _plain(answer)

    def _marked(self, solution: str) -> str:
        """The grader guesses no answer in a text that was cut off, so this finds marked ones."""
        return self._read(f"{solution}\n", truncated=True)

    def _read(self, text: str, *, truncated: bool = False) -> str:
        if self._exact:
            return self._exact.grade("", text, truncated=truncated).answer or ""
        return final_answer(text, truncated=truncated) or ""


def _check_backslashes(rows: Rows, row: Row, columns: _Columns, *, has_answer_column: bool) -> None:
    """Refuse a damaged gold answer, and JSON that was typed with single backslashes.

    Published data sets have a few texts that were damaged before they were saved, and their users
    cannot mend them, so those get a warning.
    """
    for role in columns._fields:
        for column in columns.names(role):
            text = row._raw(column)
            if not isinstance(text, str) or not (command := eaten_command(text)):
                continue
            gives_answer = role == "solution" and not has_answer_column
            if role == "answer" or (
                row._file.kind == "json" and (gives_answer or "\\" not in text)
            ):
                raise row.error(f"{column!r} {explain(command)}")
            rows.note(f"with a {role} that {explain(command)}", row)


def _with_decimal_points(
    rows: Rows, examples: dict[Row, Example], columns: _Columns, decimal: DecimalMark | None
) -> dict[Row, Example]:
    """The examples whose answer has a decimal comma, rewritten so that the grader reads them."""
    names = columns.names("answer")
    golds = [
        Gold(row, e.answer, any(map(row._holds_number, names)), e.problem, e.solution)
        for row, e in examples.items()
    ]
    rewritten = {}
    for gold in with_decimal_commas(golds, decimal, "the option decimal=", rows.note):
        rows._comma_answers[gold.row] = gold.text
        solution = restated(gold.solution, gold.text)
        rewritten[gold.row] = replace(
            examples[gold.row], answer=with_point(gold.text), solution=solution
        )
    return rewritten


def _commonest_form(solutions: Iterable[str], scoring: Scoring) -> _Form:
    forms = Counter(
        _BOX if "\\boxed" in text else _HASHES if "####" in text else _PROSE for text in solutions
    )
    if not forms:
        return _HASHES if scoring == "exact" else _BOX
    return max((_BOX, _HASHES, _PROSE), key=lambda form: forms[form])


def _plain(answer: str) -> str:
    return _DECORATION.sub("", answer).removesuffix(".")
