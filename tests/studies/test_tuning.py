"""Fair tuning."""

import json
from collections import Counter
from pathlib import Path

import pytest

from clbench.core.errors import InputError, RunError
from clbench.reporting.analysis.runs import load_runs
from clbench.studies.expand import ExpandedStudy
from clbench.studies.sweep import sweep
from clbench.studies.tuning import Tuning, choose_trials, conclude, describe_trial

TWO_RATES = "[tuning]\ntrials = 2\nlr = [1e-4, 1e-3]\n"


def test_format_1_gives_each_method_the_same_rates_on_dev(home):
    searches = ExpandedStudy(home / "tuned.toml", None, dry=True, local=True).searches
    tried = {s.variant.method: [values for values, _ in s.trials] for s in searches}
    for trials in tried.values():
        assert [values.pop("lr") for values in trials] == [1e-5, 1e-4, 1e-3]
    assert tried["vanilla"] == tried["ewc:gamma=5"] == [{}] * 3
    assert sorted(values["ewc:gamma"] for values in tried["ewc"]) == [1, 100, 10000]
    assert {values["replay:size"] for values in tried["replay"]} == {2, 4}
    requests = [job.request for s in searches for _, jobs in s.trials for job in jobs]
    assert {(r["split"], r["seed"], r["limit_test"]) for r in requests} == {("dev", 7, 1)}


@pytest.mark.parametrize("count", [1, 4, 12, 24])
def test_trials_are_distinct_balanced_and_extend_each_other(count):
    space = {"lr": [1, 2, 3, 4], "a:x": [1, 2, 3], "a:y": [1, 2]}
    trials = choose_trials(space, count)
    assert len({tuple(trial.values()) for trial in trials}) == count
    uses = Counter(trial["lr"] for trial in trials)
    assert max(uses.values()) - min(uses[lr] for lr in space["lr"]) <= 1
    assert all(trial in trials for trial in choose_trials(space, count - 1))


@pytest.mark.parametrize(("metric", "best"), [("ACC", 2), ("Forget", 1)])
def test_the_best_mean_wins_and_a_diverged_seed_loses(metric, best):
    scores = {1: [0.75, 0.0], 2: [0.5, 0.5], 3: [0.5, 0.5]}
    results = {lr: [{metric: score} for score in each] for lr, each in scores.items()}
    results[4] = [{metric: 1.0}, "not finite"]
    trials = [describe_trial({"lr": lr}, each, metric) for lr, each in results.items()]
    assert conclude(Tuning(metric=metric), trials)["chosen"] == {"lr": best}


def test_the_winner_runs_on_test_and_its_record_shows_the_trials(study, started):
    file = study("[tuning]\ntrials = 2\nlr = [1e30, 1e-4]", seeds=[0, 1])
    records = sweep(file, "out")
    assert [job.request.get("split", "test") for job in started] == ["dev"] * 2 + ["test"] * 2
    assert [(r["config"]["lr"], r["config"]["seed"]) for r in records] == [(1e-4, 0), (1e-4, 1)]
    report = records[0]["tuning"]
    diverged, sound = report["trials"]
    (trial,) = (json.loads(path.read_text()) for path in Path("out/.trials").glob("*/result.json"))
    assert "not finite" in diverged["diverged"]
    assert (sound["metrics"], report["seeds"]) == ([trial["metrics"]], [trial["config"]["seed"]])
    (method,) = json.loads(Path("out/tuning.json").read_text())["methods"]
    assert method == {"method": "vanilla on custom, tiny", **report}
    runs, faults = load_runs([Path("out")])
    assert ([run.config["split"] for run in runs], faults) == (["test", "test"], [])

    # As if the sweep had been killed just after this run.
    runs[0].file.write_text(json.dumps({k: v for k, v in records[0].items() if k != "tuning"}))
    assert sweep(file, "out") == records
    assert len(started) == 4


def test_a_failed_trial_holds_back_only_its_method(study, home, started):
    (home / "fail-0.001").touch()
    with pytest.raises(RunError, match=r"Probe on custom, tiny: not run on test"):
        sweep(study(TWO_RATES, plugins=["./probe.py:Probe", "vanilla"]), "out")
    assert [path.parent.name.split("_")[2] for path in Path("out").glob("*/result.json")] == [
        "vanilla"
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[tuning]\nlr = [0.1, 0.2]", "how many trials"),
        ("[tuning]\ntrials = 2", "needs learning rates"),
        ("[tuning]\ntrials = 3\nlr = [0.1, 0.2, 0.2]", "vanilla has 2 settings to try"),
        ("[tuning]\ntrials = 2\nlr = {min = 0, max = 1}", "0 < min < max"),
        ("seed = 5\n" + TWO_RATES + "seed = 5", "seed 5 is used for tuning too"),
        ("lr = 0.1\n" + TWO_RATES, "both given and tuned"),
        ('split = "dev"\n' + TWO_RATES, "leave out split"),
        ("joint = true\n" + TWO_RATES + 'metric = "AP"', "no AP"),
        (TWO_RATES + "epochs = [1, 2]", "epochs cannot be tuned"),
        (TWO_RATES + "[tuning.ewcc]\ngamma = [1]", "Did you mean 'ewc'"),
        (TWO_RATES + "[tuning.ewc]\ngama = [1]", "Did you mean 'gamma'"),
        ('plugin = {name = "ewc", tuning = {gamma = [1]}}', r"needs a \[tuning\] table"),
    ],
)
def test_unfair_or_faulty_tuning_is_refused(study, text, message):
    with pytest.raises(InputError, match=message):
        sweep(study(text), "out")


@pytest.mark.parametrize("key", ["Mine", '"mine.py:Mine"'])
def test_a_file_plugin_is_tuned_by_its_class(study, home, key):
    (home / "mine.py").write_text(
        "import dataclasses\n@dataclasses.dataclass\nclass Mine:\n    size: int = 1"
    )
    file = study(
        f"{TWO_RATES}[tuning.{key}]\nsize = [2, 4]", plugins=["vanilla", ["./mine.py:Mine", "ewc"]]
    )
    _, mine = ExpandedStudy(file, None, dry=True, local=True).searches
    assert sorted(jobs[0].request["plugin"][0]["size"] for _, jobs in mine.trials) == [2, 4]
