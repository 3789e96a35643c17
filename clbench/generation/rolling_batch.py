"""Decoding with a rolling batch, a cache written in place, and drafts.

The tokens are those of a plain loop over one sequence, except where rounding tips a tie.
"""

from collections import deque
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from clbench.generation.request import Request
from clbench.generation.token_choice import next_tokens
from clbench.model import devices
from clbench.model.kernels import packed_attention
from clbench.model.kernels.packed_attention import Layer

PREFILL_TOKENS = 2048
SHORTEST_DRAFT = 4


@dataclass
class _Sequence:
    request: Request
    output: list[int] = field(default_factory=list)
    slot_sharers: list["_Sequence"] = field(default_factory=list)
    """Other samples of its prompt. They use its slot for as long as they write the same."""

    @property
    def position(self) -> int:
        """Of its last token."""
        return len(self.request.prompt) + len(self.output) - 1


class KeyValues:
    """The attention cache. Slot i belongs to the ith running sequence, with no gaps."""

    def __init__(self, slots: int, length: int, layers: int) -> None:
        self.size = (layers, 2, slots, length)
        self.store: Tensor | None = None  # [layers, key or value, slots, heads, length, head size]

    def layer(self, layer: int, like: Tensor) -> tuple[Tensor, Tensor]:
        if self.store is None:
            layers, pair, slots, length = self.size
            self.store = like.new_zeros(layers, pair, slots, like.shape[1], length, like.shape[-1])
        return self.store[layer, 0], self.store[layer, 1]

    def move(self, sources: list[int], targets: list[int], length: int) -> None:
        if self.store is not None and sources:
            source, target = devices.send(torch.tensor([sources, targets]), self.store.device)
            for layer in self.store[..., :length, :]:
                layer[:, target] = layer[:, source]


