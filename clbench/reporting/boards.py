"""A leaderboard's folder: its protocol, its runs' records, and the table made from them."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from clbench.core.errors import InputError
from clbench.core.files import write_json, write_text
from clbench.core.hashing import digest
from clbench.core.migration import current_protocol
from clbench.core.record import DIVERGED_FILE, RESULT_FILE
from clbench.reporting.analysis.groups import Group, gather, group_runs, slug
from clbench.reporting.analysis.methods import methods_of
from clbench.reporting.analysis.protocol import (
    Protocol,
    demanded_of,
    describe_difference,
    protocol_of,
    with_training_of,
    without_training,
)
from clbench.reporting.analysis.runs import Run, load_run
from clbench.reporting.render.format_1_table import format_1_table
from clbench.reporting.render.layouts import leaderboard
from clbench.reporting.render.tables import Table, to_markdown

PROTOCOL_FILE = "protocol.json"
TABLE_FILE = "table.md"
RUNS_FOLDER = "runs"

_FORMAT = 2
_HEADER = "<!-- Made from the records in runs/ by clbench submit. Do not edit. -->\n\n"


@dataclass(frozen=True)
class Board:
    folder: Path

    @property
    def exists(self) -> bool:
        has = {name: (self.folder / name).exists() for name in (TABLE_FILE, RUNS_FOLDER)}
        return (self.folder / PROTOCOL_FILE).exists() or all(has.values())

    def submit(self, runs: Sequence[Run]) -> list[Run]:
        """Add the runs that the board lacks, or none if any is refused. Returns those added."""
        present, faults = self._load()
        if not present and not runs and not faults:
            raise InputError(f"{self.folder} has no runs; give the runs to add")
        protocol = (
            self._protocol() if self.exists or not runs else protocol_of((present or runs)[0])
        )
        trained_here = next((run for run in runs if not run.outside), None)
        if trained_here and protocol == without_training(protocol):  # It has no budget yet.
            protocol = with_training_of(protocol, trained_here)
        entries = _entries([*present, *runs])
        held = {entries[run]: run for run in present}
        added = []
        for run in runs:
            earlier = held.setdefault(entries[run], run)
            if earlier is run:
                added.append(run)
            elif earlier.checkpoints != run.checkpoints:
                faults.append(
                    f"{run.file} has the label and seed of {earlier.file}, but other checkpoints"
                )
            elif earlier.record["items"] != run.record["items"]:
                faults.append(
                    f"{run.file} has the method and seed of {earlier.file}, but other results"
                )
        faults += _breaches([*present, *added], protocol)
        if faults:
            raise InputError("\n".join([f"nothing was added to {self.folder}:", *faults]))
        self._write(protocol, added, _table([*present, *added]))
        return added

    def check(self) -> tuple[list[Run], list[str]]:
        """The board's sound runs, and everything that is wrong with it."""
        runs, faults = self._load()
        try:
            faults += _breaches(runs, self._protocol())
        except InputError as error:
            faults.append(str(error))
        if not runs and not faults:
            faults.append(f"{self.folder} has no runs")
        table = self.folder / TABLE_FILE
        if not faults and not _is_table_of(runs, _text(table)):
            faults.append(f"{table} is stale; rebuild it with clbench submit --board {self.folder}")
        return runs, faults

    def _load(self) -> tuple[list[Run], list[str]]:
        runs, faults = [], []
        for place in sorted((self.folder / RUNS_FOLDER).glob("[!.]*")):
            try:
                run = load_run(place)
            except InputError as error:
                faults.append(str(error))
                continue
            if not place.name.endswith(f"-{_seal(run)}"):
                faults.append(f"{run.file} was changed or renamed after it was submitted")
            runs.append(run)
        return runs, faults

    def _protocol(self) -> Protocol:
        file = self.folder / PROTOCOL_FILE
        try:
            stored = json.loads(_text(file) or "")
            version, protocol = stored["format"], dict(stored["protocol"])
        except (ValueError, TypeError, KeyError, RecursionError):
            raise InputError(f"{file} is missing or damaged; restore it") from None
        if version not in range(1, _FORMAT + 1):
            raise InputError(f"{file} has format {version}, not {_FORMAT}; upgrade clbench")
        return current_protocol(protocol, version)

    def _write(self, protocol: Protocol, added: Sequence[Run], table: str) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        if not self.exists or protocol != self._protocol():
            write_json(self.folder / PROTOCOL_FILE, {"format": _FORMAT, "protocol": protocol})
        for run, method in methods_of(added).items():
            name = f"{slug(method.title or method.label(()))}-seed{run.seed}-{_seal(run)}"
            place = self.folder / RUNS_FOLDER / name
            place.mkdir(parents=True, exist_ok=True)
            write_text(
                place / (DIVERGED_FILE if run.diverged else RESULT_FILE),
                run.file.read_text(encoding="utf-8-sig"),
            )
        write_text(self.folder / TABLE_FILE, table)


def find_boards(path: Path) -> list[Board]:
    """The boards at or under `path`."""
    marks = (mark for name in (PROTOCOL_FILE, TABLE_FILE) for mark in path.rglob(name))
    folders = {
        mark.parent
        for mark in marks
        if not any(part.startswith(".") for part in mark.relative_to(path).parts)
    }
    return [board for board in map(Board, sorted(folders)) if board.exists]


def _entries(runs: Sequence[Run]) -> dict[Run, tuple[str, str, int]]:
    methods = methods_of(runs).items()
    return {run: (digest(protocol_of(run)), method.identity(), run.seed) for run, method in methods}


def _seal(run: Run) -> str:
    """It ends the folder's name, so that an edit shows even if it moves no figure."""
    return digest(run.stored)[:12]


def _breaches(runs: Sequence[Run], protocol: Protocol) -> list[str]:
    faults = []
    for run in runs:
        if run.config["split"] != "test":
            faults.append(
                f"{run.file} was evaluated on {run.config['split']}; boards take test runs"
            )
        elif difference := describe_difference(protocol_of(run), demanded_of(run, protocol)):
            faults.append(f"{run.file} does not follow the board's protocol: {difference}")
    for first, *repeats in gather(runs, _entries(runs).get):
        faults += [f"{run.file} repeats the method and seed of {first.file}" for run in repeats]
    for first, *repeats in gather((r for r in runs if r.outside), lambda run: run.checkpoints):
        faults += [f"{run.file} scores the checkpoints of {first.file} again" for run in repeats]
    return faults


def _table(runs: Sequence[Run], layout: Callable[[Group], Table] = leaderboard) -> str:
    (group,) = group_runs(runs)
    return _HEADER + to_markdown(layout(group))


def _is_table_of(runs: Sequence[Run], text: str | None) -> bool:
    """Format 1's layout stays valid for as long as it would hide nothing."""
    plain = not any(run.outside or run.trained_ahead or run.probes for run in runs)
    return text == _table(runs) or (plain and text == _table(runs, format_1_table))


def _text(file: Path) -> str | None:
    try:
        return file.read_text(encoding="utf-8")
    except (OSError, UnicodeError):
        return None
