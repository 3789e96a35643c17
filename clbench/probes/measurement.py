"""What a probe finds at one stage."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Measurement:
    """Its value is the mean of `items` under `weights`, or the exp of that if `exponential`."""

    items: Sequence[float]
    """One number for each item, in the same order at every stage. Intervals come from these."""
    weights: Sequence[float] | None = None
    exponential: bool = False
    higher_is_better: bool = True
    unanswered: Sequence[bool] | None = None
    """Which items' outputs were cut off or had no answer."""
