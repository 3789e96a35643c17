"""A run's folder: who may use it, and whether it holds this run or another."""

import json
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import filelock

from clbench.core.errors import InputError
from clbench.core.files import PARTIAL_SUFFIX, write_json
from clbench.core.hashing import digest
from clbench.core.record import (
    CHECKPOINTS,
    FINAL_MODEL,
    LEVEL_MODELS,
    RESULT_FILE,
    SAMPLES_FILE,
    STARTED_FILE,
    STEPS_FILE,
)
from clbench.core.settings import Settings
from clbench.core.version import __version__

FORMAT = 1
LOCK_FILE = ".lock"
OUR_NAMES = (RESULT_FILE, SAMPLES_FILE, STEPS_FILE, CHECKPOINTS, FINAL_MODEL, LEVEL_MODELS)


class RunFolder:
    """`identity` is everything that must be the same for a run to be continued."""

    def __init__(self, out: str | None, identity: Mapping[str, Any]) -> None:
        self.identity = identity
        self.path = Path(out).expanduser() if out else _default_path(identity)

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

    def start(self) -> None:
        """Mark the folder as this run's, and clear away what a killed process left half written."""
        for leftover in (
            *self.path.glob(f".*{PARTIAL_SUFFIX}"),
            *self.path.glob(f"{CHECKPOINTS}/.*"),
        ):
            if leftover.is_file():
                leftover.unlink()
        if not (self.path / STARTED_FILE).exists():
            write_json(self.path / STARTED_FILE, {"format": FORMAT, **self.identity})

    def remove_checkpoints(self) -> None:
        shutil.rmtree(self.path / CHECKPOINTS, ignore_errors=True)

    def check_owner(self) -> None:
        """Refuse a folder that holds another run, or files that this one would overwrite."""
        file = self.path / STARTED_FILE
        if not file.exists():
            for name in OUR_NAMES:
                if (self.path / name).exists():
                    raise InputError(
                        f"{self.path} already holds {name}, which this run would overwrite; "
                        "give another --out"
                    )
            return
        try:
            stored = json.loads(file.read_text(encoding="utf-8"))
            is_newer = stored.pop("format") > FORMAT
            # Settings that are newer than the stored run had their defaults in it.
            stored["config"] = json.loads(json.dumps(asdict(Settings()))) | stored["config"]
            old = _flatten(stored)
        except (ValueError, LookupError, TypeError, AttributeError):
            raise InputError(f"{file} is damaged or is not clbench's; give another --out") from None
        if is_newer:
            raise InputError(f"{file} was written by a newer clbench; upgrade to continue it")
        new = _flatten(self.identity)
        changes = [
            f"{key} was {old[key]!r} and is now {new[key]!r}"
            for key in new
            if key in old and old[key] != new[key]
        ]
        if changes:
            raise InputError(
                f"{self.path} holds a different run: {'; '.join(changes)}. "
                "Repeat its command to continue it, or give another --out"
            )


def _flatten(identity: Mapping[str, Any]) -> dict[str, Any]:
    config = dict(identity["config"])
    plugins = config.pop("plugins")
    flat = {"plugins": [plugin["name"] for plugin in plugins]}
    flat |= {f"{config['bench']}:{n}": value for n, value in config.pop("bench_options").items()}
    for plugin in plugins:
        flat |= {f"{plugin['name']}:{name}": value for name, value in plugin["options"].items()}
    return flat | config | dict(identity["content"])


def _default_path(identity: Mapping[str, Any]) -> Path:
    config = identity["config"]
    names = [config["bench"], config["model"], *(plugin["name"] for plugin in config["plugins"])]
    words = [re.sub(r"[^\w.-]", "", re.split(r"[/\\:]", name.rstrip("/"))[-1]) for name in names]
    mark = digest(_flatten(identity), __version__)[:8]
    return Path("runs") / f"{'_'.join(words)[:120]}_seed{config['seed']}_{mark}"
