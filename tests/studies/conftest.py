"""Small studies, and what their runs must give."""

import json
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import clbench
from clbench.model.devices import using_threads
from clbench.model.loading import TINY_FOLDER
from clbench.studies import sweep
from clbench.studies.job import carry_out

SMALL = {"bench": "custom:scoring=exact", "data": "sums.csv", "batch_size": 4, "max_new_tokens": 8}
PROBE = "./probe.py:Probe"
PATIENCE_SECONDS = 300


def as_toml(value):
    return json.dumps(value, separators=(", ", " = "))


@pytest.fixture(autouse=True)
def one_thread():
    """As a study's runs have by default."""
    with using_threads(1):
        yield


@pytest.fixture
def home(repository, tmp_path):
    """The fixtures, in a folder that is not the working one."""
    return shutil.copytree(repository / "tests" / "fixtures" / "study", tmp_path / "my study")


@pytest.fixture
def study(home):
    """Write a study on a small benchmark, with these further lines."""

    def write(text="", **replaced):
        lines = [f"{key} = {as_toml(value)}" for key, value in (SMALL | replaced).items()]
        (home / "small.toml").write_text("\n".join([*lines, text]))
        return home / "small.toml"

    return write


@pytest.fixture
def probed(study):
    """Two seeds of a method that has state, under the probe."""
    return lambda text="": study(text, plugins=[["ewc", PROBE]], seeds=[0, 1], cache=False)


@pytest.fixture
def started(monkeypatch):
    """Carry out jobs in this process, which spares a worker's start. Lists those begun."""
    begun = []

    class Here:
        def __init__(self, count, gpus, stop):
            self.count = count

        def run(self, waiting):
            for job in waiting:
                begun.append(job)
                yield job, carry_out(job)

        def close(self):
            pass

    monkeypatch.setattr(sweep, "Workers", Here)
    monkeypatch.setattr("clbench.studies.job._log_to", lambda file: None)
    return begun


@pytest.fixture
def assert_as_single_runs(home, monkeypatch, tmp_path):
    """The runs of `probed` in `out` are those of `clbench.run`, down to the weights' bits."""

    def content(folder):
        record = json.loads((folder / "result.json").read_text())
        del record["cost"]
        names = ("samples.jsonl", "steps.jsonl", "model/model.safetensors")
        return record, [(folder / name).read_bytes() for name in names]

    def check(out):
        out = Path(out).absolute()
        monkeypatch.chdir(home)
        for seed in (0, 1):
            single = tmp_path / f"single-{seed}"
            clbench.run(["ewc", PROBE], **SMALL, seed=seed, cache=False, out=single)
            (folder,) = out.glob(f"*_seed{seed}_*")
            assert content(folder) == content(single)

    return check


@pytest.fixture
def when_paused(home):
    """Hold seed 1's run in mid-level, call `act`, and let go once the run has heard a signal."""
    pause = home / "pause-1"

    def wait_for(condition):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.05)

    def watch(out, act):
        try:
            wait_for((home / "paused").exists)
            act()
            (log,) = out.glob("*_seed1_*/output.log")
            wait_for(lambda: "stopping at the next checkpoint" in log.read_text())
        finally:
            pause.unlink()

    def begin(out, act):
        pause.touch()
        return pool.submit(watch, Path(out).absolute(), act)

    with ThreadPoolExecutor() as pool:
        yield begin


@pytest.fixture
def on_two_devices(study, home):
    """A study whose second model is sharded, and a check of its records."""
    shutil.copytree(TINY_FOLDER, home / "copy")

    def check(records):
        assert [record["provenance"]["hardware"]["ranks"] for record in records] == [1, 2]
        assert records[0]["items"] == records[1]["items"]
        assert "accuracy" in next(Path("out").glob("*_copy_*/output.log")).read_text()

    return study('models = ["tiny", {name = "./copy", devices = 2}]', device="cpu"), check
