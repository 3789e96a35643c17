"""The CUDA branches, on a CPU that acts as a card, against the CPU's. See pretend_card.py."""

import json
import runpy
import warnings
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import safetensors.torch
import torch

import clbench
from clbench.evaluation.pass_rates import pass_rates
from clbench.extension import registry
from clbench.model import devices

TESTS = Path(__file__).parent.parent
pretend_cuda = runpy.run_path(str(TESTS / "runs/pretend_card.py"))["pretend_cuda"]
STANDINS = runpy.run_path(str(TESTS / "model/standins.py"))
METHODS = runpy.run_path(str(TESTS / "plugins/test_golden.py"))["METHODS"]
OPTIONS = {
    "agem": ":size=2",
    "gem": ":size=2,margin=0.5",
    "general-replay": f":data={TESTS / 'fixtures/general.txt'},window=40",
    "grpo": ":samples=4,beta=0.1",
    "ivewc": ":k=2,depth=2",
    "merge": ":rule=ties,keep=1",  # Rounding would tip weights across any other cutoff.
    "replay": ":size=2",
    "sdft": ":hint={problem}{solution}",
    "stm": ":threshold=300",
}
IVEWC = "ivewc" + OPTIONS["ivewc"]
QUIZ = {"question": "Which is 1?", "choices": ["1", "no"], "answer": 0}
TASK = """
task: {kind}
dataset_path: json
dataset_kwargs: {{data_files: {{test: {folder}/quiz.jsonl}}, cache_dir: {folder}/data}}
test_split: test
output_type: {kind}
doc_to_text: question
doc_to_target: answer
doc_to_choice: choices
generation_kwargs: {{max_gen_toks: 2}}
"""


def slow_but(values, *quick):
    return [v if v in quick else pytest.param(v, marks=pytest.mark.slow) for v in values]


