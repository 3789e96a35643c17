"""FLOW (Sanyal et al., 2025): give most weight to the examples that the initial model finds easy.

weight = exp(-l / tau), with l an example's mean token loss under the initial model, and tau the
median of l over the level. The weights are not renormalised.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import median

from clbench import Example, Experience, Learner, Vector, hookimpl

SMALLEST_TAU = 1e-12


@dataclass(kw_only=True)
class FLOW:
    """Weight each example by how easy the initial model finds it."""

    initial: Vector = field(default_factory=dict, init=False)
    losses: dict[Example, float] = field(default_factory=dict, init=False)
    tau: float = field(default=1.0, init=False)

    version = 1
    buffers = working_buffers = 1

    @hookimpl
    def before_experience(self, experience: Experience, learner: Learner) -> None:
        self.initial, self.losses = self.initial or learner.snapshot(), {}
        self.tau = max(median(self.losses_of(experience.dataset, learner)), SMALLEST_TAU)
        learner.log(tau=self.tau)

    @hookimpl
    def prepare_examples(
        self, learner: Learner, examples: list[Example]
    ) -> list[tuple[Example, float]]:
        weights = (math.exp(-loss / self.tau) for loss in self.losses_of(examples, learner))
        return list(zip(examples, weights, strict=True))

    def losses_of(self, examples: Sequence[Example], learner: Learner) -> list[float]:
        if new := [example for example in examples if example not in self.losses]:
            self.losses |= zip(new, learner.losses(new, self.initial), strict=True)
        return [self.losses[example] for example in examples]
