"""CUDA against the CPU, on a Qwen2-shaped model built from a config. Run with `pytest -m gpu`."""

import signal

import pytest
import torch

import clbench
from clbench.core.errors import Interrupted

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device"),
]
METHODS = ["vanilla", "replay:size=2", "ewc", "agem", "upgd", "ivewc:k=2,depth=3"]


@pytest.fixture
def run(small_run, make_model, model_folder):
    shape = {"hidden_size": 256, "intermediate_size": 688, "num_key_value_heads": 2}
    model = model_folder(make_model("qwen2", initializer_range=0.05, **shape))
    base = {"model": model, "device": "cuda", "epsilon": 1e-2, "cache": False}
    return lambda *plugins, **settings: small_run(*plugins, **base | settings)


@pytest.mark.parametrize("method", METHODS)
def test_cuda_agrees_with_the_cpu(run, reference, read_lines, method):
    gpu, cpu = run(method), run(method, device="cpu")
    assert gpu.record["provenance"]["hardware"]["device"] == "cuda"
    for a, b in zip(gpu.updates, cpu.updates, strict=True):
        assert reference.distance(a.gradient, b.gradient) < 1e-3
    assert read_lines(gpu.folder / "samples.jsonl") == read_lines(cpu.folder / "samples.jsonl")


@pytest.mark.parametrize("method", METHODS)
def test_buffers_in_host_memory_change_nothing(run, reference, method):
    host, device = run(method, offload_buffers=True), run(method)
    assert reference.distance(host.after_level[-1], device.after_level[-1]) == 0


@pytest.mark.parametrize("method", ["l2sp", "si", "lwf", "derpp", "average", "olora"])
def test_the_other_methods_agree_with_the_cpu(run, reference, method):
    settings = {"lora_rank": 4} if method == "olora" else {}
    gpu, cpu = run(method, **settings), run(method, device="cpu", **settings)
    assert reference.distance(gpu.updates[-1].gradient, cpu.updates[-1].gradient) < 1e-3


def test_the_norm_is_that_of_all_elements(make_model, make_learner, reference):
    learner = make_learner(make_model(), device="cuda")
    expected = reference.flat(learner.parameters).norm().item()
    assert learner.norm(learner.parameters) == pytest.approx(expected, rel=1e-6)


def test_a_run_leaves_pytorchs_settings_as_they_were(run):
    run()
    assert not torch.are_deterministic_algorithms_enabled()
    assert torch.utils.deterministic.fill_uninitialized_memory


def test_bf16_with_gradient_checkpointing_is_close(run, reference):
    half, full = run(precision="bf16", gradient_checkpointing=True), run()
    assert 0 < reference.distance(half.updates[0].gradient, full.updates[0].gradient) < 0.2


def test_resuming_is_exact(run, reference):
    pending = [signal.SIGTERM]

    class Stop:
        @clbench.hookimpl
        def after_step(self, experience):
            if experience.current_experience == 1 and pending:
                signal.raise_signal(pending.pop())

    with pytest.raises(Interrupted):
        run("ewc", "upgd", Stop, out="broken")
    resumed, whole = run("ewc", "upgd", Stop, out="broken"), run("ewc", "upgd", Stop)
    assert reference.distance(resumed.after_level[-1], whole.after_level[-1]) == 0


@pytest.mark.parametrize("precision", ["tf32", "bf16"])
def test_a_lower_precision_is_close_and_decodes_with_graphs(run, reference, caplog, precision):
    low, full = (
        run("agem", precision=precision, eval_precision=precision, max_new_tokens=40),
        run("agem"),
    )
    assert 0 < reference.distance(low.updates[0].gradient, full.updates[0].gradient) < 0.2
    assert "without CUDA graphs" not in caplog.text


def test_the_padded_path_is_repeatable(run, reference):
    first, second = (run(packing=False) for _ in range(2))
    assert reference.distance(first.after_level[-1], second.after_level[-1]) == 0


def test_the_callers_generator_goes_on_where_it_was(run):
    before = torch.cuda.get_rng_state()
    run()
    assert torch.equal(torch.cuda.get_rng_state(), before)


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two CUDA devices")
def test_two_gpus_train_as_one_does(run):
    one, two = (
        run("ivewc:k=2,depth=3", spy=False, devices=n, offload_buffers=True).record for n in (1, 2)
    )
    assert two["training"][-1]["mean_loss"] == pytest.approx(
        one["training"][-1]["mean_loss"], rel=1e-3
    )
