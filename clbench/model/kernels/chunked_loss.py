"""The output layer's loss and argmax, a chunk of tokens at a time.

All logits of a micro-batch at once would take 1.2 GB at 2,048 tokens and Qwen's vocabulary, and
autograd would keep three such tensors.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from clbench.model.kernels.cpu_matmul import product

LOGITS_PER_CHUNK = 1 << 24
# Each chunk passes over the whole matrix and its gradient, which a GPU needs many tokens to repay.
GPU_FACTOR = 8
LOGITS_IN_CACHE = 1 << 20
ROWS_PER_BLOCK = 4096


def token_losses(logits: Tensor, labels: Tensor) -> Tensor:
    dtype = torch.promote_types(logits.dtype, torch.float32)
    return cross_entropy(logits.to(dtype), labels, reduction="none")


def gradient_in_logits(logits: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    """That of the sum of `weights` times each token's cross-entropy."""
    p, chosen = logits.softmax(-1), labels[:, None]
    return p.scatter_(-1, chosen, p.gather(-1, chosen) - 1).mul_(weights[:, None])


def loss_slopes(logits: Tensor, change: Tensor, labels: Tensor) -> Tensor:
    """The derivative of each token's cross-entropy as its logits move along `change`."""
    size = max(LOGITS_IN_CACHE // logits.shape[-1], 1)
    slopes = []
    for z, dz, y in zip(logits.split(size), change.split(size), labels.split(size), strict=True):
        # Subtracting first keeps a shift common to all logits from magnifying softmax's rounding.
        slopes.append((dz - dz.gather(-1, y[:, None])).mul_(z.softmax(-1)).sum(-1))
    return torch.cat(slopes)


def weighted_loss(head: nn.Module, hidden: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    """The sum of `weights` times each token's cross-entropy. It has a first derivative only."""
    is_plain = type(head) is nn.Linear and head.bias is None
    if is_plain and len(hidden) > tokens_per_chunk(head.weight):
        loss: Tensor = _ChunkedLoss.apply(hidden, head.weight, labels, weights)
        return loss
    return (token_losses(head(hidden), labels) * weights).sum()


def best_tokens(head: Any, hidden: Tensor) -> Tensor:
    chunks = hidden.split(tokens_per_chunk(head.weight))
    return torch.cat([head(chunk).argmax(-1) for chunk in chunks])


def logits_per_chunk(device: str) -> int:
    return LOGITS_PER_CHUNK * (GPU_FACTOR if device == "cuda" else 1)


def tokens_per_chunk(matrix: Any) -> int:
    return max(logits_per_chunk(matrix.device.type) // len(matrix), 1)


class _ChunkedLoss(torch.autograd.Function):
    """Takes each chunk's gradient while its logits exist: weights * (softmax - one-hot)."""

    @staticmethod
    def forward(
        ctx: Any, hidden: Tensor, matrix: Tensor, labels: Tensor, weights: Tensor
    ) -> Tensor:
        loss = weights.new_zeros(())
        hidden_gradient = torch.empty_like(hidden)
        matrix_gradient = torch.zeros_like(matrix) if ctx.needs_input_grad[1] else None
        size = tokens_per_chunk(matrix)
        rows = ROWS_PER_BLOCK * (GPU_FACTOR if matrix.is_cuda else 1)
        dtype, device = matrix.dtype, matrix.device.type
        if torch.is_autocast_enabled(device):  # Once, and not for each product.
            matrix = matrix.to(torch.get_autocast_dtype(device))
        for start in range(0, len(hidden), size):
            part = slice(start, start + size)
            x, y, w = hidden[part], labels[part, None], weights[part, None]
            logits = product(x, matrix).to(dtype)
            logits -= logits.amax(-1, keepdim=True)
            chosen = logits.gather(-1, y)
            total = logits.exp_().sum(-1, keepdim=True)
            loss += (w * (total.log() - chosen)).sum()
            gradient = logits.mul_(w / total)
            gradient = gradient.scatter_(-1, y, gradient.gather(-1, y) - w).to(matrix.dtype)
            hidden_gradient[part] = product(gradient, matrix.T)
            if matrix_gradient is not None:
                # In blocks of the vocabulary, to need no second tensor of the matrix's size.
                blocks = matrix_gradient.split(rows), gradient.split(rows, -1)
                for target, block in zip(*blocks, strict=True):
                    target += product(block.T, x.T)
        ctx.gradients = hidden_gradient, matrix_gradient
        return loss

    @staticmethod
    def backward(ctx: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        gradients, ctx.gradients = ctx.gradients, None
        return *(g if g is None else g.mul_(scale) for g in gradients), None, None
