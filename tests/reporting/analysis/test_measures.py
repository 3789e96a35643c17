"""Every metric and probe against its formula, on scores that are fractions."""

import numpy as np
import pytest
from scipy import stats

from clbench.core.record import pack_bits
from clbench.reporting.analysis.items import ProbeKey
from clbench.reporting.analysis.runs import load_run
from clbench.reporting.analysis.scores import metric_scores, probe_scores
from clbench.reporting.analysis.statistics import difference, estimate

SIZES = {"b": 60, "a": 80, "c": 100}
CUT_OFF = {"a": range(0, 80, 3), "c": [4, 5]}
SKILL = np.array([[0.2, 0.3, 0.2], [0.8, 0.4, 0.1], [0.6, 0.7, 0.4], [0.4, 0.5, 0.7]])


def fractions(seed):
    rng = np.random.default_rng(seed)
    return {
        name: rng.beta(4 * SKILL[:, [level]], 4 - 4 * SKILL[:, [level]], (4, size))
        for level, (name, size) in enumerate(SIZES.items())
    }


def by_definition(levels):
    """Each level is (stages and then a row of cut-off flags, items)."""
    u, *a = np.array([level[:-1].mean(axis=1) for level in levels]).T
    a, (first, *_, last, cut) = np.array(a), np.concatenate(levels, axis=1)
    counts = [level.shape[1] for level in levels]
    weights = np.repeat(np.divide(list(SIZES.values()), counts), counts)  # A level keeps its share.
    return {
        "FP": a[-1].mean(),
        "AP": a.diagonal().mean(),
        "Forget": 1 - a[-1].sum() / a.trace(),
        "ACC": np.average(last, weights=weights),
        "BWT": (a[-1] - a.diagonal())[:-1].mean(),
        "FWT": (a.diagonal(1) - u[1:]).mean(),
        "Drop": (a.max(axis=0) - a[-1]).mean(),
        "Lost": np.average((first - last).clip(0), weights=weights),
        "Gained": np.average((last - first).clip(0), weights=weights),
        "Lost_unanswered": np.average((first - last).clip(0) * cut, weights=weights),
    }


def with_flags(scores):
    return [
        np.vstack([level, np.isin(range(level.shape[1]), CUT_OFF.get(name, ()))])
        for name, level in scores.items()
    ]


def test_the_table_gives_every_metric_as_it_is_defined(as_json, write_run):
    for seed in range(3):
        write_run(seed=seed, flags=fractions(seed), cut_off=CUT_OFF)
    expected = [by_definition(with_flags(fractions(seed))) for seed in range(3)]
    line, _ = as_json("table", "runs", "--metric", "all")
    for metric in expected[0]:
        assert line[metric] == pytest.approx(np.mean([each[metric] for each in expected]))
        assert line[f"{metric}_low"] < line[metric] < line[f"{metric}_high"]
    assert line["BWT_high"] < 0


def test_each_metric_has_the_variance_of_a_jackknife_over_items(write_run):
    run = load_run(write_run(flags=fractions(0), cut_off=CUT_OFF))
    levels = with_flags(fractions(0))
    expected = dict.fromkeys(by_definition(levels), 0)
    for index, size in enumerate(SIZES.values()):
        without = [
            by_definition(
                [*levels[:index], np.delete(levels[index], item, 1), *levels[index + 1 :]]
            )
            for item in range(size)
        ]
        for metric in expected:
            expected[metric] += (size - 1) * np.var([each[metric] for each in without])
    for metric, variance in expected.items():
        found = estimate(metric_scores([run], metric))
        assert found.item_noise.variance == pytest.approx(variance, rel=0.01), metric


