"""Holds `GRADER_VERSION` to the verdicts, since runs are compared only under one version.

The first line of the golden file names the version. Each other line is a case with what that
version made of it, right or wrong. Run this file as a script to write the verdicts again, or to
fill in those of cases that were added without one.
"""

import json
import sys
from pathlib import Path
from typing import Any

import pytest

from clbench.grading import GRADER_VERSION, Grader

GOLDEN = Path(__file__).with_name("golden_verdicts.jsonl")
REWRITE = "python tests/grading/test_golden_verdicts.py"

Case = dict[str, Any]


def read(path: Path) -> tuple[str, list[Case]]:
    head, *cases = map(json.loads, path.read_text(encoding="utf-8").splitlines())
    return head["grader_version"], cases


def write(path: Path, version: str, cases: list[Case]) -> None:
    lines = [json.dumps(row) + "\n" for row in ({"grader_version": version}, *cases)]
    path.write_text("".join(lines), encoding="utf-8")


def regraded(cases: list[Case]) -> list[Case]:
    with Grader("math") as math, Grader("exact") as exact:
        graders = {"math": math, "exact": exact}
        verdicts = [
            graders[case["scoring"]].grade(
                case["gold"],
                case["output"],
                truncated=case.get("truncated", False),
                alternatives=case.get("alternatives", ()),
            )
            for case in cases
        ]
    return [
        case | {"correct": verdict.correct, "answer": verdict.answer}
        for case, verdict in zip(cases, verdicts, strict=True)
    ]


def unversioned_change(version: str, stored: list[Case], current: list[Case]) -> str | None:
    pairs = zip(stored, current, strict=True)
    changed = [(old, new) for old, new in pairs if "correct" in old and old != new]
    if not changed or version != GRADER_VERSION:
        return None
    old, new = changed[0]
    return (
        f"Verdicts or found answers changed in {len(changed)} of the golden cases, while "
        f"GRADER_VERSION is still {version}. The first was {old}, and now gives "
        f"correct={new['correct']}, answer={new['answer']!r}. If that is meant, raise "
        f"GRADER_VERSION in clbench/grading/grader.py, then run `{REWRITE}`."
    )


def rewrite(path: Path) -> None:
    version, stored = read(path)
    current = regraded(stored)
    if fault := unversioned_change(version, stored, current):
        sys.exit(fault)
    write(path, GRADER_VERSION, current)


def test_verdicts_change_only_with_the_version():
    version, stored = read(GOLDEN)
    current = regraded(stored)
    fault = unversioned_change(version, stored, current)
    assert fault is None, fault
    assert (version, stored) == (GRADER_VERSION, current), f"Run `{REWRITE}`."


CASE = {"scoring": "math", "gold": "5", "output": "#### 5"}
GRADED = CASE | {"correct": True, "answer": "5"}


@pytest.mark.parametrize("difference", [{"correct": False}, {"answer": "5.0"}])
def test_rewriting_a_verdict_needs_a_new_version(tmp_path, difference):
    path = tmp_path / "golden.jsonl"
    write(path, GRADER_VERSION, [GRADED | difference])
    with pytest.raises(SystemExit, match="raise GRADER_VERSION"):
        rewrite(path)
    assert read(path) == (GRADER_VERSION, [GRADED | difference])

    write(path, "0", [GRADED | difference])
    rewrite(path)
    assert read(path) == (GRADER_VERSION, [GRADED])


def test_a_new_case_needs_no_new_version(tmp_path):
    path = tmp_path / "golden.jsonl"
    write(path, GRADER_VERSION, [CASE])
    rewrite(path)
    assert read(path) == (GRADER_VERSION, [GRADED])


if __name__ == "__main__":
    rewrite(GOLDEN)
