"""What a caller asks of generation."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Request:
    prompt: Sequence[int]
    budget: int
    """The most tokens to generate, the stop token included."""
    draft: Sequence[int] = ()
    """A guess at the output. It changes the time taken and nothing else."""
    seed: int = 0
    """Of its own random stream, where tokens are drawn."""
