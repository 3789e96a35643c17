"""`clbench enter`, with real runs on a suite of a few examples."""

import json
import lzma
from pathlib import Path

import pytest

import clbench
from clbench.core.errors import Interrupted
from clbench.studies import enter, entry_cost, sweep
from clbench.studies.machine import on_machine
from clbench.suites.entry import read_entry
from clbench.suites.suite import load_suite

SUITE = """
name = "small"
version = 3
seeds = [0, 1]
memory = 0.25

[settings]
limit_train = 8
limit_test = 2
max_new_tokens = 4
batch_size = 4

[tuning]
trials = 2
lr = [1e-4, 1e-3]

[[workloads]]
bench = "custom:scoring=exact"
data = "sums.csv"
"""
PLUGIN = """
import dataclasses, clbench

@dataclasses.dataclass
class Mine:
    size: int = 100
    scale: float = clbench.option(1.0, "", candidates={candidates})
    api_key: str = ""
    table: str = ""
    kept: list = dataclasses.field(default_factory=list, init=False)
    memory_option = "size"

    @clbench.hookimpl
    def extra_examples(self):
        return self.kept

    @clbench.hookimpl
    def after_backward(self, learner):
        for gradient in learner.gradients.values():
            gradient.mul_(self.scale).mul_(self.scale)

    @clbench.hookimpl
    def after_experience(self, experience):
        self.kept = list(experience.dataset[: self.size {extra}])
"""


@pytest.fixture
def suite(home):
    (home / "small.toml").write_text(SUITE)
    return home / "small.toml"


@pytest.fixture
def mine(monkeypatch):
    """A plugin in the working folder, which is not the suite's."""
    monkeypatch.setattr(enter, "findings", lambda spec: [])

    def write(candidates=(0.5, 2.0), extra=""):
        Path("mine.py").write_text(PLUGIN.format(candidates=candidates, extra=extra))
        return "mine.py:Mine"

    return write


@pytest.mark.slow
def test_an_entry_is_made_resumed_verified_and_repeated(suite, mine, started, cli, monkeypatch):
    Path("table.txt").write_text("1")
    spec = f"{mine()}:api_key=sesame,table=table.txt"
    command = ("enter", suite, "--plugin", spec, "--out", "out")
    with monkeypatch.context() as patch:
        settle = sweep.Sweep._settle

        def stop_after_three(self, job, outcome):
            if len(started) == 3:
                raise Interrupted(15)
            return settle(self, job, outcome)

        patch.setattr(sweep.Sweep, "_settle", stop_after_three)
        assert cli(*command).code == 143
    done = cli(*command)
    assert done.code == 0, done.err
    assert len({job.folder for job in started}) == len(started) == 3 * (2 + 2)

    folder, name = Path(done.out.splitlines()[-1]), "mine.py:Mine:api_key=(hidden),table=table.txt"
    entry = read_entry(folder)
    assert (entry.name, entry.method["space"]["mine.py:Mine:scale"]) == (name, [0.5, 2.0])
    (run, _) = entry.results["custom"].runs
    examples = sum(level["examples"] for level in run.record["training"])
    assert run.stored_examples == examples // 4
    stored = "".join(lzma.decompress(file.read_bytes()).decode() for file in folder.rglob("*.xz"))
    stored += (folder / "entry.json").read_text() + done.out.replace(str(suite.parent), "")
    assert "sesame" not in stored + done.err + str(list(Path("out").rglob("*")))
    assert str(Path.cwd()) not in stored
    assert cli("verify", "out", "--suite", suite).code == 0
    rows = json.loads(cli("table", "--suite", suite, "out", "--format", "json").out)
    assert {row["method"] for row in rows} == {name, "vanilla", "joint", "untrained"}

    row = clbench.enter(suite, "vanilla", "out", lora_rank=2)
    assert (row["method"], row["not_ranked"]) == ("vanilla lora_rank=2", None)
    assert len(started) == 4 * (2 + 2)
    again = cli("verify", row["folder"], "--rerun", "--data", suite.with_name("sums.csv"))
    assert (again.code, "4 rerun" in again.out) == (0, True), again.err


