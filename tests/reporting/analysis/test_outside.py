"""Rows of checkpoints that were trained elsewhere."""

import pytest

from clbench.reporting.frames import load


@pytest.fixture
def write_outside(write_run):
    def write(label="trl", seed=0, folder=None, **more):
        folder = folder or f"{label}-{seed}"
        return write_run(folder, label=label, seed=seed, checkpoints=[folder] * 3, **more)

    return write


def rows(lines):
    return sorted((line["method"], line["seeds"]) for line in lines if line["seeds"])


def test_they_stand_in_our_table_with_a_mark_and_no_cost(cli, as_json, study, write_outside):
    before = as_json("table", study)
    for seed in range(4):
        write_outside(seed=seed, forgetting=0.8)
    lines = as_json("table", study)
    (theirs,) = [line for line in lines if line["outside"]]
    assert (theirs["method"], theirs["seeds"], theirs["rank"]) == ("trl", 4, 3)
    assert theirs["group"] == before[0]["group"]
    assert {theirs[key] for key in ("seconds", "time_vs_vanilla", "tokens", "stored_bytes")} == {
        None
    }
    times = [[(x["method"], x["time_vs_vanilla"]) for x in each] for each in (before, lines)]
    assert set(times[0]) < set(times[1])
    for layout in ("leaderboard", "paper"):
        out = cli("table", study, "--layout", layout, "--format", "markdown").out
        assert "trl §" in out
        assert "§ Trained elsewhere: its budget and cost are not known" in out
    assert {line["baseline"] for line in as_json("compare", study)} == {"vanilla"}


def test_alone_they_have_no_budget_and_no_cost_figure(cli, write_outside):
    write_outside()
    out = cli("table", "runs").out
    assert "120 test items in 3 levels." in out
    assert "Stored" not in out
    assert "no cost is known" in cli("plot", "runs", "--kind", "cost").err
    assert "unknown method 'vanilla'" in cli("compare", "runs").err


@pytest.mark.parametrize(
    ("change", "key"),
    [
        ({"provenance": {"model_fingerprint": "other"}}, "model_fingerprint"),
        ({"provenance": {"eval_precision": "bf16"}}, "eval_precision"),
        ({"max_new_tokens": 9}, "max_new_tokens"),
        ({"system": "Be brief."}, "system"),
    ],
)
def test_another_model_or_evaluation_keeps_them_apart(
    cli, as_json, write_run, write_outside, change, key
):
    ours, theirs = write_run(), write_outside(**change)
    assert len({line["group"] for line in as_json("table", "runs")}) == 2
    for sides in ((ours, theirs), (theirs, ours)):
        said = cli("compare", *sides).err
        assert f"{key} is " in said
        assert "epochs" not in said


def test_they_stand_beside_each_budget_but_count_once(as_json, write_run, write_outside):
    write_run(under="runs/short")
    write_run("ewc", epochs=3)
    write_outside(under="runs/trl")
    write_outside("verl")
    assert [name for name, _ in rows(as_json("table", "runs"))] == [
        *("ewc", "trl", "trl", "vanilla", "verl", "verl")
    ]
    assert sorted(load("runs")["method"]) == ["ewc", "trl", "vanilla", "verl"]
    assert len(as_json("compare", "trl", "vanilla", "--runs", "runs")) == 1
    assert len(as_json("compare", "trl", "verl", "--runs", "runs")) == 1
    assert len(as_json("compare", "runs/trl", "runs/short")) == 1
    assert len(as_json("compare", "runs/short", "runs/trl")) == 1


def test_two_sets_under_one_label_and_seed_are_not_pooled(cli, as_json, write_outside):
    flags = {"a": [[0, 1]] * 3, "b": [[0, 1]] * 3}
    write_outside(folder="one", flags=flags)
    second = write_outside(folder="two", flags=flags)
    assert rows(as_json("table", "runs")) == [("trl", 1)]
    assert f"{second / 'result.json'} is left out" in cli("table", "runs").out
    assert "other checkpoints" in cli("submit", "runs").err


def test_one_set_is_one_seed_wherever_it_is_kept(cli, as_json, write_outside):
    for seed, (folder, content) in enumerate([("here", "x"), ("copied", "x"), ("here", "y")]):
        write_outside(
            seed=seed, folder=folder, provenance={"checkpoint_fingerprints": [content] * 3}
        )
    assert [run["seed"] for run in as_json("table", "runs")[0]["runs"]] == [0, 2]
    assert "is not a new seed" in cli("table", "runs").out
    assert "scores the checkpoints of" in cli("submit", "runs").err


def test_a_label_does_not_make_them_our_vanilla(as_json, write_run, write_outside):
    write_run(forgetting=3)
    write_run("ewc")
    write_outside("vanilla", forgetting=0)
    write_outside("untrained")
    assert {(line["method"], line["baseline"]) for line in as_json("compare", "runs")} == {
        ("ewc", "vanilla"),
        ("vanilla (trained elsewhere)", "vanilla"),
        ("untrained (trained elsewhere)", "vanilla"),
    }


def test_a_board_takes_its_budget_from_its_first_run_trained_here(cli, write_run, write_outside):
    for run in (write_outside(), write_run(), write_outside("verl")):
        assert cli("submit", run).code == 0
        assert cli("verify", "leaderboards").code == 0
    assert "epochs is 2, not 1" in cli("submit", write_run("ewc", epochs=2)).err
    assert "max_new_tokens is 9" in cli("submit", write_outside("x", max_new_tokens=9)).err
