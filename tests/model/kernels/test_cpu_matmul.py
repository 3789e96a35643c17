import pytest
import torch

from clbench.model.kernels import chunked_loss, cpu_matmul


@pytest.mark.skipif(not cpu_matmul._available(), reason="needs oneDNN and AVX2")
@pytest.mark.parametrize("architecture", ["llama", "qwen2", "gpt_neox"])
def test_all_derivatives_match_the_default_kernel(
    make_model, make_learner, reference, examples, monkeypatch, architecture
):
    def results():
        learner = make_learner(make_model(architecture))
        gradient = learner.gradient(examples)
        vectors = (
            gradient,
            learner.fisher(examples),
            learner.hessian_vector_product(examples, gradient),
        )
        return vectors, learner.influence(examples, depth=0, parameters="mlp").scores

    expected, expected_scores = results()
    monkeypatch.setattr(cpu_matmul, "SMALLEST_MATRIX", 0)
    monkeypatch.setattr(chunked_loss, "LOGITS_PER_CHUNK", 20000)
    monkeypatch.setattr(chunked_loss, "ROWS_PER_BLOCK", 100)
    with torch.autograd.profiler.profile() as profile:
        found, scores = results()
    assert any("mkldnn::_linear_pointwise" in event.name for event in profile.function_events)
    assert all(reference.distance(a, b) < 1e-5 for a, b in zip(found, expected, strict=True))
    assert scores == pytest.approx(expected_scores, rel=1e-4)
