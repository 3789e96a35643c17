from pathlib import Path

import numpy as np
import pytest

from clbench.reporting.analysis.groups import group_runs
from clbench.reporting.analysis.runs import load_runs
from clbench.reporting.render.figures import Figures


def figures_of(path):
    runs, _ = load_runs([Path(path)])
    matrices = [[run.record["accuracy_untrained"], *run.record["accuracy"]] for run in runs]
    return Figures(group_runs(runs)[0]), np.mean(matrices, axis=0)


def test_curves_and_heat_map_show_the_mean_matrix(study):
    figures, matrix = figures_of(study / "vanilla")
    panels = figures.levels().axes
    assert [panel.get_title() for panel in panels] == ["sums", "products", "equations"]
    assert np.transpose([panel.lines[0].get_ydata() for panel in panels]) == pytest.approx(matrix)
    easy, hard, overall = (panel.lines[0].get_ydata() for panel in figures.easy_hard().axes)
    assert easy == pytest.approx(matrix[:, :2].mean(axis=1))
    assert hard == pytest.approx(matrix[:, 2])
    assert overall == pytest.approx(matrix @ [30, 50, 40] / 120)
    assert np.array(figures.matrix().axes[0].images[0].get_array()) == pytest.approx(matrix)


def test_easy_levels_stay_easy_in_a_reversed_run(write_run):
    figures, matrix = figures_of(
        write_run(levels=["equations", "products", "sums"], order="reversed")
    )
    assert figures.easy_hard(1).axes[0].lines[0].get_ydata() == pytest.approx(matrix[:, 2])


def test_scatter_plots_show_the_tables_figures(as_json, study):
    figures, _ = figures_of(study)
    (ewc,) = [line for line in as_json("table", study) if line["method"].startswith("ewc")]
    panels = [*figures.forget().axes, *figures.cost().axes]
    for panel, x in zip(panels, (ewc["Forget"], 1.5, 2.0), strict=True):
        assert [[x, ewc["ACC"]]] in [line.get_xydata().tolist() for line in panel.lines]


@pytest.mark.parametrize(
    ("moved", "label", "times"),
    [
        (1, "Time against vanilla\n(on other hardware, not shown: 1)", [1.0, 2.0, 3.0, 4.0]),
        (3, "Seconds of training\n(on other hardware, not shown: 2)", [30.0, 40.0, 50.0]),
    ],
)
def test_cost_never_sets_one_machines_time_beside_anothers(write_run, moved, label, times):
    for number, name in enumerate(["vanilla", "a", "b", "c", "d"], 1):
        hardware = {"cpu": "other" if number > 5 - moved else "some"}
        write_run(name, seconds=10.0 * number, provenance={"hardware": hardware})
    figure = figures_of("runs")[0].cost()
    time, stored = figure.axes
    assert time.get_xlabel() == label
    assert sorted(line.get_xdata()[0] for line in time.lines[:-1]) == times
    assert len(stored.lines) == len(figure.legends[0].get_texts()) == 6


def test_sensitivity_times_only_the_commonest_hardware(write_run):
    for gamma, cpu in ((1.0, "other"), (2.0, "some"), (3.0, "some")):
        write_run(
            "ewc", {"gamma": gamma}, seconds=20 * gamma, provenance={"hardware": {"cpu": cpu}}
        )
    accuracy, _, _, time = figures_of("runs")[0].sensitivity("gamma").axes
    assert len(accuracy.lines[0].get_ydata()) == 3
    assert list(time.lines[0].get_ydata()) == [40, 60]
    assert "not shown: 1" in time.get_ylabel()


def test_the_shaded_turn_is_not_claimed_for_another_order(write_run):
    def key():
        return figures_of("runs")[0].levels().legends[0].get_texts()[-1].get_text()

    write_run()
    assert key() == "the level's turn"
    write_run(levels=["equations", "products", "sums"], order="reversed")
    assert key() == "the level's turn in the forward order"


