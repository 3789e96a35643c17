from dataclasses import replace

import pytest
import torch

from clbench import hookimpl
from clbench.plugins.ewc import EWC
from clbench.plugins.ivewc import IVEWC


class Nudge:
    """Moves one weight before the second level, and hides the task's gradient there."""

    @hookimpl
    def before_experience(self, experience, learner):
        if experience.current_experience == 1:
            learner.parameters["model.norm.weight"].data[3] += 0.25

    @hookimpl
    def after_backward(self, experience, learner):
        if experience.current_experience == 1:
            for g in learner.gradients.values():
                g.zero_()


def fisher_at(weights, examples, make_model, reference):
    model = make_model()
    model.load_state_dict(weights, strict=False)
    each = [reference.gradient(model, [example]) for example in examples]
    return {name: sum(g[name] ** 2 for g in each) / len(each) for name in weights}


def test_moving_one_weight_gives_two_lambda_f_d(small_run, make_model, reference, curriculum):
    run = small_run(Nudge(), "ewc:gamma=7")
    fisher = fisher_at(run.after_level[0], curriculum.levels[0].train, make_model, reference)
    expected = {name: torch.zeros_like(f) for name, f in fisher.items()}
    expected["model.norm.weight"][3] = 2 * 7 * fisher["model.norm.weight"][3] * 0.25
    first = next(update for update in run.updates if update.level == 1)
    assert reference.distance(first.gradient, expected) < 1e-4


@pytest.mark.parametrize("plugin", ["ewc:gamma=0", "ivewc:gamma=0,depth=2,k=2"])
def test_gamma_zero_is_vanilla_bit_for_bit(small_run, reference, plugin):
    vanilla, zero = small_run(), small_run(plugin)
    assert reference.distance(zero.after_level[-1], vanilla.after_level[-1]) == 0
    assert zero.record["accuracy"] == vanilla.record["accuracy"]


def test_a_large_gamma_cuts_the_drift_on_each_later_level(small_run, reference, curriculum):
    four = replace(curriculum, levels=[*curriculum.levels, replace(curriculum.levels[0], name="d")])

    def drifts(run):
        pairs = zip(run.after_level[1:], run.after_level, strict=False)
        return torch.tensor([reference.distance(new, old) for new, old in pairs])

    free, held = (small_run(p, bench=four, epochs=8) for p in ("vanilla", "ewc:gamma=1e6"))
    assert reference.distance(held.after_level[0], free.after_level[0]) == 0
    assert (drifts(held) < 0.6 * drifts(free)).tolist() == [True] * 3


@pytest.mark.parametrize(("gamma", "warning"), [(1e-6, "is inert"), (1e9, "swamps the task")])
def test_a_useless_gamma_is_pointed_out(small_run, gamma, warning):
    record = small_run(f"ewc:gamma={gamma}").record
    assert any(warning in message for message in record["warnings"])
    levels = record["evidence"][0]["levels"]
    assert [level.get("strength") for level in levels] == [None, gamma, gamma / 2]


def test_the_default_gamma_follows_the_learning_rate(small_run):
    plugins = EWC(), EWC()
    records = [small_run(p, lr=lr).record for p, lr in zip(plugins, (1e-2, 1e-4), strict=True)]
    assert plugins[1].gamma == pytest.approx(100 * plugins[0].gamma)
    assert records[0]["config"]["plugins"][0]["options"]["gamma"] == plugins[0].gamma


def test_ivewc_takes_its_fisher_on_the_growing_top_k(small_run, make_model, reference, curriculum):
    plugin = IVEWC(k=2, depth=0)
    run, chosen = small_run(plugin), []
    for level, weights in zip(curriculum.levels[:2], run.after_level, strict=False):
        model = make_model()
        model.load_state_dict(weights, strict=False)
        each = torch.stack([reference.flat(reference.gradient(model, [e])) for e in level.train])
        chosen += [level.train[i] for i in (each @ each.mean(0)).argsort(descending=True)[:2]]
    logged = [level.get("chosen_ids", []) for level in run.record["evidence"][0]["levels"]]
    assert logged == [[e.id for e in chosen[:2]], [e.id for e in chosen[2:]], []]
    expected = fisher_at(run.after_level[1], chosen, make_model, reference)
    assert reference.distance(plugin.fisher, expected) < 1e-4
    assert reference.distance(plugin.anchor, run.after_level[1]) == 0


@pytest.mark.parametrize("normalize", [False, True])
def test_the_trace_is_logged_and_can_be_divided_out(
    small_run, make_model, reference, curriculum, normalize
):
    plugin = EWC(normalize=normalize)
    run = small_run(plugin)
    fisher = fisher_at(run.after_level[1], curriculum.levels[1].train, make_model, reference)
    trace = float(reference.flat(fisher).sum())
    assert run.record["evidence"][0]["levels"][1]["fisher_trace"] == pytest.approx(trace, rel=1e-4)
    expected = {name: f / trace for name, f in fisher.items()} if normalize else fisher
    assert reference.distance(plugin.fisher, expected) < 1e-4


def test_select_loss_keeps_the_examples_of_the_highest_loss(small_run, formula, curriculum):
    run = small_run("ivewc:k=3,select=loss")
    ranked = sorted(
        curriculum.levels[0].train, key=lambda e: formula.log_probs(run.after_level[0], e).mean()
    )
    assert run.record["evidence"][0]["levels"][0]["chosen_ids"] == [e.id for e in ranked[:3]]


def test_the_effective_damping_is_the_damping_times_the_scale(small_run):
    (level, *_) = small_run("ivewc:k=2,depth=2,scale=1e4").record["evidence"][0]["levels"]
    assert level["lissa_effective_damping"] == pytest.approx(100)
