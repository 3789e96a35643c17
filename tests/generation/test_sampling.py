"""Seeded draws: their distribution, and that nothing but the seed and the logits decides them."""

import pytest
import torch
from scipy.stats import chi2_contingency, chisquare

from clbench.generation.fixed_shapes import FixedShapeDecoder
from clbench.generation.request import Request
from clbench.generation.rolling_batch import Decoder
from clbench.generation.token_choice import draw
from clbench.generation.transformers_backend import generate
from clbench.model.network import Network
from clbench.model.ranks import Ranks

STOPS, BUDGET, DRAWS = set(range(0, 270, 12)), 9, 40_000
PROMPTS = [[5, 6, 7], [9], [8, 1, 200, 31, 4], [5, 6, 8]]
REQUESTS = [
    Request(p, BUDGET, seed=7919 * (6 * i + j)) for i, p in enumerate(PROMPTS) for j in range(6)
]
# So cold that samples stay alike for some tokens, and then part.
TEMPERATURE = 0.4


@pytest.mark.parametrize("temperature", [0.5, 1.0, 2.0])
@pytest.mark.parametrize("varying", ["seed", "position"])
def test_draws_follow_the_tempered_softmax(temperature, varying):
    logits = torch.randn(23, generator=torch.Generator().manual_seed(0)).clamp(-1.2, 1.2)
    counts, fixed = torch.arange(DRAWS), torch.full((DRAWS,), 3)
    streams = (counts, fixed) if varying == "seed" else (fixed, counts)
    drawn = draw(logits.expand(DRAWS, -1), temperature, *streams)
    expected = (logits.double() / temperature).softmax(0) * DRAWS
    assert chisquare(drawn.bincount(minlength=23), expected).pvalue > 1e-3


def test_neighbouring_positions_are_independent():
    seeds, logits = torch.arange(DRAWS), torch.zeros(DRAWS, 5)
    first, second = (draw(logits, 1.0, seeds, torch.full((DRAWS,), n)) for n in (0, 1))
    assert chi2_contingency((5 * first + second).bincount().view(5, 5)).pvalue > 1e-3


@pytest.fixture(scope="module")
@torch.no_grad()
def expected(make_model):
    """From a plain loop over one sequence at a time."""
    model, found = make_model(), []
    for request in REQUESTS:
        ids, output = list(request.prompt), []
        while not output or (output[-1] not in STOPS and len(output) < BUDGET):
            logits = model(torch.tensor([ids + output])).logits[:, -1]
            place = torch.tensor([[request.seed], [len(ids + output) - 1]])
            output.append(draw(logits, TEMPERATURE, *place).item())
        found.append(output)
    starts = [len({(i // 6, *output[:n]) for i, output in enumerate(found)}) for n in (1, 2)]
    assert len(PROMPTS) < starts[0] < starts[1] < len(REQUESTS)
    return found


@pytest.mark.parametrize("slots", [1, 4, 9, 64])
@pytest.mark.parametrize("decoder", [Decoder, FixedShapeDecoder, generate])
def test_samples_do_not_depend_on_the_batch(make_model, expected, decoder, slots):
    model = make_model()
    if decoder is generate:
        found = generate(model, REQUESTS, STOPS, slots, temperature=TEMPERATURE)
    else:
        packed = Network(model, Ranks(torch.device("cpu"))).model
        found = decoder(packed, STOPS, slots, temperature=TEMPERATURE).decode(REQUESTS)
    assert found == expected


def test_a_groups_prompt_is_read_once(make_model):
    model, read = Network(make_model(), Ranks(torch.device("cpu"))).model, []
    model.get_input_embeddings().register_forward_hook(
        lambda _, ids, __: read.append(ids[0].numel())
    )
    first_tokens = [Request(request.prompt, 1, seed=request.seed) for request in REQUESTS]
    Decoder(model, STOPS, 64, temperature=1.0).decode(first_tokens)
    assert sum(read) == sum(map(len, PROMPTS))
