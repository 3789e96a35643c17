"""Influence scores: score(z) = grad L(z) . H^-1 v, with v the examples' mean gradient."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from clbench.core.curriculum import Example
from clbench.core.errors import Diverged
from clbench.core.hashing import derive_seed
from clbench.core.journal import Journal
from clbench.core.progress import Progress
from clbench.curvature.hessian import directional_derivatives, hessian_vector_product
from clbench.curvature.lissa import POWER_STEPS, Lissa
from clbench.model.gradients import MicroBatcher, gradient
from clbench.model.tokenization import TokenRow
from clbench.model.vectors import Vector


@dataclass(frozen=True, kw_only=True)
class Influence:
    """Scores in the order of `examples`. Training more on a high one lowers the mean loss."""

    examples: Sequence[Example]
    scores: Sequence[float]
    scale: float | None
    """LiSSA's final scale; None at depth 0."""
    damping: float | None
    retries: int

    def top(self, k: int) -> list[Example]:
        """The k most helpful examples, best first."""
        order = sorted(range(len(self.scores)), key=lambda i: -self.scores[i])
        return [self.examples[i] for i in order[:k]]


@dataclass(frozen=True, kw_only=True)
class InfluenceScorer:
    """Computes the scores of `rows`, keeping its place in `state`."""

    batcher: MicroBatcher
    rows: Sequence[TokenRow]
    names: Sequence[str]
    seed: int
    state: dict[str, Any]
    journal: Journal
    progress: Progress
    label: str
    buffer_device: torch.device | None = None

    def direction(
        self, samples: int, depth: int, damping: float, scale: float | None, hvp_batch: int
    ) -> None:
        """Put H^-1 v into the state, or v itself at depth 0."""
        state = self.state
        if "scores" in state:
            return
        if "v" not in state:
            self.progress.start(f"{self.label}: mean gradient", 1)
            mean = gradient(self.batcher, self._sample(samples, "mean"), "examples")
            # LiSSA only reads v once a step, so it can wait in host memory.
            home = (self.buffer_device if depth else None) or self.batcher.network.device
            state.update(v={name: mean[name].to(home) for name in self.names}, lissa={})
            del mean
            self._advance(1)
        if depth > 0:

            def product(h: Vector, number: int) -> Vector:
                rows = self._sample(hvp_batch, number)
                return hessian_vector_product(self.batcher, rows, h, "examples")

            def announce() -> None:
                retries = state["lissa"].get("retries", 0)
                done = state["lissa"].get("power_step", 0) + state["lissa"].get("step", 0)
                stage = f"{self.label}: LiSSA" + (f", retry {retries}" if retries else "")
                self.progress.start(stage, depth + POWER_STEPS * (not scale), done)

            announce()
            ranks = self.batcher.network.ranks
            lissa = Lissa(product, ranks, state["lissa"], lambda: self._advance(1), announce)
            state["v"] = lissa.solve(state["v"], depth, damping, scale)
        state["scores"] = []

    def scores(self) -> list[float]:
        scores: list[float] = self.state["scores"]
        self.progress.start(f"{self.label}: influence", len(self.rows), len(scores))
        mean_length = sum(len(row.ids) for row in self.rows) / len(self.rows)
        while len(scores) < len(self.rows):
            size = max(int(4 * self.batcher.tokens / mean_length), self.batcher.network.ranks.count)
            chosen = self.rows[len(scores) : len(scores) + size]
            scores += directional_derivatives(self.batcher, chosen, self.state["v"])
            self._advance(len(chosen))
        self.state.pop("v", None)
        if not all(map(math.isfinite, scores)):
            raise Diverged("an influence score is not finite; lower --lr, or raise the damping")
        return list(scores)

    def _sample(self, count: int, purpose: object) -> list[TokenRow]:
        generator = random.Random(derive_seed(self.seed, purpose))
        return generator.sample(self.rows, min(count, len(self.rows)))

    def _advance(self, steps: int) -> None:
        self.progress.advance(steps)
        self.journal.tick()
