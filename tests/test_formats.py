"""What released versions stored still opens and resumes. Rounding may differ between machines."""

import json
import shutil
from pathlib import Path

import pytest
import safetensors.torch

import clbench
from clbench.core.record import read_record
from clbench.reporting.analysis.methods import methods_of
from clbench.reporting.analysis.protocol import protocol_of
from clbench.reporting.analysis.runs import load_run

SETTINGS = {"model": "base", "lr": 1e-2, "batch_size": 4, "epsilon": 1e-2, "device": "cpu"}


@pytest.fixture
def fixtures(repository):
    shutil.copytree(repository / "tests/fixtures/run-format-1/base", "base")
    return repository / "tests/fixtures"


def assert_ends_as(folder, fixture):
    record, expected = read_record(folder), read_record(fixture)
    assert record["training"][0].items() >= expected["training"][0].items()
    assert record["cost"]["tokens"]["plugins"] == expected["cost"]["tokens"]["plugins"]
    chosen = [
        [lv.get("chosen_ids") for lv in r["evidence"][0]["levels"]] for r in (record, expected)
    ]
    assert chosen[0] == chosen[1]
    ours = safetensors.torch.load_file(folder / "model/model.safetensors")
    for name, weight in safetensors.torch.load_file(fixture / "final.safetensors").items():
        assert (ours[name] - weight).abs().max() < 1e-4


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_checkpoint_in_mid_level_resumes(fixtures, curriculum, caplog, version):
    shutil.copytree(fixtures / f"run-format-{version}/unfinished", "run")
    caplog.set_level("INFO", "clbench")
    plugins = ["ivewc:k=2,depth=2,gamma=100", "upgd", "replay:size=2"]
    clbench.run(plugins, curriculum, out="run", **SETTINGS)
    assert "from level 1 (b), step" in caplog.text
    assert read_record(Path("run"))["provenance"]["training_version"] == "1"
    assert_ends_as(Path("run"), fixtures / "run-format-1")


def test_a_format_1_run_is_found_and_resumes_inside_influence(fixtures, curriculum, on_progress):
    shutil.copytree(fixtures / "run-format-1/in-influence/runs", "runs")
    shown = []
    on_progress(lambda *progress: shown.append(progress))
    clbench.run("ivewc:k=2,depth=2,gamma=100", curriculum, micro_batch_tokens=32, **SETTINGS)
    (folder,) = Path("runs").iterdir()
    stage, done = next(each for each in shown if "grading" not in each[0])
    assert (stage, 0 < done < 7) == ("level 1 (b), ivewc: influence", True)
    assert_ends_as(folder, fixtures / "run-format-1/in-influence")


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_board_verifies(fixtures, cli, version):
    done = cli("verify", fixtures / f"board-format-{version}")
    assert done.code == 0
    assert version < 3 or not done.err
    assert "runs recomputed" in done.out


def test_a_format_1_study_goes_on_under_another_spelling_and_without_its_observer(fixtures):
    home = shutil.copytree(fixtures / "study-format-1", Path("study"))
    shutil.move("base", home)
    text = (home / "study.toml").read_text().replace('observers = ["tensorboard"]', "")
    (home / "study.toml").write_text(text.replace("./pull", "pull").replace("[0, 1]", "[0, 1, 2]"))
    (finished,) = home.glob("results/*/result.json")
    stored = finished.read_bytes()
    records = clbench.sweep(home / "study.toml")
    assert (records[0], finished.read_bytes()) == (json.loads(stored), stored)
    folders = sorted(home.glob("results/*_seed*"))
    assert len(folders) == 3
    assert {record["provenance"]["training_version"] for record in records[1:]} == {"1"}
    assert "resuming" in (folders[1] / "output.log").read_text()
    expected = read_record(next(fixtures.glob("board-format-1/runs/*seed1*")))
    assert records[1]["cost"]["plugin_state_bytes"] == expected["cost"]["plugin_state_bytes"]
    last = {name: records[1]["training"][-1][name] for name in expected["training"][-1]}
    assert last == pytest.approx(expected["training"][-1], rel=1e-3)
    methods = methods_of(list(map(load_run, folders[1:])))
    assert len({method.identity() for method in methods.values()}) == 1

    (home / "pull.py").write_text((home / "pull.py").read_text().replace("self.rate)", "0.5)"))
    with pytest.raises(clbench.InputError, match=r"the text of pull\.py:Pull was"):
        clbench.sweep(home / "study.toml")


def test_a_new_seed_of_every_built_in_joins_its_committed_row(repository, small_run):
    """The new records are of a small run, with the committed settings and options put in."""
    files = (repository / "tests/fixtures/built-ins-format-1").iterdir()
    committed = {run.config["plugins"][0]["name"]: run for run in map(load_run, files)}
    assert len(committed) == 12
    for name, old in committed.items():
        settings = {key: old.config[key] for key in ("lr", "lora_rank", "order", "joint")}
        plugin = {**old.config["plugins"][0]["options"], "name": name}
        new = load_run(small_run(plugin, spy=False, seed=8, training_version=1, **settings).folder)
        assert len({method.identity() for method in methods_of([old, new]).values()}) == 1, name
        assert protocol_of(old)["training_version"] == protocol_of(new)["training_version"]


def test_a_format_1_run_verifies_and_is_graded_again(fixtures, cli):
    (folder,) = (file.parent for file in fixtures.glob("study-format-1/results/*/result.json"))
    shutil.copytree(folder, "run")
    assert "see clbench regrade" in cli("verify", "run").out
    assert cli("regrade", "run").code == 0
    assert cli("verify", "run").out.endswith("1 regraded, 0 rerun\n")
    assert Path("run/.rules-1/result.json").read_bytes() == (folder / "result.json").read_bytes()
    methods = methods_of([load_run(folder), load_run(Path("run"))])
    assert len({method.identity() for method in methods.values()}) == 1
