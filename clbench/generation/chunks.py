"""Getting the model's answers to many prompts, in resumable chunks, over all ranks."""

import logging
from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch

from clbench.core.errors import RunError
from clbench.core.journal import Journal
from clbench.core.progress import Progress
from clbench.core.settings import Precision
from clbench.generation.fixed_shapes import CudaGraphs, FixedShapeDecoder
from clbench.generation.native_batch import NativeDecoder
from clbench.generation.request import Request
from clbench.generation.rolling_batch import Decoder, cache_bytes_per_token
from clbench.generation.transformers_backend import generate
from clbench.model import devices
from clbench.model.memory_budget import MemoryBudget
from clbench.model.network import Network

MOST_SLOTS = 1024
CHUNK_IN_BATCHES = 8
FIRST_ROUND_TOKENS = 256
FIXED_SHAPES_ON = ("cuda",)

log = logging.getLogger("clbench")


def cache_tokens(config: Any, budget: MemoryBudget, precision: Precision) -> int:
    """How many tokens' keys and values may be held at once."""
    return budget.for_attention_cache // (
        cache_bytes_per_token(config) // (2 if precision == "bf16" else 1)
    )


def count_slots(tokens: int, longest: int) -> int:
    return max(min(tokens // longest, MOST_SLOTS), 1)


def answer(
    network: Network,
    requests: Sequence[Request],
    stops: Collection[int],
    journal: Journal | None = None,
    progress: Progress | None = None,
    place: object = None,
    *,
    temperature: float = 0.0,
    precision: Precision = "fp32",
) -> list[list[int]]:
    """Outputs in the order of `requests`: greedy, or drawn from each one's own stream.

    Chunks are fixed in advance and journalled whole. A resumed run therefore forms the same
    batches as an unbroken one, and rounds alike.
    """
    journal, progress, ranks = journal or Journal(), progress or Progress(), network.ranks
    tokens = cache_tokens(network.model.config, network.memory_budget, precision)
    slots = count_slots(tokens, max(len(request.prompt) + request.budget for request in requests))
    order = sorted(range(len(requests)), key=lambda i: -len(requests[i].prompt))
    done: list[list[int]] = journal.entry("answers", place).setdefault("outputs", [])
    progress.advance(len(done))

    def on_step(finished: int) -> None:
        progress.advance(finished * ranks.count)
        if not network.sharded:  # Ranks take different numbers of steps.
            journal.tick()

    def decode(mine: Sequence[Request], slots: int) -> list[list[int]]:
        if not network.packed:
            return generate(network.model, mine, stops, slots, on_step, temperature)
        if network.device.type in FIXED_SHAPES_ON:
            room = tokens * slots // usual_slots
            return _in_rounds(network, mine, stops, room, on_step, temperature)
        if native := network.native():
            decoder = NativeDecoder(network.model, native, stops, slots, on_step, temperature)
            return decoder.decode(mine)
        return Decoder(network.model, stops, slots, on_step, temperature).decode(mine)

    usual_slots, size = slots, MOST_SLOTS if network.device.type in FIXED_SHAPES_ON else slots
    # No two writes meet, so the ordinary kernels are repeatable.
    with network.generating(precision), devices.ordinary_kernels():
        while len(done) < len(order):
            chunk = order[len(done) : len(done) + CHUNK_IN_BATCHES * size * ranks.count]
            mine = [requests[i] for i in ranks.share(chunk)]
            done += ranks.merge(_within_memory(decode, mine, slots, network.device))
            journal.tick()
    return [output for _, output in sorted(zip(order, done, strict=True))]


def _in_rounds(
    network: Network,
    requests: Sequence[Request],
    stops: Collection[int],
    tokens: int,
    on_step: Callable[[int], None],
    temperature: float = 0.0,
) -> list[list[int]]:
    """Size the cache for the usual answer, and not for the longest that is allowed.

    An answer that outgrows its slot goes on in the next round, in a slot of twice the length.
    """
    outputs: list[list[int]] = [[] for _ in requests]
    waiting, length = list(range(len(requests))), 0
    while waiting:
        texts = [[*requests[i].prompt, *outputs[i]] for i in waiting]
        full = max(len(requests[i].prompt) + requests[i].budget for i in waiting)
        usual = sorted(map(len, texts))[len(texts) * 9 // 10] + FIRST_ROUND_TOKENS
        length = min(max(2 * length, usual, tokens // min(len(waiting), MOST_SLOTS)), full)
        now = {i: text for i, text in zip(waiting, texts, strict=True) if len(text) < length}
        decoder = FixedShapeDecoder(
            network.model, stops, count_slots(tokens, length), lambda _: on_step(0), temperature
        )
        if network.device.type == "cuda" and not network.sharded:
            decoder.record = CudaGraphs()
        shortened = [
            Request(
                text,
                min(requests[i].budget - len(outputs[i]), length - len(text)),
                requests[i].draft[len(outputs[i]) :],
                requests[i].seed,
            )
            for i, text in now.items()
        ]
        for index, more in zip(now, decoder.decode(shortened), strict=True):
            outputs[index] += more
        ended = {i for i in now if outputs[i][-1] in stops or len(outputs[i]) == requests[i].budget}
        waiting = [index for index in waiting if index not in ended]
        on_step(len(ended))
    return outputs


def _within_memory(
    decode: Callable[[Sequence[Request], int], list[list[int]]],
    requests: Sequence[Request],
    slots: int,
    device: torch.device,
) -> list[list[int]]:
    while True:
        try:
            return decode(requests, slots)
        except (RuntimeError, MemoryError) as error:
            if not devices.is_out_of_memory(error):
                raise
        slots = min(slots, len(requests)) // 2
        if not slots:
            raise RunError(f"{device} is out of memory for one answer; lower --max-new-tokens")
        log.warning("out of memory; decoding %d answers at a time", slots)
