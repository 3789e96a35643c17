"""Sorts runs into groups that share a protocol, and each group into one row per method."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import PureWindowsPath
from typing import TypeVar

from clbench.core.errors import InputError, unknown_name
from clbench.core.hashing import digest
from clbench.core.values import value_text
from clbench.reporting.analysis.methods import (
    UNTRAINED,
    Method,
    declared_code,
    full_labels,
    methods_of,
    short_labels,
)
from clbench.reporting.analysis.protocol import (
    Protocol,
    describe,
    distinguishing,
    model_name,
    protocol_of,
)
from clbench.reporting.analysis.runs import Run
from clbench.reporting.analysis.scores import METRICS, metric_scores, stage_scores
from clbench.reporting.analysis.statistics import Estimate, Scores, estimate

T = TypeVar("T")

_SEPARATORS = re.compile(r"[\s:,]+|\+(?!\d)")  # Not the + of 1e+08.


@dataclass(frozen=True, eq=False)
class MethodRow:
    label: str
    short_label: str
    method: Method | None
    """None for the untrained model, which is read from the first stage of its one run."""
    runs: Sequence[Run]
    """One for each seed that finished, in order."""
    diverged: Sequence[Run] = ()

    @property
    def seeds(self) -> list[int]:
        return [run.seed for run in self.runs] if self.method else []

    def scores(self, metric: str) -> Scores | None:
        if self.method:
            return metric_scores(self.runs, metric) if self.runs else None
        if metric in ("FP", "ACC"):
            return stage_scores(self.runs, 0, self.runs[0].levels, by_size=metric == "ACC")
        return None

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        """Of the metrics that apply. ACC and FP do if any run finished."""
        scores = {metric: self.scores(metric) for metric in METRICS}
        return {metric: estimate(each) for metric, each in scores.items() if each}


@dataclass(frozen=True, eq=False)
class Group:
    protocol: Protocol
    model: str
    rows: Sequence[MethodRow]
    untrained: MethodRow
    levels: Sequence[str] | None
    """In the benchmark's own order; None if every run shuffled them."""
    variant: str = ""
    """What sets it apart from other groups of the same benchmark and model."""
    notes: Sequence[str] = field(default_factory=list)
    diverged_rows: Sequence[MethodRow] = ()
    """Those without a finished run. Only tables show them."""

    @property
    def title(self) -> str:
        title = f"{self.protocol['bench']} on {self.model}"
        title += "" if self.protocol["split"] == "test" else f", {self.protocol['split']} split"
        return f"{title} ({self.variant})" if self.variant else title


def group_runs(runs: Iterable[Run], methods: Mapping[Run, Method] | None = None) -> list[Group]:
    """The result does not depend on the order of `runs`."""
    ordered = sorted(runs, key=lambda run: (run.seed, str(run.file)))
    methods = methods or methods_of(ordered)
    groups = [
        _group(same, methods) for same in gather(ordered, lambda run: digest(protocol_of(run)))
    ]
    named = []
    for alike in gather(groups, lambda group: group.title):
        keys = distinguishing([group.protocol for group in alike])
        named += [replace(group, variant=describe(group.protocol, keys)) for group in alike]
    return sorted(named, key=lambda group: (group.protocol["split"] != "test", group.title))


def gather(items: Iterable[T], key: Callable[[T], object]) -> list[list[T]]:
    gathered = defaultdict(list)
    for item in items:
        gathered[key(item)].append(item)
    return list(gathered.values())


def matching(group: Group, wanted: str) -> list[MethodRow]:
    """The row with this label, or else every row that has the name and values it gives."""
    rows = [*group.rows, *group.diverged_rows]
    exact = [row for row in (*rows, group.untrained) if wanted == row.label]
    return exact or [row for row in rows if _matches(row, wanted)]


def check_known(groups: Sequence[Group], names: Iterable[str]) -> None:
    for name in names:
        if not any(matching(group, name) for group in groups):
            raise unknown_name("method", name, {row.label for g in groups for row in g.rows})


def keep_methods(groups: Sequence[Group], names: Sequence[str]) -> list[Group]:
    check_known(groups, names)
    kept = []
    for group in groups:
        wanted = {row for name in names for row in matching(group, name)}
        rows, lost = (
            [r for r in part if r in wanted] for part in (group.rows, group.diverged_rows)
        )
        if rows or lost:
            kept.append(replace(group, rows=rows, diverged_rows=lost))
    if not kept:
        raise InputError("--method must name at least one trained method")
    return kept


