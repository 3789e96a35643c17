"""UPGD (Elsayed and Mahmood, 2024) in its Adam form, without noise: useful weights move less.

u <- b u + (1 - b)(-g w)              the loss that zeroing a weight would add, to first order
s = sigmoid(u / ((1 - b^k) M))        M is the largest u anywhere, k the number of updates
step <- 2 (1 - s) * Adam's step       s = 1/2 is plain AdamW
"""

from dataclasses import dataclass, field

from torch import Tensor

from clbench import Experience, Learner, Vector, hookimpl, option

# Below this, M is not positive in fp32: no weight is useful, and none is protected.
SMALLEST_UTILITY = 1e-30
LOG_EVERY = 10
# It is inert if the factor of MOST weights is within CLOSE of 1.
MOST, CLOSE = 0.95, 0.05


@dataclass(kw_only=True)
class UPGD:
    """Shrink the steps of weights with high utility."""

    beta: float = option(
        0.999,
        "Decay of the utility's running mean.",
        ge=0,
        lt=1,
        candidates=(0.9, 0.99, 0.999, 0.9999, 0.99999),
    )

    utility: Vector = field(default_factory=dict, init=False)
    updates: int = field(default=0, init=False)

    version = 1
    buffers = 1
    buffers_between_levels = 0

    @hookimpl
    def after_backward(self, experience: Experience, learner: Learner) -> None:
        self.utility = self.utility or learner.zeros()
        self.updates += 1
        for u, g, w in learner.elementwise(self.utility, learner.gradients, learner.parameters):
            u.mul_(self.beta).addcmul_(g, w, value=-(1 - self.beta))
        unit = (1 - self.beta**self.updates) * learner.max(self.utility)
        if unit <= SMALLEST_UTILITY:
            return

        def gate(u: Tensor) -> Tensor:
            return (u / unit).sigmoid_()

        learner.scale_step(self.utility, lambda u: 2 * (1 - gate(u)))
        count = sum(u.numel() for u in self.utility.values())
        if learner.step % LOG_EVERY == 0:
            spread = learner.norm(gate(u) - 0.5 for (u,) in learner.each(self.utility)) / count**0.5
            learner.log(gate_spread=spread)
        if experience.is_last and learner.step == learner.steps - 1:
            close = ((1 - 2 * gate(u)).abs_().le_(CLOSE) for (u,) in learner.each(self.utility))
            if (share := learner.norm(close) ** 2 / count) >= MOST:
                learner.warn(
                    f"at the last update, {share:.1%} of the weights stepped within {CLOSE:.0%} "
                    "of plain AdamW's step, so expect results like vanilla's"
                )
