"""MoFO (Chen et al., 2024): AdamW in which only the weights with the most momentum move.

Both moments are updated everywhere. In each matrix, the `share` of entries with the largest
absolute first moment take AdamW's step. Biases and norms take it whole.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from clbench import InputError, Learner, Settings, hookimpl, option

from .upgd import UPGD


@dataclass(kw_only=True)
class MoFO:
    """Step only the entries of each matrix that have the largest momentum."""

    share: float = option(
        0.15,
        "The share of each matrix that moves.",
        gt=0,
        le=1,
        candidates=(0.02, 0.05, 0.15, 0.3, 0.6),
    )

    version = 1

    @hookimpl
    def configure(self, plugins: Sequence[object]) -> None:
        if any(isinstance(other, UPGD) for other in plugins):
            raise InputError("it replaces AdamW, whose step upgd scales; drop one of the two")

    @hookimpl
    def make_optimizer(
        self, parameters: list[Tensor], settings: Settings, learner: Learner
    ) -> torch.optim.Optimizer:
        return FilteredAdam(parameters, settings, learner, self.share)


class FilteredAdam(torch.optim.Optimizer):
    def __init__(
        self, parameters: list[Tensor], settings: Settings, learner: Learner, share: float
    ) -> None:
        super().__init__(parameters, {"lr": settings.lr})
        self.settings, self.learner, self.share = settings, learner, share

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,), settings, count = self.param_groups, self.settings, self.learner.step + 1
        for w in group["params"]:
            state = self.state[w]
            if not state:
                state.update(m=torch.zeros_like(w), v=torch.zeros_like(w))
            m = state["m"].lerp_(w.grad, 1 - settings.beta1)
            v = state["v"].mul_(settings.beta2).addcmul_(w.grad, w.grad, value=1 - settings.beta2)
            if w.dim() > 1:
                m = m * self.largest(m)
            size = (v / (1 - settings.beta2**count)).sqrt_().add_(settings.epsilon)
            w.addcdiv_(m, size, value=-group["lr"] / (1 - settings.beta1**count))

    def largest(self, m: Tensor) -> Tensor:
        """1 where the entry is among the largest, else 0."""
        mask = m.abs()
        for (whole,) in self.learner.each({"": mask}, whole=True):
            count = max(int(self.share * whole.numel()), 1)
            whole.ge_(whole.flatten().topk(count, sorted=False).values.min())
        return mask
