"""Paired differences between methods and a baseline."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from clbench.core.errors import InputError
from clbench.reporting.analysis.groups import Group, MethodRow, group_runs
from clbench.reporting.analysis.methods import methods_of
from clbench.reporting.analysis.protocol import describe_difference
from clbench.reporting.analysis.runs import Run
from clbench.reporting.analysis.statistics import ALPHA, Estimate, difference, holm

Choice = tuple[Group, MethodRow]


@dataclass(frozen=True)
class Comparison:
    group: Group
    row: MethodRow
    baseline: MethodRow
    metric: str
    estimate: Estimate
    p_holm: float | None = None
    seeds_needed: int | None = None

    @property
    def verdict(self) -> str:
        if self.p_holm is None:
            return "too few seeds"
        if self.p_holm >= ALPHA:
            return "cannot tell"
        return "better" if (self.estimate.value > 0) != (self.metric == "Forget") else "worse"


def compare(
    chosen: Sequence[Choice], baselines: Sequence[Choice], metrics: Sequence[str]
) -> tuple[list[Comparison], list[str]]:
    """Set each chosen row against the baseline of its own protocol. Also returns notes."""
    found, notes = [], []
    if not baselines:
        raise InputError("there is nothing to compare with: every run of the baseline diverged")
    for group, row, baseline in _pairs(chosen, baselines):
        for metric in metrics:
            first, second = row.scores(metric), baseline.scores(metric)
            if first and second:
                found.append(Comparison(group, row, baseline, metric, difference(first, second)))
            else:
                notes.append(f"{(baseline if first else row).label} has no {metric}.")
    notes = list(dict.fromkeys(notes))
    if not found:
        reason = " ".join(notes) or "Both sides are the same runs."
        raise InputError(f"there is nothing to compare. {reason}")
    corrected = holm([each.estimate.p_value for each in found])
    return [_judged(each, p, len(found)) for each, p in zip(found, corrected, strict=True)], notes


def two_sides(ours: Sequence[Run], theirs: Sequence[Run]) -> tuple[list[Choice], list[Choice]]:
    """The rows of each side, from its own runs alone, so that one method can meet itself."""
    methods = methods_of([*ours, *theirs])
    apart = group_runs(ours, methods), group_runs(theirs, methods)
    sides: tuple[list[Choice], list[Choice]] = [], []
    for whole in group_runs([*ours, *theirs], methods):
        labels = {row.method.identity(): row.label for row in whole.rows if row.method}
        parts = [[group for group in side if group.protocol == whole.protocol] for side in apart]
        shared = replace(whole, notes=[n for part in parts for group in part for n in group.notes])
        for side, part in zip(sides, parts, strict=True):
            side += [
                (shared, replace(row, label=labels[row.method.identity()]))
                for group in part
                for row in group.rows
                if row.method
            ]
    return sides


def _pairs(
    chosen: Sequence[Choice], baselines: Sequence[Choice]
) -> list[tuple[Group, MethodRow, MethodRow]]:
    pairs = []
    for group, row in dict.fromkeys(chosen):
        own = [baseline for other, baseline in baselines if other is group]
        if not own:
            raise InputError(
                f"{row.label} ({group.title}) cannot be compared with the baseline: "
                f"{describe_difference(group.protocol, baselines[0][0].protocol)}. "
                "Run both with the same settings, or leave these runs out."
            )
        if len(own) > 1:
            labels = "; ".join(baseline.label for baseline in own)
            raise InputError(
                f"the baseline must be one method, but it is {len(own)}: {labels}. "
                "Name one: clbench compare METHOD BASELINE --runs PATH"
            )
        if _source(row) != _source(own[0]):
            pairs.append((group, row, own[0]))
    return pairs


def _source(row: MethodRow) -> tuple[str, list[Path]]:
    return row.label, [run.file.resolve() for run in row.runs]


def _judged(each: Comparison, p_holm: float | None, tests: int) -> Comparison:
    undecided = p_holm is not None and p_holm >= ALPHA
    needed = each.estimate.seeds_needed(ALPHA / tests) if undecided else None
    return replace(each, p_holm=p_holm, seeds_needed=needed)
