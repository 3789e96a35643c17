"""The GPU's decoder, on a CPU. Only the recording of CUDA graphs itself needs a GPU."""

import random

import pytest
import torch

from clbench.generation import chunks, fixed_shapes
from clbench.generation.fixed_shapes import FixedShapeDecoder, bucket
from clbench.generation.request import Request
from clbench.generation.rolling_batch import Decoder
from clbench.model.network import Network
from clbench.model.ranks import Ranks

STOPS = set(range(0, 270, 40))
RANDOM = random.Random(0)
REQUESTS = [
    Request(RANDOM.choices(range(270), k=RANDOM.randrange(1, 30)), RANDOM.randrange(1, 150))
    for _ in range(40)
]


@pytest.fixture
def network(make_model):
    return Network(make_model().double(), Ranks(torch.device("cpu")))


@pytest.fixture
def expected(network):
    outputs = Decoder(network.model, STOPS, 64).decode(REQUESTS)
    assert len({len(output) for output in outputs}) > 15
    return outputs


@pytest.mark.parametrize("slots", [3, 20, 64])
def test_it_writes_the_tokens_of_the_plain_decoder(network, expected, slots):
    assert FixedShapeDecoder(network.model, STOPS, slots).decode(REQUESTS) == expected


@pytest.mark.parametrize("drafts", [False, True])
def test_answers_that_outgrow_a_small_cache_go_on_in_a_larger_one(
    network, expected, monkeypatch, drafts
):
    sizes, new_cache = [], FixedShapeDecoder._new_cache
    monkeypatch.setattr(chunks, "FIXED_SHAPES_ON", ("cpu",))
    monkeypatch.setattr(chunks, "FIRST_ROUND_TOKENS", 8)
    monkeypatch.setattr(chunks, "cache_tokens", lambda *_: 640)
    monkeypatch.setattr(
        FixedShapeDecoder, "_new_cache", lambda *a: sizes.append(a[1:]) or new_cache(*a)
    )
    guesses = [[*output[:50], 1, 2] * drafts for output in expected]
    requests = [
        Request(r.prompt, r.budget, guess) for r, guess in zip(REQUESTS, guesses, strict=True)
    ]
    assert chunks.answer(network, requests, STOPS) == expected
    longest = max(len(request.prompt) + request.budget for request in REQUESTS)
    assert sizes[0][0] > 3 * (640 // longest)
    assert all(slots * length <= 640 for slots, length in sizes)


def test_shapes_are_few_and_waste_little():
    sizes = {size: bucket(size, 16) for size in range(1, 1025)}
    assert sorted(set(sizes.values())) == [16, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024]
    assert all(size <= shape < max(1.5 * size, size + 16) for size, shape in sizes.items())


def test_the_step_compiles_whole_in_a_few_shapes(network, expected):
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return graph.forward

    decoder = FixedShapeDecoder(network.model, STOPS, 32)
    decoder.advance = torch.compile(decoder.advance, fullgraph=True, dynamic=False, backend=backend)
    try:
        assert decoder.decode(REQUESTS) == expected
    finally:
        torch.compiler.reset()
    assert 0 < len(graphs) <= 2 * 2  # 16 or 32 slots, and 128 tokens or all of them.


def test_the_host_waits_at_most_once_in_eight_tokens(network, host_reads):
    with host_reads() as reads:
        (output,) = FixedShapeDecoder(network.model, {-1}, 1).decode([Request([1, 2, 3], 64)])
    assert len(output) == 64
    assert 0 < len(reads) <= 8


def skipping(step):
    return lambda: None


def failing(step):
    step()
    raise RuntimeError("operation not permitted when stream is capturing")


@pytest.mark.parametrize(
    ("record", "warning"),
    [(lambda step: step, ""), (skipping, "a replayed step differs"), (failing, "not permitted")],
)
def test_a_recording_is_checked_and_given_up_if_it_is_wrong(
    network, expected, caplog, record, warning
):
    decoder = FixedShapeDecoder(network.model, STOPS, 20)
    decoder.record = record
    assert decoder.decode(REQUESTS) == expected
    assert len(caplog.records) == bool(warning)
    assert warning in caplog.text


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_cuda_graphs_write_the_same_tokens(network, expected, caplog):
    decoder = FixedShapeDecoder(network.model.cuda(), STOPS, 20)
    decoder.record = fixed_shapes.CudaGraphs()
    assert decoder.decode(REQUESTS) == expected
    assert not caplog.records
