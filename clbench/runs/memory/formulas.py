"""The bytes of the tensors that are alive on one device, at the peak of each phase of a run.

tests/runs/test_memory.py holds these formulas to what runs really allocate.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from clbench.core.settings import Settings
from clbench.curvature import fisher
from clbench.generation import fixed_shapes, rolling_batch, transformers_backend
from clbench.generation.chunks import MOST_SLOTS, cache_tokens, count_slots
from clbench.model.kernels import chunked_loss, cpu_matmul, fused, packed_attention
from clbench.model.memory_budget import DOUBLE_BACKWARD_VECTORS, MemoryBudget
from clbench.model.network import activations_per_layer, graph_bytes, transformer_blocks

FP32 = 4
# For index tensors, checksums and the like.
MARGIN = 1.02
# Tensors of the logits' size that are alive at once: in cross-entropy, in a plugin's own loss, and
# in one that compares them with a teacher's.
LOGITS_PLAIN, LOGITS_OWN, LOGITS_COMPARED = 3, 7, 10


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
class PluginMemory:
    """What the plugins need. The first three count vectors of the trainable parameters' size."""

    kept: float
    """Those that last from update to update, and so can be offloaded."""
    working: float
    """Those that an update makes on the device, such as a second gradient."""
    between_levels: float
    second_order: bool
    other_weights: bool
    """Whether a kept vector stands in for the weights, as a teacher's does."""
    reads_logits: bool
    own_optimizer: bool
    rollouts: int
    """For each example."""
    rollout_tokens: int
    offloaded: bool


@dataclass(frozen=True)
class ProbeMemory:
    """The most that any probe declares."""

    buffers: float
    """Vectors of the trainable parameters' size: a gradient, and then a scratch copy and more."""
    answers: int
    """Sampled at once."""


