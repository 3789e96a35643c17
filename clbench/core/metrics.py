"""The metrics of a run, from its accuracy matrix. docs/metrics.md defines them."""

from collections.abc import Sequence
from statistics import fmean

Metrics = dict[str, float | None]


def compute_metrics(
    accuracy: Sequence[Sequence[float]],
    untrained: Sequence[float],
    sizes: Sequence[int],
    *,
    joint: bool = False,
) -> Metrics:
    """`accuracy[t][j]` is the accuracy on level j after training level t.

    A joint run has no "just after level j", so the metrics that need one are None.
    """
    final = accuracy[-1]
    metrics: Metrics = {
        "FP": fmean(final),
        "AP": None,
        "Forget": None,
        "ACC": fmean(final, sizes),
        "BWT": None,
        "FWT": None,
        "Drop": fmean(max(level) - level[-1] for level in zip(*accuracy, strict=True)),
        "FP_untrained": fmean(untrained),
        "ACC_untrained": fmean(untrained, sizes),
    }
    if joint:
        return metrics
    levels = range(len(sizes))
    average = fmean(accuracy[j][j] for j in levels)
    metrics["AP"] = average
    if average > 0:
        metrics["Forget"] = (average - fmean(final)) / average
    if len(levels) > 1:
        metrics["BWT"] = fmean(final[j] - accuracy[j][j] for j in levels[:-1])
        metrics["FWT"] = fmean(accuracy[j - 1][j] - untrained[j] for j in levels[1:])
    return metrics
