"""The methods that change the loss, against their formulas by autograd."""

import math
from functools import partial
from statistics import median

import pytest
import torch


@pytest.fixture
def run(small_run):
    return partial(small_run, epochs=1, micro_batch_size=3)


def test_dft_weights_each_token_by_its_probability(run, formula):
    def loss(examples, weights):
        log_p = torch.cat([formula.log_probs(weights, example) for example in examples])
        return -(log_p.detach().exp() * log_p).mean()

    for update in run("dft").updates[::2]:
        formula.assert_gradient(update, partial(loss, update.examples))


def test_kl_keeps_the_initial_model_as_its_teacher(run, formula):
    updates = run("kl:alpha=3").updates

    def loss(examples, weights):
        log_p, log_q = (
            torch.cat([formula.distributions(w, example)[0] for example in examples])
            for w in (weights, updates[0].weights)
        )
        task = -torch.cat([formula.log_probs(weights, example) for example in examples]).mean()
        return task + 3 * (log_q.exp() * (log_q - log_p)).sum(-1).mean()

    for update in updates[1::2]:
        formula.assert_gradient(update, partial(loss, update.examples))


def test_stm_averages_over_the_tokens_that_the_initial_model_expects(run, formula):
    updates = run("stm:threshold=300").updates

    def loss(examples, weights):
        log_p, initial = (
            torch.cat([formula.log_probs(w, example) for example in examples])
            for w in (weights, updates[0].weights)
        )
        kept = 1 / initial.exp() <= 300
        assert 0 < kept.sum() < len(kept)
        return -log_p[kept].mean()

    for update in updates[::2]:
        formula.assert_gradient(update, partial(loss, update.examples))


def test_stm_warns_if_it_masks_everything(run):
    assert any("masked every token" in w for w in run("stm").record["warnings"])


def test_flow_weights_by_the_initial_loss_and_does_not_renormalise(run, formula, curriculum):
    updates = run("flow").updates

    def initial_loss(example):
        return -formula.log_probs(updates[0].weights, example).mean().item()

    def loss(update, weights):
        tau = median(map(initial_loss, curriculum.levels[update.level].train))
        terms = [
            -math.exp(-initial_loss(example) / tau) * formula.log_probs(weights, example)
            for example in update.examples
        ]
        return torch.cat(terms).mean()

    for update in updates[1::2]:
        formula.assert_gradient(update, partial(loss, update))


def test_dft_and_flow_multiply(run, formula, curriculum):
    update = run("dft", "flow").updates[0]
    losses = {e: -formula.log_probs(update.weights, e).mean() for e in curriculum.levels[0].train}

    def loss(weights):
        tau, terms = median(losses.values()), []
        for example in update.examples:
            log_p = formula.log_probs(weights, example)
            terms.append(-(-losses[example] / tau).exp() * log_p.detach().exp() * log_p)
        return torch.cat(terms).mean()

    formula.assert_gradient(update, loss)
