"""How a device's memory is shared out. Runs and the estimate both go by these rules.

They never look at free memory, which varies between runs, and would make their rounding vary.
"""

from dataclasses import dataclass

HOST_CACHE_BYTES = 1 << 30
# LiSSA's v and h, the product, its sum over micro-batches, and autograd's partial sums.
DOUBLE_BACKWARD_VECTORS = 4.25


@dataclass(frozen=True)
class MemoryBudget:
    """In bytes, but for `device`, which is a type such as "cuda", and the count of `ranks`."""

    device: str
    total: int
    ranks: int
    weights: int
    trainable: int

    @property
    def for_attention_cache(self) -> int:
        """The same for every method, so it leaves space for two vectors, as EWC holds."""
        if self.device != "cuda":
            return HOST_CACHE_BYTES
        gathered = self.weights if self.ranks > 1 else 0
        left = self.total - gathered - (self.weights + 2 * self.trainable) / self.ranks
        return int(min(max(left / 2, self.total / 40), self.total / 3))

    @property
    def for_double_backward(self) -> int:
        """A CPU gets less: its heap grows to twice a large graph, and running out is fatal."""
        if self.ranks > 1:  # FSDP has no double backward.
            return 0
        left = 0.88 * self.total - self.weights - DOUBLE_BACKWARD_VECTORS * self.trainable
        share = min(self.total / 6, left / 2) if self.device == "cpu" else min(self.total / 3, left)
        return int(max(share, 0))
