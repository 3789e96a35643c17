"""Schedules: the odds of each level against their formulas, and a fair place in the table."""

import math
from collections import Counter

import numpy as np
import pytest

from clbench.plugins.drawing import Drawing


@pytest.fixture
def odds(monkeypatch):
    """Each update's probability of each level."""
    seen, draw = [], Drawing.draw

    def recording(self, odds, *arguments):
        seen.append(np.array(odds) / sum(odds))
        return draw(self, odds, *arguments)

    monkeypatch.setattr(Drawing, "draw", recording)
    return seen


def cosine(t, total):
    i, a = np.arange(3), (1 + math.cos(math.pi * t / total)) / 2
    return (a * (3 - i) + (1 - a) * (i + 1)) / 6


def gaussian(t, total, floor=1 / 6):
    q = np.exp(-((np.arange(3) - (t / total) ** 0.5 * 2) ** 2) / (2 * 0.5**2))
    return floor + (1 - 3 * floor) * q / q.sum()


@pytest.mark.parametrize(
    ("options", "formula"),
    [
        ("", cosine),
        (":schedule=gaussian", gaussian),
        (":schedule=gaussian,floor=0", lambda t, total: gaussian(t, total, 0)),
    ],
)
def test_mix_follows_its_formula_over_the_whole_run(small_run, odds, options, formula):
    run = small_run("mix" + options, epochs=2)
    assert [len(update.examples) for update in run.updates] == [4, 3] * 6
    np.testing.assert_allclose(odds, [formula(t, 12) for t in range(12)])


def test_levels_are_drawn_by_their_odds_and_examples_in_turn(make_learner, make_model, curriculum):
    levels = curriculum.train_stream
    drawn = Drawing().draw([6, 3, 1], 4000, levels, make_learner(make_model()))
    shares = [sum(level == index for level, _ in drawn) / 4000 for index in range(3)]
    assert shares == pytest.approx([0.6, 0.3, 0.1], abs=0.03)
    for index, level in enumerate(levels):
        counts = Counter(example for chosen, example in drawn if chosen == index)
        assert counts.keys() == set(level.dataset)
        assert max(counts.values()) - min(counts.values()) <= 1


def test_bandit_follows_the_mean_absolute_advantage(small_run, rewarding, odds):
    run = small_run("grpo", "bandit:temperature=0.3", bench=rewarding, epochs=2)
    levels = {e: index for index, level in enumerate(rewarding.levels) for e in level.train}
    values = np.zeros(3)
    for update, found in zip(run.updates, odds, strict=True):
        np.testing.assert_allclose(found, np.exp(values / 0.3) / np.exp(values / 0.3).sum())
        rewards = np.reshape([rollout.reward for rollout in update.examples], (-1, 8)).T
        sizes = abs((rewards - rewards.mean(0)) / (rewards.std(0, ddof=1) + 1e-4)).mean(0)
        drawn = np.array([levels[rollout.example] for rollout in update.examples[::8]])
        for level in set(drawn):
            values[level] = 0.5 * values[level] + 0.5 * sizes[drawn == level].mean()
    assert len(set(values)) == 3


def test_a_schedule_shares_the_plain_table_with_no_ap_or_forget(small_run, cli):
    plain, mixed = (small_run(name, spy=False, epochs=1) for name in ("vanilla", "mix"))
    assert [mixed.record["metrics"][name] for name in ("AP", "Forget")] == [None, None]
    assert plain.record["metrics"]["AP"] is not None
    table = cli("table", plain.folder, mixed.folder)
    assert table.code == 0
    assert "vanilla" in table.out
    assert "mix" in table.out
