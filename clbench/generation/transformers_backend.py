"""Decoding through transformers' `generate`, for any architecture."""

from collections.abc import Callable, Collection, Sequence
from itertools import groupby
from typing import Any

import torch
from transformers import GenerationConfig, LogitsProcessorList

from clbench.generation.request import Request
from clbench.generation.token_choice import draw
from clbench.model.loading import quiet_transformers

LARGEST_BATCH = 64


@torch.no_grad()
def generate(
    model: Any,
    requests: Sequence[Request],
    stops: Collection[int],
    slots: int,
    on_step: Callable[[int], None] = lambda finished: None,
    temperature: float = 0.0,
) -> list[list[int]]:
    """Outputs like `Decoder.decode`'s. Drafts are not used."""
    pads = _ignores_padding(model)

    def kind(index: int) -> tuple[int, int]:
        return requests[index].budget, 0 if pads else len(requests[index].prompt)

    order = sorted(range(len(requests)), key=lambda i: (kind(i), len(requests[i].prompt)))
    outputs: list[list[int]] = [[] for _ in requests]
    size = min(slots, LARGEST_BATCH)
    for _, group in groupby(order, key=kind):
        alike = list(group)
        for start in range(0, len(alike), size):
            batch = alike[start : start + size]
            rows = _generate_batch(model, [requests[i] for i in batch], stops, temperature)
            for index, row in zip(batch, rows, strict=True):
                end = next((i + 1 for i, token in enumerate(row) if token in stops), len(row))
                outputs[index] = row[:end]
            on_step(len(batch))
    return outputs


def _ignores_padding(model: Any) -> bool:
    """A recurrent model may read left padding as text. No public name says so, so it is tried."""

    def last_logits(ids: list[int], mask: list[int]) -> Any:
        tensors = torch.tensor([[ids], [mask]], device=model.get_input_embeddings().weight.device)
        return model(input_ids=tensors[0], attention_mask=tensors[1]).logits[0, -1].float()

    first, second = (last_logits([pad, pad, 3, 4], [0, 0, 1, 1]) for pad in (1, 2))
    return bool((first - second).abs().max() <= 1e-4 * first.abs().max())


def _generate_batch(
    model: Any, requests: Sequence[Request], stops: Collection[int], temperature: float
) -> list[list[int]]:
    pad, width = min(stops), max(len(request.prompt) for request in requests)
    ids = [[pad] * (width - len(r.prompt)) + list(r.prompt) for r in requests]
    mask = [[0] * (width - len(r.prompt)) + [1] * len(r.prompt) for r in requests]
    device = model.get_input_embeddings().weight.device
    seeds, padding = torch.tensor([(r.seed, width - len(r.prompt)) for r in requests]).to(device).T

    def keep_the_draw(written: Any, logits: Any) -> Any:
        drawn = draw(logits, temperature, seeds, written.shape[1] - padding - 1)
        return torch.zeros_like(logits).scatter_(1, drawn[:, None], 1.0)

    # `generate` fills whatever we leave unset from the checkpoint's config, penalties included.
    shipped = model.generation_config
    model.generation_config = GenerationConfig(
        max_new_tokens=requests[0].budget, eos_token_id=sorted(stops), pad_token_id=pad
    )
    try:
        with quiet_transformers():
            output = model.generate(
                input_ids=torch.tensor(ids, device=device),
                attention_mask=torch.tensor(mask, device=device),
                logits_processor=LogitsProcessorList([keep_the_draw] if temperature else []),
            )
    finally:
        model.generation_config = shipped
    return list(output[:, width:].tolist())
