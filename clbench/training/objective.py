"""An update's loss and gradient, and the check that they stay finite."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch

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

    def backward(self, examples: Sequence[Example], terms: Sequence[gradients.Term]) -> float:
        """Set the parameters' gradients, and return the loss."""
        rows, half = self.encoder.rows(examples), self.settings.precision == "bf16"
        weights = gradients.row_weights(rows, "tokens")
        loss = gradients.backward(
            self.batcher, rows, weights, examples=examples, terms=terms, autocast=half
        )
        return self.finite("the loss", loss)

    def clip_gradients(self) -> float:
        """Returns their norm before clipping."""
        network, clip = self.batcher.network, self.settings.clip
        gradient = gradients.current_gradients(network)
        norm = self.finite("the gradient's norm", vectors.norm(gradient, network.ranks))
        if 0 < clip < norm:
            torch._foreach_mul_([vectors.local(g) for g in gradient.values()], clip / norm)
        return norm

    def finite(self, what: str, value: float) -> float:
        if not math.isfinite(value):
            raise Diverged.not_finite(
                f"{what} is {value} at {self.state.label}, step {self.state.step}"
            )
        return value
