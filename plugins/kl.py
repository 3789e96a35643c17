"""A KL penalty toward the initial model: `lwf` with a teacher that never changes.

loss = task loss + alpha * mean over tokens of KL(p_initial || p)
"""

from dataclasses import dataclass, field

from torch import Tensor

from clbench import Batch, Learner, Vector, hookimpl, option

from .lwf import divergence


@dataclass(kw_only=True)
class KL:
    """Stay close to the initial model's distribution on the present level's examples."""

    alpha: float = option(0.1, "Weight of the penalty.", ge=0, candidates=(0.01, 0.03, 0.1, 0.3, 1))

    initial: Vector = field(default_factory=dict, init=False)

    version = 1
    buffers = working_buffers = 1

    @hookimpl
    def before_experience(self, learner: Learner) -> None:
        self.initial = self.initial or learner.snapshot()

    @hookimpl
    def extra_loss(self, learner: Learner, batch: Batch) -> Tensor:
        return self.alpha * divergence(learner.logits(batch.examples, self.initial), batch.logits)
