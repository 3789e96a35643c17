"""`clbench grade`: grades saved outputs against their gold answers."""

import json
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

from clbench.core.curriculum import Scoring
from clbench.core.errors import InputError

if TYPE_CHECKING:
    from clbench.data import Row
    from clbench.grading import Verdict

_TABLES = (".csv", ".tsv", ".parquet")
_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False, "": None}
# Not a raw string: these are the commands as JSON reads them when their backslash is single.
_SWALLOWED_BACKSLASH = re.compile("\boxed|\frac|\text\\{|\times\\b|\begin\\{")


@dataclass(frozen=True)
class _Case:
    gold: str
    output: str
    alternatives: list[str]
    truncated: bool
    label: bool | None
    has_lost_a_backslash: bool


@click.command()
@click.argument("file", type=click.Path(allow_dash=True))
@click.option(
    "--scoring",
    type=click.Choice(get_args(Scoring)),
    default="math",
    show_default=True,
    help="Compare answers as mathematics, or as exact text.",
)
@click.option(
    "--timeout",
    type=float,
    default=5.0,
    show_default=True,
    help="CPU seconds for one symbolic comparison.",
)
def command(file: str, scoring: Scoring, timeout: float) -> None:
    """Grade model outputs against gold answers.

    FILE holds JSON Lines with "gold" and "output", and optionally "truncated", "alternatives" and
    "label"; - is standard input. Each row gives one line with "correct", "answer" and "timed_out".
    """
    from clbench.cli.console import say
    from clbench.grading import Grader

    verdicts = []
    with Grader(scoring, timeout=timeout) as grader:
        cases = [_case(row) for row in _read(file)]
        for case in cases:
            verdict = grader.grade(
                case.gold, case.output, truncated=case.truncated, alternatives=case.alternatives
            )
            click.echo(json.dumps(vars(verdict)))
            verdicts.append(verdict)
    for line in _summary(cases, verdicts):
        say(line)


def _read(file: str) -> list["Row"]:
    from clbench.data import read_rows
    from clbench.data.contents import read_text
    from clbench.data.json_files import read_json
    from clbench.data.rows import DataFile, Notes

    if file.lower().endswith(_TABLES):
        return list(read_rows(file, columns=("gold", "output")))
    name = "standard input" if file == "-" else file
    # The readers take files with known endings, and this may be a pipe.
    with tempfile.TemporaryDirectory() as folder:
        copy = DataFile(Path(folder, "rows.json"), name, name)
        try:
            with click.open_file(file, "rb") as stream:
                copy.path.write_bytes(stream.read())
        except OSError as error:
            raise InputError(f"cannot read {name}: {error.strerror}") from None
        rows = list(read_json(copy, read_text(copy, Notes()), ("gold", "output"), Notes()))
    if not rows:
        raise InputError(f'{name} has no rows; write one a line: {{"gold": "5", "output": "..."}}')
    return rows


def _case(row: "Row") -> _Case:
    gold = row.text("gold")
    if not row.has("output"):
        row.text("output")  # Raises the error that lists the columns.
    output = _cell(row, "output")
    if not isinstance(output, str):
        output = row.text("output", required=False)
    alternatives = _cell(row, "alternatives") or []
    if not isinstance(alternatives, list) or not all(isinstance(a, str) for a in alternatives):
        raise row.error('\'alternatives\' must be a list of answers, such as ["3", "-3"]')
    is_damaged = bool(_SWALLOWED_BACKSLASH.search(f"{_cell(row, 'gold')} {output}"))
    truncated = bool(_flag(row, "truncated"))
    return _Case(gold, output, alternatives, truncated, _flag(row, "label"), is_damaged)


def _cell(row: "Row", column: str) -> Any:
    """The value as it is: a model's output may hold anything, and is not checked as data is."""
    return next((v for name, v in row.values.items() if name.strip().lower() == column), None)


def _flag(row: "Row", column: str) -> bool | None:
    written = row.text(column, required=False).lower().removesuffix(".0")
    if written not in _TRUTH:
        raise row.error(f"{column!r} is {written[:40]!r}; write true or false")
    return _TRUTH[written]


def _summary(cases: list[_Case], verdicts: list["Verdict"]) -> list[str]:
    correct = sum(verdict.correct for verdict in verdicts)
    lines = [
        f"{correct:,} of {len(cases):,} correct ({correct / len(cases):.1%}). "
        f"No answer: {sum(verdict.answer is None for verdict in verdicts):,}. "
        f"Truncated: {sum(case.truncated for case in cases):,}. "
        f"Timed out: {sum(verdict.timed_out for verdict in verdicts):,}."
    ]
    rows = list(enumerate(zip(cases, verdicts, strict=True), 1))
    if labelled := sum(case.label is not None for case in cases):
        differing = [n for n, (case, verdict) in rows if case.label == (not verdict.correct)]
        agreed = labelled - len(differing)
        lines.append(f"Agrees with {agreed:,} of {labelled:,} labels ({agreed / labelled:.2%}).")
        if differing:
            lines[-1] += f" Differs in {_row_numbers(differing)}."
    if damaged := [n for n, (case, _) in rows if case.has_lost_a_backslash]:
        lines.append(
            f"warning: LaTeX in {_row_numbers(damaged)} has lost a backslash to JSON, "
            "which writes \\boxed as \\\\boxed."
        )
    return lines


def _row_numbers(numbers: list[int]) -> str:
    from clbench.data.rows import listed

    return f"row{'s' * (len(numbers) > 1)} {listed(list(map(str, numbers)), 10)}"
