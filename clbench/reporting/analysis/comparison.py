"""Paired differences between methods and a baseline."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from clbench.core.errors import InputError
from clbench.reporting.analysis.groups import Group, MethodRow, group_runs
from clbench.reporting.analysis.measures import (
    ACC,
    AP,
    FORGET,
    Measure,
    check_measures,
    chosen_measures,
    probe_changes,
)
from clbench.reporting.analysis.methods import methods_of
from clbench.reporting.analysis.protocol import (
    demanded_of,
    describe_difference,
    protocol_of,
    without_training,
)
from clbench.reporting.analysis.runs import Run
from clbench.reporting.analysis.statistics import (
    ALPHA,
    Estimate,
    Scores,
    difference,
    holm,
    zero_like,
)

Choice = tuple[Group, MethodRow]


@dataclass(frozen=True)
class Comparison:
    group: Group
    row: MethodRow
    baseline: MethodRow
    measure: Measure
    estimate: Estimate
    p_holm: float | None = None
    seeds_needed: int | None = None

    @property
    def verdict(self) -> str:
        if self.p_holm is None:
            return "too few seeds"
        if self.p_holm >= ALPHA:
            return "cannot tell"
        return "better" if (self.estimate.value > 0) == self.measure.higher_is_better else "worse"


def compare(
    chosen: Sequence[Choice], baselines: Sequence[Choice], metrics: Sequence[str]
) -> tuple[list[Comparison], list[str]]:
    """Set each chosen row against the baseline of its own protocol. Also returns notes.

    Without `metrics`, in ACC and in every probe.
    """
    found, notes = [], []
    if not baselines:
        raise InputError("there is nothing to compare with: every run of the baseline diverged")
    tables: dict[Group, list[Run]] = defaultdict(list)
    for group, row in dict.fromkeys([*chosen, *baselines]):
        tables[group] += row.runs if row.method else []
    check_measures(tables.values(), metrics)
    measures = {
        group: chosen_measures(runs, metrics) if metrics else [ACC, *probe_changes(runs)]
        for group, runs in tables.items()
    }
    for group, row, baseline in _pairs(chosen, baselines):
        for measure in measures[group]:
            first, second = _scores(row, baseline, measure), _scores(baseline, row, measure)
            if first and second:
                found.append(Comparison(group, row, baseline, measure, difference(first, second)))
            else:
                notes.append(_lack(baseline if first else row, measure))
    notes = list(dict.fromkeys(notes))
    if not found:
        reason = " ".join(notes) or "Both sides are the same runs."
        raise InputError(f"there is nothing to compare. {reason}")
    corrected = holm([each.estimate.p_value for each in found])
    return [_judged(each, p, len(found)) for each, p in zip(found, corrected, strict=True)], notes


def two_sides(ours: Sequence[Run], theirs: Sequence[Run]) -> tuple[list[Choice], list[Choice]]:
    """The rows of each side, from its own runs alone, so that one method can meet itself."""
    methods = methods_of([*ours, *theirs])
    sides: tuple[list[Choice], list[Choice]] = [], []
    for whole in group_runs([*ours, *theirs], methods):
        named = {row.method.row: row for row in (*whole.rows, *whole.diverged_rows) if row.method}
        parts = [
            group_runs(
                (r for r in side if protocol_of(r) == demanded_of(r, whole.protocol)), methods
            )
            for side in (ours, theirs)
        ]
        shared = replace(whole, notes=[n for part in parts for group in part for n in group.notes])
        for side, part in zip(sides, parts, strict=True):
            side += [
                (shared, replace(named[row.method.row], runs=row.runs, diverged=row.diverged))
                for group in part
                for row in group.rows
                if row.method
            ]
    return sides


def _scores(row: MethodRow, other: MethodRow, measure: Measure) -> Scores | None:
    """The untrained model's probes have not changed."""
    if row.method is None and measure.is_change and (scores := other.scores(measure)):
        return zero_like(scores)
    return row.scores(measure)


def _lack(row: MethodRow, measure: Measure) -> str:
    if measure.probe:
        return f"{row.name} lacks {measure.name} in some run, or it is not finite there."
    mixes = row.method and measure in (AP, FORGET) and any(run.mixes_levels for run in row.runs)
    return f"{row.name} has no {measure.name}{'; every run has Drop' if mixes else ''}."


def _pairs(
    chosen: Sequence[Choice], baselines: Sequence[Choice]
) -> list[tuple[Group, MethodRow, MethodRow]]:
    pairs: dict[object, tuple[Group, MethodRow, MethodRow]] = {}
    for group, row in dict.fromkeys(chosen):
        own = [baseline for other, baseline in baselines if other is group]
        if not own:
            protocols = [group.protocol, baselines[0][0].protocol]
            if row.outside or baselines[0][1].outside:
                protocols = list(map(without_training, protocols))
            if row.outside and any(
                without_training(other.protocol) == protocols[0] for other, _ in baselines
            ):
                continue  # It stands in the baseline's group too.
            raise InputError(
                f"{row.label} ({group.title}) cannot be compared with the baseline: "
                f"{describe_difference(*protocols)}. "
                "Run both with the same settings, or leave these runs out."
            )
        if len(own) > 1:
            labels = "; ".join(baseline.label for baseline in own)
            raise InputError(
                f"the baseline must be one method, but it is {len(own)}: {labels}. "
                "Name one: clbench compare METHOD BASELINE --runs PATH"
            )
        if _source(row) != _source(own[0]):
            # Two rows trained elsewhere may meet in several groups, but are one test.
            pairs.setdefault((_source(row), _source(own[0])), (group, row, own[0]))
    return list(pairs.values())


def _source(row: MethodRow) -> tuple[bool, tuple[Path, ...]]:
    return row.method is None, tuple(run.file.resolve() for run in (*row.runs, *row.diverged))


def _judged(each: Comparison, p_holm: float | None, tests: int) -> Comparison:
    undecided = p_holm is not None and p_holm >= ALPHA
    needed = each.estimate.seeds_needed(ALPHA / tests) if undecided else None
    return replace(each, p_holm=p_holm, seeds_needed=needed)
