"""Repeating a recorded run. A record may come from anyone, so it alone gets no file imported."""

import os
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from clbench.core.errors import InputError
from clbench.core.options import options_of, short_names
from clbench.core.privacy import HIDDEN
from clbench.core.progress import Progress
from clbench.core.record import Record
from clbench.core.settings import TINY, Settings
from clbench.core.version import BEFORE_NATIVE, is_before_native
from clbench.extension import registry
from clbench.extension.user_files import importing_only
from clbench.model.devices import using_threads
from clbench.runs.launch import launch
from clbench.runs.planning.plan import make_plan


@dataclass(frozen=True, kw_only=True)
class AtHand:
    """Where this machine has what a record knows only by name. Each is given as for a run."""

    data: str | None = None
    model: str | None = None
    from_run: str | None = None
    checkpoint: Sequence[str] = ()
    bench: Sequence[str] = ()
    plugin: Sequence[str] = ()
    probe: Sequence[str] = ()
    scorer: Sequence[str] = ()


def rerun(record: Record, out: Path, at_hand: AtHand | None = None) -> Record:
    """Without the cache, on this machine's device, and with the record's threads if it has them."""
    at_hand = at_hand or AtHand()
    config, provenance = record["config"], record["provenance"]
    request = _settings(record, at_hand) | {"out": out, "cache": False}
    if is_before_native(provenance.get("training_version", BEFORE_NATIVE)):
        request["training_version"] = 1
    request["bench"] = _spec("bench", config["bench"], config["bench_options"], at_hand.bench)
    specs = {probe["fingerprint"]: probe.get("spec") for probe in record.get("probes", {}).values()}
    request["probe"] = [
        _spec("probe", spec["name"], spec["options"], at_hand.probe) | {"label": str(number)}
        for number, spec in enumerate(filter(None, specs.values()), 1)
    ]
    checkpoints = config.get("checkpoints") and (at_hand.checkpoint or config["checkpoints"])
    if not checkpoints:
        methods = (plugin for plugin in config["plugins"] if not plugin["observer"])
        plugins = [_spec("plugin", p["name"], p["options"], at_hand.plugin) for p in methods]
        request |= {"plugin": plugins, "save": "state" if "saved_state" in record else "none"}
    if "from" in config:
        request["from_run"] = parent = at_hand.from_run or config["from"]["run"]
        if not (at_hand.from_run or Path(parent).is_dir()):
            raise InputError(f"the run goes on from {parent}; say where that is with --from")
    if "curve" in record:
        request |= {"eval_every": record["curve_every"], "eval_items": max(record["curve_sizes"])}
    given = [*at_hand.bench, *at_hand.plugin, *at_hand.probe, *at_hand.scorer]
    names = [registry.split_spec("plugin", spec)[0] for spec in given]
    threads = provenance["hardware"].get("threads", 0)
    possible = isinstance(threads, int) and 1 <= threads <= (os.cpu_count() or 1)
    with (
        importing_only([Path(name.rpartition(":")[0]) for name in names if ".py:" in name]),
        using_threads(threads) if possible else nullcontext(),
    ):
        plan = make_plan(request, checkpoints=checkpoints or ())
        return launch(request, plan, lambda: nullcontext(Progress())).record


def _settings(record: Record, at_hand: AtHand) -> dict[str, Any]:
    config, provenance = record["config"], record["provenance"]
    settings = {name: config[name] for name in options_of(Settings) if name in config}
    is_on_hub = {"model": provenance["model_revision"], "data": "/" in (config["data"] or "")}
    for name, given in (("model", at_hand.model), ("data", at_hand.data)):
        settings[name] = place = given or config[name]
        if not (given or place in (None, TINY) or is_on_hub[name] or Path(place).exists()):
            raise InputError(f"the run's {name} was {place}; say where that is with --{name}")
    if at_hand.model is None:
        settings["revision"] = provenance["model_revision"]
    if "tasks" in config:  # A value that is given would overrule the levels' own.
        for name in provenance["defaults"].keys() & {"prompt", "max_new_tokens"}:
            del settings[name]
    return settings | {"device": "auto"}


def _spec(flag: str, name: str, options: Mapping[str, Any], given: Sequence[str]) -> dict[str, Any]:
    """What the record has, with the file and any options that the user gives in its place."""
    spec = {**options, "name": name}
    offered = dict(registry.split_spec("plugin", each) for each in given)
    same_file = [n for n in offered if short_names([n]) == short_names([name])]
    same_class = [n for n in offered if n.rpartition(":")[2] == name.rpartition(":")[2]]
    matches = [name] if name in offered else same_file or same_class
    if len(matches) > 1:
        raise InputError(f"{' and '.join(matches)} could each be the run's {name}; give only one")
    chosen = offered[matches[0]] if matches else {}
    if matches:
        spec |= chosen | {"name": matches[0]}
    elif ".py" in name:
        raise InputError(
            f"the run used {name}, and a rerun imports only the files that you name; "
            f"read it, and give it as --{flag}"
        )
    for option, value in options.items():
        # The task files in lm-eval's include_path can name Python functions.
        if option not in chosen and (HIDDEN in str(value) or (option == "include_path" and value)):
            raise InputError(f"a rerun needs your own --{flag} {name}:{option}=VALUE")
    return spec
