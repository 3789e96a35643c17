"""Scores, ranks and costs, from synthetic entries."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from clbench.suites import score
from clbench.suites.standings import load_standings


@pytest.fixture
def table(cli, toy_suite):
    def rows(*arguments):
        done = cli("table", "--suite", "toy.toml", *arguments, "--format", "json")
        assert done.code == 0, done.err
        return {row["method"]: row for row in json.loads(done.out)}

    return rows


def test_the_score_is_the_mean_share_of_the_gap_unclipped(references, make_entry, table):
    make_entry("half", 0.5, 0.5)
    make_entry("mixed", 0.92, 0.1)
    make_entry("bad", 0.08, 0.3)
    rows = table()
    assert list(rows) == ["half", "mixed", "vanilla", "bad", "joint", "untrained"]
    assert [row["rank"] for row in rows.values()] == [1, 2, 3, 4, None, None]
    expected = [0.5, (1.2 - 0.5) / 2, 0, -0.1, 1, (-0.1 / 0.6 - 0.5) / 2]
    assert [row["score"] for row in rows.values()] == pytest.approx(expected)
    assert [rows[name]["mean_rank"] for name in list(rows)[:4]] == [1.5, 2.5, 2.75, 3.25]
    assert rows["half"]["score_low"] < 0.5 < rows["half"]["score_high"]
    assert rows == table()


def test_a_diverged_run_has_every_item_wrong(references, make_entry, table):
    make_entry("wild", [0.8, 0.8, None, 0.8], 0.7)
    row = table()["wild"]
    assert (row["rank"], row["diverged"]) == (1, 1)
    assert row["score"] == pytest.approx((0.4 / 0.6 + 1) / 2)


@pytest.mark.parametrize("joint", [0.3, 0.2])
def test_a_workload_without_a_gap_is_left_out(make_entry, table, cli, joint):
    for name, *accuracies in [("vanilla", 0.2, 0.3), ("joint", 0.8, joint), ("mine", 0.5, 0.1)]:
        make_entry(name, *accuracies)
    row = table()["mine"]
    assert (row["score"], row["score:words"]) == (pytest.approx(0.5), None)
    assert "words is left out of the score" in cli("table", "--suite", "toy.toml").out


def test_without_any_gap_nothing_is_ranked(make_entry, table):
    for name, *accuracies in [("vanilla", 0.2, 0.3), ("joint", 0.2, 0.1), ("mine", 0.5, 0.5)]:
        make_entry(name, *accuracies)
    row = table()["mine"]
    assert (row["rank"], row["score"], row["mean_rank"]) == (None, None, 1)


def test_a_gap_that_may_be_zero_gives_no_interval(make_entry, table, cli):
    make_entry("vanilla", 0.2, [0.1, 0.5, 0.2, 0.4])
    make_entry("joint", 0.8, [0.5, 0.2, 0.4, 0.3])
    make_entry("mine", 0.5, 0.4)
    row = table()["mine"]
    assert (row["score"], row["score_low"]) == (pytest.approx((0.5 + 2) / 2), None)
    assert "the gap on words may be 0" in cli("table", "--suite", "toy.toml").out


def test_costs_are_against_vanilla_on_the_same_hardware(references, make_entry, table):
    make_entry("keeps", 0.5, 0.5, kept=16, seconds=25.0)
    make_entry("away", 0.4, 0.4, seconds=8.0, machine="b")
    rows = table()
    costs = ("time_vs_vanilla", "tokens_vs_vanilla", "stored_bytes", "kept_share")
    assert [rows["keeps"][name] for name in costs] == pytest.approx([2.5, 1.16, 1600, 0.1])
    assert rows["away"]["time_vs_vanilla"] is None
    again = table(make_entry("vanilla", 0.2, 0.3, under="mine", seconds=4.0, machine="b"))
    assert list(again) == list(rows)
    assert again["away"]["time_vs_vanilla"] == 2


def test_methods_that_keep_examples_are_ranked_apart(references, make_entry, table):
    make_entry("keeps", 0.6, 0.6, kept=16)
    make_entry("keeps-none", 0.5, 0.5)
    for keeping, name in [("none", "keeps-none"), ("examples", "keeps")]:
        rows = table("--keeping", keeping)
        assert [n for n, row in rows.items() if row["rank"]] == [name, "vanilla"]
        assert rows[name]["keeps_examples"] == (keeping == "examples")


def test_a_given_entry_is_compared_with_each_other(references, make_entry, table, toy_suite):
    make_entry("good", 0.8, 0.7)
    make_entry("alike", 0.5, 0.5)
    make_entry("mine", 0.5, 0.5, under="out/entries", fixed={"a": 2})
    against = table("out")["mine:a=2"]["against"]
    assert [(each["method"], each["verdict"]) for each in against] == [
        ("good", "worse"),
        ("alike", "cannot tell"),
        ("vanilla", "better"),
    ]
    assert against[0]["difference"] == pytest.approx(-0.5)
    group = load_standings(toy_suite, [Path("out")]).group("sums")
    assert {row.name for row in group.rows} == {"vanilla", "joint", "good", "alike", "mine:a=2"}


def test_another_entry_of_a_name_never_replaces_the_first(references, make_entry, table):
    make_entry("mine", 0.5, 0.5)
    make_entry("vanilla", 0.0, 0.0, under="out")
    rows = table("out")
    assert rows["mine"]["score"] == pytest.approx(0.5)
    assert rows["vanilla (2)"]["score"] < 0


@pytest.mark.parametrize("form", ["rich", "markdown", "latex", "csv"])
def test_every_format_has_the_rows_and_the_reasons(references, make_entry, cli, form):
    make_entry("fine", 0.5, 0.5, kept=3)
    (make_entry("cut", 0.6, 0.6) / "sums" / "seed1.json.xz").unlink()
    done = cli("table", "--suite", "toy.toml", "entries/toy/fine", "--format", form)
    assert all(word in done.out for word in ("fine", "cut", "it has seeds"))


def test_missing_references_are_named(make_entry, cli):
    assert "has no entries yet" in cli("table", "--suite", "toy.toml").err
    make_entry("vanilla", 0.2, 0.3)
    shutil.rmtree(make_entry("joint", 0.8, 0.7) / "words")
    done = cli("table", "--suite", "toy.toml")
    assert done.code == 2
    assert "no sound entry of joint" in done.err
    assert "seeds: on words" in done.err


def test_standings_need_no_torch(references):
    command = [sys.executable, "-X", "importtime", "-m", "clbench", "table", "--suite", "toy.toml"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "torch" not in {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


@pytest.mark.parametrize(("seed_spread", "item_spread"), [(0.05, 0.0), (0.0, 0.15), (0.02, 0.1)])
def test_the_interval_covers_the_true_score(monkeypatch, seed_spread, item_spread):
    """Each item has its own chance under each method, and each run its own luck."""
    monkeypatch.setattr(score, "DRAWS", 400)
    random, covered, repeats = np.random.default_rng(0), 0, 200

    def results(mean):
        items = random.uniform(-item_spread, item_spread, (2, 1, 40)) * 1.7
        luck = random.normal(0, seed_spread, (5, 1))
        return list((random.random((2, 5, 40)) < mean + items + luck).astype(float))

    for repeat in range(repeats):
        shares = []
        for workload, mean in enumerate((0.4, 0.6)):
            vanilla, method, joint = map(results, (0.3, mean, 0.7))
            shares.append(score.Gap(f"{repeat} {workload}", vanilla, joint).share(method, vanilla))
        low, high = score.mean_share(shares).interval or (-np.inf, np.inf)
        covered += low <= 0.5 <= high
    assert 0.92 <= covered / repeats < 1


def test_two_entries_are_compared_on_each_workload(references, make_entry, cli):
    make_entry("replay", 0.5, 0.4)
    mine = make_entry("mine", 0.8, 0.4, under="out")
    arguments = "mine", "replay", "--suite", "toy.toml", "--runs", mine, "--format", "json"
    lines = json.loads(cli("compare", *arguments).out)
    found = [(line["bench"], round(line["difference"], 6), line["verdict"]) for line in lines]
    assert found == [("sums", 0.3, "better"), ("words", 0, "cannot tell")]


def test_a_comparison_has_notes_on_its_own_entries_alone(references, make_entry, cli):
    make_entry("replay", 0.5, 0.4)
    make_entry("wild", [0.5, 0.5, 0.5, None], 0.4)
    assert "wild" not in cli("compare", "replay", "vanilla", "--suite", "toy.toml").out
    assert "wild diverged" in cli("compare", "vanilla", "--suite", "toy.toml").out
