"""The items that training lost and gained, from the untrained model to the last stage."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from clbench.core.metrics import Metrics

CHANGES = ("Lost", "Gained", "Lost_unanswered")


def item_changes(
    first: ArrayLike, last: ArrayLike, unanswered: ArrayLike | None
) -> dict[str, NDArray[np.float64]]:
    """What each item adds to CHANGES. A fractional score counts by how far it moved."""
    rise = np.subtract(last, first, dtype=np.float64)
    changes = {"Lost": np.maximum(-rise, 0), "Gained": np.maximum(rise, 0)}
    if unanswered is not None:
        changes["Lost_unanswered"] = changes["Lost"] * np.asarray(unanswered)
    return changes


def change_metrics(
    first: Sequence[ArrayLike], last: Sequence[ArrayLike], unanswered: Sequence[ArrayLike] | None
) -> Metrics:
    """Shares of all items. Each argument is by level and item."""
    flags = None if unanswered is None else np.concatenate(unanswered)
    changes = item_changes(np.concatenate(first), np.concatenate(last), flags)
    return {name: float(changes[name].mean()) if name in changes else None for name in CHANGES}