@pytest.fixture
def run(small_run, rewarding, monkeypatch, caplog):
    """On the card, unless `device` is the CPU. Nothing may fall back to a slower way there."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    levels = [
        replace(level, train=level.train[2:], test=level.test[:1]) for level in rewarding.levels
    ]
    usual = {"bench": replace(rewarding, levels=levels[:2]), "spy": False, "save": "final"}
    # With so large an epsilon, Adam does not blow up the rounding of small gradients.
    usual |= {"epsilon": 1e-2, "cache": False}

    def call(*plugins, device="auto", **settings):
        if device == "cpu":
            return small_run(*plugins, device=device, **usual | settings)
        with pretend_cuda():
            done = small_run(*plugins, device=device, **usual | settings)
        assert done.record["provenance"]["hardware"]["device"] == "cuda"
        assert "without CUDA graphs" not in caplog.text
        assert "ordinary backward passes" not in caplog.text
        return done

    return call


def weights(done):
    return safetensors.torch.load_file(done.folder / "model/model.safetensors")


@pytest.fixture
def agree(run, reference, read_lines):
    """Run on both, and compare the last weights and every output."""

    def compare(*plugins, tolerance=1e-5, **settings):
        card, cpu = (run(*plugins, device=device, **settings) for device in ("auto", "cpu"))
        assert reference.distance(weights(card), weights(cpu)) < tolerance
        assert read_lines(card.folder / "samples.jsonl") == read_lines(cpu.folder / "samples.jsonl")
        on_card, on_cpu = (each.record["provenance"]["decoder"] for each in (card, cpu))
        assert on_card == ("packed" if on_cpu == "native" else on_cpu)
        assert card.record["warnings"] == cpu.record["warnings"]
        return card.record, cpu.record

    return compare


def test_the_card_refuses_what_a_real_one_does():
    with pretend_cuda():
        there = torch.ones(2, device="cuda") * 2
        with pytest.raises(RuntimeError, match="same device"):
            there + torch.ones(2)
        with pytest.raises(TypeError, match="NumPy"):
            there.numpy()


@pytest.mark.parametrize("offload", slow_but([False, True], False))
@pytest.mark.parametrize("name", slow_but(METHODS, "ivewc", "grpo", "olora"))
def test_every_method(agree, name, offload):
    plugins = [name + OPTIONS.get(name, "")]
    if partner := getattr(registry.find("plugin", name), "needs_plugin", None):
        plugins.append(partner + OPTIONS.get(partner, ""))
    agree(*plugins, lora_rank=2 if name == "olora" else 0, offload_buffers=offload)


@pytest.mark.slow
@pytest.mark.parametrize("lora_rank", [0, 2])
@pytest.mark.parametrize("name", STANDINS["FAMILIES"])
def test_every_model_family(agree, tmp_path, name, lora_rank):
    model = STANDINS["build"](name, tmp_path)
    agree(IVEWC + ",scale=1e6", model=model, lora_rank=lora_rank, limit_train=2)


@pytest.mark.slow
@pytest.mark.parametrize("architecture", ["gpt2", "gpt_neox"])
def test_older_families(agree, model_folder, architecture):
    agree(IVEWC, "grpo:samples=4", model=model_folder(architecture))


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {"model": "tiny", "lr": 1e-3},
        {"packing": False},
        {"gradient_checkpointing": True, "micro_batch_size": 1},
        {"precision": "tf32", "eval_precision": "tf32"},
        {"cache": True, "save": "levels", "lora_rank": 2},
    ],
    ids=str,
)
def test_other_settings(agree, settings):
    agree(IVEWC, **settings)


@pytest.mark.parametrize("method", slow_but(["agem", IVEWC, "lwf", "grpo:samples=4"], "agem"))
def test_bf16(agree, method):
    # The two decoders round apart in bf16, and other samples would make another run.
    decoding = "fp32" if "grpo" in method else "bf16"
    agree(method, precision="bf16", eval_precision=decoding, tolerance=1e-2)


@pytest.mark.slow
def test_the_first_level_comes_from_the_cache(run, reference):
    first, second = (run("ewc", cache=True) for _ in range(2))
    assert second.record["cost"]["reused_seconds"] > 0
    assert reference.distance(weights(first), weights(second)) == 0


@pytest.mark.parametrize("offload", slow_but([False, True], False))
@pytest.mark.parametrize(
    "stage",
    slow_but(
        ["1 (b): training", "LiSSA", "influence", "Fisher", "(a): grading"], "1 (b): training"
    ),
)
def test_resuming_is_exact(run, stop_at, reference, stage, offload):
    def go(out):
        return run(IVEWC, "upgd", out=out, offload_buffers=offload)

    stop_at(lambda: go("broken"), stage)
    assert reference.distance(weights(go("broken")), weights(go("whole"))) == 0


@pytest.mark.slow
def test_a_plugins_optimizer_resumes_exactly(run, stop_at, reference, repository):
    def go(out):
        return run(f"{repository}/examples/muon.py:Muon", out=out)

    stop_at(lambda: go("broken"), "1 (b): training")
    assert reference.distance(weights(go("broken")), weights(go("whole"))) == 0


@pytest.mark.slow
def test_pass_rates(small_model, examples, rewarding):
    asked = {"model": small_model, "attempts": 4, "temperature": 1.0, "prompt": "{problem}"}
    asked |= {"max_new_tokens": 3, "scoring": rewarding.scoring, "seed": 0}
    with pretend_cuda():
        card = pass_rates(examples, device="cuda", **asked)
    assert card == pass_rates(examples, device="cpu", **asked)
    assert len(set(card)) > 1


def test_each_rank_gets_the_card_of_its_place_on_its_host(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    for name, value in {"RANK": "3", "LOCAL_RANK": "1", "LOCAL_WORLD_SIZE": "2"}.items():
        monkeypatch.setenv(name, value)
    assert devices.choose_device("cuda") == torch.device("cuda", 1)
    with pytest.raises(clbench.InputError, match="one GPU between them"):
        devices.choose_device("cuda:0")


@pytest.fixture
def probes():
    Path("text.txt").write_text("Nothing but the probes reads this.")
    Path("quiz.jsonl").write_text(json.dumps(QUIZ))
    Path("other.csv").write_text("problem,answer,level,split\n1?,1,a,train\n2?,2,a,test")
    held_out = "custom:data=other.csv,max_new_tokens=3,scoring=exact"
    return ["kl", "perplexity:data=text.txt", "choice:data=quiz.jsonl", held_out]


def assert_same_probes(card, cpu):
    assert card["probes"].keys() == cpu["probes"].keys() != set()
    for name, probe in cpu["probes"].items():
        assert card["probes"][name]["values"] == pytest.approx(probe["values"], 1e-3, 1e-6), name


def test_the_probes(agree, probes):
    assert_same_probes(*agree(probe=probes))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["multiple_choice", "generate_until"])
def test_lm_eval(agree, probes, tmp_path, kind):
    pytest.importorskip("lm_eval")
    Path("task.yaml").write_text(TASK.format(kind=kind, folder=tmp_path))
    assert_same_probes(*agree(probe="lm-eval:tasks=task.yaml"))


@pytest.mark.parametrize("adapter", slow_but([False, True], False))
def test_eval(make_model, model_folder, small_model, curriculum, probes, adapter):
    if adapter:
        import peft

        config = peft.LoraConfig(r=2, init_lora_weights=False, base_model_name_or_path=small_model)
        model = peft.get_peft_model(make_model(), config)
    else:
        model = make_model(initializer_range=0.2)
    given = {"model": small_model, "probe": probes, "cache": False}
    given |= {"bench": replace(curriculum, levels=curriculum.levels[:1], scoring="exact")}
    checkpoints = [model_folder(model)]
    with pretend_cuda():
        card = clbench.evaluate(checkpoints, out="card", **given)
    assert card["provenance"]["hardware"]["device"] == "cuda"
    assert_same_probes(card, clbench.evaluate(checkpoints, out="cpu", device="cpu", **given))
    assert Path("card/samples.jsonl").read_text() == Path("cpu/samples.jsonl").read_text()


def put(like):
    return like.new_zeros(2).put_(like.new_zeros(1).long(), like.new_ones(1))


def is_strict():
    return not torch.is_deterministic_algorithms_warn_only_enabled()


def test_a_plugins_unrepeatable_kernel_warns_while_the_models_passes_stay_strict(run):
    strict = []

    class Unrepeatable:
        @clbench.hookimpl
        def prepare_model(self, model):
            def watch(module, inputs, output):
                if output.requires_grad:
                    strict.append(is_strict())
                    output.register_hook(lambda _: strict.append(is_strict()))

            model.get_input_embeddings().register_forward_hook(watch)

        @clbench.hookimpl
        def extra_loss(self, batch):
            loss = batch.logits.mean() * put(batch.logits).sum()
            loss.register_hook(lambda gradient: gradient * put(gradient).sum())
            return loss

        @clbench.hookimpl
        def after_backward(self, experience, learner):
            put(next(iter(learner.gradient(experience.dataset).values())))
            warnings.warn("the plugin's own", stacklevel=1)

    with pytest.warns(UserWarning, match="the plugin's own"):
        record = run(Unrepeatable).record
    expected = "put_ has no deterministic kernel, so a repeat of this run may differ"
    assert record["warnings"].count(expected) == 1
    assert set(strict) == {True}
    assert not torch.are_deterministic_algorithms_enabled()


@pytest.mark.slow
def test_a_model_with_an_unrepeatable_kernel_goes_on_with_a_warning(run):
    class Altered:
        @clbench.hookimpl
        def prepare_model(self, model):
            model.get_input_embeddings().register_forward_hook(lambda m, i, y: y * put(y).sum())

    assert any(warning.startswith("put_ has no") for warning in run(Altered).record["warnings"])


@pytest.mark.parametrize(("kind", "waits"), [("cuda", False), ("mps", True)])
def test_only_a_copy_to_cuda_does_not_wait(kind, waits):
    tensor = SimpleNamespace(to=lambda device, non_blocking: not non_blocking)
    assert devices.send(tensor, torch.device(kind)) == waits
