"""The bytes of the tensors that are alive on one device, at the peak of each phase of a run.

tests/runs/test_memory.py holds these formulas to what runs really allocate.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from clbench.core.settings import Settings
from clbench.curvature import fisher
from clbench.generation import fixed_shapes, rolling_batch
from clbench.generation.chunks import cache_tokens, count_slots
from clbench.model.kernels import chunked_loss, cpu_matmul, fused, packed_attention
from clbench.model.network import activations_per_layer, graph_bytes, transformer_blocks
from clbench.model.room import DOUBLE_BACKWARD_VECTORS, Room

FP32 = 4
# For index tensors, checksums and the like.
MARGIN = 1.02


@dataclass(frozen=True)
class Lengths:
    """In tokens."""

    train: Sequence[Sequence[int]]
    """By level."""
    prompts: Sequence[int]
    """Of the evaluated items."""

    def longest(self, settings: Settings) -> int:
        """Of any sequence that the run may meet, also among the examples that plugins add."""
        return max(settings.max_length, max(self.prompts) + settings.max_new_tokens)


@dataclass(frozen=True)
class Demands:
    """What the plugins hold, in vectors of the trainable parameters' size."""

    buffers: float
    working: float
    """The part of `buffers` that stays on the device in any case."""
    between_levels: float
    second_order: bool
    needs_logits: bool
    offloaded: bool