class Decoder:
    """Decodes for models that can be packed."""

    shares_slots = True

    def __init__(
        self,
        model: Any,
        stops: Collection[int],
        slots: int,
        on_step: Callable[[int], None] = lambda finished: None,
        temperature: float = 0.0,
    ) -> None:
        self.model, self.temperature = model, temperature
        weight = model.get_output_embeddings().weight
        self.device, self.dtype = weight.device, weight.dtype
        self.stops = stops
        self.slots = slots
        self.on_step = on_step
        self.drafted = 0
        self.accepted = 0

    @torch.no_grad()
    def decode(self, requests: Sequence[Request]) -> list[list[int]]:
        """Each output ends with its stop token, unless it reached its budget first."""
        sequences = [_Sequence(request) for request in requests]
        if not sequences:
            return []
        # Long problems have long answers; starting them first keeps the batch full at the end.
        waiting = self._groups(sorted(sequences, key=lambda s: -len(s.request.prompt)))
        slots = min(self.slots, len(sequences))
        longest = max(len(request.prompt) + request.budget for request in requests)
        self._cache = self._new_cache(slots, longest)
        self._running: list[_Sequence] = []
        self._draft_limit = max(request.budget for request in requests)
        try:
            while waiting or self._running:
                if waiting and self._unfinished() <= slots * 3 // 4:
                    while waiting and self._unfinished() + len(waiting[0]) <= slots:
                        self._admit(waiting, slots - self._unfinished())
                        self._retire()
                if self._running:
                    self._step()
                    self._retire()
        finally:
            del self._cache
        return [sequence.output for sequence in sequences]

    def _unfinished(self) -> int:
        return len(self._running) + sum(len(sequence.slot_sharers) for sequence in self._running)

    def _new_cache(self, slots: int, longest: int) -> KeyValues:
        return KeyValues(slots, longest, self.model.config.get_text_config().num_hidden_layers)

    def _groups(self, sequences: Sequence[_Sequence]) -> deque[list[_Sequence]]:
        """Samples of one prompt start together, so that it is read once."""
        if not self.temperature:
            return deque([sequence] for sequence in sequences)
        runs = groupby(sequences, lambda s: (s.request.prompt, s.request.draft, s.request.budget))
        groups = (list(run) for _, run in runs)
        return deque(g[i : i + self.slots] for g in groups for i in range(0, len(g), self.slots))

    def _admit(self, waiting: deque[list[_Sequence]], room: int) -> None:
        """Read prompts and drafts in one pass, and keep what decoding would have written."""
        admitted: list[_Sequence] = []
        leaders: list[_Sequence] = []
        inputs: list[list[int]] = []
        starts: list[int] = []
        owners: list[int] = []  # The input of each admitted sequence.
        tokens = 0
        while waiting and len(owners) + len(waiting[0]) <= room and tokens < self._prefill_tokens():
            owners += [len(inputs)] * len(waiting[0])
            admitted += (group := waiting.popleft())
            leaders.append(group[0])
            group[0].slot_sharers, request = group[1:], group[0].request
            draft = request.draft[: min(self._draft_limit, request.budget - 1)]
            if draft and draft[-1] in self.stops:
                draft = draft[:-1]
            inputs.append([*request.prompt, *draft])
            starts.append(len(request.prompt) - 1)
            tokens += len(inputs[-1])
        hidden = self._prefill(inputs, starts, len(self._running))
        counts = np.array(list(map(len, inputs))) - starts
        each = counts[owners]
        within = np.arange(each.sum()) - np.repeat(each.cumsum() - each, each)
        seeded = [sequence.request.seed for sequence in admitted]
        firsts = np.repeat([(counts.cumsum() - counts)[owners], np.array(starts)[owners]], each, 1)
        rows, positions, seeds = self._tensor([*(firsts + within), np.repeat(seeded, each)])
        hidden = hidden[rows] if len(admitted) > len(inputs) else hidden
        best = self._choose(hidden, seeds, positions).tolist()
        drafted = accepted = offset = 0
        for sequence, owner in zip(admitted, owners, strict=True):
            draft = inputs[owner][starts[owner] + 1 :]
            for token, guess in zip(
                best[offset : offset + len(draft) + 1], [*draft, -1], strict=True
            ):
                sequence.output.append(token)
                if token != guess or token in self.stops:
                    break
            offset += len(draft) + 1
            drafted += len(draft)
            accepted += len(sequence.output) - 1
        self._running += leaders
        self._part_sharers()
        self._adapt_drafts(drafted, accepted)

    def _prefill(self, inputs: Sequence[Sequence[int]], starts: Sequence[int], slot: int) -> Tensor:
        """Fill the cache from `slot` on. Gives each input's hidden states from its start on."""
        batch = packed_attention.Packing(inputs, starts, self.device)

        def attend(layer: Layer, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
            q, k, v = batch.spread(q), batch.spread(k), batch.spread(v)
            for store, new in zip(self._cache.layer(layer.number, k), (k, v), strict=True):
                store[slot : slot + len(inputs), :, : new.shape[2]] = new
            return batch.collect(packed_attention.fast_attention(q, k, v, layer))

        hidden = packed_attention.hidden_states(self.model, batch.ids, batch.positions, attend)
        return hidden[batch.wanted]

    def _prefill_tokens(self) -> int:
        return PREFILL_TOKENS

    def _adapt_drafts(self, drafted: int, accepted: int) -> None:
        """Checking a token costs about a third of decoding it, so shorten drafts below that."""
        self.drafted += drafted
        self.accepted += accepted
        if 3 * accepted < drafted:
            self._draft_limit = max(self._draft_limit // 4, SHORTEST_DRAFT)
        elif 3 * accepted > 2 * drafted:
            self._draft_limit = min(2 * self._draft_limit, self._cache.size[-1])

    def _step(self) -> None:
        """Give every running sequence one more token."""
        places = [sequence.position for sequence in self._running]
        ids, positions, seeds = self._tensor(
            [[s.output[-1] for s in self._running], places, [s.request.seed for s in self._running]]
        )
        hidden, writers = self._read(ids, positions, max(places) + 1), self._running
        if sharers := [
            (slot, sharer) for slot, s in enumerate(writers) for sharer in s.slot_sharers
        ]:
            slots, more = self._tensor([(slot, sharer.request.seed) for slot, sharer in sharers]).T
            hidden, positions = (torch.cat([each, each[slots]]) for each in (hidden, positions))
            seeds, writers = torch.cat([seeds, more]), writers + [sharer for _, sharer in sharers]
        best = self._choose(hidden, seeds, positions).tolist()
        for sequence, token in zip(writers, best, strict=True):
            sequence.output.append(token)
        if sharers:
            self._part_sharers()

    def _part_sharers(self) -> None:
        """Samples that have come to differ get slots of their own, with a copy of the cache."""
        running, sources, length = self._running, [], 0
        for slot, leader in enumerate(running[:]):
            if not leader.slot_sharers:
                continue
            alike: dict[object, list[_Sequence]] = {}
            for s in (leader, *leader.slot_sharers):
                written = (len(s.output), s.output[-1]) if self.shares_slots else id(s)
                alike.setdefault(written, []).append(s)
            for first, *rest in alike.values():
                first.slot_sharers = rest
                if first is not leader:
                    running.append(first)
                    sources.append(slot)
                    length = max(length, first.position + 1)
        self._cache.move(sources, list(range(len(running) - len(sources), len(running))), length)

    def _choose(self, hidden: Tensor, seeds: Tensor, positions: Tensor) -> Tensor:
        head = self.model.get_output_embeddings()
        return next_tokens(head, hidden, self.temperature, seeds, positions)

    def _tensor(self, numbers: Sequence[Any]) -> Tensor:
        return devices.send(torch.from_numpy(np.array(numbers, np.int64)), self.device)

    def _read(self, ids: Tensor, positions: Tensor, length: int) -> Tensor:
        """Pass one token for each of the first slots, which hold at most `length` tokens then."""
        count = len(ids)
        slots = torch.arange(count, device=self.device)
        behind = (positions[:, None] - torch.arange(length, device=self.device))[:, None, None]
        masks: dict[int | None, Tensor] = {}

        def attend(layer: Layer, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
            if layer.window not in masks:
                # Beyond a sequence's own position lie rejected draft tokens and earlier tenants.
                visible = (behind >= 0) & (behind < (layer.window or length))
                masks[layer.window] = torch.where(visible, 0.0, -torch.inf).to(self.dtype)
            keys, values = self._cache.layer(layer.number, k)
            keys[slots, :, positions], values[slots, :, positions] = k, v
            grouped = q.unflatten(1, (k.shape[1], -1))  # Heads that share a key act as its queries.
            keys = keys[:count, :, :length]
            values = values[:count, :, :length]
            mask = masks[layer.window]
            if packed_attention.is_short(keys):
                output: Tensor = ((grouped * layer.scale) @ keys.mT).add_(mask).softmax(-1) @ values
            else:
                output = scaled_dot_product_attention(
                    grouped, keys, values, mask, scale=layer.scale
                )
            return output.flatten(1, 2)

        return packed_attention.hidden_states(self.model, ids, positions, attend)

    def _retire(self) -> None:
        """Drop finished sequences, and move the last running ones into their slots."""
        running, stops = self._running, self.stops
        alive = [s.output[-1] not in stops and len(s.output) < s.request.budget for s in running]
        count = sum(alive)
        finished = sum(
            1 + len(s.slot_sharers) for s, on in zip(running, alive, strict=True) if not on
        )
        gaps = [slot for slot in range(count) if not alive[slot]]
        movers = [slot for slot in range(count, len(running)) if alive[slot]]
        self._cache.move(movers, gaps, max((running[m].position + 1 for m in movers), default=0))
        for gap, mover in zip(gaps, movers, strict=True):
            running[gap] = running[mover]
        del running[count:]
        self.on_step(finished)


def cache_bytes_per_token(config: Any) -> int:
    """The size of one token's fp32 keys and values, over all layers."""
    config = config.get_text_config()
    width, heads = getattr(config, "hidden_size", 1024), getattr(config, "num_attention_heads", 1)
    size = getattr(config, "head_dim", None) or width // heads
    key_heads = getattr(config, "num_key_value_heads", None) or heads
    return int(2 * 4 * getattr(config, "num_hidden_layers", 1) * key_heads * size)
