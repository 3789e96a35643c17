"""The methods that change the step, against torch's own optimizers."""

import itertools

import pytest
import torch


def replay(updates, make_optimizer):
    """For each update, from its weights and gradient: each tensor's step and optimizer state."""
    leaves = {name: w.clone() for name, w in updates[0].weights.items()}
    optimizer = make_optimizer(leaves)
    for update in updates:
        for name, leaf in leaves.items():
            leaf.copy_(update.weights[name])
            leaf.grad = update.gradient[name].clone()
        for group in optimizer.param_groups:
            group["lr"] = update.lr
        optimizer.step()
        yield {n: (leaf - update.weights[n], optimizer.state[leaf]) for n, leaf in leaves.items()}


def adam(leaves):
    return torch.optim.Adam(leaves.values(), eps=1e-3)


@pytest.fixture
def second_level(small_run):
    """A level's updates, and the step that each took."""

    def run(plugin):
        found = small_run(plugin, epochs=2, clip=0, epsilon=1e-3, beta2=0.999)
        updates = [update for update in found.updates if update.level == 1]
        path = [*(update.weights for update in updates), found.after_level[1]]
        steps = [{n: b[n] - a[n] for n in a} for a, b in itertools.pairwise(path)]
        assert len(steps) == 4
        return updates, steps

    return run


def test_mofo_takes_adams_step_where_the_momentum_is_largest(second_level):
    updates, steps = second_level("mofo")
    for taken, adams in zip(steps, replay(updates, adam), strict=True):
        for name, (step, state) in adams.items():
            if step.dim() == 2:
                order = state["exp_avg"].abs().flatten().argsort(descending=True)
                step.view(-1)[order[int(0.15 * step.numel()) :]] = 0
            torch.testing.assert_close(taken[name], step, atol=1e-6, rtol=1e-3)


def test_osft_keeps_gradient_and_step_off_the_top_directions(second_level, formula):
    updates, steps = second_level("osft")

    def project(name, x):
        if x.dim() < 2 or ".layers." not in name:
            return x
        u, _, vt = torch.linalg.svd(updates[0].weights[name])
        count = int(0.75 * min(x.shape))
        u, v = u[:, count:], vt[count:].T
        return u @ u.T @ x @ v @ v.T

    last = updates[-1]
    leaves = {name: w.clone().requires_grad_() for name, w in last.weights.items()}
    (-torch.cat([formula.log_probs(leaves, e) for e in last.examples]).mean()).backward()
    for name, leaf in leaves.items():
        torch.testing.assert_close(last.gradient[name], project(name, leaf.grad), atol=2e-5, rtol=0)
    for taken, adams in zip(steps, replay(updates, adam), strict=True):
        for name, (step, _) in adams.items():
            torch.testing.assert_close(taken[name], project(name, step), atol=5e-6, rtol=0)


def test_the_muon_example_steps_as_torch_does(second_level, repository):
    updates, steps = second_level(f"{repository}/examples/muon.py:Muon")
    matrices = [n for n, w in updates[0].weights.items() if w.dim() == 2 and ".layers." in n]

    def muon(leaves):
        own = [leaves[name] for name in matrices]
        return torch.optim.Muon(own, weight_decay=0, adjust_lr_fn="match_rms_adamw")

    for taken, muons, adams in zip(
        steps, replay(updates, muon), replay(updates, adam), strict=True
    ):
        for name, step in taken.items():
            expected = (muons if name in matrices else adams)[name][0]
            torch.testing.assert_close(step, expected, atol=1e-6, rtol=1e-3)
