from dataclasses import replace

import pytest
import torch

from clbench import RunError
from clbench.model.kernels import chunked_loss
from clbench.model.network import Network

ARCHITECTURES = ["llama", "qwen2", "qwen3", "mistral", "gpt2", "gpt_neox"]


@pytest.fixture(params=["plain attention", "fused attention"])
def kernel(request, monkeypatch):
    if request.param == "fused attention":
        monkeypatch.setattr("clbench.model.kernels.packed_attention.SHORT", 0)


@pytest.mark.usefixtures("kernel")
@pytest.mark.parametrize("size", [None, 1, 3])
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_gradient_is_that_of_the_token_mean_loss(
    make_model, make_learner, reference, examples, architecture, size
):
    learner = make_learner(make_model(architecture), size)
    assert learner._network.packed == (architecture != "gpt_neox")
    expected = reference.gradient(make_model(architecture), examples)
    assert reference.distance(learner.gradient(examples), expected) < 1e-5


@pytest.mark.usefixtures("kernel")
@pytest.mark.parametrize("prefix", ["", "A shared start. "])
def test_the_gpus_way_of_unpacking_has_the_same_derivatives(
    make_model, make_learner, reference, examples, monkeypatch, prefix
):
    examples = [replace(e, problem=f"{prefix}{n}{e.problem}") for n, e in enumerate(examples)]
    learner, expected = make_learner(make_model()), reference.gradient(make_model(), examples)
    product = learner.hessian_vector_product(examples, expected)
    monkeypatch.setattr("clbench.model.kernels.packed_attention.ADDS_BY_INDEX", ())
    assert reference.distance(learner.gradient(examples), expected) < 1e-5
    assert reference.distance(learner.hessian_vector_product(examples, expected), product) < 1e-5


@pytest.mark.parametrize("architecture", ["llama", "qwen2"])
def test_chunked_logits_give_the_same_gradient(
    make_model, make_learner, reference, examples, monkeypatch, architecture
):
    monkeypatch.setattr(chunked_loss, "LOGITS_PER_CHUNK", 5000)
    found = make_learner(make_model(architecture)).gradient(examples)
    assert reference.distance(found, reference.gradient(make_model(architecture), examples)) < 1e-5


@pytest.mark.parametrize("architecture", ["llama", "gpt2", "gpt_neox"])
def test_gradient_checkpointing_recomputes_and_changes_nothing(
    make_model, make_learner, reference, examples, architecture
):
    model, calls = make_model(architecture), []
    learner = make_learner(model, gradient_checkpointing=True)
    mlp = next(module for name, module in model.named_modules() if name.endswith("0.mlp"))
    mlp.register_forward_pre_hook(lambda *_: calls.append(1))
    found = learner.gradient(examples)
    assert len(calls) == 2
    assert reference.distance(found, reference.gradient(make_model(architecture), examples)) < 1e-5


def test_gradient_leaves_the_update_alone(make_model, make_learner, examples):
    learner = make_learner(make_model())
    for g in learner.gradients.values():
        g.fill_(3)
    direction = learner.gradient(examples)
    learner.fisher(examples, labels="model")
    learner.hessian_vector_product(examples, direction)
    learner.influence(examples, depth=1)
    assert all((g == 3).all() for g in learner.gradients.values())


def test_a_custom_loss_is_weighted_by_tokens(make_model, make_learner, reference, examples):
    def loss(batch):
        return torch.nn.functional.cross_entropy(batch.logits, batch.labels)

    found = make_learner(make_model(), 2).gradient(examples, loss=loss)
    assert reference.distance(found, reference.gradient(make_model(), examples)) < 1e-5


def test_logits_at_other_weights(make_model, make_learner, examples):
    learner = make_learner(make_model())
    before, old = learner.logits(examples), learner.snapshot()
    for (w,) in learner.each(learner.parameters):
        w.mul_(1.1)
    now = learner.logits(examples)
    assert not torch.allclose(now, before)
    assert torch.equal(learner.logits(examples, old), before)
    assert torch.equal(learner.logits(examples), now)


def test_a_model_that_packing_would_get_wrong_is_padded(make_model, make_learner):
    model = make_model()
    model.lm_head.register_forward_hook(lambda module, given, logits: logits.cumsum(-2))
    assert not make_learner(model)._network.packed
    assert not make_learner(
        make_model("gpt2", scale_attn_by_inverse_layer_idx=True)
    )._network.packed


def limit_memory(monkeypatch, tokens):
    forward = Network.forward

    def limited(self, rows, weights=None):
        if sum(len(row.ids) for row in rows) > tokens:
            raise torch.OutOfMemoryError("out of memory")
        return forward(self, rows, weights)

    monkeypatch.setattr(Network, "forward", limited)


def test_out_of_memory_retries_with_smaller_micro_batches(
    make_model, make_learner, reference, examples, monkeypatch, caplog
):
    limit_memory(monkeypatch, 115)
    found = make_learner(make_model()).gradient(examples)
    assert "out of memory" in caplog.text
    assert reference.distance(found, reference.gradient(make_model(), examples)) < 1e-5


def test_out_of_memory_on_one_example_names_the_mends(
    make_model, make_learner, examples, monkeypatch
):
    limit_memory(monkeypatch, 50)
    with pytest.raises(RunError, match="--gradient-checkpointing"):
        make_learner(make_model()).gradient(examples)
