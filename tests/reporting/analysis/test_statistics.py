from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from clbench.reporting.analysis.runs import load_run
from clbench.reporting.analysis.scores import metric_scores
from clbench.reporting.analysis.statistics import (
    Estimate,
    Noise,
    Scores,
    difference,
    estimate,
    holm,
)


def scores(table, seeds=None):
    table = np.asarray(table, float)
    seeds = range(len(table)) if seeds is None else seeds
    return Scores(tuple(seeds), table.mean(axis=1), [table], [1.0])


def test_variance_is_that_of_a_two_way_analysis_of_variance():
    rng = np.random.default_rng(0)
    table = rng.normal(size=(5, 1)) + rng.normal(size=(1, 30)) + rng.normal(size=(5, 30))
    seeds = 30 * ((table.mean(1) - table.mean()) ** 2).sum()
    items = 5 * ((table.mean(0) - table.mean()) ** 2).sum()
    residual = ((table - table.mean()) ** 2).sum() - seeds - items
    expected = (seeds / 4 + items / 29 - residual / (4 * 29)) / 150
    assert estimate(scores(table)).standard_error ** 2 == pytest.approx(expected)


def test_with_seed_noise_alone_it_is_the_paired_t_test():
    a, b = np.array([0.61, 0.72, 0.66, 0.80]), np.array([0.55, 0.70, 0.57, 0.71])
    found = difference(*(scores(np.tile(x[:, None], 5000)) for x in (a, b)))
    peer = stats.ttest_rel(a, b)
    assert found.p_value == pytest.approx(peer.pvalue)
    assert found.value + found.margin == pytest.approx(peer.confidence_interval().high)


def test_with_item_noise_alone_it_is_the_t_test_over_items():
    a, b = np.random.default_rng(1).random((2, 200)) < [[0.7], [0.6]]
    found = difference(scores([a] * 4), scores([b] * 4))
    assert found.p_value == pytest.approx(stats.ttest_rel(a * 1.0, b * 1.0).pvalue)


def test_other_seeds_are_not_paired():
    a, b = np.array([0.6, 0.7, 0.8]), np.array([0.5, 0.6, 0.7])
    first, second = (scores(np.tile(x[:, None], 5000)) for x in (a, b))
    found = difference(first, replace(second, seeds=(7, 8, 9)))
    assert found.margin == pytest.approx(stats.t.ppf(0.975, 2) * np.sqrt(2 * 0.01 / 3))


def test_no_item_right_gives_the_exact_binomial_bound():
    bound = stats.binomtest(0, 40).proportion_ci().high
    assert estimate(scores(np.zeros((4, 40)))).margin == pytest.approx(bound)


def test_identical_methods_have_a_p_value_of_one():
    same = scores(np.random.default_rng(2).random((4, 50)) < 0.5)
    assert difference(same, same).p_value == 1


def test_one_seed_gives_no_interval_and_no_test():
    found = estimate(scores([[0, 1, 1, 1]]))
    assert (found.value, found.margin, found.p_value) == (0.75, None, None)


def test_holm_steps_down_and_passes_over_missing_tests():
    assert holm([0.04, None, 0.01, 0.03, 0.9]) == pytest.approx([0.09, None, 0.04, 0.09, 0.9])


def test_seeds_needed_follow_the_power_of_a_t_test():
    found = Estimate(0.01, (Noise(0.02**2 / 4, 3),), Noise(0, np.inf), items=1e6)
    exact = next(
        n for n in range(2, 99) if stats.nct.sf(stats.t.ppf(0.975, n - 1), n - 1, n**0.5 / 2) >= 0.8
    )
    assert abs(found.seeds_needed() - exact) <= 1
    assert replace(found, item_noise=Noise(0.01**2, 99)).seeds_needed() is None


def test_forget_has_the_variance_of_a_jackknife_over_items(write_run):
    sizes = {"a": 300, "b": 500}
    run = load_run(write_run(sizes=sizes, forgetting=3))
    final = [run.correct[name][-1] for name in sizes]
    learned = [run.correct["a"][1], run.correct["b"][2]]
    expected = 0
    for level, size in enumerate(sizes.values()):
        fp, ap = (
            (both[level].sum() - both[level]) / (size - 1) + both[1 - level].mean()
            for both in (final, learned)
        )
        expected += (size - 1) * np.var(1 - fp / ap)
    found = estimate(metric_scores([run], "Forget"))
    assert found.item_noise.variance == pytest.approx(expected, rel=0.01)
