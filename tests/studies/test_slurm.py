"""Sweeps on a real Slurm of this machine, such as .ci/start-slurm gives."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from clbench.core.errors import InputError
from clbench.core.stop_request import StopRequest
from clbench.studies.job import Job
from clbench.studies.slurm import Cluster, Slurm
from clbench.studies.sweep import sweep


@pytest.fixture
def slurm():
    """Calls a command of Slurm. A cluster on other machines is not the tests' to use."""
    config = Path(os.environ.get("SLURM_CONF", "/etc/slurm/slurm.conf"))
    is_local = config.is_file() and re.search(
        r"(?m)^SlurmctldHost=(localhost|\S*\(127\.)", config.read_text()
    )
    if not (is_local and shutil.which("sbatch")) or subprocess.run(["scontrol", "ping"]).returncode:
        pytest.skip("needs a Slurm on this machine: export SLURM_CONF=$(.ci/start-slurm)")
    return lambda *command: subprocess.check_output(command, text=True)


def second_task(out):
    (log,) = Path(out).glob(".slurm/*_1_0_log.out")
    return log.name.removesuffix("_0_log.out")


def second_log(out):
    return next(Path(out).glob("*_seed1_*/output.log")).read_text()


# SIGUSR2 is the warning before the time limit, and SIGTERM opens a pre-emption's grace time.
@pytest.mark.parametrize(
    "command",
    [
        "scancel --signal=USR2",
        pytest.param("scancel --signal=TERM", marks=pytest.mark.slow),
        pytest.param("scontrol requeue", marks=pytest.mark.slow),
    ],
)
def test_a_stopped_task_is_requeued_and_gives_the_same_results(
    slurm, probed, when_paused, assert_as_single_runs, tmp_path, command
):
    out = tmp_path / "my runs"
    watcher = when_paused(out, lambda: slurm(*command.split(), second_task(out)))
    sweep(probed(), out, slurm=True)
    watcher.result()
    assert "Restarts=1" in slurm("scontrol", "show", "job", second_task(out))
    assert "level 1 (hard), step 1" in second_log(out)
    assert_as_single_runs(out)


@pytest.mark.slow
def test_a_signal_cancels_the_jobs_at_a_checkpoint(slurm, cli, probed, when_paused):
    watcher = when_paused("out", lambda: os.kill(os.getpid(), signal.SIGINT))
    stopped = cli("sweep", probed(), "--out", "out", "--slurm", "--jobs", 1)
    watcher.result()
    assert stopped.code == 128 + signal.SIGINT
    assert "JobState=CANCELLED" in slurm("scontrol", "show", "job", second_task("out"))
    assert cli("sweep", probed(), "--out", "out", "--slurm").code == 0
    assert "level 1 (hard), step 1" in second_log("out")


def test_what_slurm_refuses_is_a_mistake_in_the_study(slurm, study):
    with pytest.raises(InputError, match=r"Slurm refused the jobs: .*invalid partition"):
        sweep(study('[slurm]\npartition = "absent"'), "out", slurm=True)


def test_without_slurm_nothing_starts(study, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(InputError, match="--slurm needs sbatch"):
        sweep(study(), "out", slurm=True)
    assert not Path("out").exists()


def test_a_model_may_have_two_devices(slurm, on_two_devices):
    file, check = on_two_devices
    check(sweep(file, "out", slurm=True))


@pytest.mark.parametrize(
    ("given", "asked"),
    [
        ({"gpus_per_node": 1}, {"gpus_per_node": 2, "cpus_per_task": 6}),
        ({"gres": "gpu"}, {"gres": "gpu:2"}),
        ({"gres": "tmp:9,gpu:a100:1"}, {"gres": "tmp:9,gpu:a100:2"}),
        ({"gres": "gpu:4"}, {"gres": "gpu:4"}),
        ({}, {"gres": None, "gpus_per_node": None}),
    ],
)
def test_a_task_asks_for_each_of_its_devices(given, asked):
    cluster = Cluster(Slurm(**given), Path(), None, StopRequest())
    assert (
        cluster._parameters([Job({"devices": 2}, Path(), Path(), 3, "")]).items() >= asked.items()
    )