@pytest.mark.parametrize("exponential", [False, True])
def test_a_weighted_probe_has_the_variance_of_a_jackknife(write_run, exponential):
    rng = np.random.default_rng(0)
    losses, weights = (
        rng.gamma(4, 0.4, (4, 400)) + np.arange(4)[:, None] / 4,
        rng.integers(1, 90, 400),
    )
    probe = {"items": losses, "weights": weights.tolist(), "exponential": exponential}
    found = estimate(probe_scores([load_run(write_run(probes={"p": probe}))], ProbeKey("p", "f")))

    def change(kept):
        means = np.average(losses[:, kept], axis=1, weights=weights[kept])
        first, *_, last = np.exp(means) if exponential else means
        return last - first

    assert found.value == pytest.approx(change(np.arange(400)))
    jackknife = 399 * np.var([change(np.arange(400) != item) for item in range(400)])
    assert found.item_noise.variance == pytest.approx(jackknife, rel=0.02)


def test_a_small_divergence_is_tested_on_its_own_scale(write_run):
    """The bound for unseen items, 3.7 / n, is for scores from 0 to 1, and would hide this."""
    first, second = np.random.default_rng(0).gamma(2, [[1e-4], [0.7e-4]], (2, 50))
    sides = [
        [
            load_run(write_run(seed=seed, probes={"kl": {"items": np.outer(range(4), last) / 3}}))
            for seed in range(3)
        ]
        for last in (first, second)
    ]
    found = difference(*(probe_scores(runs, ProbeKey("kl", "f")) for runs in sides))
    assert found.p_value == pytest.approx(stats.ttest_rel(first, second).pvalue, rel=1e-6)


def test_a_probes_items_are_lost_gained_or_cut_off(as_json, write_run):
    items = [[1, 1, 1, 0, 0], [0] * 5, [0] * 5, [0, 0, 1, 1, 0]]
    cut = pack_bits([True, False, False, False, True])
    write_run(probes={"mmlu": {"items": items, "higher": True, "unanswered": cut}})
    line, _ = as_json("table", "runs", "--metric", "all")
    names = ("mmlu_change", "mmlu:Lost", "mmlu:Gained", "mmlu:Lost_unanswered")
    assert [line[name] for name in names] == pytest.approx([-0.2, 0.4, 0.2, 0.2])


def test_an_older_record_has_drop_but_cannot_say_what_was_cut_off(cli, as_json, write_run, edit):
    def make_old(record):
        record["format"] = 1
        del record["unanswered"], record["metrics"]["Drop"], record["probes"]

    edit(write_run(flags=fractions(0), cut_off=CUT_OFF), make_old)
    line, _ = as_json("table", "runs", "--metric", "all")
    assert line["Drop"] == pytest.approx(by_definition(with_flags(fractions(0)))["Drop"])
    assert line["Lost_unanswered"] is None
    assert (
        "was not recorded for: vanilla" in cli("table", "runs", "--metric", "lost_unanswered").out
    )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda r: r["items"]["trained"][0][0].__setitem__(0, 1.5), "scores from 0 to 1"),
        (lambda r: r["items"]["trained"][0][0].__setitem__(0, 0.0), "accuracy[0][0]"),
        (lambda r: r["probes"]["p"]["values"].__setitem__(3, 0.5), "probes.p.values"),
        (lambda r: r["probes"]["p"]["items"][1].pop(), "the same items"),
        (lambda r: r["probes"]["p"].update(unanswered="/w=="), "do not hold 3 items"),
        (lambda r: r["metrics"].update(Lost=0.9), "metrics.Lost is 0.9"),
        (lambda r: r["unanswered"].__setitem__(1, pack_bits([False] * 80)), "unanswered does not"),
        (lambda r: r.update(trained_ahead=True), "metrics.AP"),
    ],
)
def test_figures_must_follow_from_the_items(cli, write_run, edit, change, cause):
    probes = {"p": {"items": np.ones((4, 3))}}
    edit(write_run(flags=fractions(0), cut_off=CUT_OFF, probes=probes), change)
    result = cli("table", "runs")
    assert result.code == 2
    assert cause in result.err


def test_an_unknown_metric_is_refused_with_the_known_ones(cli, write_run):
    write_run(probes={"perplexity": {"items": np.ones((4, 3))}})
    for command in ("table", "compare"):
        result = cli(command, "runs", "--metric", "perplexty")
        assert result.code == 2
        assert "Did you mean 'perplexity'" in result.err
