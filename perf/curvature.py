"""Influence scores and the Fisher, beside a backward pass for each example."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch

import clbench
from clbench import Level, Vector
from clbench.curvature.hessian import directional_derivatives
from clbench.model.tokenization import TokenRow
from perf.timing import Comparison
from perf.workload import Workload, distance, padded

EXAMPLES = 16


def influence(load: Workload) -> Comparison:
    workspace, model = load.workspace(), load.plain_model()
    direction = clbench.Learner(workspace, "perf").gradient(load.examples(1, 0))
    result = Comparison(work="Influence scores", peer="a backward pass per example", target="2x")
    warm_up = load.encoder.rows(load.examples(1, 0))
    directional_derivatives(workspace.batcher, warm_up, direction)
    _by_backward(model, warm_up, direction)
    errors = []
    for repeat in range(load.repeats):
        rows = load.encoder.rows(load.examples(EXAMPLES, repeat))
        scores = result.measure(
            partial(load.as_in_a_run, directional_derivatives, workspace.batcher, rows, direction),
            partial(_by_backward, model, rows, direction),
        )
        errors.append(distance(*({"scores": torch.tensor(side)} for side in scores)))
    # A score is a small sum of large terms. Against fp64, each side is off by about 1e-4.
    result.check("relative error of the scores", errors, 1e-3)
    return result


def fisher(load: Workload) -> Comparison:
    from avalanche.training.plugins import EWCPlugin

    learner, model = load.learner(), clbench.AvalancheModel(load.plain_model())
    optimizer, loss = torch.optim.SGD(model.parameters(), 0), torch.nn.CrossEntropyLoss()
    result = Comparison(work="Per-example Fisher", peer="Avalanche's EWC, batch 1", target="1.3x")
    errors = []
    for repeat in range(load.repeats):
        examples = load.examples(EXAMPLES, repeat)
        bench = replace(load.benchmark, levels=[Level(name="", train=examples, test=examples)])
        dataset = clbench.to_avalanche(bench, load.encoder.tokenizer).train_stream[0].dataset
        ours, theirs = result.measure(
            partial(load.as_in_a_run, learner.fisher, examples),
            partial(
                EWCPlugin(1).compute_importances, model, loss, optimizer, dataset, load.device, 1
            ),
        )
        errors.append(distance(ours, {name: theirs[f"model.{name}"].data for name in ours}))
    result.check("relative error of the Fisher", errors, 1e-4)
    return result


def _by_backward(model: Any, rows: Sequence[TokenRow], direction: Vector) -> list[float]:
    parameters, scores = dict(model.named_parameters()), []
    for row in rows:
        batch = {name: tensor.to(model.device) for name, tensor in padded([row]).items()}
        gradients = torch.autograd.grad(
            model(**batch, use_cache=False).loss, list(parameters.values())
        )
        pairs = zip(gradients, map(direction.__getitem__, parameters), strict=True)
        # In blocks, since one fp32 sum over the embeddings is off in the fourth digit.
        blocks = (
            block
            for g, d in pairs
            for block in zip(g.flatten().split(1 << 18), d.flatten().split(1 << 18), strict=True)
        )
        scores.append(torch.stack([torch.dot(g, d) for g, d in blocks]).cpu().double().sum().item())
    return scores