class MemoryModel:
    """`model` is the skeleton, with its adapters."""

    def __init__(
        self,
        model: Any,
        settings: Settings,
        lengths: Lengths,
        plugins: PluginMemory,
        budget: MemoryBudget,
    ) -> None:
        self.settings, self.lengths = settings, lengths
        self.plugins, self.budget = plugins, budget
        self.config = config = model.config.get_text_config()
        self.width = getattr(config, "hidden_size", 0)
        self.layers = getattr(config, "num_hidden_layers", 1)
        self.packed = settings.packing and not packed_attention.obstacle(
            model, lengths.longest(settings)
        )
        self.shard, self.vector = budget.weights / budget.ranks, budget.trainable / budget.ranks
        self.largest = FP32 * max(p.numel() for p in model.parameters() if p.requires_grad)
        blocks = [
            FP32 * sum(p.numel() for p in block.parameters()) for block in transformer_blocks(model)
        ]
        self.block, self.rest = max(blocks, default=0), budget.weights - sum(blocks)
        self.longest_given = max(map(max, lengths.train))
        # A rollout may run to its cap, after a prompt that is no longer than its given row.
        added = plugins.rollout_tokens if plugins.rollouts else 0
        self.rows = [[min(n + added, settings.max_length) for n in ls] for ls in lengths.train]
        self.longest = max(map(max, self.rows))
        self.lasting = 0 if plugins.offloaded else plugins.kept * self.vector

    def by_phase(self, probes: ProbeMemory | None = None, curve: int = 0) -> dict[str, float]:
        """`curve` is the number of items that are evaluated between updates."""
        resting, lengths = self.shard + self.lasting, self.lengths
        level = self._sampling(max(map(len, lengths.train)))
        span = max(lengths.prompts) + self.settings.max_new_tokens
        peaks = {
            "training": resting + 2 * self.vector + self._update(),
            "between levels": max(self._between_levels(), resting + level),
            "evaluation": resting + self._decoding(len(lengths.prompts), span),
        }
        if curve:
            peaks["curve"] = resting + 2 * self.vector + self._decoding(curve, span)
        if probes:
            peaks["probes"] = resting + self._probing(probes, span)
        return {name: MARGIN * peak for name, peak in peaks.items()}

    def _probing(self, probes: ProbeMemory, span: int) -> float:
        per_token = 2 * self.config.vocab_size + activations_per_layer(self.config)
        peaks = [self.budget.weights * (self.budget.ranks > 1) + FP32 * self._widest() * per_token]
        if probes.answers:
            peaks.append(self._decoding(probes.answers, span, probes.answers * span))
        copy = self.vector * (probes.buffers > 1 and self.budget.device != "cuda")  # On the host.
        if probes.buffers:
            others = max(probes.buffers - 2, 0) * self.vector
            peaks.append(copy + others + self._gradient(self._widest()))
        if probes.buffers > 1:
            peaks.append(copy + self._decoding(len(self.lengths.prompts), span))
        return float(max(peaks))

    def _update(self) -> float:
        """Beyond the weights, the kept vectors and the optimizer's state."""
        settings, plugins, budget = self.settings, self.plugins, self.budget
        copies = max(plugins.rollouts, 1)
        size = math.ceil(settings.batch_size * copies / budget.ranks)
        # The longest level's typical batch, with the longest example in it.
        tokens = max(
            (min(size, len(ls) * copies) - 1) * sum(ls) / len(ls) + max(ls) for ls in self.rows
        )
        tokens = tokens if self.packed else size * self.longest
        one = self._micro_batch(min(tokens, (settings.micro_batch_size or size) * self.longest))
        # A teacher comes from the host, or the rank's own slices are set aside for it.
        aside = self.vector * (plugins.other_weights and (plugins.offloaded or budget.ranks > 1))
        logits = plugins.reads_logits * (LOGITS_COMPARED if plugins.other_weights else LOGITS_OWN)
        peaks = [
            self._gradient(one, accumulates=one < tokens, logits=logits, aside=aside),
            self._sampling(settings.batch_size),
        ]
        if plugins.other_weights:  # A pass without gradients, perhaps over a whole level.
            per_token = 2 * self.config.vocab_size + activations_per_layer(self.config)
            peaks.append(aside + FP32 * self._widest() * per_token + self._gathered())
        if plugins.working:  # Such as A-GEM's reference gradient, while the update's own waits.
            second = self._gradient(self._widest(), logits=LOGITS_PLAIN)
            peaks.append(plugins.working * self.vector + second)
        if buffers := plugins.kept + plugins.working:
            # Pieces of buffers that visit the device, and intermediate results.
            piece = max(self.largest / budget.ranks, FP32 * fused.ELEMENTS.get(budget.device, 0))
            pieces = 3 + plugins.offloaded * min(buffers, 4)
            peaks.append((1 + plugins.working) * self.vector + pieces * min(piece, self.vector))
        if plugins.own_optimizer:  # On a GPU, PyTorch's make a whole vector on the way.
            passing = self.vector if budget.device == "cuda" else 0
            peaks.append(self.vector + max(4 * self.largest, passing))
        return max(peaks)

    def _between_levels(self) -> float:
        plugins, budget = self.plugins, self.budget
        if not plugins.between_levels:
            return 0
        given = self.longest_given
        on_device = plugins.between_levels - plugins.offloaded * plugins.second_order
        held = self.shard + max(on_device - 1, 0) * self.vector
        peak = held + self._gradient(given, accumulates=plugins.second_order)
        rows = FP32 * fisher.SIDE_BY_SIDE_ELEMENTS // budget.trainable
        graph = graph_bytes(self.config, int(min(self._widest(), rows * given)), given)
        if rows >= fisher.SIDE_BY_SIDE_AT_LEAST and graph <= budget.for_double_backward:
            rows = min(rows, int(self._widest() / min(map(min, self.lengths.train))))
            peak = max(peak, held + rows * (self.vector + self.largest) + 0.9 * graph)
        if not plugins.second_order:
            return peak
        graphs = (graph_bytes(self.config, n, n) for level in self.lengths.train for n in level)
        if graph := max((size for size in graphs if size <= budget.for_double_backward), default=0):
            # `held` has three of these vectors, and a single row needs no sum.
            peak = max(peak, held + (DOUBLE_BACKWARD_VECTORS - 4) * self.vector + graph)
        others = held - (2 - plugins.offloaded) * self.vector
        if budget.ranks > 1:  # Scoring gathers the direction, and keeps no gradient.
            passing = self._gradient(given) - self.vector
            scoring = others + budget.trainable + passing
        else:  # Forward mode has logits, their change, and little else.
            scoring = others + FP32 * self._widest() * (
                3 * self.config.vocab_size + 2 * activations_per_layer(self.config)
            )
        return max(peak, scoring, others - self.vector + self._gradient(self._widest()))

    def _sampling(self, examples: int) -> float:
        if not self.plugins.rollouts:
            return 0
        read = examples * self.longest_given  # A prompt is read once for all its answers.
        return self._decoding(examples * self.plugins.rollouts, self.longest, read)

    def _decoding(self, answers: int, span: int, sampled_from: int | None = None) -> float:
        """Of sequences of up to `span` tokens. Draws begin with `sampled_from` tokens in all."""
        settings, budget, config = self.settings, self.budget, self.config
        half = settings.eval_precision == "bf16"
        copies = (budget.ranks > 1) + half / 2
        if budget.device == "cpu" and budget.weights <= cpu_matmul.LARGEST_PREPACKED_BYTES:
            copies = copies or 1
        items = math.ceil(answers / budget.ranks)
        held = cache_tokens(config, budget, settings.eval_precision)
        slots = min(items, count_slots(held, span))
        tokens, prefill = slots * span, rolling_batch.PREFILL_TOKENS + span
        if not self.packed:
            prefill, sampled_from = min(slots, transformers_backend.LARGEST_BATCH) * span, None
        elif budget.device == "cuda":  # Shorter slots are more, and each is rounded up.
            slots, prefill = min(items, MOST_SLOTS), fixed_shapes.PREFILL_TOKENS + span
            tokens = max(tokens, min(items * span, held)) + 16 * slots
        prefill = min(prefill, sampled_from or items * span)
        rows, drawing = (slots, 4) if sampled_from else (prefill, 1)
        chunk = chunked_loss.logits_per_chunk(budget.device)
        logits = drawing * min(rows * config.vocab_size, chunk)
        working = FP32 * (max(prefill, slots) * activations_per_layer(config) + logits)
        cache = tokens * rolling_batch.cache_bytes_per_token(config) / (1 + half)
        gathering = max(self.block, self.rest) if budget.ranks > 1 else 0
        return float(
            copies * budget.weights + max(cache * (1 + 1 / self.layers) + working, gathering)
        )

    def _gathered(self) -> float:
        """FSDP keeps the embeddings and the head whole, and beside a block it has the next one."""
        return (self.rest + 2 * self.block) * (self.budget.ranks > 1)

    def _micro_batch(self, tokens: float) -> float:
        return max(min(tokens, self.settings.micro_batch_tokens), self.longest)

    def _widest(self) -> float:
        """The tokens of a micro-batch that a plugin fills from a whole level."""
        return self._micro_batch(max(map(sum, self.rows)) / self.budget.ranks)

    def _gradient(
        self, tokens: float, *, accumulates: bool = True, logits: int = 0, aside: float = 0
    ) -> float:
        """What a backward pass adds at its peak, the gradient included.

        Its loss holds the `logits` so many times, and `aside` more bytes while it is worked out.
        """
        per_layer = FP32 * activations_per_layer(self.config)
        kept = FP32 * self.width if self.settings.gradient_checkpointing else per_layer
        activations, passing = tokens * self.layers * kept, tokens * 1.5 * per_layer
        count = tokens * self.config.vocab_size
        chunk = chunked_loss.logits_per_chunk(self.budget.device)
        is_chunked = self.packed and not logits and count > chunk
        head = FP32 * (2 * chunk if is_chunked else (logits or LOGITS_PLAIN) * count) + aside
        head += passing / 3 * bool(logits)  # The loss may make a pass of its own.
        if self.settings.precision == "bf16":  # Rounded weights, which the backward pass needs.
            recomputes = self.settings.gradient_checkpointing
            activations += (self.block + self.rest if recomputes else self.budget.weights) / 2
        earlier = self.vector * accumulates
        if self.budget.ranks == 1:
            # Tied embeddings get their gradient in two parts, and then their sum.
            end = self.vector + (1 + accumulates) * self.largest + passing
            return float(max(earlier + activations + max(head, passing) + self.largest, end))
        # FSDP also holds gradients whole, twice over while it sends them.
        trained = self.budget.trainable / self.budget.weights
        blocks, rest = self.block * (2 + 3 * trained), self.rest + trained * self.largest
        start = earlier + activations + rest + max(head, passing + blocks)
        middle = self.vector + rest + blocks + passing
        return float(max(start, middle, self.vector + trained * (3 * self.rest + self.block)))
