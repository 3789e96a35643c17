"""Each metric as a weighted sum over test items, which is what its interval is made from."""

from collections.abc import Sequence
from typing import cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from clbench.core.item_changes import CHANGES, item_changes
from clbench.reporting.analysis.items import ItemScores, ProbeItems, ProbeKey
from clbench.reporting.analysis.runs import Run
from clbench.reporting.analysis.statistics import Scores

_BY_SIZE = ("ACC", "ACC_untrained", *CHANGES)


def metric_scores(runs: Sequence[Run], metric: str) -> Scores | None:
    """None if any run lacks the metric, since a mean over the others would be biased."""
    if any(run.record["metrics"][metric] is None for run in runs):
        return None
    names = sorted(runs[0].levels)
    levels = [np.array([_items(r, name, metric) for r in runs], np.float64) for name in names]
    weights = _weights(levels, by_size=metric in _BY_SIZE)
    if metric in ("BWT", "FWT"):  # They leave out a level, whose items all add 0.
        weights = [1 / (len(names) - 1)] * len(names)
    totals = np.array([run.record["metrics"][metric] for run in runs], np.float64)
    return Scores(tuple(run.seed for run in runs), totals, levels, weights)


def probe_scores(
    runs: Sequence[Run], key: ProbeKey, metric: str | None = None, stage: int = -1
) -> Scores | None:
    """A probe's change from the untrained model to `stage`, or one of its CHANGES.

    None unless every run has it, and it is finite.
    """
    probes = [run.probes[key] for run in runs if key in run.probes]
    with np.errstate(all="ignore"):
        found = [_share(p, metric) if metric else _change(p, stage) for p in probes]
    known = [each for each in found if each is not None and np.isfinite(each[1]).all()]
    if len(known) < len(runs):
        return None
    totals, items = map(np.array, zip(*known, strict=True))
    bounded = all(probe.is_share for probe in probes)
    return Scores(tuple(run.seed for run in runs), totals, [items], [1.0], bounded)


def stage_scores(
    runs: Sequence[Run], stage: int, names: Sequence[str], *, by_size: bool = False
) -> Scores:
    """The mean accuracy on some levels after `stage` levels of training."""
    levels = [np.array([r.correct[name][stage] for r in runs], float) for name in sorted(names)]
    weights = _weights(levels, by_size=by_size)
    totals = np.array(weights) @ np.array([level.mean(axis=1) for level in levels])
    return Scores(tuple(run.seed for run in runs) if stage else (), totals, levels, weights)


def _items(run: Run, name: str, metric: str) -> ItemScores:
    """What each item of one level adds to the metric."""
    stages, turn = run.correct[name], run.levels.index(name) + 1
    match metric:
        case "FP" | "ACC":
            return cast(ItemScores, stages[-1])
        case "FP_untrained" | "ACC_untrained":
            return cast(ItemScores, stages[0])
        case "AP":
            return cast(ItemScores, stages[turn])
        case "Forget":  # The delta method: d(1 - FP/AP) = (FP/AP dAP - dFP) / AP.
            fp, ap = (run.record["metrics"][each] or 0.0 for each in ("FP", "AP"))
            return _minus(fp / ap**2 * stages[turn], stages[-1] / ap)
        case "BWT":
            return _minus(stages[-1], stages[turn])
        case "FWT":
            return _minus(stages[turn - 1], stages[0])
        case "Drop":
            return _minus(stages[run.best_stage(name)], stages[-1])
    return item_changes(stages[0], stages[-1], (run.unanswered or {}).get(name))[metric]


def _minus(first: ArrayLike, second: ArrayLike) -> NDArray[np.float64]:
    return np.subtract(first, second, dtype=np.float64)


def _change(probe: ProbeItems, stage: int) -> tuple[float, NDArray[np.float64]]:
    def added(at: int) -> NDArray[np.float64]:
        """By the delta method, as exp has the slope exp."""
        return _centred(probe, probe.items[at]) * (probe.values[at] if probe.exponential else 1.0)

    return probe.values[stage] - probe.values[0], added(stage) - added(0)


def _share(probe: ProbeItems, metric: str) -> tuple[float, NDArray[np.float64]] | None:
    items = item_changes(probe.items[0], probe.items[-1], probe.unanswered).get(metric)
    if items is None or not probe.is_share:
        return None
    return float(np.mean(probe.weights * items)), _centred(probe, items)


def _centred(probe: ProbeItems, items: NDArray[np.float64]) -> NDArray[np.float64]:
    """What each item adds to a weighted mean, in whose numerator and denominator it both is."""
    return probe.weights * (items - np.mean(probe.weights * items))


def _weights(levels: Sequence[NDArray[np.float64]], *, by_size: bool) -> list[float]:
    shares = [level.shape[1] if by_size else 1 for level in levels]
    return [share / sum(shares) for share in shares]
