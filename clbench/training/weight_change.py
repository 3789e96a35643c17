"""How many of the weights a level's training moved."""

from collections.abc import Sequence

import torch
from torch import Tensor

from clbench.core.settings import Precision, Settings
from clbench.model import vectors
from clbench.model.network import Network

SAMPLED_WEIGHTS_PER_TENSOR = 4096
FEW_WEIGHTS_CHANGED = 0.01
DROPPED_BITS = {"fp32": 0, "tf32": 13, "bf16": 16}


def sample_weights(network: Network) -> list[Tensor]:
    """Evenly spaced elements of each trainable tensor: enough to tell whether training moved it."""
    flats = [vectors.local(parameter).reshape(-1) for parameter in network.trainable.values()]
    # An odd stride does not settle on a few columns of a matrix whose width is a power of two.
    return [flat[:: len(flat) // SAMPLED_WEIGHTS_PER_TENSOR | 1].clone() for flat in flats]


def coarsest(settings: Settings, device: torch.device) -> Precision:
    """Of training and evaluation. Only CUDA has TF32."""
    used = {settings.precision, settings.eval_precision} - (
        set() if device.type == "cuda" else {"tf32"}
    )
    return max(used, key=DROPPED_BITS.__getitem__, default="fp32")


def rounded(values: Tensor, precision: Precision) -> Tensor:
    """The digits that a product at this precision sees, as whole numbers."""
    bits = DROPPED_BITS[precision]
    return (values.view(torch.int32).long() + (1 << bits >> 1)) >> bits if bits else values


def changed_share(network: Network, before: Sequence[Tensor], precision: Precision) -> float:
    """Published weights lie on bf16's grid, so at a low precision a small step changes nothing."""
    sizes = [vectors.local(parameter).numel() for parameter in network.trainable.values()]
    samples = zip(sizes, before, sample_weights(network), strict=True)
    changed = sum(
        size * int((rounded(old, precision) != rounded(new, precision)).sum()) / len(old)
        for size, old, new in samples
        if size
    )
    return network.ranks.sum(changed) / network.ranks.sum(sum(sizes))
