"""The C++ path against transformers, and when it must stand aside."""

import dataclasses
import platform

import pytest
import torch
from transformers.models.llama import modeling_llama

import clbench
from clbench.curvature.hessian import directional_derivatives
from clbench.generation.chunks import answer
from clbench.generation.request import Request
from clbench.model.devices import using_threads
from clbench.model.native import library, llama

SHAPE = {"hidden_size": 32, "intermediate_size": 112, "head_dim": 16, "initializer_range": 0.1}
FORMS = {
    "grouped heads": {"num_key_value_heads": 2, "tie_word_embeddings": False},
    "tied, with scaled angles": {
        "num_attention_heads": 1,
        "num_key_value_heads": 1,
        "head_dim": 32,
        "tie_word_embeddings": True,
        "rope_parameters": {"rope_type": "yarn", "factor": 4.0, "rope_theta": 100.0},
    },
}


@pytest.fixture(params=zip(FORMS, (3, 1), strict=True), ids=FORMS)
def form(request, monkeypatch):
    """The first is shared out among threads."""
    name, threads = request.param
    monkeypatch.setattr(llama, "TOKENS_PER_WORKER", 1)
    with using_threads(threads):
        yield FORMS[name]


@pytest.fixture(scope="session")
def fitting(make_model):
    def make(**changes):
        model = make_model(**SHAPE | changes)
        for name, parameter in model.named_parameters():
            if "norm" in name:
                parameter.data.uniform_(0.5, 1.5)
        return model

    return make


def direction_in(model, pattern=""):
    generator = torch.Generator().manual_seed(1)
    named = model.named_parameters()
    return {n: torch.randn(p.shape, generator=generator) for n, p in named if pattern in n}


def assert_close(found, expected):
    """Each tensor by itself, so that a small one cannot hide."""
    assert found.keys() == expected.keys()
    for name, tensor in expected.items():
        assert (found[name] - tensor).norm() <= 1e-4 * tensor.norm(), name


def test_losses_gradients_and_the_fisher_are_transformers(
    fitting, form, make_learner, reference, examples
):
    learner, model = make_learner(fitting(**form), 4), fitting(**form)
    assert learner._network.path == "native"
    losses = [reference.token_losses(model, example).mean().item() for example in examples]
    assert learner.losses(examples) == pytest.approx(losses, rel=1e-5)
    assert_close(learner.gradient(examples), reference.gradient(model, examples))
    each = [reference.gradient(model, [example]) for example in examples]
    squares = {name: torch.stack([g[name] for g in each]).square().mean(0) for name in each[0]}
    assert_close(learner.fisher(examples), squares)


@pytest.mark.parametrize("pattern", ["", "layers.1.self_attn"])
def test_second_order_results_are_autograds(
    fitting, form, make_learner, reference, examples, pattern
):
    learner, model = make_learner(fitting(**form), 4), fitting(**form)
    model.set_attn_implementation("eager")
    direction = direction_in(model, pattern)
    weights = [model.get_parameter(name) for name in direction]
    losses = [reference.token_losses(model, example) for example in examples]

    def slope(loss):
        gradient = torch.autograd.grad(loss, weights, create_graph=True)
        return sum((g * d).sum() for g, d in zip(gradient, direction.values(), strict=True))

    product = torch.autograd.grad(slope(torch.cat(losses).mean()), weights, retain_graph=True)
    found = learner.hessian_vector_product(examples, direction)
    assert_close(found, dict(zip(direction, product, strict=True)))
    scores = directional_derivatives(learner._workspace.batcher, learner._rows(examples), direction)
    expected = [slope(each.mean()).item() for each in losses]
    assert scores == pytest.approx(expected, rel=1e-4, abs=1e-4)


def test_a_plugin_may_differentiate_its_gradient(fitting, make_learner, examples):
    def penalty(native):
        learner = make_learner(fitting(), native=native)

        def term(batch):
            weight = learner.parameters["model.layers.0.mlp.up_proj.weight"]
            (first,) = torch.autograd.grad(batch.log_probs.mean(), weight, create_graph=True)
            return first.square().sum() + batch.log_probs.mean()

        return learner.gradient(examples[2:], loss=term)

    assert_close(penalty(native=True), penalty(native=False))


def test_frozen_weights_get_no_gradient_and_no_fisher(fitting, make_learner, examples):
    results = []
    for native in (True, False):
        learner = make_learner(fitting(), native=native)
        learner.parameters["model.embed_tokens.weight"].requires_grad_(False)
        results.append((learner.gradient(examples), learner.fisher(examples)))
    for found, expected in zip(*results, strict=True):
        assert not found["model.embed_tokens.weight"].any()
        assert_close(found, expected)


def test_greedy_answers_are_generates_whatever_the_drafts(fitting, form, make_learner, monkeypatch):
    monkeypatch.setattr("clbench.generation.native_batch.MOST_SLOTS", 3)
    model, prompts = fitting(**form), [list(range(n, 9 * n)) for n in range(1, 8)]
    stops = set(range(0, model.config.vocab_size, 9))
    options = {"max_new_tokens": 12, "do_sample": False, "eos_token_id": sorted(stops)}
    expected = [model.generate(torch.tensor([p]), **options)[0, len(p) :].tolist() for p in prompts]
    assert len(set(map(len, expected))) > 1
    network = make_learner(model)._network
    for drafts in ([[]] * 7, expected, [[*each[:2], 5, 5] for each in expected]):
        requests = [Request(p, 12, draft) for p, draft in zip(prompts, drafts, strict=True)]
        assert answer(network, requests, stops) == expected


