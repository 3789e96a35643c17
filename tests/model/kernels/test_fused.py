import pytest
import torch

from clbench.model import vectors
from clbench.model.kernels import fused


@pytest.mark.parametrize("elements", [1, 500, 10**9])
def test_it_computes_what_each_does(make_model, make_learner, reference, monkeypatch, elements):
    monkeypatch.setitem(fused.ELEMENTS, "cpu", elements)
    learner, results = make_learner(make_model()), []
    for walk in (learner.each, learner.elementwise):
        results.append(learner.snapshot())
        for a, w in walk(results[-1], learner.parameters):
            a += 2 * (1 - w) ** 2 / 3 - w.square()
            a.addcmul_(w, -w, value=0.5).clamp_(min=0.1).lerp_(w, 0.25)
        results.append(learner.norm(w * 2 for (w,) in walk(learner.parameters)))
    assert reference.distance(results[2], results[0]) < 1e-7
    assert results[3] == results[1] == pytest.approx(2 * reference.flat(learner.parameters).norm())


@pytest.mark.parametrize("use", [lambda w: w.sum(), lambda w: w.max(), lambda w: w.shape])
def test_what_is_not_elementwise_is_refused(use):
    with pytest.raises((TypeError, AttributeError), match=r"learner\.each"):
        use(fused.Fused([torch.ones(2)]))


def test_a_checksum_sees_any_bit_and_any_swap():
    values = torch.arange(300_001, dtype=torch.float32)
    variants = [
        values,
        values.flip(0),
        -values,
        values.view(1, -1),
        values[:0],
        values.to(torch.uint8),
    ]
    for place in (0, 1, 65_536, 300_000):
        for bit in (0, 30):
            variants.append(values.clone())
            variants[-1].view(torch.int32)[place] ^= 1 << bit
    assert len(set(vectors.checksums(variants))) == len(variants)
    assert vectors.checksums([values.clone()]) == vectors.checksums([values])
