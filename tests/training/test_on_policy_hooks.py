"""What holds for every run holds with the hooks that replace a part of training."""

from dataclasses import replace

import pytest
import torch

from clbench import hookimpl
from clbench.core.errors import InputError, RunError


def plugin(**hooks):
    return type("Mine", (), {name: hookimpl(hook) for name, hook in hooks.items()})


@pytest.fixture
def run(small_run, rewarding):
    return lambda *plugins, **more: small_run(*plugins, **{"bench": rewarding, "epochs": 1} | more)


@pytest.mark.parametrize(
    "hooks",
    [
        {"task_loss": lambda self, batch: -batch.log_probs.mean()},
        {"task_loss": lambda self, batch: -batch.log_probs},
        {"task_loss": lambda self: None, "make_optimizer": lambda self: None},
        {"make_optimizer": lambda self, parameters: torch.optim.Adam(parameters, eps=1e-3)},
        {"choose_examples": lambda self, examples: examples[::-1]},
        {"prepare_examples": lambda self, examples: [(e, 1) for e in examples * 2]},
    ],
)
def test_a_hook_that_restates_the_usual_gives_vanillas_weights(run, reference, hooks):
    adam = {"epsilon": 1e-3, "beta2": 0.999}
    plain, own = run(**adam), run(plugin(**hooks), **adam, micro_batch_size=2)
    assert reference.distance(own.after_level[-1], plain.after_level[-1]) < 1e-5


def test_losses_are_those_of_transformers(make_learner, make_model, examples, reference):
    found = make_learner(make_model(), size=3).losses(examples)
    expected = [reference.token_losses(make_model(), e).mean().item() for e in examples]
    assert found == pytest.approx(expected, rel=1e-5)


def test_the_core_sets_the_optimizers_rate(run, read_lines):
    own = run(
        plugin(make_optimizer=lambda self, parameters: torch.optim.SGD(parameters, 5.0)), clip=0
    )
    logged = [e["lr"] for e in read_lines(own.folder / "steps.jsonl") if e["event"] == "update"]
    assert [update.lr for update in own.updates] == logged
    first, second = own.updates[:2]
    for name, weight in first.weights.items():
        torch.testing.assert_close(second.weights[name], weight - first.lr * first.gradient[name])


def test_rollouts_are_graded_in_order_and_cut_ones_have_no_stop(run, rewarding, tokenizer):
    seen = []

    def ask(self, experience, learner):
        rollouts = learner.generate(experience.dataset[:3], samples=40, temperature=3.0)
        seen.append((rollouts, learner.lengths(rollouts)))

    record = run(plugin(before_experience=ask), max_new_tokens=8).record
    for (rollouts, lengths), level in zip(seen, rewarding.levels, strict=True):
        assert [r.example for r in rollouts] == [e for e in level.train[:3] for _ in range(40)]
        assert lengths == [len(rollout.tokens) for rollout in rollouts]
    rollouts = [rollout for some, _ in seen for rollout in some]
    assert {rollout.truncated for rollout in rollouts} == {False, True}
    for r in rollouts:
        assert r.truncated == (r.tokens[-1] != tokenizer.eos_token_id)
        assert r.reward == bool(r.text.strip() and rewarding.scoring("", r.text.strip()))
    written = sum(len(rollout.tokens) for rollout in rollouts)
    assert record["cost"]["plugins"][0]["generated_tokens"] == written
    assert record["cost"]["tokens"]["sampled"] == written


def test_the_levels_on_offer_hold_training_examples_only(run, rewarding):
    offered = []
    held_out = [replace(level, train=level.train[2:]) for level in rewarding.levels]
    bench = replace(rewarding, levels=held_out)
    own = run(plugin(choose_examples=lambda self, levels: offered.append(levels)), bench=bench)
    assert [list(level.dataset) for level in offered[0]] == [list(x.train) for x in held_out]
    assert own.record["metrics"]["Forget"] is not None


@pytest.mark.parametrize("stage", ["level 1 (b): training", "level 1 (b), self-sft: sampling"])
def test_a_resumed_run_samples_and_costs_the_same(run, stop_at, timeless, stage):
    plugins = ("self-sft", "mofo") if "self-sft" in stage else ("grpo:beta=1", "bandit", "mofo")

    def go(out):
        return run(*plugins, out=out, spy=False, cache=False, save="final")

    stop_at(lambda: go("broken"), stage)
    resumed, straight = go("broken"), go("straight")
    for name in ("steps.jsonl", "samples.jsonl", "model/model.safetensors"):
        assert (resumed.folder / name).read_bytes() == (straight.folder / name).read_bytes()
    assert timeless(resumed.record)["cost"]["tokens"] == timeless(straight.record)["cost"]["tokens"]


@pytest.mark.parametrize(
    ("hooks", "message"),
    [
        ({"make_optimizer": lambda self: torch.optim.SGD}, "must return a torch.optim.Optimizer"),
        ({"choose_examples": lambda self: ["1 + 1"]}, "must return a list of clbench.Example"),
        ({"task_loss": lambda self, batch: batch.logits}, "one for each token"),
        ({"task_loss": lambda self, learner, batch: learner.generate(batch.examples)}, "belongs"),
        (
            {"prepare_examples": lambda self, examples: [(examples[0], torch.ones(999))]},
            "a weight must be a number",
        ),
        (
            {
                "prepare_examples": lambda self, examples: [(e, 0.5) for e in examples],
                "task_loss": lambda self, batch: -batch.log_probs.mean(),
            },
            "would lose the weights",
        ),
    ],
)
def test_a_wrong_return_value_is_named(run, hooks, message):
    with pytest.raises(RunError, match=message):
        run(plugin(**hooks))


def test_upgd_refuses_any_other_optimizer(run):
    with pytest.raises(InputError, match="Mine has replaced AdamW"):
        run("upgd", plugin(make_optimizer=lambda self, parameters: torch.optim.SGD(parameters)))
