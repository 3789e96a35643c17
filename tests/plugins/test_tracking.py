"""TensorBoard and Weights & Biases, read back from the files that they write."""

import json
import os
import signal
import socket
import sys
from pathlib import Path

import pytest

import clbench
from clbench.core.errors import Interrupted


class Stopper:
    """Stops a run in mid-level, after the trackers have seen updates that no checkpoint holds."""

    observer = True
    fault = None

    @clbench.hookimpl
    def observe(self, event):
        if Stopper.fault and (event.get("level"), event.get("step")) == (1, 2):
            Stopper.fault()


def run(*plugins, out="out"):
    def examples(first):
        sums = {f"{a} + 11": str(a + 11) for a in range(first, first + 4)}
        return [clbench.Example(problem=p, solution=s, answer=s) for p, s in sums.items()]

    levels = [
        clbench.Level(name=name, train=examples(first), test=examples(first + 10))
        for name, first in (("easy", 10), ("hard", 50))
    ]
    bench = clbench.Curriculum(levels=levels, scoring="exact", max_new_tokens=4)
    return clbench.run(["ewc", *plugins], bench, batch_size=1, epochs=1, save="none", out=out)


def logged_losses():
    events = map(json.loads, Path("out/steps.jsonl").read_text().splitlines())
    return [event["loss"] for event in events if event["event"] == "update"]


def terminate():
    os.kill(os.getpid(), signal.SIGTERM)


def crash():
    raise clbench.RunError("crashed")


@pytest.mark.parametrize(("fault", "error"), [(terminate, Interrupted), (crash, clbench.RunError)])
def test_tensorboard_shows_a_resumed_run_once(monkeypatch, fault, error):
    reader = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    with monkeypatch.context() as patch, pytest.raises(error):  # noqa: PT012
        patch.setattr(Stopper, "fault", fault)
        run("tensorboard", Stopper)
    record = run("tensorboard", Stopper)
    events = reader.EventAccumulator("out/tensorboard").Reload()
    losses, accuracies = events.Scalars("train/loss"), events.Scalars("accuracy/hard")
    assert [point.step for point in losses] == list(range(8))
    assert [point.value for point in losses] == pytest.approx(logged_losses())
    assert [point.step for point in accuracies] == [0, 4, 8]
    assert accuracies[-1].value == record["accuracy"][-1][1]
    assert [point.step for point in events.Scalars("ewc/task_gradient")] == [5, 6, 7]
    assert record["training"] == run(out="plain")["training"]


def test_wandb_stays_offline_whatever_the_environment_says(monkeypatch, tmp_path):
    wandb = pytest.importorskip("wandb")
    from wandb.proto.wandb_internal_pb2 import Record

    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"http://127.0.0.1:{server.getsockname()[1]}"
        for name in ("WANDB_BASE_URL", "HTTPS_PROXY", "HTTP_PROXY"):
            monkeypatch.setenv(name, address)
        for name in ("WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR"):
            monkeypatch.setenv(name, str(tmp_path / "wandb"))
        monkeypatch.setenv("WANDB_MODE", "online")
        monkeypatch.setenv("WANDB_ERROR_REPORTING", "true")
        record = run("wandb:project=mine")
        assert os.environ["WANDB_ERROR_REPORTING"] == "true"
        wandb.teardown()
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()

    (file,) = Path("out/wandb").glob("offline-run-*/*.wandb")
    entries = [Record.FromString(body) for body in wandb_records(file.read_bytes())]
    assert {entry.run.project for entry in entries if entry.HasField("run")} == {"mine"}
    rows = [
        {item.key or item.nested_key[0]: json.loads(item.value_json) for item in entry.history.item}
        for entry in entries
        if entry.HasField("history")
    ]
    losses = [(row["updates"], row["train/loss"]) for row in rows if "train/loss" in row]
    assert losses == list(enumerate(logged_losses()))
    assert rows[-1]["metrics/ACC"] == record["metrics"]["ACC"]


def wandb_records(content):
    """A LevelDB log of one block, after a 7-byte mark: checksum, length, kind, body."""
    position = 7
    while position < len(content):
        end = position + 7 + int.from_bytes(content[position + 4 : position + 6], "little")
        yield content[position + 7 : end]
        position = end


@pytest.mark.parametrize("name", ["tensorboard", "wandb"])
def test_a_missing_library_is_named_before_the_run(monkeypatch, name):
    monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(clbench.InputError, match=f"pip install {name}"):
        run(name)
    assert not Path("out").exists()
