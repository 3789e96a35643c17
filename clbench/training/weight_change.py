"""How many of the weights a level's training moved."""

from collections.abc import Sequence

from torch import Tensor

from clbench.model import vectors
from clbench.model.network import Network

SAMPLED_WEIGHTS_PER_TENSOR = 4096
FEW_WEIGHTS_CHANGED = 0.01


def sample_weights(network: Network) -> list[Tensor]:
    """Evenly spaced elements of each trainable tensor: enough to tell whether training moved it."""
    flats = [vectors.local(parameter).reshape(-1) for parameter in network.trainable.values()]
    # An odd stride does not settle on a few columns of a matrix whose width is a power of two.
    return [flat[:: len(flat) // SAMPLED_WEIGHTS_PER_TENSOR | 1].clone() for flat in flats]


def changed_share(network: Network, before: Sequence[Tensor]) -> float:
    sizes = [vectors.local(parameter).numel() for parameter in network.trainable.values()]
    samples = zip(sizes, before, sample_weights(network), strict=True)
    changed = sum(size * int((old != new).sum()) / len(old) for size, old, new in samples if size)
    return network.ranks.sum(changed) / network.ranks.sum(sum(sizes))
