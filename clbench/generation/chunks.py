"""Getting the model's answers to many prompts, in resumable chunks, over all ranks."""

import logging
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack
from typing import Any

import torch

from clbench.core.errors import RunError
from clbench.core.journal import Journal
from clbench.core.progress import Progress
from clbench.generation.request import Request
from clbench.generation.rolling_batch import Decoder, cache_bytes_per_token
from clbench.generation.transformers_backend import generate
from clbench.model import devices, fsdp
from clbench.model.kernels.cpu_matmul import prepacked
from clbench.model.network import Network

MOST_SLOTS = 1024
HOST_CACHE_BYTES = 1 << 30
CHUNK_IN_BATCHES = 8

log = logging.getLogger("clbench")


def cache_budget(device: torch.device) -> int:
    """Bytes for the attention cache. Never taken from free memory, which varies between runs."""
    return devices.total_memory(device) // 5 if device.type == "cuda" else HOST_CACHE_BYTES


def count_slots(config: Any, device: torch.device, longest: int) -> int:
    fitting = cache_budget(device) // (cache_bytes_per_token(config) * longest)
    return max(min(fitting, MOST_SLOTS), 1)


def answer(
    network: Network,
    requests: Sequence[Request],
    stops: Collection[int],
    journal: Journal | None = None,
    progress: Progress | None = None,
    place: object = None,
    temperature: float = 0.0,
) -> list[list[int]]:
    """Outputs in the order of `requests`: greedy, or drawn from torch's global generator.

    Chunks are fixed in advance and journalled whole. A resumed run therefore forms the same
    batches as an unbroken one, and rounds alike.
    """
    journal, progress, ranks = journal or Journal(), progress or Progress(), network.ranks
    longest = max(len(request.prompt) + request.budget for request in requests)
    slots = count_slots(network.model.config, network.device, longest)
    order = sorted(range(len(requests)), key=lambda i: -len(requests[i].prompt))
    done: list[list[int]] = journal.entry("answers", place).setdefault("outputs", [])
    progress.advance(len(done))

    def on_step(finished: int) -> None:
        progress.advance(finished * ranks.count)
        if not network.sharded:  # Ranks take different numbers of steps.
            journal.tick()

    with ExitStack() as stack:
        stack.enter_context(fsdp.gathered(network) if network.sharded else prepacked(network))
        while len(done) < len(order):
            chunk = order[len(done) : len(done) + CHUNK_IN_BATCHES * slots * ranks.count]
            mine = [requests[i] for i in ranks.share(chunk)]
            done += ranks.merge(_decode(network, mine, stops, slots, on_step, temperature))
            journal.tick()
    return [output for _, output in sorted(zip(order, done, strict=True))]


def _decode(
    network: Network,
    requests: Sequence[Request],
    stops: Collection[int],
    slots: int,
    on_step: Callable[[int], None],
    temperature: float,
) -> list[list[int]]:
    while True:
        try:
            if network.packed and not temperature:
                with devices.ordinary_kernels():  # No two writes meet, so any order is repeatable.
                    return Decoder(network.model, stops, slots, on_step).decode(requests)
            return generate(network.model, requests, stops, slots, on_step, temperature)
        except (RuntimeError, MemoryError) as error:
            if not devices.is_out_of_memory(error):
                raise
        slots = min(slots, len(requests)) // 2
        if not slots:
            raise RunError(
                f"{network.device} is out of memory for one answer; lower --max-new-tokens"
            )
        log.warning("out of memory; decoding %d answers at a time", slots)
