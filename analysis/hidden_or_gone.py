"""How much of what was forgotten a few updates bring back, in entries with the probe recovery.

python analysis/hidden_or_gone.py [ENTRIES...]

Each figure is a mean over seeds and over all levels but the last, with its 95% interval.
The share is given where both the loss and the gain are clearly above 0.
"""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tabulate import tabulate

from clbench.reporting.analysis.diagnosis_data import parts_of
from clbench.reporting.analysis.runs import Run
from clbench.reporting.analysis.statistics import Estimate, Scores, estimate
from clbench.suites.standings import load_standings
from clbench.suites.suite import load_suite

Items = Callable[[Run, str], Any]
"""Of a run and a level."""


def total(runs: Sequence[Run], *terms: Items) -> Estimate:
    """Each term counts as a sample of its own, since the probe may ask other items."""
    names = runs[0].levels[:-1]
    levels = [np.array([term(run, name) for run in runs]) for term in terms for name in names]
    totals = np.sum([level.mean(axis=1) for level in levels], axis=0) / len(names)
    seeds = tuple(run.seed for run in runs)
    return estimate(Scores(seeds, totals, levels, [1 / len(names)] * len(levels)))


def forgotten(runs: Sequence[Run]) -> Estimate:
    def fall(run: Run, name: str) -> Any:
        stages = run.correct[name].astype(float)
        return stages[run.levels.index(name) + 1] - stages[-1]

    return total(runs, fall)


def gain(runs: Sequence[Run], stage: int) -> Estimate:
    return total(
        runs,
        lambda run, name: parts_of(run, "recovery").columns[name].items[stage],
        lambda run, name: -run.correct[name][stage].astype(float),
    )


def main(folders: Sequence[str]) -> None:
    standings, lines = load_standings(load_suite("core"), map(Path, folders)), []
    for workload in standings.gaps:
        for row in standings.rows:
            runs = row.entry.results[workload].runs if row.entry and row.contends else []
            if runs and all(parts_of(run, "recovery").columns for run in runs):
                lost, back, control = forgotten(runs), gain(runs, -1), gain(runs, 0)
                is_clear = all(e.value > (e.margin or 0) for e in (lost, back))
                cells = (f"{e.value:z.2f} ±{e.margin:.2f}" for e in (lost, back, control))
                share = f"{back.value / lost.value:z.0%}" if is_clear else "-"
                lines.append([workload, row.name, *cells, share])
    headers = ["Workload", "Method", "Forgotten", "Brought back", "Untrained gains", "Share back"]
    print(tabulate(lines, headers, "github", disable_numparse=True))


if __name__ == "__main__":
    main(sys.argv[1:])