@pytest.mark.slow
def test_diagnoses_are_kept_and_stale_references_refused(suite, started):
    suite.write_text(SUITE.replace("[0, 1]", "[0]").replace("trials = 2", "trials = 1"))
    row = clbench.enter(suite, "joint", "out", diagnose=True, probe="kl")
    results = read_entry(Path(row["folder"])).results["custom"]
    assert {probe.spec["name"] for probe in results.runs[0].probes.values()} >= {"kl", "drift"}
    assert not results.trials[0].probes
    data = suite.with_name("sums.csv")
    data.write_text(data.read_text().replace("+", "plus"))
    with pytest.raises(clbench.InputError, match="another data_fingerprint on custom"):
        clbench.enter(suite, "ewc", "out")


@pytest.mark.slow
def test_runs_that_diverge_count_and_hidden_memory_is_found(suite, mine, started, cli):
    row = clbench.enter(suite, mine(candidates=(1e30, 1e31)), "out")
    assert (row["diverged"], row["ACC:custom"], row["not_ranked"]) == (2, 0, None)
    Path("greedy.py").write_text(PLUGIN.format(candidates=(), extra="+ 1"))
    done = cli("enter", suite, "--plugin", "greedy.py:Mine", "--out", "out")
    assert done.code == 1
    assert "memory: on custom" in done.err
    assert "pull request" not in done.out


@pytest.mark.parametrize(
    ("plugins", "cause"),
    [
        (["replay:size=500"], "keeps 500 examples, and the suite allows"),
        (["mix"], "has all examples of other levels at hand"),
        (["joint", "ewc"], "joint by itself"),
        (["tensorboard"], "only observes"),
        (["ewc:gama=1"], "gamma"),
        (["random.py:Dice"], "fails the check deterministic"),
    ],
)
def test_a_method_that_cannot_be_ranked_is_refused_first(suite, started, plugins, cause):
    Path("random.py").write_text(
        "import os, clbench\nclass Dice:\n    @clbench.hookimpl\n"
        "    def after_backward(self, learner):\n"
        "        next(iter(learner.gradients.values())).add_(int.from_bytes(os.urandom(2)))\n"
    )
    with pytest.raises(clbench.InputError, match=cause):
        clbench.enter(suite, plugins, "out")
    assert not started
    assert not Path("out").exists()


def test_a_folder_of_the_users_is_spared(suite):
    Path("out/entries/ewc").mkdir(parents=True)
    Path("out/entries/ewc/notes.txt").touch()
    with pytest.raises(clbench.InputError, match="is no entry to small"):
        clbench.enter(suite, "ewc", "out")


def test_a_benchmarks_advice_for_a_plugin_is_not_taken():
    entering = enter.Entering("core", "ivewc", None, lora_rank=None, config=None)
    (spec,) = entering.entrants[0].variant(entering.suite, entering.suite.workloads[0]).plugins
    assert spec == {"name": "ivewc", "hvp_batch": 1, "k": 10_000 * 0.02 / 4}


def test_a_dry_run_counts_runs_and_tokens(suite, home, monkeypatch):
    (cost,) = clbench.enter(suite, "ewc", "out", dry_run=True)["workloads"]
    assert not Path("out").exists()
    monkeypatch.chdir(home)
    one = clbench.dry_run("ewc", "custom:scoring=exact", data="sums.csv", limit_train=8)
    assert (cost["trials"], cost["test_runs"]) == (6, 6)
    assert cost["flop"] == 6 * one["parameters"] * one["train_tokens"] * 12


def test_the_papers_cost_needs_no_model_or_data(cli, monkeypatch):
    def absent(self):
        raise clbench.InputError(f"{self.name} is not at hand")

    monkeypatch.setattr(entry_cost.ModelSource, "config", absent)
    done = cli("enter", "paper", "--plugin", "ivewc", "--dry-run")
    assert done.code == 0, done.err
    assert f"{9 * 3 * (8 + 4)} runs in all" in done.out
    assert "GPU-hours" in done.out
    assert done.err.count("warning:") == 3


def test_a_machines_file_changes_no_rule():
    paper, file = load_suite("paper"), Path("cluster.toml")
    file.write_text('devices = 4\n[slurm]\nqos = "long"\n[workloads.gsm8k-qwen-3b]\ndata = "."')
    local = on_machine(paper, file)
    assert local.slurm == paper.slurm | {"qos": "long"}
    assert local.workloads[0].settings["data"] == str(Path.cwd())
    assert {workload.settings["devices"] for workload in local.workloads} == {4}
    for text, cause in [("epochs = 2", "changes results"), ('model = "tiny"', "a folder called")]:
        file.write_text(text)
        with pytest.raises(clbench.InputError, match=cause):
            on_machine(paper, file)
