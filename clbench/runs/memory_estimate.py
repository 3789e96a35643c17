"""What a run will need, from the model's config and the data. Loads no weights."""

import math
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from clbench.checkpoints.rotation import KEPT
from clbench.core.errors import InputError
from clbench.curvature.hessian import graph_bytes, graph_room
from clbench.generation.chunks import count_slots
from clbench.generation.rolling_batch import cache_bytes_per_token
from clbench.model import devices, lora
from clbench.model.kernels import chunked_loss, cpu_matmul, packed_attention
from clbench.model.loading import ModelSource
from clbench.model.network import activations_per_layer
from clbench.model.ranks import Ranks
from clbench.runs.plan import Plan

FP32 = 4


@dataclass(frozen=True, kw_only=True)
class Needs:
    """Counts leave out the examples that plugins add. Memory is per device."""

    parameters: int
    trainable_parameters: int
    updates: int
    train_tokens: int
    most_generated_tokens: int
    memory_bytes: int
    memory_by_phase: dict[str, int]
    available_memory_bytes: int
    disk_bytes: int


@dataclass(frozen=True)
class Lengths:
    """In tokens."""

    train: Sequence[Sequence[int]]
    """By level."""
    prompts: Sequence[int]
    """Of the evaluated items."""


def estimate(plan: Plan, source: ModelSource, config: Any, lengths: Lengths, ranks: Ranks) -> Needs:
    settings, model = plan.settings, source.skeleton(config)
    if settings.lora_rank:
        lora.add_adapters(model, settings)
    total = sum(p.numel() for p in model.parameters())
    trainable = sum(p.numel() for p in model.parameters() if p.requires_grad)
    phases = _memory(plan, model, lengths, ranks, FP32 * total, FP32 * trainable)
    if ranks.device.type != "cuda":  # Python and the libraries share the memory of the tensors.
        resident = psutil.Process().memory_info().rss
        phases = {phase: size + resident for phase, size in phases.items()}
    levels = len(lengths.train)
    models = {"none": 0, "final": 1, "levels": levels + 1}[plan.operation.save]
    checkpoint = FP32 * trainable * (3 + _declared(plan, "buffers"))
    batches = sum(math.ceil(len(level) / settings.batch_size) for level in lengths.train)
    return Needs(
        parameters=total,
        trainable_parameters=trainable,
        updates=settings.epochs * batches,
        train_tokens=settings.epochs * sum(map(sum, lengths.train)),
        most_generated_tokens=(levels + 1) * len(lengths.prompts) * settings.max_new_tokens,
        memory_bytes=max(phases.values()),
        memory_by_phase=phases,
        available_memory_bytes=devices.total_memory(ranks.device),
        # The next checkpoint is written before the oldest is removed.
        disk_bytes=int((KEPT + 1) * checkpoint + models * FP32 * total),
    )


def check_memory(plan: Plan, needs: Needs, ranks: Ranks) -> None:
    if needs.memory_bytes <= needs.available_memory_bytes or not plan.operation.memory_check:
        return
    settings, on_gpu = plan.settings, ranks.device.type == "cuda"
    mends = {
        "--lora-rank 16": not settings.lora_rank,
        "--gradient-checkpointing": not settings.gradient_checkpointing,
        "--offload-buffers": on_gpu
        and _declared(plan, "buffers")
        and not plan.operation.offload_buffers,
        "a lower --micro-batch-tokens": True,
        "more devices through torchrun": True,
    }
    raise InputError(
        f"this run needs about {gigabytes(needs.memory_bytes)} of memory, and {ranks.device} has "
        f"{gigabytes(needs.available_memory_bytes)}. These would help: "
        f"{', '.join(mend for mend, applies in mends.items() if applies)}. "
        "--no-memory-check starts it anyway"
    )


def disk_warning(needs: Needs, folder: Path) -> str | None:
    existing = next(path for path in (folder.resolve(), *folder.resolve().parents) if path.exists())
    free = shutil.disk_usage(existing).free
    if needs.disk_bytes <= free:
        return None
    return f"this run may need {gigabytes(needs.disk_bytes)} of disk, and {gigabytes(free)} is free"


def gigabytes(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e8 else f"{size / 1e6:.1f} MB"


def _declared(plan: Plan, name: str) -> float:
    """Parameter-sized vectors, as the plugins declare them."""
    instances = [plugin.instance for plugin in plan.plugins]
    counts = (getattr(one, name, getattr(one, "buffers", 0)) for one in instances)
    return sum(count for count in counts if isinstance(count, int | float))


def _memory(
    plan: Plan, model: Any, lengths: Lengths, ranks: Ranks, weights: int, vector: int
) -> dict[str, int]:
    settings, config = plan.settings, model.config.get_text_config()
    width, layers = getattr(config, "hidden_size", 0), getattr(config, "num_hidden_layers", 1)
    per_layer = FP32 * activations_per_layer(config)
    recomputed = per_layer + layers * FP32 * width
    per_token = recomputed if settings.gradient_checkpointing else layers * per_layer
    longest = max(map(max, lengths.train))
    size = math.ceil(settings.batch_size / ranks.count)
    # The longest level's typical batch, with the longest example in it.
    typical = max((min(size, len(ls)) - 1) * sum(ls) / len(ls) + max(ls) for ls in lengths.train)
    rows = min(settings.micro_batch_size or size, size)
    tokens = max(min(typical, settings.micro_batch_tokens, rows * longest), longest)
    logits = FP32 * tokens * config.vocab_size
    chunked = packed_attention.can_pack(model) and not any(
        "extra_loss" in p.hooks for p in plan.plugins
    )
    activations = tokens * per_token + 3 * (
        min(logits, FP32 * chunked_loss.LOGITS_PER_CHUNK) if chunked else logits
    )

    shard, slice_ = weights / ranks.count, vector / ranks.count
    embeddings = FP32 * config.vocab_size * width
    gathered = 2 * (embeddings + weights / layers) if ranks.count > 1 else 0
    offloaded = plan.operation.offload_buffers and ranks.device.type == "cuda"
    buffers = 0 if offloaded else _declared(plan, "buffers") * slice_
    # Within one micro-batch, gradients appear as activations go; over several they add up.
    working = slice_ + activations if tokens < typical else max(slice_, activations) + embeddings

    curvature = _declared(plan, "buffers_between_levels") * slice_
    # Rows whose graph does not fit take central differences, which are ordinary backward passes.
    graph = min(graph_bytes(config, longest, longest), graph_room(ranks.device))
    second_order = max(graph if ranks.count == 1 else 0, longest * per_token)

    span = max(lengths.prompts) + settings.max_new_tokens
    slots = min(count_slots(model.config, ranks.device, span), len(lengths.prompts))
    copied = ranks.count > 1 or (
        ranks.device.type == "cpu" and weights <= cpu_matmul.LARGEST_PREPACKED_BYTES
    )
    phases = {
        "training": shard + gathered + 2 * slice_ + buffers + working,
        "between levels": shard + gathered + curvature + (second_order if curvature else 0),
        "evaluation": shard
        + weights * copied
        + buffers
        + slots * span * cache_bytes_per_token(config),
    }
    return {phase: int(size) for phase, size in phases.items()}
