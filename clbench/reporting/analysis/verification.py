"""Checks that go beyond a record's own arithmetic: regrading it, and setting a rerun against it."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from clbench.core.errors import InputError
from clbench.core.record import Sample
from clbench.grading import GRADER_VERSION, Grader
from clbench.reporting.analysis.methods import methods_of
from clbench.reporting.analysis.protocol import describe_difference, differing, protocol_of
from clbench.reporting.analysis.runs import Run
from clbench.reporting.analysis.samples import read_samples, stage_of

_Verdicts = dict[tuple[object, ...], bool]


def has_present_rules(run: Run) -> bool:
    return run.record["provenance"]["grader_version"] == GRADER_VERSION


def sample_faults(run: Run) -> list[str]:
    """Recount what the record says of the samples, and grade them again if its rules are ours."""
    counted: Counter[tuple[str, int, int]] = Counter()
    problems: dict[tuple[int, int], tuple[object, ...]] = {}
    verdicts: _Verdicts = {}
    disputed = []
    try:
        with Grader(run.config.get("scoring", "math")) as grader:
            for item, sample in read_samples(run):
                problem = (sample["id"], sample["prompt"], sample["gold"], *sample["alternatives"])
                if problems.setdefault((sample["level"], item), problem) != problem:
                    return [f"{run.samples_file}: problem {sample['id']} differs between stages"]
                counted.update((kind, stage_of(sample), sample["level"]) for kind in _kinds(sample))
                if has_present_rules(run) and not _upheld(sample, grader, verdicts):
                    disputed.append(sample)
    except InputError as error:
        return [str(error)]
    return ([_dispute(run, disputed)] if disputed else []) + _miscounts(run, counted)


def rerun_faults(run: Run, again: Run) -> list[str]:
    """A rerun must get the very same items right."""
    rules = {"grader_version": run.record["provenance"]["grader_version"]}
    if difference := describe_difference(protocol_of(again) | rules, protocol_of(run)):
        return [f"{run.file} could not be repeated as it was: in the rerun, {difference}"]
    changed = sum(int((again.correct[n] != flags).sum()) for n, flags in run.correct.items())
    if not changed:
        return []
    total = sum(flags.size for flags in run.correct.values())
    was, now = (each.record["metrics"]["ACC"] for each in (run, again))
    provenances: list[Mapping[str, Any]] = [each.record["provenance"] for each in (run, again)]
    causes = [
        key for key in differing(provenances) if key in ("versions", "hardware", "decoder", *rules)
    ]
    if len({method.identity() for method in methods_of([run, again]).values()}) > 1:
        causes.append("the method's source or options")
    return [
        f"{run.file}: {changed:,} of {total:,} verdicts differ in the rerun, "
        f"whose ACC is {now:.4f} against {was:.4f}"
        + (f". These differ too, and may be the cause: {', '.join(causes)}" if causes else "")
    ]


def _kinds(sample: Sample) -> list[str]:
    flags = {
        "truncated": sample["truncated"],
        "no_answer": sample["answer"] is None,
        "timed_out": sample["timed_out"],
    }
    return [kind for kind, flag in flags.items() if flag]


def _upheld(sample: Sample, grader: Grader, verdicts: _Verdicts) -> bool:
    if sample["timed_out"]:  # A faster machine might finish it; that it counted as wrong is enough.
        return not sample["correct"]
    gold, output, others = sample["gold"], sample["output"], sample["alternatives"]
    key = (gold, output, sample["truncated"], *others)
    if key not in verdicts:
        verdict = grader.grade(gold, output, truncated=sample["truncated"], alternatives=others)
        verdicts[key] = verdict.correct
    return verdicts[key] == sample["correct"]


def _dispute(run: Run, disputed: list[Sample]) -> str:
    first = disputed[0]
    stage = "untrained" if first["after"] is None else f"after level {first['after']}"
    return (
        f"{run.samples_file}: regrading changes {len(disputed):,} of its verdicts, "
        f"the first on problem {first['id']}, {stage}"
    )


def _miscounts(run: Run, counted: Counter[tuple[str, int, int]]) -> list[str]:
    count = len(run.levels)
    return [
        f"{run.file}: grading.{kind} does not match the samples"
        for kind, stated in run.record["grading"].items()
        if [stated["untrained"], *stated["trained"]]
        != [[counted[kind, stage, level] for level in range(count)] for stage in range(count + 1)]
    ]
