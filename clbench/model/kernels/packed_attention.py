"""Running a transformers model on many sequences laid end to end, with no padding.

Every layer but attention treats tokens one by one, so only attention has to know where sequences
start. transformers lets us supply it; the model's own code does the rest.
"""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad, scaled_dot_product_attention

IMPLEMENTATION = "clbench"
ARCHITECTURES = ("gpt2", "llama", "mistral", "qwen2", "qwen3")
# Other kinds of rotary embedding depend on the longest sequence in the batch.
STATIC_ROPE = ("default", "linear", "llama3", "yarn")
QUERIES_PER_BLOCK = 64
SHORT = 96
# Elsewhere, a repeatable `index_select` sorts its indices in every backward pass.
ADDS_BY_INDEX = ("cpu",)

Attend = Callable[[int, Tensor, Tensor, Tensor, float | None], Tensor]
"""(layer, query, key, value, scale) -> output, each tensor [tokens, heads, head size]."""
Move = Callable[[Tensor], Tensor]


def can_pack(model: Any) -> bool:
    config = model.config
    rope = (getattr(config, "rope_parameters", None) or {}).get("rope_type", "default")
    return (
        config.model_type in ARCHITECTURES
        and type(model).__module__.startswith("transformers.models.")
        and not getattr(config, "sliding_window", None)
        and not getattr(config, "scale_attn_by_inverse_layer_idx", False)
        and rope in STATIC_ROPE
    )


def install_attention(model: Any) -> None:
    """Route the model's attention through `hidden_states`' `attend`. Other callers get SDPA."""
    from transformers import AttentionInterface, AttentionMaskInterface

    ordinary = AttentionInterface()["sdpa"]

    def attention(module: Any, *tensors: Tensor, attend: Attend | None = None, **rest: Any) -> Any:
        if attend is None:
            return ordinary(module, *tensors, **rest)
        query, key, value = (tensor[0].transpose(0, 1) for tensor in tensors[:3])
        return attend(module.layer_idx, query, key, value, rest.get("scaling"))[None], None

    AttentionInterface.register(IMPLEMENTATION, attention)
    AttentionMaskInterface.register(IMPLEMENTATION, AttentionMaskInterface()["sdpa"])
    model.config._attn_implementation = IMPLEMENTATION


def hidden_states(model: Any, ids: Tensor, positions: Tensor, attend: Attend) -> Tensor:
    """The last layer's output, [tokens, width]."""
    output: Tensor = model.base_model(
        input_ids=ids[None],
        position_ids=positions[None],
        attention_mask=torch.empty(1, 1, 0, 0),  # A 4-D mask stops transformers building one.
        use_cache=False,
        attend=attend,
    ).last_hidden_state
    return output[0]


class Packing:
    """Sequences laid end to end, with the prefix that they all share stored once.

    `wanted_from[i]` is the first position of sequence i whose output is wanted.
    """

    def __init__(
        self,
        sequences: Sequence[Sequence[int]],
        wanted_from: Sequence[int],
        device: torch.device,
        *,
        smooth: bool = False,
    ) -> None:
        lengths = np.array([len(sequence) for sequence in sequences])
        column = np.arange(lengths.max())
        real = column < lengths[:, None]  # [sequences, longest], like the other grids here
        grid = np.zeros(real.shape, dtype=np.int64)
        grid[real] = np.fromiter(chain.from_iterable(sequences), dtype=np.int64)
        agreed = (grid == grid[0]).all(axis=0) & (column < min(wanted_from))
        shared = int(agreed.cumprod().sum())
        stored = real.copy()
        stored[1:, :shared] = False
        place = np.zeros_like(grid)
        place[stored] = np.arange(stored.sum())
        place[:, :shared] = place[0, :shared]
        wanted = real & (column >= np.array(wanted_from)[:, None])

        def tensor(array: Any) -> Tensor:
            return torch.from_numpy(array).to(device)

        self.ids = tensor(grid[stored])
        self.positions = tensor(stored.nonzero()[1].copy())
        self.wanted = tensor(place[wanted])
        self.shape = grid.shape
        self.smooth = smooth
        self._lengths = lengths.tolist()
        self._to_grid = tensor(place.ravel())
        self._from_grid = tensor(np.flatnonzero(stored))
        self._stored = tensor(stored.reshape(-1, 1, 1))
        self._shared = shared

    def spread(self, packed: Tensor) -> Tensor:
        """[tokens, heads, size] -> [sequences, heads, longest, size]. Filler comes last."""
        grid = self._move(packed, self._copy_out, self._add_up)
        spread: Tensor = grid.unflatten(0, self.shape)
        return spread.transpose(1, 2)

    def collect(self, spread: Tensor) -> Tensor:
        return self._move(spread.transpose(1, 2).flatten(0, 1), self._pick, self._put_back)

    def attend(self, layer: int, q: Tensor, k: Tensor, v: Tensor, scale: float | None) -> Tensor:
        q, k, v = self.spread(q), self.spread(k), self.spread(v)
        if self.smooth:
            return self.collect(smooth_attention(q, k, v, scale, self._lengths))
        return self.collect(fast_attention(q, k, v, scale))

    def _move(self, tensor: Tensor, move: Move, transposed: Move) -> Tensor:
        if len(self._lengths) == 1:
            return tensor
        differentiated = tensor.requires_grad and torch.is_grad_enabled()
        if not differentiated or tensor.device.type in ADDS_BY_INDEX:
            return move(tensor)
        moved: Tensor = _Moved.apply(tensor, move, transposed)
        return moved

    def _copy_out(self, packed: Tensor) -> Tensor:
        return packed.index_select(0, self._to_grid)

    def _add_up(self, grid: Tensor) -> Tensor:
        """Filler has no gradient, so only the shared prefix has several parts to add."""
        packed = self._pick(grid)
        if self._shared:
            packed[: self._shared] = grid.unflatten(0, self.shape)[:, : self._shared].sum(0)
        return packed

    def _pick(self, grid: Tensor) -> Tensor:
        return grid.index_select(0, self._from_grid)

    def _put_back(self, packed: Tensor) -> Tensor:
        return self._copy_out(packed).mul_(self._stored)


