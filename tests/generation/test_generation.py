"""Every decoder against a plain argmax loop."""

import random
from functools import cache

import pytest
import torch

from clbench.generation import chunks, rolling_batch
from clbench.generation.request import Request
from clbench.generation.rolling_batch import Decoder
from clbench.generation.transformers_backend import generate
from clbench.model.kernels import cpu_matmul
from clbench.model.network import Network
from clbench.model.ranks import Ranks

PACKED = ["llama", "qwen2", "qwen3", "mistral", "gpt2"]
STOPS = set(range(0, 270, 12))  # So many that outputs end at all lengths.
BUDGET = 14
RANDOM = random.Random(0)
PROMPTS = [[5, 6, 7, *RANDOM.choices(range(270), k=RANDOM.randrange(15))] for _ in range(13)]

DRAFTS = {
    "none": lambda right: [],
    "right": lambda right: right,
    "wrong": lambda right: [token + 1 for token in right],
    "wrong in the middle": lambda right: [*right[:2], 269 - right[-1], *right[3:]],
    "too short": lambda right: right[: len(right) // 2],
    "too long": lambda right: right + [1] * 30,
    "stops early": lambda right: [*right[:1], 0],
}


@pytest.fixture(scope="module")
def expected(make_model):
    @cache
    @torch.no_grad()
    def outputs(architecture):
        model, found = make_model(architecture), []
        for prompt in PROMPTS:
            ids = list(prompt)
            while len(ids) == len(prompt) or (
                ids[-1] not in STOPS and len(ids) - len(prompt) < BUDGET
            ):
                ids.append(model(torch.tensor([ids])).logits[0, -1].argmax().item())
            found.append(ids[len(prompt) :])
        assert len({len(output) for output in found}) > 2
        return found

    return outputs


def network_of(model):
    return Network(model, Ranks(torch.device("cpu")))


@pytest.mark.parametrize(("slots", "short"), [(1, 99), (5, 0), (5, 99), (64, 12)])
@pytest.mark.parametrize("draft", DRAFTS)
@pytest.mark.parametrize("architecture", PACKED)
def test_same_tokens_as_an_argmax_loop(
    make_model, expected, monkeypatch, architecture, draft, slots, short
):
    monkeypatch.setattr("clbench.model.kernels.packed_attention.SHORT", short)
    right = expected(architecture)
    requests = [Request(p, BUDGET, DRAFTS[draft](r)) for p, r in zip(PROMPTS, right, strict=True)]
    assert (
        Decoder(network_of(make_model(architecture)).model, STOPS, slots).decode(requests) == right
    )


@pytest.mark.parametrize("architecture", ["llama", "gpt2", "gpt_neox"])
def test_generate_ignores_the_checkpoints_settings(make_model, expected, architecture):
    model = make_model(architecture)
    shipped = {"repetition_penalty": 2.0, "do_sample": True, "no_repeat_ngram_size": 1}
    model.generation_config.update(**shipped, min_new_tokens=5)
    requests = [Request(prompt, BUDGET) for prompt in PROMPTS]
    assert generate(model, requests, STOPS, 5) == expected(architecture)
    assert model.generation_config.repetition_penalty == 2.0
    assert chunks.answer(network_of(model), requests, STOPS) == expected(architecture)


def test_right_drafts_are_accepted_whole(make_model, expected):
    decoder, right = Decoder(network_of(make_model()).model, STOPS, 64), expected("llama")
    decoder.decode(list(map(Request, PROMPTS, [BUDGET] * 13, right)))
    assert decoder.accepted == decoder.drafted == sum(len(output) - 1 for output in right)


def test_drafting_backs_off(make_model, monkeypatch):
    monkeypatch.setattr(rolling_batch, "PREFILL_TOKENS", 1)
    decoder = Decoder(network_of(make_model()).model, set(range(2, 270)), 64)
    decoder.decode([Request(prompt, 100, [1] * 99) for prompt in PROMPTS])
    assert decoder.drafted == 99 + 25 + 6 + 10 * rolling_batch.SHORTEST_DRAFT


def test_chunks_and_prepacked_weights_change_nothing(make_model, expected, monkeypatch):
    monkeypatch.setattr(cpu_matmul, "SMALLEST_MATRIX", 0)
    monkeypatch.setattr(chunks, "MOST_SLOTS", 2)
    monkeypatch.setattr(chunks, "CHUNK_IN_BATCHES", 2)
    network = network_of(make_model("qwen2"))
    requests = [Request(prompt, BUDGET) for prompt in PROMPTS]
    assert chunks.answer(network, requests, STOPS) == expected("qwen2")
    network.model.lm_head.weight.data.zero_()
    assert not network.model.lm_head(torch.ones(1, 16)).any()  # No stale copy is left.


def test_out_of_memory_halves_the_batch(make_model, expected):
    network = network_of(make_model())

    def limited(module, given):
        if len(given[0]) > 3:
            raise torch.OutOfMemoryError("out of memory")

    network.model.lm_head.register_forward_pre_hook(limited)
    requests = [Request(prompt, BUDGET) for prompt in PROMPTS]
    assert chunks.answer(network, requests, STOPS) == expected("llama")
