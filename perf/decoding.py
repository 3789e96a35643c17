"""Evaluation beside transformers' `generate` and its continuous batching."""

import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from transformers import GenerationConfig

import clbench
from clbench.evaluation import evaluator
from clbench.generation.chunks import answer
from clbench.generation.request import Request
from clbench.model import devices
from clbench.model.loading import stop_tokens
from perf.timing import Comparison, timed
from perf.workload import Workload

NEW_TOKENS = 160
Outputs = list[list[int]]


@torch.no_grad()
def batched_generate(
    model: Any, prompts: Sequence[Sequence[int]], stops: set[int], budget: int, size: int
) -> Outputs:
    """Sorted by length and padded on the left."""
    order = sorted(range(len(prompts)), key=lambda i: len(prompts[i]))
    config, outputs = _greedy(stops, budget), dict[int, list[int]]()
    for start in range(0, len(order), size):
        batch = [prompts[i] for i in order[start : start + size]]
        width = len(batch[-1])
        ids = torch.tensor([[min(stops)] * (width - len(p)) + list(p) for p in batch])
        mask = torch.tensor([[0] * (width - len(p)) + [1] * len(p) for p in batch])
        ids, mask = ids.to(model.device), mask.to(model.device)
        with devices.ordinary_kernels():  # The peer may be called inside a run of ours.
            rows = model.generate(ids, config, attention_mask=mask)
        outputs.update(zip(order[start : start + size], rows[:, width:].tolist(), strict=True))
    return [_until_stop(outputs[i], stops) for i in range(len(prompts))]


def continuous_batching(
    model: Any, prompts: Sequence[Sequence[int]], stops: set[int], budget: int
) -> Outputs:
    from transformers import ContinuousBatchingConfig

    results = model.generate_batch(
        [list(prompt) for prompt in prompts],
        generation_config=_greedy(stops, budget),
        continuous_batching_config=ContinuousBatchingConfig(max_memory_percent=0.15),
        progress_bar=False,
    )
    found = {tuple(result.prompt_ids): result.generated_tokens for result in results.values()}
    return [_until_stop(found[tuple(prompt)], stops) for prompt in prompts]


def evaluate_once(load: Workload) -> Comparison:
    """The first round tries each way of running the peer; the others use the fastest."""
    workspace, model = load.workspace(), load.plain_model()
    prompts = load.encoder.prompts([e for lv in load.curriculum(1, 12).levels for e in lv.test])
    stops = stop_tokens(model, load.encoder)
    requests = [Request(prompt, NEW_TOKENS) for prompt in prompts]
    ours = partial(load.as_in_a_run, answer, workspace.batcher.network, requests, stops)
    peers: dict[str, Callable[[], Outputs]] = {
        f"generate, batch {size}": partial(
            batched_generate, model, prompts, stops, NEW_TOKENS, size
        )
        for size in (24, 48)
    }
    peers["continuous batching"] = lambda: continuous_batching(
        load.plain_model(), prompts, stops, NEW_TOKENS
    )
    batched_generate(model, prompts[:2], stops, 2, 2)  # Neither side pays for loading kernels.
    answer(workspace.batcher.network, [Request(prompt, 2) for prompt in prompts[:2]], stops)
    tried, notes = {}, []
    for name, peer in peers.items():
        try:
            tried[name] = timed(peer)
            notes.append(f"{name}: {tried[name][0]:.1f} s")
        except Exception as error:  # Continuous batching does not run everywhere.
            notes.append(f"{name} did not run: {type(error).__name__}: {error}")
    best = min(tried, key=lambda name: tried[name][0])
    seconds, outputs = timed(ours)
    result = Comparison(work="Evaluating once", peer=best, target="1.5x", notes=notes)
    result.ours, result.theirs = [seconds], [tried[best][0]]
    pairs = [(outputs, tried[best][1])]
    pairs += [result.measure(ours, peers[best]) for _ in range(load.repeats - 1)]
    result.check("outputs that differ", [_differing(*pair) for pair in pairs], 0)
    return result


def evaluate_run(load: Workload, train: int = 16, test: int = 12) -> Comparison:
    """A real run without the cache. At each of its evaluations the peer gets the same weights."""
    work = f"All evaluations of a run, {train} train and {test} test rows a level"
    result = Comparison(work=work, peer="generate, batch 48", target="2x, aiming at 3x")
    model, differing = load.plain_model(), []

    def both(
        network: Any, requests: Sequence[Request], stops: set[int], *rest: Any, **named: Any
    ) -> Outputs:
        model.load_state_dict(network.model.state_dict())
        prompts = [request.prompt for request in requests]
        ours, theirs = result.measure(
            lambda: answer(network, requests, stops, *rest, **named),
            lambda: batched_generate(model, prompts, stops, NEW_TOKENS, 48),
        )
        differing.append(_differing(ours, theirs))
        return list(ours)

    with tempfile.TemporaryDirectory() as folder, patch.object(evaluator, "answer", both):
        clbench.run(
            bench=load.curriculum(train, test),
            model=load.model,
            device=str(load.device),
            lr=1e-7,
            max_new_tokens=NEW_TOKENS,
            cache=False,
            save="none",
            out=Path(folder),
        )
    result.check("outputs that differ", differing, 0)
    return result


def _greedy(stops: set[int], budget: int) -> Any:
    return GenerationConfig(
        do_sample=False,
        repetition_penalty=1.0,
        max_new_tokens=budget,
        eos_token_id=sorted(stops),
        pad_token_id=min(stops),
    )


def _until_stop(ids: list[int], stops: set[int]) -> list[int]:
    return ids[: next((i + 1 for i, token in enumerate(ids) if token in stops), len(ids))]


def _differing(ours: Outputs, theirs: Outputs) -> float:
    return sum(a != b for a, b in zip(ours, theirs, strict=True))
