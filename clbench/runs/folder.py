"""A run's folder: who may use it, and whether it holds this run or another."""

import logging
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from clbench.core.errors import InputError
from clbench.core.files import PARTIAL_SUFFIX, write_json
from clbench.core.migration import current_record
from clbench.core.record import (
    CHECKPOINTS,
    DIVERGED_FILE,
    FINAL_MODEL,
    LEVEL_MODELS,
    RESULT_FILE,
    SAMPLES_FILE,
    STARTED_FILE,
    STEPS_FILE,
    read_record,
)
from clbench.grading import GRADER_VERSION
from clbench.runs.identity import Identity, StoredRun
from clbench.runs.provenance import code_fingerprint

RUNS = Path("runs")
LOCK_FILE = ".lock"
OUR_NAMES = (RESULT_FILE, SAMPLES_FILE, STEPS_FILE, CHECKPOINTS, FINAL_MODEL, LEVEL_MODELS)

log = logging.getLogger("clbench")


class RunFolder:
    def __init__(self, out: str | None, identity: Identity) -> None:
        self.identity = identity
        self.path = Path(out).expanduser() if out else _default_path(identity)

    @property
    def finished(self) -> bool:
        return (self.path / RESULT_FILE).exists()

    @property
    def has_format_1(self) -> bool:
        return (self.path / STARTED_FILE).exists() and StoredRun.read(self.path).clbench is None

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

    def start(self) -> None:
        """Mark the folder as this run's, and clear away what a killed process left half written."""
        for leftover in (
            *self.path.glob(f".*{PARTIAL_SUFFIX}"),
            *self.path.glob(f"{CHECKPOINTS}/.*"),
        ):
            if leftover.is_file():
                leftover.unlink()
        (self.path / DIVERGED_FILE).unlink(missing_ok=True)
        write_json(self.path / STARTED_FILE, self.identity.to_json(code_fingerprint()))

    def doubts(self) -> list[str]:
        """What its user should know of a finished run that is handed back."""
        stored, plugins, found = StoredRun.read(self.path), self.identity.plan.plugins, []
        rules = current_record(read_record(self.path))["provenance"]["grader_version"]
        if rules != GRADER_VERSION:
            found.append(
                f"it was graded under rules {rules}, and new runs are under {GRADER_VERSION}; "
                "clbench regrade brings it up to date"
            )
        if stored.clbench not in (None, code_fingerprint()):
            found.append("clbench's source has changed since, though its training version has not")
        for plugin in plugins:
            if (
                not plugin.observer
                and f"the text of {plugin.key}" in stored.content
                and not plugin.code.format_1_is_whole
            ):
                found.append(
                    f"its release hashed only part of {plugin.name}, so an edit may be missed"
                )
        return found

    def remove_checkpoints(self) -> None:
        shutil.rmtree(self.path / CHECKPOINTS, ignore_errors=True)

    def check_owner(self) -> None:
        """Refuse a folder that holds another run, or files that this one would overwrite."""
        if not (self.path / STARTED_FILE).exists():
            for name in OUR_NAMES:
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


def stored_runs(folders: Iterable[Path]) -> Iterator[tuple[Path, StoredRun]]:
    for folder in sorted(folders):
        with suppress(InputError):  # If it is the wanted one, claiming it will say what is wrong.
            yield folder, StoredRun.read(folder)


def name_part(text: str) -> str:
    """The last part of a path, in characters that are safe in any file system and shell."""
    last = re.split(r"[/\\:]", text.rstrip("/\\"))[-1]
    return re.sub(r"[^\w.,-]", "", last, flags=re.ASCII).lstrip(".-") or "x"


def _default_path(identity: Identity) -> Path:
    """The folder under ./runs that holds this run, whatever release named it, or a new one."""
    command, outdated = identity.command, None
    seed = f"seed{command.values['seed']}"
    for folder, stored in stored_runs(RUNS.glob(f"*_{seed}_*")):
        if not command.changes_from(stored):
            if not (changes := identity.changes_from(stored)):
                return folder
            outdated = folder, "; ".join(changes)
    if outdated:
        log.info("%s is not this run: %s. This one gets a folder of its own", *outdated)
    names = [command.values["bench"], command.values["model"], *command.values["plugins"]]
    return RUNS / f"{'_'.join(map(name_part, names))[:120]}_{seed}_{identity.mark[:8]}"
