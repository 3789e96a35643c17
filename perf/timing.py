"""Paired timings, and their ratio."""

import gc
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import torch

T = TypeVar("T")


def timed(work: Callable[[], T]) -> tuple[float, T]:
    gc.collect()
    began = time.perf_counter()
    result = work()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - began, result


@dataclass(kw_only=True)
class Comparison:
    """`ours[i]` and `theirs[i]` are seconds for the same work, taken back to back."""

    work: str
    peer: str
    target: str
    ours: list[float] = field(default_factory=list)
    theirs: list[float] = field(default_factory=list)
    agrees: bool = True
    notes: list[str] = field(default_factory=list)

    def measure(self, ours: Callable[[], Any], theirs: Callable[[], Any]) -> tuple[Any, Any]:
        """Time both, taking turns to go first, and return their results."""
        results = {}
        sides = [("ours", ours), ("theirs", theirs)]
        for name, work in sides[:: -1 if len(self.ours) % 2 else 1]:
            seconds, results[name] = timed(work)
            getattr(self, name).append(seconds)
        return results["ours"], results["theirs"]

    def check(self, what: str, differences: list[float], tolerance: float) -> None:
        self.agrees &= all(difference <= tolerance for difference in differences)
        self.notes.append(f"{what}: {max(differences):.2g}")

    def summary(self) -> dict[str, Any]:
        ratios = [theirs / ours for ours, theirs in zip(self.ours, self.theirs, strict=True)]
        return {
            **vars(self),
            "ratio": sum(self.theirs) / sum(self.ours),
            "lowest": min(ratios),
            "highest": max(ratios),
        }