class _Moved(torch.autograd.Function):
    """A linear map, differentiated to any order through its given transpose."""

    @staticmethod
    def forward(ctx: Any, tensor: Tensor, move: Move, transposed: Move) -> Tensor:
        ctx.moves = transposed, move
        return move(tensor)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return _Moved.apply(gradient, *ctx.moves), None, None


def is_short(keys: Tensor) -> bool:
    """On short sequences the CPU's fused kernel is slow, and slower still with more threads."""
    return keys.device.type == "cpu" and keys.shape[-2] <= SHORT


def fast_attention(q: Tensor, k: Tensor, v: Tensor, scale: float | None) -> Tensor:
    """Causal attention on [sequences, heads, length, size]."""
    if is_short(k) and not torch.is_autocast_enabled("cpu"):  # Else scores would be bf16.
        return smooth_attention(q, k, v, scale)
    if q.device.type != "cpu":  # In fp32, only the CPU's fused kernel takes grouped heads.
        k, v = _ungroup(q, k, v)
    grouped = k.shape[1] != q.shape[1]
    return scaled_dot_product_attention(q, k, v, is_causal=True, scale=scale, enable_gqa=grouped)


def smooth_attention(
    q: Tensor, k: Tensor, v: Tensor, scale: float | None, lengths: Sequence[int] = ()
) -> Tensor:
    """The same from plain operations, which have second and forward-mode derivatives.

    Each block of queries leaves out the later keys, and the last sequences if they have ended.
    """
    k, v = _ungroup(q, k, v)
    scale, longest = scale or q.shape[-1] ** -0.5, q.shape[-2]
    future = torch.full((longest, longest), -torch.inf, dtype=q.dtype, device=q.device).triu(1)
    if longest <= QUERIES_PER_BLOCK:
        scores = torch.baddbmm(future, q.flatten(0, 1), k.flatten(0, 1).mT, alpha=scale)
        return scores.softmax(-1).view(*q.shape[:3], -1) @ v
    q, blocks = q * scale, []
    for start in range(0, longest, QUERIES_PER_BLOCK):
        end = start + QUERIES_PER_BLOCK
        count = max((i + 1 for i, length in enumerate(lengths) if length > start), default=len(q))
        scores = q[:count, :, start:end] @ k[:count, :, :end].mT + future[start:end, :end]
        block = scores.softmax(-1) @ v[:count, :, :end]
        blocks.append(pad(block, (0, 0, 0, 0, 0, 0, 0, len(q) - count)))
    return torch.cat(blocks, -2)


def _ungroup(q: Tensor, k: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
    groups = q.shape[1] // k.shape[1]
    if groups == 1:
        return k, v
    return k.repeat_interleave(groups, dim=1), v.repeat_interleave(groups, dim=1)
