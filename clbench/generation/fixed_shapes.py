"""The rolling batch for a GPU, whose steps are too short to launch one operation at a time.

A step works on fixed buffers, in one of a few shapes, and never asks the device for a value. So it
can be recorded once as a CUDA graph, and replayed many times before the host looks at the tokens.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor

from clbench.generation.request import Request
from clbench.generation.rolling_batch import Decoder, KeyValues
from clbench.model import devices

STEPS_PER_LOOK = 16
FEWEST_SLOTS, SHORTEST = 16, 128
PREFILL_TOKENS = 8192

Step = Callable[[], None]

log = logging.getLogger("clbench")


def bucket(size: int, smallest: int) -> int:
    """The next of `smallest` times 1, 2, 3, 4, 6, 8, 12 and so on."""
    units = -(-size // smallest)
    coarseness = 1 << max((units - 1).bit_length() - 2, 0)
    return -(-units // coarseness) * coarseness * smallest


class FixedShapeDecoder(Decoder):
    """`record` turns a step into a faster one that does the same, and may raise RuntimeError."""

    record: Callable[[Step], Step] | None = None
    shares_slots = False  # Only the host could see when samples part.

    def decode(self, requests: Sequence[Request]) -> list[list[int]]:
        self._steps: dict[tuple[int, int], Step] = {}
        try:
            return super().decode(requests)
        finally:
            self._steps.clear()

    def advance(self, count: int, length: int) -> None:
        """One token for each of `count` slots. One that has ended stays where it is."""
        ids, positions, left, seeds = self._state[:, :count]
        hidden = self._read(ids, positions, length)
        best = self._choose(hidden, seeds, positions)
        self._written[:count] = torch.cat([self._written[:count, 1:], best[:, None]], 1)
        left = torch.where((best[:, None] == self._stops).any(1), 0, left - 1)
        self._state[:3, :count] = torch.stack([best, positions + (left > 0), left])

    def _new_cache(self, slots: int, longest: int) -> KeyValues:
        self._state = torch.zeros(4, slots, dtype=torch.long, device=self.device)
        """For each slot: the last token, its position, how many more may follow, and the seed."""
        self._written = self._state.new_zeros(slots, STEPS_PER_LOOK)
        self._stops = torch.tensor(sorted(self.stops), device=self.device)
        # The fused attention wants such rows of the mask.
        return super()._new_cache(slots, -(-longest // 16) * 16)

    def _prefill_tokens(self) -> int:
        return PREFILL_TOKENS

    def _step(self) -> None:
        running, (*_, slots, longest) = self._running, self._cache.size
        rows = [(s.output[-1], s.position, s.request.budget - len(s.output)) for s in running]
        reach = max(position + min(left, STEPS_PER_LOOK) for _, position, left in rows)
        shape = min(bucket(len(rows), FEWEST_SLOTS), slots), min(bucket(reach, SHORTEST), longest)
        seeded = [(*row, s.request.seed) for row, s in zip(rows, running, strict=True)]
        state = torch.tensor(seeded + [(0, 0, 0, 0)] * (slots - len(rows))).T
        self._state.copy_(devices.send(state, self.device))
        if shape not in self._steps:
            self._steps[shape] = self._recorded(partial(self.advance, *shape))
        steps = min(STEPS_PER_LOOK, max(left for *_, left in rows))
        for _ in range(steps):
            self._steps[shape]()
        written = self._written[: len(rows), -steps:].tolist()
        for sequence, tokens, (*_, left) in zip(running, written, rows, strict=True):
            end = next((i + 1 for i, token in enumerate(tokens) if token in self.stops), steps)
            sequence.output += tokens[: min(end, left)]

    def _recorded(self, step: Step) -> Step:
        """Each recording must do what the plain step does, or none is used from then on."""
        if self.record is None:
            return step
        before = self._state.clone()

        def outcome(way: Step) -> Tensor:
            try:
                way()
                return self._state.clone()
            finally:
                self._state.copy_(before)

        try:
            expected = outcome(step)
            replay = self.record(step)
            self._state.copy_(before)
            if torch.equal(outcome(replay), expected):
                return replay
            cause = "a replayed step differs from the plain one"
        except RuntimeError as error:
            if devices.is_out_of_memory(error):
                raise
            cause = str(error).strip().partition("\n")[0]
        log.warning("decoding without CUDA graphs, and so more slowly: %s", cause)
        self._state.copy_(before)
        self.record = None
        return step


class CudaGraphs:
    """Records steps. They never run at once, so they share their working memory."""

    def __init__(self) -> None:
        self._pool = torch.cuda.graph_pool_handle()

    def __call__(self, step: Step) -> Step:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, pool=self._pool), _refusing_syncs():
            step()
        return graph.replay


@contextmanager
def _refusing_syncs() -> Iterator[None]:
    """PyTorch then raises before it asks the device for a value, which would spoil the stream."""
    usual = torch.cuda.get_sync_debug_mode()
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(usual)