def slug(text: str) -> str:
    """A part of a file name that every system takes."""
    return re.sub(r"[^a-z0-9.]+", "-", text.lower())[:80].strip("-.") or "unnamed"


def _group(runs: list[Run], methods: Mapping[Run, Method]) -> Group:
    notes: list[str] = []
    by_method = gather(runs, lambda run: methods[run].identity())
    merged = [
        replace(
            methods[same[0]],
            plugins=min((methods[run].plugins for run in same), key=_length),
            given=frozenset().union(*(methods[run].given for run in same)),
        )
        for same in by_method
    ]
    labels = zip(full_labels(merged), short_labels(merged), strict=True)
    rows = [
        MethodRow(label, short, method, *_finished_and_diverged(_one_per_seed(same, notes)))
        for (label, short), method, same in zip(labels, merged, by_method, strict=True)
    ]
    rows.sort(key=lambda row: row.label)
    notes += [
        f"The runs of {row.label} declare one version, but their code differs. "
        "If it changes the results, raise the plugin's version and run them again."
        for row in rows
        if len({tuple(declared_code(run)) for run in row.runs}) > 1
    ]
    notes += [
        f"{row.label} diverged with seed{'s' * (len(row.diverged) > 1)} "
        f"{', '.join(str(run.seed) for run in row.diverged)}."
        + " Its figures cover only the other seeds, which flatters it."
        * bool(row.runs)
        for row in rows
        if row.diverged
    ]
    counted = [run for row in rows for run in (*row.runs, *row.diverged)]
    rows, lost = [row for row in rows if row.runs], [row for row in rows if not row.runs]
    model = min(map(model_name, counted))
    untrained = _untrained(counted, notes)
    return Group(protocol_of(runs[0]), model, rows, untrained, _own_order(counted), "", notes, lost)


def _length(names: tuple[str, ...]) -> tuple[int, tuple[str, ...]]:
    """Of the ways that a row's paths were typed, the shortest labels it."""
    return sum(map(len, names)), names


def _finished_and_diverged(runs: list[Run]) -> tuple[list[Run], list[Run]]:
    return [run for run in runs if not run.diverged], [run for run in runs if run.diverged]


def _one_per_seed(runs: list[Run], notes: list[str]) -> list[Run]:
    kept = []
    for first, *repeats in gather(runs, lambda run: run.seed):
        kept.append(first)
        notes += [
            f"{repeat.file} is left out: it repeats the method and seed of {first.file}, "
            "but with other results."
            for repeat in repeats
            if repeat.record["items"] != first.record["items"]
        ]
    return kept


def _untrained(runs: list[Run], notes: list[str]) -> MethodRow:
    def answers(run: Run) -> str:
        return digest(dict(zip(run.levels, run.record["items"]["untrained"], strict=True)))

    counts = Counter(map(answers, runs))
    if len(counts) > 1:
        notes.append("The runs disagree on the untrained model; its most common result is shown.")
    usual = max(runs, key=lambda run: (counts[answers(run)], answers(run)))
    return MethodRow(UNTRAINED, UNTRAINED, None, [usual])


def _own_order(runs: list[Run]) -> list[str] | None:
    for run in runs:
        if run.config["order"] in ("forward", "reversed"):
            return run.levels if run.config["order"] == "forward" else run.levels[::-1]
    return None


def _matches(row: MethodRow, wanted: str) -> bool:
    """`ewc:gamma=1e3 lr=1e-3` matches by value. A control matches only when it is asked for."""
    assert row.method is not None
    words = [word for word in _SEPARATORS.split(wanted) if word]
    pairs = [word.split("=", 1) for word in words if "=" in word]
    head = row.method.label(()).split(" order=")[0]
    names = [word for word in words if "=" not in word]
    if _without_folders(names) != _without_folders(_SEPARATORS.split(head)):
        return False
    if row.method.order != "forward" and all(name != "order" for name, _ in pairs):
        return False
    values = [(knob.name, _number(value_text(v))) for knob, v in row.method.knobs.items()]
    return all((name, _number(text)) in values for name, text in pairs)


def _without_folders(words: list[str]) -> list[str]:
    return [PureWindowsPath(word).name for word in words]


def _number(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text
