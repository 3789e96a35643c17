"""Large fp32 matrix products on a CPU, through the oneDNN that ships inside PyTorch.

PyTorch's default kernel is slower on AMD processors, and on any processor it lays the weights out
anew for each product, which is half the time of decoding a dozen sequences.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor, nn

SMALLEST_MATRIX = 1 << 16
# Prepacking doubles the memory of the weights, which a large model cannot spare.
LARGEST_PREPACKED_BYTES = 4 << 30
TYPICAL_BATCH = 32


def accelerate(model: nn.Module) -> None:
    for layer in model.modules():
        if type(layer) is nn.Linear and _applies(layer.weight) and "forward" not in vars(layer):
            layer.forward = partial(_forward, layer)  # type: ignore[method-assign]


@contextmanager
def prepacked(model: nn.Module) -> Iterator[None]:
    """Lay the accelerated weights out once. They must not change inside the block."""
    layers: list[Any] = [
        module for module in model.modules() if getattr(module.forward, "func", None) is _forward
    ]
    if sum(layer.weight.nbytes for layer in layers) > LARGEST_PREPACKED_BYTES:
        layers = []
    try:
        for layer in layers:
            weight = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach(), TYPICAL_BATCH)
            layer.forward = partial(_kernel, matrix=weight, bias=layer.bias)
        yield
    finally:
        for layer in layers:
            layer.forward = partial(_forward, layer)


def product(x: Tensor, matrix: Tensor) -> Tensor:
    """x @ matrix.T for a 2-D x, with derivatives of any order."""
    if len(x) and _applies(matrix):
        result: Tensor = _Product.apply(x, matrix)
        return result
    return x @ matrix.T


def _forward(layer: nn.Linear, x: Tensor) -> Tensor:
    output: Tensor = product(x.flatten(0, -2), layer.weight).unflatten(0, x.shape[:-1])
    return output if layer.bias is None else output + layer.bias.to(output.dtype)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, matrix: Tensor) -> Tensor:
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(x, matrix)
        ctx.save_for_forward(x, matrix)
        return _kernel(x, matrix)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor | None) -> tuple[Tensor | None, Tensor | None]:
        if gradient is None:
            return None, None
        x, matrix = ctx.saved_tensors
        return (
            _Product.apply(gradient, matrix.T) if ctx.needs_input_grad[0] else None,
            _Product.apply(gradient.T, x.T) if ctx.needs_input_grad[1] else None,
        )

    @staticmethod
    def jvp(ctx: Any, x_change: Tensor | None, matrix_change: Tensor | None) -> Tensor:
        x, matrix = ctx.saved_tensors
        pairs = [(x_change, matrix), (x, matrix_change)]
        first, *rest = (_kernel(a, b) for a, b in pairs if a is not None and b is not None)
        return first.add_(rest[0]) if rest else first


def _kernel(x: Tensor, matrix: Tensor, bias: Tensor | None = None) -> Tensor:
    if not matrix.is_mkldnn and not matrix.T.is_contiguous():
        matrix = matrix.contiguous()  # oneDNN's fast kernels need dense rows or columns.
    output: Tensor = torch.ops.mkldnn._linear_pointwise(x, matrix, bias, "none", [], "")
    return output


def _applies(matrix: Tensor) -> bool:
    return (
        matrix.numel() >= SMALLEST_MATRIX
        and matrix.device.type == "cpu"
        and matrix.dtype == torch.float32
        and _available()
        and not torch.is_autocast_enabled("cpu")
        and not torch._C._are_functorch_transforms_active()
    )


@cache
def _available() -> bool:
    operations = ("_reorder_linear_weight", "_linear_pointwise")
    return (
        torch.backends.mkldnn.is_available()
        and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
        and all(hasattr(torch.ops.mkldnn, name) for name in operations)
    )
