"""Grading a finished run's samples under the present rules, without its model."""

from shutil import copyfile

from clbench.core.files import replacing
from clbench.core.record import FORMAT, RESULT_FILE, SAMPLES_FILE, Record, Sample, write_results
from clbench.core.tally import TROUBLES, Graded, Stages, tally, troubles
from clbench.grading import GRADER_VERSION, Grader
from clbench.reporting.analysis.runs import Run
from clbench.reporting.analysis.samples import read_samples, stage_of


def regraded(run: Run) -> tuple[Record, list[Sample]]:
    stages: Stages = [[[] for _ in run.levels] for _ in range(len(run.levels) + 1)]
    samples = []
    with Grader(run.config.get("scoring", "math")) as grader:
        for _, sample in read_samples(run):
            output, cut = sample["output"], sample["truncated"]
            found = grader.grade(
                sample["gold"], output, truncated=cut, alternatives=sample["alternatives"]
            )
            sample.update(
                {"answer": found.answer, "correct": found.correct, "timed_out": found.timed_out}
            )
            samples.append(sample)
            graded = Graded(output, cut, 0, found.answer, found.correct, found.timed_out)
            stages[stage_of(sample)][sample["level"]].append(graded)
    meanings = tuple(meaning for *_, meaning in TROUBLES.values())
    others = [warning for warning in run.record["warnings"] if not warning.endswith(meanings)]
    record: Record = {
        **run.record,
        **tally(stages, joint=run.config["joint"]),
        "format": FORMAT,
        "provenance": {**run.record["provenance"], "grader_version": GRADER_VERSION},
        "warnings": [*others, *troubles(stages)],
    }
    return record, samples


def replace_results(run: Run, record: Record, samples: list[Sample]) -> None:
    """The earlier ones are kept in a hidden folder, which tables pass over."""
    rules = "".join(filter(str.isalnum, run.record["provenance"]["grader_version"]))
    kept = run.file.with_name(f".rules-{rules}")
    kept.mkdir(exist_ok=True)
    for name in (SAMPLES_FILE, RESULT_FILE):
        with replacing(kept / name) as scratch:
            copyfile(run.file.with_name(name), scratch)
    write_results(run.file.parent, record, samples)