def test_samples_are_those_of_the_models_own_layers(fitting, make_learner):
    requests = [Request([3, 4, 5 + seed // 4], 9, seed=seed) for seed in range(12)]
    found, expected = (
        answer(make_learner(fitting(), native=native)._network, requests, {7}, temperature=0.05)
        for native in (True, False)
    )
    assert found == expected
    assert len(set(map(tuple, found))) > 3


def halve(module, inputs, output):
    return output / 2


CHANGES = {
    "a hook": lambda layer, _: layer.mlp.register_forward_hook(halve),
    "a backward hook": lambda layer, _: layer.mlp.register_full_backward_hook(
        lambda module, gradients, _: (gradients[0] / 2,)
    ),
    "its own forward": lambda layer, _: setattr(layer.mlp, "forward", torch.tanh),
    "another activation": lambda layer, _: setattr(layer.mlp, "act_fn", torch.nn.Tanh()),
    "sharper attention": lambda layer, _: setattr(layer.self_attn, "scaling", 2.0),
    "a bias": lambda layer, _: setattr(
        layer.mlp.up_proj, "bias", torch.nn.Parameter(torch.ones(112), False)
    ),
    "a patched class": lambda _, patch: patch.setattr(
        modeling_llama.LlamaMLP, "forward", lambda self, x: self.down_proj(self.up_proj(x))
    ),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_in_mid_run_is_not_passed_over(
    fitting, make_learner, reference, examples, monkeypatch, change
):
    model = fitting()
    learner, before = make_learner(model), reference.gradient(model, examples)
    CHANGES[change](model.model.layers[1], monkeypatch)
    expected = reference.gradient(model, examples)
    assert reference.distance(before, expected) > 0.01
    assert reference.distance(learner.gradient(examples), expected) < 1e-4


def test_a_model_that_computes_otherwise_keeps_its_own_layers(fitting, make_learner, monkeypatch):
    monkeypatch.setattr(modeling_llama, "rotate_half", lambda x: x)
    assert make_learner(fitting())._network.path == "packed"


def test_weights_that_are_not_finite_give_such_a_loss(fitting, make_learner, examples):
    for name in ("self_attn.q_proj", "mlp.gate_proj"):
        learner = make_learner(fitting())
        learner.parameters[f"model.layers.0.{name}.weight"].data[0, 0] = torch.nan
        assert torch.tensor(learner.losses(examples)).isnan().all()


def test_an_example_that_is_too_long_adds_nothing(fitting, make_learner, examples):
    learners = [make_learner(fitting(), native=native) for native in (True, False)]
    for learner in learners:
        learner._workspace.encoder.max_length = 40
        assert 0 in learner.lengths(examples)
    assert_close(*(learner.fisher(examples) for learner in learners))
    assert_close(*({"logits": learner.logits(examples)} for learner in learners))


def test_a_token_beyond_the_vocabulary_is_an_error(fitting, make_learner):
    with pytest.raises(IndexError):
        answer(make_learner(fitting())._network, [Request([1, 10**6], 2)], {0})


def test_without_a_compiler_the_model_runs_by_itself(fitting, make_learner, monkeypatch, caplog):
    caplog.set_level("INFO", "clbench")
    monkeypatch.setenv("CXX", "no-such-compiler")
    monkeypatch.setattr(llama, "library", library.library.__wrapped__)
    assert make_learner(fitting())._network.path == "packed"
    assert "no working C++ compiler" in caplog.text


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="the flags are for x86")
@pytest.mark.parametrize("flag", ["-mno-avx512f", "-mno-avx"])
def test_narrower_registers_agree(fitting, make_learner, reference, examples, monkeypatch, flag):
    built = library.compiled(["c++", *library.FLAGS, flag])
    monkeypatch.setattr(llama, "library", lambda: built)
    ours, own = (make_learner(fitting(), native=native) for native in (True, False))
    assert ours._network.path == "native"
    assert_close(ours.gradient(examples), reference.gradient(fitting(), examples))
    direction = direction_in(fitting())
    assert_close(*(each.hessian_vector_product(examples, direction) for each in (ours, own)))


def test_a_run_keeps_the_training_version_that_it_began_in(
    fitting, model_folder, curriculum, stop_at, timeless
):
    short = dataclasses.replace(curriculum, levels=curriculum.levels[:2])
    settings = {"model": model_folder(fitting()), "lr": 1e-2, "batch_size": 2, "cache": False}

    def run(out, **more):
        return clbench.run("ivewc:k=2,depth=2", short, out=out, **settings, **more)

    for version, decoder, given in (("1", "packed", {"training_version": 1}), ("2", "native", {})):
        whole = run(f"whole{version}", **given)
        stop_at(lambda: run(version, **given), "level 0 (a), ivewc: LiSSA", 2)  # noqa: B023
        assert timeless(run(version)) == timeless(whole)
        provenance = whole["provenance"]
        assert (provenance["training_version"], provenance["decoder"]) == (version, decoder)
    with pytest.raises(clbench.InputError, match="the training version was '1' and is now '2'"):
        run("1", training_version=2)
