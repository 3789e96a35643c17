"""An entry's folder: one method's runs on a suite, small enough for a pull request.

entry.json                 the suite, the method and its search space, and a summary
WORKLOAD/trials.json.xz    the record of every trial, in order
WORKLOAD/seedN.json.xz     the record of each test run
"""

import json
import os
import re
import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import Any, cast

import pydantic
from typing_extensions import TypedDict

from clbench.core import record as records
from clbench.core.errors import InputError
from clbench.core.files import pack_json, unpack_json, write_json
from clbench.core.hashing import digest
from clbench.core.privacy import public_record
from clbench.core.record import DIVERGED_FILE, Divergence, Record
from clbench.core.values import value_text
from clbench.reporting.analysis.groups import slug
from clbench.reporting.analysis.methods import VANILLA
from clbench.reporting.analysis.runs import Run, as_run
from clbench.suites.suite import Suite, parse_suite

FORMAT = 1
ENTRY_FILE = "entry.json"
TRIALS_FILE = "trials.json.xz"
JOINT = "joint"
REFERENCES = (VANILLA, JOINT)

_BULK = ("evidence", "tuning")
"""What plugins logged may quote examples, and the trials have their own file."""


class PluginSpec(TypedDict):
    name: str
    fixed: dict[str, Any]
    """The options that the entrant gave."""


class Method(TypedDict):
    plugins: list[PluginSpec]
    settings: dict[str, Any]
    """`joint` for that reference, and `lora_rank` for a method that trains adapters."""
    space: dict[str, list[Any]]
    """The candidates, under "lr" or "ewc:gamma"."""
    over_lr: list[str]
    """Those whose candidates are divided by the rate."""
    sized: list[str]
    """The options that the suite's memory sets."""


class Stated(TypedDict):
    format: int
    name: str
    method: Method
    summary: dict[str, Any]
    suite: dict[str, Any]
    seal: str


@dataclass(frozen=True, eq=False)
class Results:
    """An entry's runs on one workload."""

    trials: Sequence[Run]
    """In the order of the search; with several dev seeds, those of a trial lie together."""
    runs: Sequence[Run]
    """On test, by seed."""


@dataclass(frozen=True, eq=False)
class Entry:
    folder: Path
    suite: Suite
    """Its own copy."""
    method: Method
    results: dict[str, Results]
    """By workload."""
    stated: Stated | None = None
    """Its `entry.json`, of which nothing is believed: see rules.py."""
    strays: Sequence[Path] = ()
    """Files that are no part of an entry."""
    damage: Sequence[str] = ()
    """What is wrong with each file of records that could not be read."""

    @property
    def name(self) -> str:
        return method_name(self.method)

    @property
    def runs(self) -> list[Run]:
        """The trials too."""
        return [run for own in self.results.values() for run in (*own.trials, *own.runs)]

    def tried(self, workload: str) -> list[list[Run]]:
        """Each trial's runs, one for each dev seed."""
        runs, seeds = list(self.results[workload].trials), len(self.suite.tuning.seeds)
        return [runs[start : start + seeds] for start in range(0, len(runs), seeds)]

    def values(self, run: Run) -> dict[str, Any]:
        """What the run has of the values that are tuned."""
        own = {"lr": run.config.get("lr")} | options_in(run)
        return {knob: own.get(knob) for knob in self.method["space"]}

    def summary(self) -> dict[str, Any]:
        """For whoever reads the pull request."""
        return {
            workload: {
                "trials": [
                    f"{values_text(self.values(trial[0]))}: dev ACC {mean_accuracy(trial):.4f}"
                    for trial in self.tried(workload)
                ],
                "chosen": values_text(self.values(own.runs[0])) if own.runs else None,
                "ACC": {f"seed {run.seed}": round(accuracy(run), 4) for run in own.runs},
            }
            for workload, own in self.results.items()
        }

    def seal(self) -> str:
        """So that an edit shows even if it moves no figure."""
        return digest(self.suite.definition, self.method, [run.stored for run in self.runs])[:16]


def method_name(method: Method) -> str:
    """Such as `ewc:samples=200+replay`, which `--plugin` takes in two parts."""
    specs = [
        f"{p['name']}:{values_text(p['fixed'], ',')}" if p["fixed"] else p["name"]
        for p in method["plugins"]
    ]
    settings = dict(method["settings"])
    if specs == [VANILLA] and settings.pop(JOINT, False):
        specs = [JOINT]
    return " ".join(filter(None, ["+".join(specs), values_text(settings)]))


def folder_name(name: str) -> str:
    return name if slug(name) == name else f"{slug(name)[:60]}-{digest(name)[:6]}"


def values_text(values: Mapping[str, Any], between: str = " ") -> str:
    return between.join(f"{name}={value_text(value)}" for name, value in values.items())


def options_in(run: Run) -> dict[str, Any]:
    """By "ewc:gamma"."""
    plugins = run.config["plugins"]
    return {f"{p['name']}:{name}": value for p in plugins for name, value in p["options"].items()}


