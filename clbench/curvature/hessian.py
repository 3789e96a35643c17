"""Hessian-vector products, and each example's gradient along a direction."""

import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.autograd.graph import get_gradient_edge

from clbench.curvature.fallback import unless_it_fails
from clbench.curvature.fisher import example_loss
from clbench.model import fsdp, vectors
from clbench.model.gradients import (
    Average,
    MicroBatcher,
    backward,
    current_gradients,
    gradient,
    gradients_set_aside,
    row_weights,
)
from clbench.model.kernels import chunked_loss
from clbench.model.native.llama import NativeModel, Pass
from clbench.model.network import Network, graph_bytes
from clbench.model.tokenization import TokenRow
from clbench.model.vectors import Vector, local

# The length of a finite-difference step, as a share of the weights' root mean square times the
# square root of their number. It balances fp32 rounding against the loss's third derivative.
DIFFERENCE_STEP = 5e-5
# A pre-trained model's weights are long and its loss is sharp. On SmolLM2-135M this step is off by
# 0.15%, five times it by 4%, and fifty times it by 94%.
LONGEST_STEP = 2e-3


def hessian_vector_product(
    batcher: MicroBatcher, rows: Sequence[TokenRow], vector: Mapping[str, Tensor], average: Average
) -> Vector:
    """H v, where H is the loss's Hessian in the parameters that `vector` names."""
    if batcher.network.native() or _graph_fits(batcher, rows):
        exact = unless_it_fails(lambda: _exact_product(batcher, rows, vector, average))
        if exact is not None:
            return exact
    return finite_difference_product(batcher, rows, vector, average)


def finite_difference_product(
    batcher: MicroBatcher, rows: Sequence[TokenRow], vector: Mapping[str, Tensor], average: Average
) -> Vector:
    """(g(w + e v) - g(w - e v)) / 2e."""
    network = batcher.network
    length = vectors.norm(vector, network.ranks)
    if length == 0:
        return vectors.zeros_like(vector)
    weights = {name: network.trainable[name].detach() for name in vector}
    size = max(vectors.norm(weights, network.ranks), 1.0)
    step = min(DIFFERENCE_STEP * size, LONGEST_STEP) / length

    del weights
    each = row_weights(rows, average)

    def difference() -> Vector:
        """The second gradient is taken off the first as it appears, which spares a vector."""
        with gradients_set_aside(network), network.changing(vector) as (put, kept):
            for sign in (1, -1):
                for name, weight in kept.items():
                    put(name, weight.add(local(vector[name]), alpha=sign * step))
                backward(batcher, rows, [sign * weight for weight in each], accumulate=True)
            found = current_gradients(network)
        return {name: found[name].div_(2 * step) for name in vector}

    return batcher.retrying(rows, difference)


def directional_derivatives(
    batcher: MicroBatcher, rows: Sequence[TokenRow], direction: Mapping[str, Tensor]
) -> list[float]:
    """grad L(row) . direction for each row, where L is the row's token-mean loss."""
    if not batcher.network.sharded:
        scores = unless_it_fails(lambda: _forward_mode(batcher, rows, direction))
        if scores is not None:
            return scores
        ranks = batcher.network.ranks
        return [vectors.dot(gradient(batcher, [row]), direction, ranks) for row in rows]
    network = batcher.network
    # Gathered once for all rows. It takes no more than evaluation, which gathers the model.
    whole = {name: vectors.whole(tensor) for name, tensor in direction.items()}
    starts = range(0, len(rows), network.ranks.count)
    groups = (rows[start : start + network.ranks.count] for start in starts)
    return [score for group in groups for score in _one_per_rank(batcher, group, whole)]


def _exact_product(
    batcher: MicroBatcher, rows: Sequence[TokenRow], vector: Mapping[str, Tensor], average: Average
) -> Vector:
    network, weights, total = batcher.network, row_weights(rows, average), Vector()
    live = {name: v for name, v in vector.items() if network.trainable[name].requires_grad}
    native = network.native()
    of_part = partial(_native_product, native) if native else _double_backward
    for part in batcher.split(rows):
        chosen = [rows[i] for i in part.indices]
        each = network.label_weights(chosen, [weights[i] for i in part.indices])
        product = of_part(network, live, chosen, each)
        for name in list(product):
            total[name] = total[name] + product.pop(name) if name in total else product.pop(name)
    return {n: total[n] if n in total else torch.zeros_like(vector[n]) for n in vector}


