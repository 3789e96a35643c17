"""A run's folder: who may use it, and whether it holds this run or another."""

import logging
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import filelock

from clbench.core.errors import InputError
from clbench.core.files import is_scratch, write_json
from clbench.core.migration import current_record
from clbench.core.privacy import public
from clbench.core.record import (
    CHECKPOINTS,
    DIVERGED_FILE,
    FINAL_MODEL,
    LEVEL_MODELS,
    RESULT_FILE,
    SAMPLES_FILE,
    STARTED_FILE,
    STEPS_FILE,
    read_divergence,
    read_record,
)
from clbench.core.saved_state import STATE, STATE_FILE
from clbench.core.settings import SAVES_STATE
from clbench.core.version import TRAINING_VERSION
from clbench.grading import GRADER_VERSION
from clbench.model.ranks import Ranks
from clbench.runs.planning.plan import Plan
from clbench.runs.reuse.file_hashes import code_fingerprint
from clbench.runs.reuse.identity import Identity, StoredRun

T = TypeVar("T")

RUNS = Path("runs")
LOCK_FILE = ".lock"
OUR_NAMES = (
    *(RESULT_FILE, DIVERGED_FILE, SAMPLES_FILE, STEPS_FILE),
    *(CHECKPOINTS, FINAL_MODEL, LEVEL_MODELS),
)
_CHECKPOINT_NAME = re.compile(r"\w+-\d+-rank\d+\.safetensors|tensors-\w+-rank\d+")

SOURCE_CHANGED = (
    "clbench's source has changed since the run began, though its training version has not"
)

log = logging.getLogger("clbench")


class RunFolder:
    def __init__(self, out: str | None, identity: Identity) -> None:
        self.path = Path(out).expanduser() if out else _default_path(identity)
        for _, stored in stored_runs([self.path]):
            plan = identity.plan.continuing(stored.content.training_version)
            identity = identity if plan is identity.plan else replace(identity, plan=plan)
        self.identity = identity
        self._started: StoredRun | None = None

    @property
    def finished(self) -> bool:
        return (self.path / RESULT_FILE).exists()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the folder, after checking that it is free or holds this same run."""
        lock = filelock.FileLock(self.path / LOCK_FILE, timeout=0)
        is_new = not self.path.exists()
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            self.check_owner()  # Before the lock too, so that a refusal leaves no trace.
            lock.acquire()
        except filelock.Timeout:
            raise InputError(
                f"another process is running in {self.path}; wait for it, or give another --out"
            ) from None
        except OSError as error:
            cause = "it is a file" if self.path.is_file() else error.strerror
            raise InputError(f"cannot write to {self.path}: {cause}; give another --out") from None
        try:
            self.check_owner()
            yield
        finally:
            lock.release()
            if is_new and not (self.path / STARTED_FILE).exists():
                with suppress(OSError):
                    (self.path / LOCK_FILE).unlink(missing_ok=True)
                    self.path.rmdir()

    def start(self) -> StoredRun:
        """Mark the folder as this run's, and clear away what a killed process left half written."""
        for leftover in (*self.path.glob(".*"), *self.path.glob(f"{CHECKPOINTS}/.*")):
            if leftover.is_file() and is_scratch(leftover):
                leftover.unlink()
        sources: list[str | None] = []
        if (self.path / STARTED_FILE).exists():
            (self.path / DIVERGED_FILE).unlink(missing_ok=True)
            stored = StoredRun.read(self.path)
            self.identity.files.outputs.update(stored.outputs)
            sources = stored.sources if _has_work(self.path) else []
            for name in stored.probes.keys() - {probe.name for probe in self.identity.plan.probes}:
                log.warning("the run was begun with the probe %s, and goes on without it", name)
            if sources and stored.curve and not self.identity.plan.curve:
                log.warning("the run was begun with --eval-every, and goes on without it")
        self._started = self.identity.to_store(list(dict.fromkeys([*sources, code_fingerprint()])))
        self.store_outputs()
        return self._started

    def store_outputs(self) -> None:
        """At once, so that a killed run is not refused over a file that it wrote itself."""
        if self._started:
            stored = self.identity.to_store(self._started.sources)
            write_json(self.path / STARTED_FILE, stored.to_json())

    def reuse_warnings(self) -> list[str]:
        """What its user should know of the work that the folder holds."""
        if not _has_work(self.path):
            return []
        stored, plan, found = StoredRun.read(self.path), self.identity.plan, []
        if set(stored.sources) - {None, code_fingerprint()}:
            found.append(SOURCE_CHANGED)
        if stored.content.option_files is None and self.identity.content([]).option_files:
            found.append("its release did not hash the files that options name; were they edited?")
        found += [
            f"its release hashed only part of {plugin.name}, so an edit may be missed"
            for plugin in plan.plugins
            if plugin.key in stored.content.plugin_texts and not plugin.code.format_1_is_whole
        ]
        if self.finished:
            rules = current_record(read_record(self.path))["provenance"]["grader_version"]
            if rules != GRADER_VERSION:
                found.append(
                    f"it was graded under rules {rules}, and new runs are under {GRADER_VERSION}; "
                    "clbench regrade brings it up to date"
                )
            if (version := plan.training_version) != TRAINING_VERSION:
                found.append(f"new runs share its table only with --training-version {version}")
        return found

    def remove_checkpoints(self) -> None:
        folder = self.path / CHECKPOINTS
        with suppress(OSError):
            for path in folder.glob("*"):
                if is_scratch(path) or _CHECKPOINT_NAME.fullmatch(path.name):
                    shutil.rmtree(path) if path.is_dir() else path.unlink()
            folder.rmdir()

    def check_owner(self) -> None:
        """Refuse a folder that holds another run, or files that this one would overwrite."""
        if not (self.path / STARTED_FILE).exists():
            lock = self.path / LOCK_FILE
            is_foreign = lock.is_file() and lock.stat().st_size
            names = (*OUR_NAMES, STATE) if self.identity.plan.operation.keeps_state else OUR_NAMES
            for name in (*names, LOCK_FILE) if is_foreign else names:
                if (self.path / name).exists():
                    raise InputError(
                        f"{self.path} already holds {name}, which this run would overwrite; "
                        "give another --out"
                    )
            return
        stored = StoredRun.read(self.path)
        if changes := self.identity.changes_from(stored):
            is_edited = not self.identity.command.changes_from(stored)
            mend = (
                "Undo that, or delete the folder"
                if is_edited
                else "Repeat its command to continue it"
            )
            raise InputError(
                f"{self.path} holds a different run: {'; '.join(changes)}. "
                f"{mend}, or give another --out"
            )
        if missing := _missed(self.identity, self.path, stored):
            raise InputError(
                f"{self.path} holds this run, but {missing}, and the models of its earlier stages "
                "are gone; give another --out, or ask for no more than it has"
            )


