"""Each metric as a weighted sum over test items, which is what its interval is made from."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from clbench.reporting.analysis.runs import Run
from clbench.reporting.analysis.statistics import Scores

METRICS = ("FP", "AP", "Forget", "ACC")


def metric_scores(runs: Sequence[Run], metric: str) -> Scores | None:
    """None if any run lacks the metric, since a mean over the others would be biased."""
    if any(run.record["metrics"][metric] is None for run in runs):
        return None
    names = sorted(runs[0].levels)
    if metric == "AP":
        levels = [_just_learned(runs, name) for name in names]
    elif metric == "Forget":
        levels = _linearised_forgetting(runs, names)
    else:
        levels = [_at_stage(runs, name, -1) for name in names]
    weights = _weights(levels, by_size=metric == "ACC")
    return Scores(tuple(run.seed for run in runs), _stated(runs, metric), levels, weights)


def stage_scores(
    runs: Sequence[Run], stage: int, names: Sequence[str], *, by_size: bool = False
) -> Scores:
    """The mean accuracy on some levels after `stage` levels of training."""
    levels = [_at_stage(runs, name, stage) for name in sorted(names)]
    weights = _weights(levels, by_size=by_size)
    totals = np.array(weights) @ np.array([level.mean(axis=1) for level in levels])
    return Scores(tuple(run.seed for run in runs) if stage else (), totals, levels, weights)


def _linearised_forgetting(runs: Sequence[Run], names: Sequence[str]) -> list[NDArray[np.float64]]:
    """The delta method: d(1 - FP/AP) = (FP/AP dAP - dFP) / AP, around each run's own values."""
    fp, ap = (_stated(runs, metric)[:, None] for metric in ("FP", "AP"))
    return [
        (fp / ap * _just_learned(runs, name) - _at_stage(runs, name, -1)) / ap for name in names
    ]


def _stated(runs: Sequence[Run], metric: str) -> NDArray[np.float64]:
    return np.array([run.record["metrics"][metric] for run in runs], np.float64)


def _at_stage(runs: Sequence[Run], name: str, stage: int) -> NDArray[np.float64]:
    return np.array([run.correct[name][stage] for run in runs], np.float64)


def _just_learned(runs: Sequence[Run], name: str) -> NDArray[np.float64]:
    return np.array([run.correct[name][run.levels.index(name) + 1] for run in runs], np.float64)


def _weights(levels: Sequence[NDArray[np.float64]], *, by_size: bool) -> list[float]:
    shares = [level.shape[1] if by_size else 1 for level in levels]
    return [share / sum(shares) for share in shares]