def test_sensitivity_joins_only_runs_that_differ_in_the_option(as_json, write_run):
    for gamma in (100.0, 0.0, 1.0):
        write_run("ewc", {"gamma": gamma}, forgetting=2 / (1 + gamma))
    write_run("ewc", {"gamma": 10.0}, lr=0.5)
    acc = {line["method"]: line["ACC"] for line in as_json("table", "runs")}
    panel = figures_of("runs")[0].sensitivity("gamma").axes[0]
    assert [label.get_text() for label in panel.get_xticklabels()] == ["0", "1", "100"]
    expected = [acc[f"ewc:gamma={gamma} lr=1e-05"] for gamma in (0, 1, 100)]
    assert list(panel.lines[0].get_ydata()) == expected


@pytest.mark.parametrize(
    ("name", "start"), [("a.png", b"\x89PNG"), ("a.svg", b"<?xml"), ("a.pdf", b"%PDF")]
)
def test_each_format_is_written_whatever_the_names(cli, write_run, hostile, name, start):
    write_run(hostile, bench=hostile)
    assert cli("plot", "runs", "--kind", "forget", "--out", name).out == f"{name}\n"
    assert Path(name).read_bytes().startswith(start)


def test_each_group_gets_its_own_file(cli, write_run):
    write_run()
    write_run(split="dev")
    written = cli("plot", "runs", "--kind", "forget", "--format", "svg").out.split()
    assert written == ["figures/forget-toy-on-tiny.svg", "figures/forget-toy-on-tiny-dev-split.svg"]
    assert all(Path(name).exists() for name in written)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--out", "a.jpg"], "end in .png"),
        (["--out", "a.png", "--format", "pdf"], "contradicts"),
        (["--option", "gamma"], "no runs differ in 'gamma' alone"),
        (["--kind", "easy-hard", "--easy", "3"], "leave no hard one"),
        (["--kind", "forget", "--out", "runs/0000/result.json/a.svg"], "cannot write"),
    ],
)
def test_bad_input(cli, write_run, arguments, cause):
    write_run()
    result = cli("plot", "runs", *arguments)
    assert result.code == 2
    assert cause in result.err


def test_many_rows_are_spread_over_panels_of_one_scale(write_run):
    for name in ("vanilla", *"abcdefgh"):
        write_run(name)
    figure = figures_of("runs")[0].levels()
    heads, first_level = figure.axes[:2], figure.axes[2:4]
    names = [[text.get_text() for text in head.get_legend().get_texts()] for head in heads]
    assert [own[0] for own in names] == ["vanilla"] * 2
    assert sorted(names[0][1:] + names[1][1:]) == list("abcdefgh")
    assert [len(panel.lines) for panel in first_level] == [5, 5]
    assert first_level[0].get_ylim() == first_level[1].get_ylim()


def test_rows_without_forget_or_cost_are_drawn_where_they_can_be(as_json, write_run, hostile):
    write_run("mix", ahead=True, sampled=5000)
    write_run(label=f"_{hostile}"[:20], checkpoints=["a"] * 3)
    figures = Figures(group_runs(load_runs([Path("runs")])[0])[0])
    (mix,) = [line for line in as_json("table", "runs") if line["trained_ahead"]]
    forget, drop = figures.forget().axes
    assert [[mix["Drop"], mix["ACC"]]] in [line.get_xydata().tolist() for line in drop.lines]
    assert len(forget.lines) == len(drop.lines) - 1
    names = {text.get_text() for text in figures.forget().legends[0].get_texts()}
    assert names == {"mix (trains ahead)", f"_{hostile[:19]} (trained elsewhere)", "untrained"}
    _, stored, sampled = figures.cost().axes
    assert [line.get_xydata().tolist() for line in sampled.lines[:-1]] == [[[5, mix["ACC"]]]]
    assert min(stored.get_xticks()) == 0
