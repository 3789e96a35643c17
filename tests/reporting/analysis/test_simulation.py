"""Error rates on simulated studies whose truth is known. `-s` prints the measured rates."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from scipy.special import ndtr

from clbench.core.metrics import compute_metrics
from clbench.reporting.analysis.runs import Run
from clbench.reporting.analysis.scores import metric_scores
from clbench.reporting.analysis.statistics import ALPHA, difference, estimate


class World(NamedTuple):
    """An answer is right when skill plus normal effects is above 0. These are their spreads."""

    sizes: tuple[int, ...]
    seed: float
    """Of each: a seed's effect on all methods, on one method, and on one method's forgetting."""
    item: float
    """Of each: an item's effect on one method, and on its forgetting. Its ease has spread 1."""
    hardness: float = 0


WORLDS = {
    "both": World((60, 100, 140), seed=0.1, item=0.5),
    "mostly-seeds": World((200, 200, 200), seed=0.25, item=0.1),
    "mostly-items": World((100, 100, 100), seed=0.02, item=1.0),
    "low-accuracy": World((100, 100, 100), seed=0.1, item=0.5, hardness=2.7),
    "few-items": World((20, 20, 20), seed=0.1, item=0.5),
}
# [stage, level]: untrained, then after each level
SKILL = np.array([[0, 0, 0], [0.9, 0, 0], [0.4, 0.9, 0], [0, 0.4, 0.9]])
FORGETTING = np.tril(np.ones((4, 3)), -2)


def truth(world, gain):
    """`gain` is added to the skill on levels that are being forgotten."""
    spread = np.sqrt(2 + (2 + FORGETTING) * world.seed**2 + (1 + FORGETTING) * world.item**2)
    untrained, *accuracy = ndtr((SKILL - world.hardness + gain * FORGETTING) / spread).tolist()
    return compute_metrics(accuracy, untrained, world.sizes)


def study(world, seeds, gains, rng):
    """The runs of one method for each gain, on fresh items and seeds that they share."""
    ease = [rng.normal(-world.hardness, 1, size) for size in world.sizes]
    luck = rng.normal(0, world.seed, (seeds, 1, 1))
    for gain in gains:
        own, forgets = rng.normal(0, world.seed, (2, seeds, 1, 1))
        levels = []
        for level, size in enumerate(world.sizes):
            suits, fades = rng.normal(0, world.item, (2, size))
            skill = SKILL[:, [level]] + FORGETTING[:, [level]] * (gain + forgets + fades)
            levels.append(skill + ease[level] + suits + luck + own > rng.normal(size=skill.shape))
        yield [as_run(seed, [flags[seed] for flags in levels], world) for seed in range(seeds)]


def as_run(seed, levels, world):
    untrained, *accuracy = np.array([flags.mean(axis=1) for flags in levels]).T.tolist()
    metrics = compute_metrics(accuracy, untrained, world.sizes)
    return Run(
        Path(),
        {},
        {"config": {"seed": seed}, "metrics": metrics},
        dict(zip("abc", levels, strict=True)),
    )


def gain_for(world, metric, wanted):
    """One method gains what the other loses, so that the noise stays about the same."""
    gains = np.linspace(0, 3, 301)
    effects = [abs(truth(world, gain)[metric] - truth(world, -gain)[metric]) for gain in gains]
    assert effects[-1] > wanted
    return np.interp(wanted, effects, gains)


def rates(world, seeds, metric, trials):
    rng = np.random.default_rng([seeds, *world.sizes])
    true = truth(world, 0)[metric]
    covered, equal = [], []
    for _ in range(trials):
        first, second = (metric_scores(runs, metric) for runs in study(world, seeds, (0, 0), rng))
        covered += [abs(e.value - true) <= e.margin for e in map(estimate, (first, second))]
        equal.append(difference(first, second))
    found = {"coverage": np.mean(covered), "false": np.mean([e.p_value < ALPHA for e in equal])}
    if seeds > 2 and metric != "AP":  # Forgetting less does not move AP.
        gain = gain_for(world, metric, 4 * np.std([e.value for e in equal]))
        studies = (study(world, seeds, (gain, -gain), rng) for _ in range(trials))
        unequal = [difference(*(metric_scores(runs, metric) for runs in s)) for s in studies]
        found["power"] = np.mean([e.p_value < ALPHA for e in unequal])
    return found


def check(world, seeds, metric, trials):
    found = rates(WORLDS[world], seeds, metric, trials)
    print(f"\n{world} {seeds} {metric}", *(f"{name} {rate:.3f}" for name, rate in found.items()))
    assert found["coverage"] >= 0.92
    assert found["false"] <= 0.07
    if "power" in found:
        assert found["power"] >= {4: 0.70, 8: 0.85}[seeds]


@pytest.mark.parametrize(("seeds", "metric"), [(4, "Forget"), (8, "ACC")])
def test_error_rates(seeds, metric):
    check("both", seeds, metric, trials=400)


@pytest.mark.slow
@pytest.mark.parametrize("metric", ["ACC", "AP", "Forget"])
@pytest.mark.parametrize("seeds", [2, 4, 8])
@pytest.mark.parametrize("world", WORLDS)
def test_error_rates_in_every_world(world, seeds, metric):
    check(world, seeds, metric, trials=2000)


@pytest.mark.slow
@pytest.mark.parametrize("world", WORLDS)
def test_equal_methods_on_different_seeds(world):
    rng = np.random.default_rng(0)
    p_values = []
    for _ in range(2000):
        first, second = study(WORLDS[world], 12, (0, 0), rng)
        sides = metric_scores(first[:4], "ACC"), metric_scores(second[4:], "ACC")
        p_values.append(difference(*sides).p_value)
    rate = np.mean(np.array(p_values) < ALPHA)
    print(f"\n{world} 4 against 8 other seeds: false {rate:.3f}")
    assert rate <= 0.07
