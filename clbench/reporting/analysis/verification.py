"""Checks that go beyond a record's own arithmetic: regrading it, and setting a rerun against it."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from clbench.core.errors import InputError
from clbench.core.record import Sample, pack_bits
from clbench.grading import GRADER_VERSION
from clbench.reporting.analysis.methods import methods_of
from clbench.reporting.analysis.protocol import describe_difference, differing, protocol_of
from clbench.reporting.analysis.runs import Run
from clbench.reporting.analysis.samples import read_samples, stage_of
from clbench.scorers.scorer import Scorer

LevelScorers = Mapping[int, Scorer]
"""By the level's position. A scorer that is not at hand is left out."""
_Verdicts = dict[tuple[object, ...], float]


def has_present_rules(run: Run, scorers: LevelScorers) -> bool:
    return run.record["provenance"]["grader_version"] == GRADER_VERSION and all(
        _is_as_recorded(run, level, scorer) for level, scorer in scorers.items()
    )


def absent_scorers(run: Run, scorers: LevelScorers) -> list[str]:
    tasks = (run.config["tasks"][n] for index, n in enumerate(run.levels) if index not in scorers)
    return list(dict.fromkeys(task["scorer"]["name"] for task in tasks))


def sample_faults(run: Run, scorers: LevelScorers) -> list[str]:
    """Recount what the record says of the samples, and grade again where its rules are ours."""
    counted: Counter[tuple[str, int, int]] = Counter()
    problems: dict[tuple[int, int], tuple[object, ...]] = {}
    unanswered: list[list[bool]] = [[] for _ in run.levels]
    usable = {level: s for level, s in scorers.items() if _is_as_recorded(run, level, s)}
    verdicts: _Verdicts = {}
    disputed = []
    try:
        for item, sample in read_samples(run):
            level, stage = sample["level"], stage_of(sample)
            problem = (sample["id"], sample["prompt"], sample["gold"], *sample["alternatives"])
            if problems.setdefault((level, item), problem) != problem:
                return [f"{run.samples_file}: problem {sample['id']} differs between stages"]
            counted.update((kind, stage, level) for kind in _kinds(sample))
            if stage == len(run.levels):
                unanswered[level].append(sample["truncated"] or sample["answer"] is None)
            if level in usable and not _upheld(sample, usable[level], verdicts):
                disputed.append(sample)
    except InputError as error:
        return [str(error)]
    faults = ([_dispute(run, disputed)] if disputed else []) + _miscounts(run, counted)
    if run.stored.get("unanswered") not in (None, list(map(pack_bits, unanswered))):
        faults.append(f"{run.file}: unanswered does not match the samples")
    return faults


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


def _is_as_recorded(run: Run, level: int, scorer: Scorer) -> bool:
    if tasks := run.config.get("tasks"):
        return bool(tasks[run.levels[level]]["scorer"]["version"] == scorer.version)
    return run.record["provenance"]["grader_version"] == scorer.version


def _kinds(sample: Sample) -> list[str]:
    flags = {
        "truncated": sample["truncated"],
        "no_answer": sample["answer"] is None,
        "timed_out": sample["timed_out"],
    }
    return [kind for kind, flag in flags.items() if flag]


def _upheld(sample: Sample, scorer: Scorer, verdicts: _Verdicts) -> bool:
    if sample["timed_out"]:  # A faster machine might finish it; that it counted as wrong is enough.
        return not sample["correct"]
    gold, output, others = sample["gold"], sample["output"], sample["alternatives"]
    key = (scorer, gold, output, sample["truncated"], *others)
    if key not in verdicts:
        verdict = scorer.grade(gold, output, truncated=sample["truncated"], alternatives=others)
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
