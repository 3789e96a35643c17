"""Dynamic fine-tuning (Wu et al., 2025): weight each token by the model's own probability of it.

token loss = -sg(p) log p
"""

from dataclasses import dataclass

from torch import Tensor

from clbench import Batch, hookimpl


@dataclass(kw_only=True)
class DFT:
    """Scale each token's loss by its probability, so that unlikely tokens pull less."""

    version = 1

    @hookimpl
    def task_loss(self, batch: Batch) -> Tensor:
        return -batch.log_probs.detach().exp() * batch.log_probs
