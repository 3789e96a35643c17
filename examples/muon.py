"""Muon through `make_optimizer`: the blocks' matrices take Muon's step, and the rest AdamW's.

clbench run --plugin examples/muon.py:Muon
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from clbench import Learner, Settings, hookimpl, option


@dataclass(kw_only=True)
class Muon:
    """Orthogonalise each matrix's momentum."""

    momentum: float = option(0.95, "Muon's momentum.", ge=0, lt=1)

    @hookimpl
    def make_optimizer(
        self, parameters: list[Tensor], settings: Settings, learner: Learner
    ) -> torch.optim.Optimizer:
        in_blocks = {id(p) for name, p in learner.parameters.items() if ".layers." in name}
        matrices = [p for p in parameters if p.dim() == 2 and id(p) in in_blocks]
        # With steps as large as AdamW's, one learning rate serves both.
        muon = torch.optim.Muon(
            matrices, settings.lr, 0.0, self.momentum, adjust_lr_fn="match_rms_adamw"
        )
        rest = [p for p in parameters if not any(p is matrix for matrix in matrices)]
        if not rest:  # As under LoRA.
            return muon
        betas = settings.beta1, settings.beta2
        return Both(muon, torch.optim.AdamW(rest, settings.lr, betas, settings.epsilon, 0.0))


class Both(torch.optim.Optimizer):
    """One optimizer made of two. It holds their groups and state, so that clbench can save them."""

    def __init__(self, *parts: torch.optim.Optimizer) -> None:
        super().__init__([part.param_groups[0] for part in parts], {})
        self.parts = parts

    def step(self, closure: Any = None) -> Any:
        for part, group in zip(self.parts, self.param_groups, strict=True):
            part.param_groups, part.state = [group], self.state
            part.step()
