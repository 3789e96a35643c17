import gc

import pytest
import torch

from clbench import InputError
from clbench.curvature import hessian
from clbench.model.kernels import chunked_loss, packed_attention

ARCHITECTURES = ["llama", "qwen2", "gpt2", "gpt_neox"]


@pytest.fixture(params=["whole", "in blocks"])
def blocks(request, monkeypatch):
    if request.param == "in blocks":
        monkeypatch.setattr(packed_attention, "QUERIES_PER_BLOCK", 5)
        monkeypatch.setattr(chunked_loss, "LOGITS_IN_CACHE", 1000)


def random_direction(model):
    generator = torch.Generator().manual_seed(1)
    return {n: torch.randn(p.shape, generator=generator) for n, p in model.named_parameters()}


@pytest.mark.usefixtures("blocks")
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_product_on_a_default_model_matches_finite_differences(
    make_model, make_learner, reference, examples, architecture
):
    model = make_model(architecture)
    assert model.config._attn_implementation == "sdpa"
    direction, step = random_direction(model), 2e-4

    def gradient_at(offset):
        moved = make_model(architecture).double()
        for name, parameter in moved.named_parameters():
            parameter.data += offset * direction[name].double()
        return reference.gradient(moved, examples)

    ahead, behind = gradient_at(step), gradient_at(-step)
    expected = {name: (ahead[name] - behind[name]) / (2 * step) for name in direction}
    learner = make_learner(model, 3)
    backend = model.config._attn_implementation
    assert reference.distance(learner.hessian_vector_product(examples, direction), expected) < 2e-3
    assert model.config._attn_implementation == backend
    assert torch.backends.cuda.flash_sdp_enabled()
    assert not learner._network._smooth


def test_finite_differences_match_double_backward_and_restore_the_weights(
    make_model, make_learner, reference, examples
):
    learner = make_learner(make_model())
    direction, before = learner.gradient(examples), learner.snapshot()
    batcher, rows = learner._workspace.batcher, learner._rows(examples)
    found = hessian.finite_difference_product(batcher, rows, direction, "tokens")
    assert reference.distance(found, learner.hessian_vector_product(examples, direction)) < 2e-3
    assert reference.distance(learner.parameters, before) == 0


@pytest.mark.usefixtures("blocks")
@pytest.mark.parametrize("pattern", ["", "mlp"])
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_depth_zero_scores_are_dot_products_with_the_mean_gradient(
    make_model, make_learner, reference, examples, architecture, pattern
):
    each = [reference.gradient(make_model(architecture), [example]) for example in examples]
    matrix = torch.stack([reference.flat({n: g[n] for n in g if pattern in n}) for g in each])
    expected = matrix @ matrix.mean(0)
    found = make_learner(make_model(architecture), 3).influence(
        examples, depth=0, parameters=pattern
    )
    assert found.scores == pytest.approx(expected.tolist(), rel=1e-4)
    assert found.top(2) == [examples[i] for i in expected.argsort(descending=True)[:2]]


def test_scores_match_a_dense_solve(make_model, make_learner, reference, examples):
    """The loss is convex in the last norm's 16 weights, and their Hessian can be written out."""
    model, name = make_model(), "model.norm.weight"

    def mean_loss(weight):
        def call(ids):
            return torch.func.functional_call(model, {name: weight}, (ids,))

        return torch.stack([reference.token_losses(call, e).mean() for e in examples]).mean()

    model.requires_grad_(False)
    hessian = torch.autograd.functional.hessian(mean_loss, model.model.norm.weight.data).double()
    each = torch.stack([reference.gradient(make_model(), [e])[name] for e in examples]).double()
    found = make_learner(make_model()).influence(
        examples, depth=40, damping=0.2, hvp_batch=len(examples), parameters=r"^model\.norm"
    )
    top = torch.linalg.eigvalsh(hessian)[-1].item()
    assert top < found.scale <= 2.001 * top
    damped = hessian + found.damping * found.scale * torch.eye(16)
    expected = each @ torch.linalg.solve(damped, each.mean(0))
    assert found.scores == pytest.approx(expected.tolist(), rel=1e-3)


def test_live_memory_is_the_same_at_depth_5_and_50(make_model, make_learner, examples, on_progress):
    sizes = {}

    def weigh(stage, done):
        if "LiSSA" in stage and done in (5, 50):
            gc.collect()
            tensors = [t for t in gc.get_objects() if type(t) is torch.Tensor]
            sizes[done] = sum(t.nbytes for t in tensors), sum(bool(t.grad_fn) for t in tensors)

    on_progress(weigh)
    make_learner(make_model()).influence(examples[:1], depth=50, scale=1e5)
    assert sizes[5] == sizes[50]


def test_a_pattern_that_matches_nothing_is_refused(make_model, make_learner, examples):
    with pytest.raises(InputError, match="matches no trainable parameter"):
        make_learner(make_model()).influence(examples, parameters="nothing")


def test_a_graph_too_large_for_the_device_gives_way_to_differences(
    make_model, make_learner, reference, examples, monkeypatch
):
    learner = make_learner(make_model())
    direction = learner.gradient(examples)
    exact = learner.hessian_vector_product(examples, direction)
    monkeypatch.setattr("clbench.model.devices.total_memory", lambda device: 1000)
    found = make_learner(make_model()).hessian_vector_product(examples, direction)
    assert 1e-5 < reference.distance(found, exact) < 2e-3


def test_running_out_of_memory_gives_way_to_ordinary_passes(
    make_model, make_learner, examples, monkeypatch, caplog
):
    def too_large(*_):
        raise torch.OutOfMemoryError("out of memory")

    expected = make_learner(make_model()).influence(examples, depth=3, scale=1e4).scores
    learner = make_learner(make_model())
    monkeypatch.setattr(packed_attention, "smooth_attention", too_large)
    monkeypatch.setattr(packed_attention, "SHORT", 0)
    assert learner.influence(examples, depth=3, scale=1e4).scores == pytest.approx(
        expected, rel=1e-2
    )
    assert "out of memory in curvature work" in caplog.text


def test_long_weights_do_not_lengthen_the_difference_step(
    make_model, make_learner, reference, examples
):
    model = make_model("qwen2")
    model.model.embed_tokens.weight.data[200] = 1e3  # A token that no example has.
    learner = make_learner(model)
    direction = learner.gradient(examples)
    batcher, rows = learner._workspace.batcher, learner._rows(examples)
    found = hessian.finite_difference_product(batcher, rows, direction, "tokens")
    assert reference.distance(found, learner.hessian_vector_product(examples, direction)) < 5e-3