@torch.no_grad()
def _native_product(
    native: NativeModel, network: Network, vector: Vector, rows: list[TokenRow], weights: Tensor
) -> Vector:
    network.count(rows)
    batch = Pass.over(native, rows, _by_weight(network, vector), keep=True)
    logits, change = batch.forward()
    labels, p = network.labels(rows), logits.softmax(-1)
    change -= change.gather(-1, labels[:, None])  # As in `loss_slopes`.
    change -= (p * change).sum(-1, keepdim=True)
    first = chunked_loss.gradient_in_logits(logits, labels, weights)
    product = batch.backward([first, change * p * weights[:, None]])
    return {name: product[network.trainable[name]] for name in vector}


@torch.enable_grad()
def _double_backward(
    network: Network, vector: Vector, rows: list[TokenRow], weights: Tensor
) -> Vector:
    inputs = [network.trainable[name] for name in vector]
    with network.smooth():
        loss = network(rows, weights)
    firsts: Any = torch.autograd.grad(loss, inputs, create_graph=True, allow_unused=True)
    # The gradient's graph is enough, so its memory can serve the product.
    edges = {n: get_gradient_edge(g) for n, g in zip(vector, firsts, strict=True) if g is not None}
    del firsts
    seconds: Any = torch.autograd.grad(
        list(edges.values()), inputs, [vector[name] for name in edges], allow_unused=True
    )
    return {n: second for n, second in zip(vector, seconds, strict=True) if second is not None}


def _graph_fits(batcher: MicroBatcher, rows: Sequence[TokenRow]) -> bool:
    network, lengths = batcher.network, [len(row.ids) for row in rows]
    tokens = max(min(sum(lengths), batcher.tokens), *lengths)
    size = graph_bytes(network.model.config.get_text_config(), tokens, max(lengths))
    return size <= network.memory_budget.for_double_backward


def _by_weight(network: Network, vector: Mapping[str, Tensor]) -> dict[Tensor, Tensor]:
    return {network.trainable[name]: tensor for name, tensor in vector.items()}


@torch.no_grad()
def _forward_mode(
    batcher: MicroBatcher, rows: Sequence[TokenRow], direction: Mapping[str, Tensor]
) -> list[float]:
    """One pass carries the direction's effect to every token's loss."""
    network = batcher.network
    scores = [0.0] * len(rows)
    for part in batcher.split(rows):
        chosen = [rows[i] for i in part.indices]
        logits, change = _logits_and_change(network, chosen, direction)
        if change is not None:
            slopes = chunked_loss.loss_slopes(logits, change, network.labels(chosen))
            each = slopes.cpu().split([row.label_count for row in chosen])
            for index, row_slopes in zip(part.indices, each, strict=True):
                scores[index] = row_slopes.mean().item()
        del logits, change
    return scores


def _logits_and_change(
    network: Network, rows: Sequence[TokenRow], direction: Mapping[str, Tensor]
) -> tuple[Tensor, Tensor | None]:
    if native := network.native():
        network.count(rows)
        logits, change = Pass.over(native, rows, _by_weight(network, direction)).forward()
        return logits, change
    with network.smooth(), forward_ad.dual_level(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "`torch.jit.script`")  # About PyTorch's own use of it.
        duals = {
            f"model.{name}": forward_ad.make_dual(local(network.trainable[name]), tangent)
            for name, tangent in direction.items()
        }
        dual = forward_ad.unpack_dual(torch.func.functional_call(network, duals, (rows,)))
        return dual.primal, dual.tangent


@torch.enable_grad()
def _one_per_rank(
    batcher: MicroBatcher, rows: Sequence[TokenRow], direction: Mapping[str, Tensor]
) -> list[float]:
    network = batcher.network
    products: list[Tensor] = []

    def multiply(name: str, parameter: Any) -> None:
        if name in direction:
            products.append((parameter.grad * direction[name]).sum())
        parameter.grad = None  # So FSDP has nothing to send or keep.

    with gradients_set_aside(network), fsdp.visiting_gradients(network, multiply):
        example_loss(network, rows).backward()
    return network.ranks.gather(torch.stack(products).cpu().double().sum().item())[: len(rows)]
