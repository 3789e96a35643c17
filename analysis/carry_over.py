"""Whether two suites put methods in the same order, on the workloads whose names they share.

python analysis/carry_over.py core leaderboards/carry-over/suite.toml [METHOD to leave out ...]

Methods are ordered by mean ACC. The intervals are the middle 95% of resamples of each suite's
seeds and items. Two halves of one suite's seeds show how much agreement noise allows.
"""

import sys
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
from tabulate import tabulate

from clbench.suites.score import Array
from clbench.suites.standings import Standings, load_standings
from clbench.suites.suite import load_suite

DRAWS = 2000


def agreement(first: Array, second: Array) -> Array:
    """The share of pairs in the same order, a tie counting half, and Kendall's tau-b.

    The last axis is the methods, and becomes these two. Where all methods tie, tau is 0.
    """
    left, right = np.triu_indices(first.shape[-1], 1)
    a, b = (np.sign(np.round(s[..., left] - s[..., right], 12)) for s in (first, second))
    untied = np.sqrt(np.abs(a).sum(-1) * np.abs(b).sum(-1))
    return np.stack([(1 + (a * b).mean(-1)) / 2, (a * b).sum(-1) / np.maximum(untied, 1)], -1)


def table_of(standings: Standings, workload: str, methods: Sequence[str]) -> Array:
    """The last scores, as (seeds, items, methods)."""
    rows = {row.name: row for row in standings.rows}
    return np.stack([np.hstack(rows[name].items[workload]) for name in methods], -1)


def resampled(table: Array, random: np.random.Generator) -> Array:
    """Each method's ACC, by draw."""
    seeds, items = (random.multinomial(n, [1 / n] * n, DRAWS) / n for n in table.shape[:2])
    return np.asarray(np.einsum("ds,di,sim->dm", seeds, items, table, optimize=True))


def halves(table: Array) -> tuple[Array, Array]:
    """Each method's ACC in some of the seeds and in the others, for every such split."""
    by_seed, count = table.mean(1), len(table)
    splits = [np.isin(range(count), half) for half in combinations(range(count), count // 2)]
    first, second = (np.array([by_seed[s == side].mean(0) for s in splits]) for side in (1, 0))
    return first, second


def cells(value: Array, low: Array, high: Array) -> list[str]:
    """Of the two figures of `agreement`."""
    forms = ("{:.0%} [{:.0%}, {:.0%}]", "{:z.2f} [{:z.2f}, {:z.2f}]")
    return [form.format(value[i], low[i], high[i]) for i, form in enumerate(forms)]


def lines(names: Sequence[str], first: Array, second: Array) -> Iterator[list[str]]:
    random = np.random.default_rng(0)
    drawn = agreement(resampled(first, random), resampled(second, random))
    value = agreement(first.mean((0, 1)), second.mean((0, 1)))
    yield [" and ".join(names), *cells(value, *np.quantile(drawn, [0.025, 0.975], axis=0))]
    for name, table in zip(names, (first, second), strict=True):
        found = agreement(*halves(table))
        yield [f"halves of {name}", *cells(found.mean(0), found.min(0), found.max(0))]


def main(suites: Sequence[str], without: Sequence[str] = ()) -> None:
    first, second = both = [load_standings(load_suite(name)) for name in suites]
    shared = set.intersection(*({r.name for r in s.rows if r.contends} for s in both))
    if unknown := sorted({*without} - shared):
        sys.exit(f"{unknown[0]} is not ranked in both suites, so it cannot be left out")
    methods = sorted(shared - {*without})
    workloads = [name for name in first.gaps if name in second.gaps]
    if len(methods) < 2 or not workloads or min(len(s.suite.seeds) for s in both) < 2:
        sys.exit("the suites need two seeds each, and a workload and two methods in common")
    names = [s.suite.name for s in both]
    tables = {workload: [table_of(s, workload, methods) for s in both] for workload in workloads}
    found = [[workload, *line] for workload, pair in tables.items() for line in lines(names, *pair)]
    print(tabulate(found, ["Workload", "Between", "Pairs that agree", "Tau"], "github"))
    print("\nFor halves: the mean and range over all splits. The orders are those of ACC:\n")
    accuracies = [
        [workload, name, *table.mean((0, 1))]
        for workload, pair in tables.items()
        for name, table in zip(names, pair, strict=True)
    ]
    print(tabulate(accuracies, ["Workload", "Suite", *methods], "github", floatfmt=".3f"))


if __name__ == "__main__":
    main(sys.argv[1:3], sys.argv[3:])
