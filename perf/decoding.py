"""Evaluation beside transformers' `generate`, its continuous batching, and CTranslate2."""

import tempfile
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import takewhile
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
from clbench.model.loading import ModelSource, stop_tokens
from perf.timing import Comparison, timed
from perf.workload import Workload

NEW_TOKENS = 160
Outputs = list[list[int]]
Peer = Callable[..., Outputs]
"""Takes the prompts, the stop tokens and the budget."""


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


def beside_generate(load: Workload) -> Comparison:
    model = load.plain_model()
    peers: dict[str, Peer] = {
        f"generate, batch {size}": partial(batched_generate, model, size=size) for size in (24, 48)
    }
    peers["continuous batching"] = lambda *work: continuous_batching(load.plain_model(), *work)
    return _evaluate_once(load, peers, "1.5x")


def beside_ctranslate2(load: Workload) -> Comparison:
    """In fp32, with our number of threads."""
    import ctranslate2

    source, tokenizer = ModelSource(load.model), load.encoder.tokenizer
    with tempfile.TemporaryDirectory() as folder:
        name = str(source.folder) if source.folder.is_dir() else source.name
        ctranslate2.converters.TransformersConverter(name).convert(folder, force=True)
        generator = ctranslate2.Generator(
            folder, load.device.type, compute_type="float32", intra_threads=torch.get_num_threads()
        )

    def generate(prompts: Outputs, stops: set[int], budget: int, size: int) -> Outputs:
        columns = zip(*(prompt[:-1] for prompt in prompts), strict=False)
        shared = [ids[0] for ids in takewhile(lambda ids: len(set(ids)) == 1, columns)]
        results = generator.generate_batch(
            [tokenizer.convert_ids_to_tokens(prompt[len(shared) :]) for prompt in prompts],
            static_prompt=tokenizer.convert_ids_to_tokens(shared) or None,
            max_batch_size=size,
            max_length=budget,
            end_token=sorted(stops),
            return_end_token=True,
            include_prompt_in_result=False,
        )
        return [result.sequences_ids[0] for result in results]

    peers = {f"CTranslate2, batch {size}": partial(generate, size=size) for size in (16, 48)}
    return _evaluate_once(load, peers, "1x")


def _evaluate_once(load: Workload, peers: Mapping[str, Peer], target: str) -> Comparison:
    """The first round tries each way of running the peer; the others use the fastest."""
    network = load.workspace().batcher.network
    prompts = load.encoder.prompts([e for lv in load.curriculum(1, 12).levels for e in lv.test])
    stops = stop_tokens(network.model, load.encoder)
    requests = [Request(prompt, NEW_TOKENS) for prompt in prompts]
    ours = partial(load.as_in_a_run, answer, network, requests, stops)
    next(iter(peers.values()))(prompts[:2], stops, 2)  # Neither side pays for loading kernels.
    answer(network, [Request(prompt, 2) for prompt in prompts[:2]], stops)
    ways = {name: partial(peer, prompts, stops, NEW_TOKENS) for name, peer in peers.items()}
    tried, notes = {}, []
    for name, way in ways.items():
        try:
            tried[name] = timed(way)
            notes.append(f"{name}: {tried[name][0]:.1f} s")
        except Exception as error:  # Continuous batching does not run everywhere.
            notes.append(f"{name} did not run: {type(error).__name__}: {error}")
    best = min(tried, key=lambda name: tried[name][0])
    seconds, outputs = timed(ours)
    result = Comparison(work="Evaluating once", peer=best, target=target, notes=notes)
    result.ours, result.theirs = [seconds], [tried[best][0]]
    pairs = [(outputs, tried[best][1])]
    pairs += [result.measure(ours, ways[best]) for _ in range(load.repeats - 1)]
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
