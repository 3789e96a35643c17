"""AdamW without weight decay, with steps that a plugin may scale; or a plugin's own optimizer."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from clbench.core.settings import Settings
from clbench.model.vectors import Vector, local

StepScale = tuple[Mapping[str, Tensor], Callable[[Tensor], Tensor]]
"""A vector, and the elementwise function that turns it into factors of the step."""


@dataclass(frozen=True)
class Optimizer:
    parameters: Mapping[str, Any]
    settings: Settings
    moments: Sequence[Vector]
    """Adam's two running means, which start as zeros and are changed in place."""
    scales: list[StepScale]
    """What plugins have asked of the coming step. The step empties it."""

    def step(self, step: int, lr: float) -> None:
        """Take the update numbered `step`, from 0, along the parameters' `.grad`."""
        weights = {name: local(p) for name, p in self.parameters.items() if p.requires_grad}
        if not self.scales:
            self._adamw(weights, step, lr)
            return
        for name, weight in weights.items():
            # Stepping from zero gives the step itself. Recovering it from the new weights would
            # lose most of its digits at a learning rate of 1e-7.
            change = torch.zeros_like(weight)
            self._adamw({name: change}, step, lr)
            for vector, factor in self.scales:
                change *= factor(local(vector[name]).to(weight.device))
            weight += change
        self.scales.clear()

    def _adamw(self, weights: Mapping[str, Tensor], step: int, lr: float) -> None:
        names = [name for name, weight in weights.items() if weight.numel()]
        if not names:
            return
        device = weights[names[0]].device
        adamw(
            [weights[name] for name in names],
            [local(self.parameters[name].grad).contiguous() for name in names],
            [local(self.moments[0][name]) for name in names],
            [local(self.moments[1][name]) for name in names],
            [],
            list(torch.full((len(names),), float(step), device=device).unbind()),
            fused=True,
            amsgrad=False,
            beta1=self.settings.beta1,
            beta2=self.settings.beta2,
            lr=lr,
            weight_decay=0.0,
            eps=self.settings.epsilon,
            maximize=False,
        )


class PluginOptimizer:
    """The first group of parameters gets the run's rate, and the others keep their ratio to it.

    `saved` is kept equal to the optimizer's `state_dict`, and is loaded first if it holds one.
    """

    def __init__(self, optimizer: torch.optim.Optimizer, saved: dict[str, Any]) -> None:
        self.optimizer, self.saved = optimizer, saved
        rates = [float(group.get("lr") or 0) for group in optimizer.param_groups]
        self._ratios = [rate / rates[0] if rates[0] else 1.0 for rate in rates]
        if saved:
            optimizer.load_state_dict(saved)

    def step(self, step: int, lr: float) -> None:
        for group, ratio in zip(self.optimizer.param_groups, self._ratios, strict=True):
            group["lr"] = lr * ratio
        self.optimizer.step()
        self.saved.update(self.optimizer.state_dict())
