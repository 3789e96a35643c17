"""Runs from Python."""

import os
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any

from clbench.core.options import options_of
from clbench.core.progress import Progress
from clbench.core.record import Record
from clbench.core.settings import Settings
from clbench.model.devices import using_threads
from clbench.runs.dry_run import preview
from clbench.runs.launch import launch
from clbench.runs.plan import make_plan


def run(plugin: object = None, bench: object = None, **settings: Any) -> Record:
    """Carry out a run, or continue it, and return its record: the content of `result.json`.

    `plugin` is one plugin or a list: a string such as "ewc:gamma=1e3", a class or an object.
    `bench` is such a string too, or a `Curriculum`, or an Avalanche scenario. The other keywords
    are the flags of `clbench run`, as in `limit_train=100`.
    """
    request = {"plugin": plugin, "bench": bench, **settings}
    return launch(request, make_plan(request), lambda: nullcontext(Progress())).record


def dry_run(plugin: object = None, bench: object = None, **settings: Any) -> dict[str, Any]:
    """The resolved `config` of a run, and what it will need on each of its `devices`."""
    config, needs, _ = preview(make_plan({"plugin": plugin, "bench": bench, **settings}))
    return {"config": config, **asdict(needs)}


def rerun(
    record: Record, out: Path, *, data: str | None = None, model: str | None = None
) -> Record:
    """Repeat a recorded run without the cache, on this machine's device.

    It uses the record's number of threads, if this machine has that many cores.

    `data` and `model` replace paths that were local to the machine that made the record.
    """
    config = record["config"]
    settings = {name: config[name] for name in options_of(Settings) if name in config}
    settings |= {
        "device": "auto",
        "data": data or config["data"],
        "model": model or config["model"],
    }
    if model is None:
        settings["revision"] = record["provenance"]["model_revision"]
    plugins = [{**p["options"], "name": p["name"]} for p in config["plugins"] if not p["observer"]]
    bench = {**config["bench_options"], "name": config["bench"]}
    threads = record["provenance"]["hardware"].get("threads", 0)
    possible = isinstance(threads, int) and 1 <= threads <= (os.cpu_count() or 1)
    with using_threads(threads) if possible else nullcontext():
        return run(plugins, bench, **settings, out=out, cache=False, save="none")
