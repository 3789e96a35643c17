"""An update's loss and gradient, and the check that they stay finite."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from clbench.core.curriculum import Example
from clbench.core.errors import Diverged
from clbench.core.run_state import RunState
from clbench.core.settings import Settings
from clbench.model import gradients, vectors
from clbench.model.tokenization import Encoder


@dataclass(frozen=True)
class Objective:
    """Cross-entropy, as a mean over the update's solution tokens, plus the plugins' terms."""

    settings: Settings
    batcher: gradients.MicroBatcher
    encoder: Encoder
    state: RunState

    def backward(self, examples: Sequence[Example], terms: Sequence[gradients.Term]) -> Tensor:
        """Set the parameters' gradients. Reading the loss would make the host wait for them."""
        rows = self.encoder.rows(examples)
        weights = gradients.row_weights(rows, "tokens")
        return gradients.backward(self.batcher, rows, weights, examples=examples, terms=terms)

    def clip_gradients(self, loss: Tensor) -> tuple[float, float]:
        """Returns the loss, and the gradient's norm before clipping."""
        network, clip = self.batcher.network, self.settings.clip
        gradient = gradients.current_gradients(network)
        value, norm = vectors.sum_and_norm(loss, gradient, network.ranks)
        self.finite("the loss", value)
        self.finite("the gradient's norm", norm)
        if 0 < clip < norm:
            torch._foreach_mul_([vectors.local(g) for g in gradient.values()], clip / norm)
        return value, norm

    def finite(self, what: str, value: float) -> None:
        if not math.isfinite(value):
            raise Diverged.not_finite(
                f"{what} is {value} at {self.state.label}, step {self.state.step}"
            )
