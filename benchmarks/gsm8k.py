r"""GSM8K (Cobbe et al., 2021), in the four levels of Parashar et al.

A row, in outline:

    question  "A crate holds 6 rows of 4 jars. How many jars is that?"
    solution  "There are 6 * 4 = <<6*4=24>>24 jars.\n#### 24"
    answer    "24"
    level     0
"""

import re
from dataclasses import dataclass

from clbench import Curriculum, Defaults, Example, option
from clbench.data import Row, read_rows

from .grouping import Placed
from .paper import LLAMA_3B, QWEN_3B, QWEN_7B, appendix_c, level_in, levels_of, split_of

HUB_ID = "divelab/gsm8k"
LEVELS = ("Level 0", "Level 1", "Level 2", "Level 3")
# `difficulty` counts a model's successes in 20 attempts, so high is easy.
SUCCESSES = (range(14, 21), range(11, 14), range(7, 11), range(7))
PROMPT = '{problem}\n\nReason step by step, and end with a line "#### " followed by the number.'

_ZERO_DECIMALS = re.compile(r"(?:\.0|,00?)$")
_CALCULATOR_MARK = re.compile(r"<<[^<>\n]*>>")


@dataclass(frozen=True, kw_only=True)
class GSM8K:
    """Grade-school word problems, in four levels by a model's zero-shot pass rate."""

    revision: str | None = option(None, "The Hub data set's branch, tag or commit.")

    def load(self, data: str | None) -> Curriculum:
        rows = read_rows(HUB_ID if data is None else data, revision=self.revision)
        placed = [Placed(_example(row), row, _level(row), split_of(row)) for row in rows]
        return Curriculum(
            levels=levels_of(rows, placed, LEVELS),
            prompt=PROMPT,
            max_new_tokens=512,
            max_length=1024,
            source=rows.source,
            notes=rows.notes,
        )

    def defaults(self, model: str) -> Defaults | None:
        return appendix_c(model, {QWEN_3B: 1.0e-7, QWEN_7B: 1.5e-7, LLAMA_3B: 3.0e-8})


def _example(row: Row) -> Example:
    # OpenAI's own files have no solution column, and keep the working in `answer`.
    worked_answer = not row.has("solution") and "####" in row.text("answer", required=False)
    solution = row.text("answer" if worked_answer else "solution")
    _, marker, stated = solution.rpartition("####")
    if not marker:
        raise row.error("the solution does not end in '#### ' and its answer, as GSM8K's do")
    answer = row.text("answer", required=False) if row.has("solution") else ""
    return Example(
        problem=row.text("question", "problem"),
        solution=_CALCULATOR_MARK.sub("", solution),
        # The column is text in some copies and a number in others.
        answer=_ZERO_DECIMALS.sub("", (answer or stated).strip()).replace(",", ""),
        origin=row.origin,
    )


def _level(row: Row) -> str:
    if row.has("level") or not row.has("difficulty"):
        return level_in(row, LEVELS)
    written = _ZERO_DECIMALS.sub("", row.text("difficulty"))
    for name, successes in zip(LEVELS, SUCCESSES, strict=True):
        if written in map(str, successes):
            return name
    raise row.error(f"the difficulty is {written[:60]!r}; it must be a count from 0 to 20")
