"""AP against Forget along each method's sweep, and what a table says of tuning and memory."""

from pathlib import Path

import numpy as np
import pytest

from clbench.reporting.analysis.groups import group_runs
from clbench.reporting.analysis.runs import load_runs
from clbench.reporting.analysis.sweeps import Point, pareto_front
from clbench.reporting.render.figures import Figures


def figures():
    return Figures(group_runs(load_runs([Path("runs")])[0])[0])


def drawn(panel):
    return [line.get_xydata().tolist() for line in panel.lines]


def trial(settings, *seeds):
    metrics = [seed and dict(zip(("Forget", "AP"), seed, strict=True)) for seed in seeds]
    return {"settings": settings, "metrics": metrics}


def test_the_front_is_what_no_other_point_dominates():
    pairs = np.random.default_rng(0).integers(0, 12, (30, 2)).cumsum(axis=1).tolist()
    unbeaten = {
        (forget, ap)
        for forget, ap in pairs
        if not any(f <= forget and a >= ap and (f, a) != (forget, ap) for f, a in pairs)
    }
    front = pareto_front([Point({}, ap, forget) for forget, ap in pairs])
    assert [(point.forget, point.ap) for point in front] == sorted(unbeaten)
    assert len(front) > 2


def test_lines_join_neighbours_in_one_option_beside_vanillas(as_json, write_run):
    for gamma, lr in ((100, 0.1), (1, 0.1), (10, 0.1), (5, 0.2)):
        write_run("ewc", {"gamma": gamma}, lr=lr, forgetting=2 / gamma)
    for lr in (0.1, 0.2):
        write_run(lr=lr, forgetting=10 * lr)
    write_run(order="reversed")
    write_run("mix", ahead=True)
    at = {line["method"]: [line["Forget"], line["AP"]] for line in as_json("table", "runs")}
    vanilla, ewc = figures().pareto().axes
    assert (vanilla.get_title(), ewc.get_title()) == ("vanilla, over lr", "ewc, over gamma, lr")
    lines = [line for line in ewc.lines if line.get_linestyle() in ("-", "--")][:-1]
    assert [line.get_xydata().tolist() for line in lines] == [
        [at["vanilla lr=0.1"], at["vanilla lr=0.2"]],
        [at["ewc:gamma=1 lr=0.1"], at["ewc:gamma=10 lr=0.1"]],
        [at["ewc:gamma=10 lr=0.1"], at["ewc:gamma=100 lr=0.1"]],
    ]
    assert [at["ewc:gamma=5 lr=0.2"]] in drawn(ewc)
    assert (vanilla.get_xlim(), vanilla.get_ylim()) == (ewc.get_xlim(), ewc.get_ylim())


def test_trials_are_means_over_their_seeds_unless_one_diverged(write_run):
    trials = [
        trial({"lr": 0.1}, (0.0, 0.5), (0.25, 0.75)),
        trial({"lr": 0.2}, (0.5, 0.5), (0.5, 0.5)),
        trial({"lr": 0.3}, (0.0, 1.0), None),
    ]
    write_run("ewc", tuning={"chosen": {"lr": 0.2}, "trials": trials})
    (panel,) = figures().tuning().axes
    line, points, chosen, front = drawn(panel)
    assert line == points == [[0.125, 0.625], [0.5, 0.5]]
    assert chosen == [[0.5, 0.5]]
    assert front[1:-1] == [[0.125, 0.625]]


def test_a_method_that_collapses_does_not_flatten_the_other_panels(write_run):
    for plugin, lowest in (("agem", 0.6), ("ewc", 0.58), ("upgd", 0.05)):
        trials = [trial({"lr": 0.1}, (0.0, 0.7)), trial({"lr": 0.2}, (0.2, lowest))]
        write_run(plugin, tuning={"chosen": {"lr": 0.1}, "trials": trials})
    agem, ewc, upgd = (panel.get_ylim() for panel in figures().tuning().axes)
    assert agem == ewc
    assert upgd[0] < 0.05 < 0.5 < ewc[0] < 0.58
    assert upgd[1] == ewc[1]


def test_no_name_covers_a_point_or_another_name(write_run):
    places = [(0.0, 0.4), (0.1, 0.6), (0.11, 0.607), (0.25, 0.8)]
    trials = [trial({"lr": (n + 1) / 10000}, place) for n, place in enumerate(places)]
    write_run("ewc", tuning={"chosen": {"lr": 0.0002}, "trials": trials})
    figure = figures().tuning()
    figure.draw_without_rendering()
    (panel,) = figure.axes
    boxes = [text.get_window_extent() for text in panel.texts]
    assert len(boxes) == len(places)
    for box in boxes:
        assert box.count_contains(panel.transData.transform(places)) == 0
        assert box.count_overlaps(boxes) == 1


@pytest.mark.parametrize(("kind", "cause"), [("pareto", "no row has an AP"), ("tuning", "trials")])
def test_runs_without_a_sweep_say_so(cli, write_run, kind, cause):
    write_run("mix", ahead=True)
    result = cli("plot", "runs", "--kind", kind)
    assert result.code == 2
    assert cause in result.err


def cells(cli, *names):
    lines = cli("table", "runs", "--format", "markdown").out.splitlines()
    head, _, *rows = ([c.strip() for c in line.split("|")] for line in lines if line[:1] == "|")
    return {tuple(row[head.index(name)] for name in names) for row in rows}


def test_tuned_values_have_a_column_and_leave_the_label(cli, write_run):
    tuning = {"chosen": {"lr": 0.1, "ewc:gamma": 30}, "trials": []}
    write_run("ewc", {"gamma": 30, "samples": 7}, lr=0.1, tuning=tuning)
    write_run(lr=0.2)
    assert cells(cli, "Method", "lr", "Tuned") == {
        ("ewc:samples=7", "0.1", "gamma=30"),
        ("vanilla", "0.2", ""),
        ("untrained", "-", ""),
    }


def test_a_table_shows_the_most_examples_that_each_method_held(cli, as_json, write_run):
    write_run("replay", examples=[0, 1200, 100])
    write_run("older")
    write_run(examples=[0, 0, 0])
    write_run(joint=True, examples=[0, 0, 0])
    expected = {"replay": "1,200", "older": "-", "vanilla": "0", "joint": "all", "untrained": "-"}
    assert dict(cells(cli, "Method", "Examples")) == expected
    lines = as_json("table", "runs", "--per-run")
    assert {line["method"]: line["stored_examples"] for line in lines}["replay"] == 1200
