"""From the last hidden states to the next tokens: the likeliest, or seeded draws.

A draw is a function of the logits, the sequence's seed and the token's position, so it does not
depend on the batch, the rank or the device. It is the argmax of the logits plus Gumbel noise, which
rounding can tip only where two tokens tie. Choosing a block of the vocabulary first, and then a
token in it, gives the same distribution from far fewer random numbers.
"""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from clbench.model.kernels.chunked_loss import best_tokens, tokens_per_chunk

# SplitMix64's constants, as signed numbers.
_STRIDE, _FIRST, _SECOND = -0x61C8864680B583EB, -0x40A7B892E31B1A47, -0x6B2FB644ECCEEE15


def next_tokens(
    head: Any, hidden: Tensor, temperature: float, seeds: Tensor, positions: Tensor
) -> Tensor:
    """`positions` are those of the tokens that `hidden` belongs to."""
    if not temperature:
        return best_tokens(head, hidden)
    chunks = (t.split(tokens_per_chunk(head.weight)) for t in (hidden, seeds, positions))
    return torch.cat([draw(head(h), temperature, s, p) for h, s, p in zip(*chunks, strict=True)])


def draw(logits: Tensor, temperature: float, seeds: Tensor, positions: Tensor) -> Tensor:
    width = math.isqrt(logits.shape[-1] - 1) + 1
    scores = logits.float() if temperature == 1 else logits.float() / temperature
    grid = pad(scores, (0, -logits.shape[-1] % width), value=-math.inf).unflatten(1, (-1, width))
    noise = _gumbel(seeds, positions, grid.shape[1] + width)
    block: Tensor = (grid.logsumexp(-1) + noise[:, width:]).argmax(-1)
    within: Tensor = grid.gather(1, block[:, None, None].expand(-1, 1, width))[:, 0]
    return block * width + (within + noise[:, :width]).argmax(-1)


def _gumbel(seeds: Tensor, positions: Tensor, count: int) -> Tensor:
    counters = positions[:, None] * count + torch.arange(count, device=seeds.device)
    mixed = seeds[:, None] + counters * _STRIDE
    for shift, factor in ((30, _FIRST), (27, _SECOND)):
        mixed = (mixed ^ _top_bits(mixed, 64 - shift)) * factor
    uniform = (_top_bits(mixed, 23).float() + 0.5) / (1 << 23)
    return -(-uniform.log()).log()


def _top_bits(numbers: Tensor, count: int) -> Tensor:
    return (numbers >> (64 - count)) & ((1 << count) - 1)
