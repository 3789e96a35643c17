"""Vectors in parameter space: one tensor per parameter name, never flattened into one.

With several ranks the tensors are DTensors, and each rank holds a slice of each.
"""

import hashlib
import math
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor

from clbench.model.ranks import Ranks

Vector = dict[str, Tensor]
Tensors = Mapping[str, Tensor] | Iterable[Tensor]

# An fp32 sum loses digits over tens of millions of terms, so blocks are summed in float64.
BLOCK = 1 << 18


def is_sharded(tensor: Tensor) -> bool:
    return hasattr(tensor, "device_mesh")


def local(tensor: Tensor) -> Tensor:
    """This rank's slice, detached and sharing its storage."""
    detached: Any = tensor.detach()
    return detached.to_local() if is_sharded(tensor) else detached  # type: ignore[no-any-return]


def whole(tensor: Tensor) -> Tensor:
    """All slices together. Every rank must call it."""
    sharded: Any = tensor
    return sharded.full_tensor() if is_sharded(tensor) else tensor


def sliced_like(tensor: Tensor, template: Any) -> Tensor:
    """Slice a tensor that every rank holds whole, as `template` is sliced."""
    if not is_sharded(template):
        return tensor
    from torch.distributed.tensor import distribute_tensor

    return distribute_tensor(tensor, template.device_mesh, template.placements, src_data_rank=None)


def from_slice(piece: Tensor, mesh: Any, shape: list[int], dim: int | None) -> Tensor:
    """Undo `local` for a tensor sliced along `dim`, or held whole by every rank."""
    from torch.distributed.tensor import DTensor, Replicate, Shard

    placement = Replicate() if dim is None else Shard(dim)
    stride = torch.empty(shape, device="meta").stride()
    return DTensor.from_local(piece, mesh, [placement], shape=torch.Size(shape), stride=stride)


def zeros_like(vector: Mapping[str, Tensor], device: torch.device | None = None) -> Vector:
    return {name: torch.zeros_like(t.detach()).to(device or t.device) for name, t in vector.items()}


def copy(vector: Mapping[str, Tensor], device: torch.device | None = None) -> Vector:
    return {name: t.detach().to(device or t.device, copy=True) for name, t in vector.items()}


def dot(a: Mapping[str, Tensor], b: Mapping[str, Tensor], ranks: Ranks) -> float:
    """The dot product over the names that both have."""
    return ranks.sum(_sum_of_products((a[name], b[name]) for name in a if name in b))


def norm(tensors: Tensors, ranks: Ranks) -> float:
    if isinstance(tensors, Mapping) and all(t.is_cuda for t in tensors.values()):
        # One kernel for many tensors: launching one for each takes longer than the sums.
        pieces = [piece for piece in map(local, tensors.values()) if piece.numel()]
        norms = torch.stack(torch._foreach_norm(pieces)) if pieces else torch.zeros(())
        return math.sqrt(ranks.sum(norms.cpu().double().square().sum().item()))
    return math.sqrt(ranks.sum(_sum_of_products((t, t) for t in _values(tensors))))


def largest(tensors: Tensors, ranks: Ranks) -> float:
    peaks = [piece.max().cpu() for piece in map(local, _values(tensors)) if piece.numel()]
    return ranks.max(torch.stack(peaks).max().item() if peaks else -math.inf)


def raw_bytes(tensor: Tensor) -> memoryview:
    flat = local(tensor).cpu().contiguous().reshape(-1)
    return memoryview(flat.view(torch.uint8).numpy().data if flat.numel() else b"")


def fingerprint(vector: Mapping[str, Tensor]) -> str:
    """A hash of this rank's names and values."""
    hashed = hashlib.sha256()
    for name, tensor in vector.items():
        hashed.update(name.encode())
        hashed.update(raw_bytes(tensor))
    return hashed.hexdigest()[:32]


def _values(tensors: Tensors) -> Iterable[Tensor]:
    return tensors.values() if isinstance(tensors, Mapping) else tensors


def _sum_of_products(pairs: Iterable[tuple[Tensor, Tensor]]) -> float:
    sums: list[Tensor] = []
    for a, b in pairs:
        x, y = local(a).reshape(-1), local(b).reshape(-1)
        if x.device != y.device:  # One is a buffer in host memory.
            device = y.device if x.device.type == "cpu" else x.device
            x, y = x.to(device), y.to(device)
        if x.device.type == "cpu" and len(x) > BLOCK:
            sums += map(torch.dot, x.split(BLOCK), y.split(BLOCK))
        else:
            sums.append(torch.dot(x, y))
    return torch.stack(sums).cpu().double().sum().item() if sums else 0.0