def on_leader(ranks: Ranks, work: Callable[[], T]) -> T:
    """Let the leading rank alone touch the folder, and give all ranks its result or refusal."""
    outcome: Any = None
    if ranks.leads:
        try:
            outcome = work()
        except InputError as error:
            outcome = error
    outcome = ranks.gather(outcome)[0]
    if isinstance(outcome, InputError):
        raise outcome
    result: T = outcome
    return result


def relabel(folder: Path, label: str | None) -> None:
    """Give a settled run the name that it is asked for under now, if it is asked under one."""
    for file in (folder / RESULT_FILE, folder / DIVERGED_FILE):
        if label is not None and file.exists():
            record = read_record(file) if file.name == RESULT_FILE else read_divergence(file)
            if record["config"].get("label") != (shown := public(label, marked=True)):
                record["config"]["label"] = shown
                write_json(file, record)


def stored_runs(folders: Iterable[Path]) -> Iterator[tuple[Path, StoredRun]]:
    for folder in sorted(folders):
        with suppress(InputError):  # If it is the wanted one, claiming it will say what is wrong.
            yield folder, StoredRun.read(folder)


def name_part(text: str) -> str:
    """The last part of a path, in characters that are safe in any file system and shell."""
    last = re.split(r"[/\\:]", text.rstrip("/\\"))[-1]
    return re.sub(r"[^\w.,-]", "", last, flags=re.ASCII).lstrip(".-") or "x"


def unsaved_levels(folder: Path, plan: Plan, count: int) -> bool:
    """Whether the model of any level that the run trains, among the first `count`, is missing."""
    levels = range(plan.parent.levels if plan.parent else 0, count)
    return not all((folder / LEVEL_MODELS / f"level-{level}").is_dir() for level in levels)


def _has_work(folder: Path) -> bool:
    marks = (RESULT_FILE, f"{CHECKPOINTS}/state-*", f"{CHECKPOINTS}/stages-*")
    return any(any(folder.glob(mark)) for mark in marks)


def _missed(identity: Identity, folder: Path, stored: StoredRun) -> str:
    """What is asked for beside the run, and the folder is too far on to give."""
    if not _has_work(folder):
        return ""
    missed = [
        f"with other data, options or code for the probe {name}"
        if name in stored.probes
        else f"without the probe {name}"
        for name in identity.probes_lacking(stored)
    ]
    plan = identity.plan
    if plan.curve not in (None, stored.curve):
        had = "with --eval-every {} --eval-items {}"
        missed.append(had.format(*stored.curve) if stored.curve else "without --eval-every")
    is_gone = (folder / RESULT_FILE).exists() and not (folder / STATE_FILE).exists()
    if plan.operation.keeps_state and (stored.save not in SAVES_STATE or is_gone):
        missed.append("without a saved state")
    elif (folder / RESULT_FILE).exists() and not plan.checkpoints:
        save, has_final = plan.operation.save, (folder / FINAL_MODEL).is_dir()
        count = len(plan.curriculum.levels)
        if plan.operation.level_models and unsaved_levels(folder, plan, count):
            missed.append("without the models of --save levels")
        elif save != "none" and stored.save == "none" and not has_final:
            missed.append("with --save none")
    return " and ".join(missed)


def _default_path(identity: Identity) -> Path:
    """The folder under ./runs that holds this run, whatever release named it, or a new one."""
    command, outdated = identity.command, None
    seed = f"seed{command.values['seed']}"
    for folder, stored in stored_runs(RUNS.glob(f"*_{seed}_*")):
        if not command.changes_from(stored):
            changes = "; ".join(identity.changes_from(stored))
            if missing := _missed(identity, folder, stored):
                changes = changes or f"it was made {missing}"
            if not changes:
                return folder
            outdated = folder, changes
    if outdated:
        log.info("%s is not this run: %s. This one gets a folder of its own", *outdated)
    method = ["eval"] if identity.plan.checkpoints else command.values["plugins"]
    names = [command.values["bench"], identity.config["model"], *method]
    return RUNS / f"{'_'.join(map(name_part, names))[:120]}_{seed}_{identity.mark[:8]}"
