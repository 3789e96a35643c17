"""Rows that users name, when they run or afterwards."""

import csv
import html
import io
from pathlib import Path

import pytest
from markdown_it import MarkdownIt


def rows(lines):
    return {line["method"]: line["seeds"] for line in lines if line["seeds"]}


def test_a_label_names_a_row_that_is_still_vanilla(as_json, write_run):
    for seed in range(2):
        write_run(seed=seed, label="Plain SFT")
        write_run("ewc", {"gamma": 5.0}, seed=seed, label="Ours", seconds=20.0)
    assert rows(as_json("table", "runs")) == {"Plain SFT": 2, "Ours": 2}
    assert {line["time_vs_vanilla"] for line in as_json("table", "runs")} == {1, 2, None}
    for name in ("Ours", "ewc:gamma=5"):
        assert rows(as_json("table", "runs", "--method", name)) == {"Ours": 2}
    (line,) = as_json("compare", "runs")
    assert (line["method"], line["baseline"]) == ("Ours", "Plain SFT")


def test_different_methods_under_one_label_are_kept_apart(cli, as_json, write_run):
    write_run("ewc", {"gamma": 1.0}, label="A")
    write_run("ewc", {"gamma": 2.0}, label="A", seed=1)
    write_run("replay", label="B")
    write_run("agem", label="B", seed=1)
    write_run("si", label="lwf")
    write_run("lwf", seed=1)
    names = ["A (gamma=1)", "A (gamma=2)", "B (replay)", "B (agem)", "lwf (si)", "lwf"]
    assert rows(as_json("table", "runs")) == dict.fromkeys(names, 1)
    out = cli("table", "runs", "--layout", "paper").out
    assert all(f"+ {name}" in out for name in names)
    assert "The label A is on runs that differ" in out


def test_renaming_joins_seeds_of_one_method_and_counts_each_once(as_json, write_run):
    write_run(label="base")
    write_run(seed=0)
    write_run(seed=1)
    assert rows(as_json("table", "runs")) == {"base": 1, "vanilla": 2}
    assert rows(as_json("table", "runs", "--rename", "vanilla=base")) == {"base": 2}


def test_renames_take_values_on_both_sides_and_apply_at_once(as_json, study, write_run):
    write_run("ewc", {"gamma": 5.0})
    before = {line["method"]: line["ACC"] for line in as_json("table", study)}
    renames = ["ewc:gamma=1e3=EWC (g=1000)", "replay=vanilla", "vanilla=replay"]
    flags = [word for rename in renames for word in ("--rename", rename)]
    after = {line["method"]: line["ACC"] for line in as_json("table", study, *flags)}
    names = {"ewc:gamma=1000": "EWC (g=1000)", "replay": "vanilla", "vanilla": "replay"}
    assert after == {names.get(name, name): acc for name, acc in before.items()}
    (line,) = as_json("compare", study / "ewc", study / "replay", "--rename", "ewc=EWC")
    assert (line["method"], line["baseline"]) == ("EWC", "replay")


@pytest.mark.parametrize(
    ("renames", "cause"),
    [
        (["ewc"], "takes OLD=NEW"),
        (["ewc="], "is empty"),
        (["replya=R"], "Did you mean 'replay'"),
        (["ewc=A", "ewc:gamma=1000=B"], "renamed twice"),
        (["untrained=Base"], "cannot be renamed"),
    ],
)
def test_a_bad_rename(cli, write_run, renames, cause):
    write_run("ewc", {"gamma": 1000.0})
    write_run("replay")
    result = cli("table", "runs", *(word for rename in renames for word in ("--rename", rename)))
    assert result.code == 2
    assert cause in result.err


def test_a_board_counts_a_run_once_under_any_label(cli, write_run):
    write_run(label="../first")
    write_run(label="second")
    assert "Added 1" in cli("submit", "runs").err
    assert len(list(Path("leaderboards/toy-tiny/runs").glob("first-seed0-*"))) == 1


def test_labels_and_probes_names_stay_text(cli, write_run, hostile):
    probes = {hostile: {"items": [[0, 1]] * 4, "higher": True}}
    write_run(label=hostile, probes=probes)
    spelled = hostile.replace("\x1b", r"\x1b").replace("\n", r"\n")
    tokens = MarkdownIt().enable("table").parse(cli("table", "runs", "--format", "markdown").out)
    cells = [[(c.type, c.content) for c in t.children] for t in tokens if t.type == "inline"]
    assert [("text", spelled)] in cells
    assert [("text", f"Δ {spelled}")] in cells
    for extra in ([], ["--per-run"]):
        line = next(
            csv.DictReader(io.StringIO(cli("table", "runs", "--format", "csv", *extra).out))
        )
        assert (line["method"], line[f"'{spelled}_change"]) == (f"'{spelled}", "0.0")
    latex = cli("table", "runs", "--format", "latex", "--rename", "vanilla=\u03b3_1 & Λ").out
    assert r"$\gamma$\_1 \& $\Lambda$" in latex
    assert r"$\Delta$ =1+1 \textless{}script" in latex
    assert latex.isascii()
    assert cli("report", "runs").code == 0
    page = Path("report.html").read_text(encoding="utf-8")
    assert "<script>alert" not in page
    assert html.escape("<script>alert(1)</script>") in page
