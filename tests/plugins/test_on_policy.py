"""The methods that train on the model's own answers, but for GRPO itself."""

from collections import Counter
from dataclasses import replace
from functools import partial
from statistics import fmean

import pytest
import torch

from clbench import Rollout
from clbench.extension.learner import Learner


@pytest.fixture
def generated(monkeypatch):
    """The rollouts of each call of `learner.generate`."""
    calls, generate = [], Learner.generate

    def recording(self, *arguments, **keywords):
        calls.append(generate(self, *arguments, **keywords))
        return list(calls[-1])

    monkeypatch.setattr(Learner, "generate", recording)
    return calls


def trained_on(run, level):
    return [e for update in run.updates if update.level == level for e in update.examples]


def test_self_sft_trains_on_exactly_the_right_samples(small_run, rewarding, generated, formula):
    run = small_run("self-sft", bench=rewarding, epochs=1)
    assert [len(call) for call in generated] == [5 * 7] * 3
    assert len(run.updates) == 2 * 3
    for level, call in enumerate(generated):
        right = [rollout for rollout in call if rollout.reward == 1]
        assert 0 < len(right) < len(call)
        assert Counter(trained_on(run, level)) == Counter(right)
    last = run.updates[-1]
    formula.assert_gradient(
        last, lambda w: -torch.cat([formula.log_probs(w, e) for e in last.examples]).mean()
    )


def test_self_sft_warns_if_nothing_is_right(small_run, curriculum):
    run = small_run("self-sft", bench=replace(curriculum, scoring="exact"), epochs=1)
    assert any("only 0 of 7 prompts" in warning for warning in run.record["warnings"])
    assert all(torch.equal(w, run.updates[0].weights[n]) for n, w in run.after_level[-1].items())


def test_self_replay_adds_the_best_answers_in_equal_shares(small_run, rewarding, generated):
    def last_character(gold, output):
        return ord(output[-1]) % 100 / 100

    bench = replace(rewarding, scoring=last_character)
    run = small_run("self-replay:share=0.6,temperature=1", bench=bench, epochs=1)
    asked = [[rollout.example for rollout in call] for call in generated]
    assert asked == [list(rewarding.levels[level].train) for level in (0, 0, 1)]
    for level, calls, count in ((0, [], 0), (1, generated[:1], 4), (2, generated[1:], 2)):
        replayed = [e for e in trained_on(run, level) if isinstance(e, Rollout)]
        assert len(replayed) == count * len(calls) == len(trained_on(run, level)) - 7
        for call in calls:
            best = sorted(rollout.reward for rollout in call)[-count:]
            assert sorted(r.reward for r in replayed if r in call) == best


def test_prompt_replay_asks_the_rested_prompts_nearest_one_half(small_run, rewarding):
    run = small_run("grpo", "prompt-replay:cooldown=1", bench=rewarding, epochs=2)
    levels = {e: index for index, level in enumerate(rewarding.levels) for e in level.train}
    last, replays = {}, 0
    assert [len(update.examples) for update in run.updates] == [8 * 4, 8 * 3] * 6
    for now, update in enumerate(run.updates):
        groups = [update.examples[i : i + 8] for i in range(0, len(update.examples), 8)]
        ready = {
            example: abs(rate - 0.5)
            for example, (rate, then) in last.items()
            if levels[example] < update.level and 0.24 <= rate <= 0.7 and now - then > 1
        }
        earlier = [g[0].example for g in groups if levels[g[0].example] != update.level]
        assert sorted(map(ready.get, earlier)) == sorted(ready.values())[: len(groups) // 2]
        last |= {g[0].example: (fmean(r.reward for r in g), now) for g in groups}
        replays += len(earlier)
    assert replays > 4
    assert run.record["metrics"]["Forget"] is not None


def test_sdft_distils_a_moving_average_that_reads_the_solution(small_run, formula):
    updates = small_run("sdft:rate=0.3,hint={solution}|{problem}", epochs=1).updates

    def loss(teacher, rollouts, weights):
        hinted = [replace(r, problem=f"{r.example.solution}|{r.problem}") for r in rollouts]
        log_q = torch.cat([formula.distributions(teacher, r)[0] for r in hinted])
        log_p = torch.cat([formula.distributions(weights, r)[0] for r in rollouts])
        return (log_q.exp() * (log_q - log_p)).sum(-1).mean()

    teacher = updates[0].weights
    for update in updates:
        teacher = {name: 0.7 * t + 0.3 * update.weights[name] for name, t in teacher.items()}
        assert all(isinstance(example, Rollout) for example in update.examples)
        formula.assert_gradient(update, partial(loss, teacher, update.examples))
