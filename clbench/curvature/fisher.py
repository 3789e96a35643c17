"""The diagonal Fisher information: the mean over examples of each one's squared gradient."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from clbench.core.hashing import derive_seed
from clbench.curvature.fallback import unless_it_fails
from clbench.model import fsdp, vectors
from clbench.model.gradients import (
    MicroBatcher,
    current_gradients,
    gradient,
    gradients_set_aside,
)
from clbench.model.kernels import chunked_loss, packed_attention
from clbench.model.native.llama import NativeModel, Pass
from clbench.model.network import Network, graph_bytes
from clbench.model.tokenization import TokenRow
from clbench.model.vectors import Vector, local

# A small model spends its time in Python, so its examples' gradients are taken side by side.
SIDE_BY_SIDE_ELEMENTS = 1 << 23
SIDE_BY_SIDE_AT_LEAST = 8


def fisher(
    batcher: MicroBatcher,
    rows: Sequence[TokenRow],
    state: dict[str, Any],
    report: Callable[[int], None],
    *,
    batch_size: int = 1,
    label_seed: int | None = None,
) -> Vector:
    """Square the gradient of each `batch_size` rows, and average.

    With `label_seed`, labels are drawn from the model. `state` holds the running sum, and `report`
    hears how many more rows are in it.
    """
    network = batcher.network
    if not state:
        state.update(done=0, total=vectors.zeros_like(network.trainable))
    total: Vector = state["total"]
    side_by_side = SIDE_BY_SIDE_ELEMENTS // sum(p.numel() for p in total.values())
    routes = hasattr(network.model.config.get_text_config(), "num_experts_per_tok")
    can_map = network.packed and not (network.sharded or routes or network.autocasts)
    can_map &= label_seed is None
    longest = max(len(row.ids) for row in rows)
    config = network.model.config.get_text_config()
    widest = min(batcher.tokens, side_by_side * longest)
    can_map &= (
        graph_bytes(config, max(widest, longest), longest)
        <= network.memory_budget.for_double_backward
    )
    if batch_size == 1:
        rows = sorted(rows, key=lambda row: len(row.ids))
    while (done := state["done"]) < len(rows):
        if batch_size > 1:
            chosen = rows[done : done + batch_size]
            for name, g in gradient(batcher, chosen).items():
                local(total[name]).addcmul_(local(g), local(g))
        elif label_seed is None and (native := network.native()):
            chosen = rows[done : done + max(batcher.tokens // longest, 1)]
            _add_natively(network, native, chosen, total)
        elif can_map and side_by_side >= SIDE_BY_SIDE_AT_LEAST:
            chosen = rows[done : done + side_by_side]
            chosen = chosen[: max(batcher.tokens // len(chosen[-1].ids), 1)]
            squares = unless_it_fails(partial(_side_by_side, network, chosen))
            if squares is None:
                can_map = False
                continue
            for name, tensor in squares.items():
                total[name] += tensor
        else:
            chosen = rows[done : done + network.ranks.count]
            seed = (
                None if label_seed is None else derive_seed(label_seed, done + network.ranks.rank)
            )
            _add_one_per_rank(network, chosen, total, seed)
        state["done"] += len(chosen)
        report(len(chosen))
    state.clear()  # The caller owns the sum from here on.
    for tensor in total.values():
        local(tensor).div_(-(-len(rows) // batch_size))
    return total


def example_loss(
    network: Network, rows: Sequence[TokenRow], label_seed: int | None = None
) -> Tensor:
    """The token-mean loss of this rank's row; zero, after the same work, if it has none."""
    mine = network.ranks.share(rows)
    chosen = mine or rows[:1]
    weights = network.label_weights(chosen, [len(mine) / max(chosen[0].label_count, 1)])
    if label_seed is None:
        loss: Tensor = network(chosen, weights)
        return loss
    logits = network(chosen)
    generator = torch.Generator().manual_seed(label_seed)
    labels = torch.multinomial(logits.detach().softmax(-1).cpu(), 1, generator=generator)
    return (chunked_loss.token_losses(logits, labels[:, 0].to(network.device)) * weights).sum()


@torch.no_grad()
def _add_natively(
    network: Network, native: NativeModel, rows: Sequence[TokenRow], total: Vector
) -> None:
    network.count(rows)
    batch = Pass.over(native, rows, keep=True)
    weights = network.label_weights(rows, [1 / max(row.label_count, 1) for row in rows])
    in_logits = chunked_loss.gradient_in_logits(batch.forward()[0], network.labels(rows), weights)
    squares = batch.squared_gradients(in_logits)
    for name, parameter in network.trainable.items():
        if parameter.requires_grad:
            total[name] += squares[parameter]


@torch.enable_grad()
def _add_one_per_rank(
    network: Network, rows: Sequence[TokenRow], total: Vector, seed: int | None
) -> None:
    def square(name: str, parameter: Any) -> None:
        if network.sharded:  # FSDP then sums the ranks' squares, instead of their gradients.
            parameter.grad.square_()
        else:
            total[name].addcmul_(parameter.grad, parameter.grad)
            parameter.grad = None

    with gradients_set_aside(network), ExitStack() as hooks:
        if network.sharded:
            hooks.enter_context(fsdp.visiting_gradients(network, square))
        else:
            for name, parameter in network.trainable.items():
                if parameter.requires_grad:
                    hook = parameter.register_post_accumulate_grad_hook(partial(square, name))
                    hooks.callback(hook.remove)
        example_loss(network, rows, seed).backward()
        if network.sharded:
            for name, squares in current_gradients(network).items():
                local(total[name]).add_(local(squares))


class _OneExample(nn.Module):
    """The loss of one padded row, from operations that `vmap` can batch."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: Tensor, weights: Tensor) -> Tensor:
        def attend(layer: packed_attention.Layer, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
            q, k, v = (tensor.transpose(0, 1)[None] for tensor in (q, k, v))
            return packed_attention.smooth_attention(q, k, v, layer)[0].transpose(0, 1)

        positions = torch.arange(len(ids) - 1, device=ids.device)
        hidden = packed_attention.hidden_states(self.model, ids[:-1], positions, attend)
        logits = self.model.get_output_embeddings()(hidden)
        return (chunked_loss.token_losses(logits, ids[1:]) * weights[1:]).sum()


def _side_by_side(network: Network, rows: Sequence[TokenRow]) -> Vector:
    """The sum of the rows' squared gradients."""
    ids = nn.utils.rnn.pad_sequence([torch.tensor(row.ids) for row in rows], batch_first=True)
    weights = torch.zeros(ids.shape, dtype=network.dtype)
    for row, row_weights in zip(rows, weights, strict=True):
        row_weights[row.prompt_length : len(row.ids)] = 1 / max(row.label_count, 1)
    module = _OneExample(network.model)
    live = {name: p for name, p in network.trainable.items() if p.requires_grad}
    values = {f"model.{name}": p.detach() for name, p in live.items()}

    def loss(values: Vector, ids: Tensor, weights: Tensor) -> Any:
        return torch.func.functional_call(module, values, (ids, weights))

    with network.smooth(), torch.no_grad():
        each = torch.func.vmap(torch.func.grad(loss), in_dims=(None, 0, 0))
        gradients = each(values, ids.to(network.device), weights.to(network.device))
        squares = {n: gradients.pop(f"model.{n}").square().sum(0) for n in live}
    network.count(rows)
    return squares