def accuracy(run: Run) -> float:
    """ACC. A run that diverged has the worst."""
    return 0.0 if run.diverged else cast(float, run.record["metrics"]["ACC"])


def mean_accuracy(runs: Iterable[Run]) -> float:
    return fmean(map(accuracy, runs))


def find_entries(path: Path) -> list[Path]:
    """The entries' folders at or under `path`, also those that have lost their `entry.json`."""
    marks = [*path.rglob(ENTRY_FILE), *(file.parent for file in path.rglob(f"*/{TRIALS_FILE}"))]
    if path.name == ENTRY_FILE and path.is_file():
        return [path.parent]
    folders = {mark.parent for mark in marks}
    return sorted(f for f in folders if not any(p[0] == "." for p in f.relative_to(path).parts))


def write_entry(folder: Path, suite: Suite, method: Method, results: Mapping[str, Results]) -> None:
    """It takes the place of the entry that is there, whole or not at all."""
    staged = folder.with_name(f".{folder.name}.staged")
    shutil.rmtree(staged, ignore_errors=True)
    for workload, own in results.items():
        (staged / workload).mkdir(parents=True)
        (staged / workload / TRIALS_FILE).write_bytes(pack_json(list(map(_shipped, own.trials))))
        for run in own.runs:
            (staged / workload / f"seed{run.seed}.json.xz").write_bytes(pack_json(_shipped(run)))
    entry = _with_runs(staged, suite, method)
    stated = Stated(
        format=FORMAT,
        name=entry.name,
        method=method,
        summary=entry.summary(),
        suite=suite.definition,
        seal=entry.seal(),
    )
    write_json(staged / ENTRY_FILE, stated)
    for workload in results if folder.exists() else ():
        shutil.rmtree(folder / workload, ignore_errors=True)
    for place in sorted(staged.iterdir(), key=Path.is_file):
        folder.mkdir(exist_ok=True)
        place.replace(folder / place.name)
    staged.rmdir()


def read_entry(folder: Path) -> Entry:
    """Raises InputError if its `entry.json` is malformed. One that breaks a rule is read."""
    file = folder / ENTRY_FILE
    stated: Stated = _checked(_load(file), Stated, file, FORMAT)
    try:
        suite = parse_suite(stated["suite"])
    except InputError as error:
        raise InputError(f"{file} is damaged in its suite: {error}") from None
    return replace(_with_runs(folder, suite, stated["method"]), stated=stated)


def _with_runs(folder: Path, suite: Suite, method: Method) -> Entry:
    results, known, damage = {}, {folder / ENTRY_FILE, folder / "README.md"}, []
    for workload in suite.workloads:
        place = folder / workload.name
        seeds = [f for f in place.glob("*") if re.fullmatch(r"seed\d+\.json\.xz", f.name)]
        known |= {place / TRIALS_FILE, *seeds}
        try:
            runs = sorted((_run(_load(f), f) for f in sorted(seeds)), key=lambda run: run.seed)
            results[workload.name] = Results(_trials(place / TRIALS_FILE), runs)
        except InputError as error:
            damage.append(str(error).replace(f"{folder}{os.sep}", "", 1))
    files = {file for file in folder.rglob("[!.]*") if not file.is_dir()}
    return Entry(folder, suite, method, results, strays=sorted(files - known), damage=damage)


def _trials(file: Path) -> list[Run]:
    listed = _load(file) if file.exists() else []
    if not isinstance(listed, list):
        raise InputError(f"{file} is damaged: it is not a list of records")
    return [_run(record, file / str(number)) for number, record in enumerate(listed, 1)]


def _shipped(run: Run) -> dict[str, Any]:
    record = {key: value for key, value in public_record(run.stored).items() if key not in _BULK}
    return record if run.diverged else record | {"evidence": []}


def _load(file: Path) -> Any:
    try:
        return unpack_json(file) if file.suffix == ".xz" else json.loads(file.read_bytes())
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file} is damaged, or too large: {error}") from None


def _run(record: Any, file: Path) -> Run:
    if isinstance(record, dict) and "diverged" in record:
        return as_run(_checked(record, Divergence, file, records.FORMAT), file / DIVERGED_FILE)
    return as_run(_checked(record, Record, file, records.FORMAT), file)


def _checked(value: Any, kind: type, file: Path, newest: int) -> Any:
    version = value.get("format") if isinstance(value, dict) else None
    if isinstance(version, int) and version > newest:
        raise InputError(f"{file} has format {version}, newer than {newest}; upgrade clbench")
    try:
        _schema(kind).validate_python(value, strict=True)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "its start"
        raise InputError(f"{file} is damaged at {place}: {first['msg']}") from None
    return value


@cache
def _schema(kind: type) -> pydantic.TypeAdapter[Any]:
    return pydantic.TypeAdapter(kind)