class MemoryModel:
    """`model` is the skeleton, with its adapters."""

    def __init__(
        self, model: Any, settings: Settings, lengths: Lengths, demands: Demands, room: Room
    ) -> None:
        self.settings, self.lengths, self.demands, self.room = settings, lengths, demands, room
        self.config = config = model.config.get_text_config()
        self.width, self.layers = (
            getattr(config, "hidden_size", 0),
            getattr(config, "num_hidden_layers", 1),
        )
        self.packed = settings.packing and not packed_attention.obstacle(
            model, lengths.longest(settings)
        )
        self.shard, self.vector = room.weights / room.ranks, room.trainable / room.ranks
        self.largest = FP32 * max(p.numel() for p in model.parameters() if p.requires_grad)
        blocks = [
            FP32 * sum(p.numel() for p in block.parameters()) for block in transformer_blocks(model)
        ]
        self.block, self.rest = max(blocks, default=0), room.weights - sum(blocks)
        self.longest = max(map(max, lengths.train))
        self.lasting = 0 if demands.offloaded else (demands.buffers - demands.working) * self.vector

    def by_phase(self) -> dict[str, float]:
        peaks = self._training(), self._between_levels(), self._evaluation()
        names = "training", "between levels", "evaluation"
        return {name: MARGIN * peak for name, peak in zip(names, peaks, strict=True)}

    def _training(self) -> float:
        settings, demands = self.settings, self.demands
        size = math.ceil(settings.batch_size / self.room.ranks)
        # The longest level's typical batch, with the longest example in it.
        tokens = max(
            (min(size, len(ls)) - 1) * sum(ls) / len(ls) + max(ls) for ls in self.lengths.train
        )
        tokens = tokens if self.packed else size * self.longest
        one = self._micro_batch(min(tokens, (settings.micro_batch_size or size) * self.longest))
        peak = self._gradient(one, accumulates=one < tokens, logits=demands.needs_logits)
        if demands.working:  # Such as A-GEM's reference gradient, while the update's own waits.
            peak = max(peak, demands.working * self.vector + self._gradient(self._widest()))
        if demands.buffers:  # Pieces of buffers that visit the device, and intermediate results.
            piece = min(
                max(self.largest / self.room.ranks, FP32 * fused.ELEMENTS.get(self.room.device, 0)),
                self.vector,
            )
            pieces = 3 + demands.offloaded * min(demands.buffers, 4)
            peak = max(peak, (1 + demands.working) * self.vector + pieces * piece)
        return self.shard + 2 * self.vector + self.lasting + peak

    def _between_levels(self) -> float:
        demands, room = self.demands, self.room
        if not demands.between_levels:
            return self.shard + self.lasting
        held = (
            self.shard
            + max(demands.between_levels - demands.offloaded * demands.second_order - 1, 0)
            * self.vector
        )
        peak = held + self._gradient(self.longest, accumulates=demands.second_order)
        rows = FP32 * fisher.SIDE_BY_SIDE_ELEMENTS // room.trainable
        graph = graph_bytes(
            self.config, int(min(self._widest(), rows * self.longest)), self.longest
        )
        if rows >= fisher.SIDE_BY_SIDE_AT_LEAST and graph <= room.for_double_backward:
            rows = min(rows, int(self._widest() / min(map(min, self.lengths.train))))
            peak = max(peak, held + rows * (self.vector + self.largest) + 0.9 * graph)
        if not demands.second_order:
            return peak
        graphs = (graph_bytes(self.config, n, n) for level in self.lengths.train for n in level)
        if graph := max((size for size in graphs if size <= room.for_double_backward), default=0):
            peak = max(peak, held + (DOUBLE_BACKWARD_VECTORS - 3) * self.vector + graph)
        others = held - (2 - demands.offloaded) * self.vector
        if room.ranks > 1:  # Scoring gathers the direction, and keeps no gradient.
            passing = self._gradient(self.longest) - self.vector
            scoring = others + room.trainable + passing
        else:  # Forward mode has logits, their change, and little else.
            scoring = others + FP32 * self._widest() * (
                3 * self.config.vocab_size + 2 * activations_per_layer(self.config)
            )
        return max(peak, scoring, others - self.vector + self._gradient(self._widest()))

    def _evaluation(self) -> float:
        settings, room, config = self.settings, self.room, self.config
        half = settings.eval_precision == "bf16"
        copies = (room.ranks > 1) + half / 2
        if (
            not copies
            and room.device == "cpu"
            and room.weights <= cpu_matmul.LARGEST_PREPACKED_BYTES
        ):
            copies = 1
        span = max(self.lengths.prompts) + settings.max_new_tokens
        items = math.ceil(len(self.lengths.prompts) / room.ranks)
        held = cache_tokens(config, room, settings.eval_precision)
        tokens = min(items, count_slots(held, span)) * span
        prefill = rolling_batch.PREFILL_TOKENS
        if room.device == "cuda":
            tokens, prefill = max(tokens, min(items * span, held)), fixed_shapes.PREFILL_TOKENS
        prefill = min(prefill + span, items * span)
        logits = min(prefill * config.vocab_size, chunked_loss.logits_per_chunk(room.device))
        working = FP32 * (prefill * activations_per_layer(config) + logits)
        cache = tokens * rolling_batch.cache_bytes_per_token(config) / (1 + half)
        gathering = max(self.block, self.rest) if room.ranks > 1 else 0
        return self.shard + copies * room.weights + self.lasting + max(cache + working, gathering)

    def _micro_batch(self, tokens: float) -> float:
        return max(min(tokens, self.settings.micro_batch_tokens), self.longest)

    def _widest(self) -> float:
        """The tokens of a micro-batch that a plugin fills from a whole level."""
        return self._micro_batch(max(map(sum, self.lengths.train)) / self.room.ranks)

    def _gradient(self, tokens: float, *, accumulates: bool = True, logits: bool = False) -> float:
        """What a backward pass adds at its peak, the gradient included."""
        per_layer = FP32 * activations_per_layer(self.config)
        kept = FP32 * self.width if self.settings.gradient_checkpointing else per_layer
        activations = tokens * (self.layers * kept + 1.5 * per_layer)
        count = tokens * self.config.vocab_size
        chunk = chunked_loss.logits_per_chunk(self.room.device)
        is_chunked = self.packed and not logits and count > chunk
        head = FP32 * (2 * chunk if is_chunked else (7 if logits else 3) * count)
        if self.settings.precision == "bf16":  # Rounded weights, which the backward pass needs.
            activations += (
                self.block + self.rest
                if self.settings.gradient_checkpointing
                else self.room.weights
            ) / 2
        earlier = self.vector * accumulates
        if self.room.ranks == 1:
            # Tied embeddings get their gradient in two parts, and then their sum.
            end = self.vector + (1 + accumulates) * self.largest + tokens * 2.5 * per_layer
            return float(max(earlier + activations + head + self.largest, end))
        # FSDP keeps the embeddings and the head gathered. Beside a block it has the next one, and
        # it holds gradients whole, twice over while it sends them.
        trained = self.room.trainable / self.room.weights
        blocks, rest = self.block * (2 + 3 * trained), self.rest + trained * self.largest
        start = earlier + activations + rest + max(head, blocks)
        middle = self.vector + rest + blocks + tokens * 1.5 * per_layer
        return float(max(start, middle, self.vector + trained * (3 * self.rest + self.block)))
