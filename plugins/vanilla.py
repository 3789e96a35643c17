"""Plain curriculum fine-tuning: the baseline that every method is measured against."""

from dataclasses import dataclass


@dataclass(kw_only=True)
class Vanilla:
    """No mitigation."""

    version = 1
