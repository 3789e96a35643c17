"""`clbench verify`: check leaderboards and runs."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import click

from clbench.cli import reporting
from clbench.cli.console import printable, say
from clbench.cli.scorers import scorer_option, scorers_of
from clbench.core.errors import InputError, RunError

if TYPE_CHECKING:
    from clbench.reporting.analysis.runs import Run
    from clbench.reporting.analysis.verification import LevelScorers


@click.command("verify")
@reporting.paths_argument
@click.option("--rerun", is_flag=True, help="Also repeat each run, and compare item by item.")
@click.option("--data", help="For --rerun: where the data is on this machine.")
@click.option("--model", help="For --rerun: where the model is on this machine.")
@scorer_option
def command(
    paths: tuple[Path, ...],
    rerun: bool,
    data: str | None,
    model: str | None,
    scorer_specs: tuple[str, ...],
) -> None:
    """Check leaderboards and runs against their per-item results.

    A run whose samples are at hand is graded again. Exits with 1 if a check fails.
    """
    from clbench.reporting.analysis.verification import sample_faults

    if not rerun and (data or model):
        raise InputError("--data and --model are used only with --rerun; add it, or leave them out")
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} does not exist; give a board, a run, or a folder of them")
    faults = []
    for path in dict.fromkeys(paths):
        subjects = _subjects(path)
        if not subjects:
            _tell(f"{path} has no boards and no runs, so there is nothing to verify.")
        for place, runs, own in subjects:
            with scorers_of([run for run in runs if run.samples_file], scorer_specs) as scorers:
                own += [fault for run in scorers for fault in sample_faults(run, scorers[run])]
            if rerun and not own:
                own += [
                    fault
                    for run in runs
                    if not run.diverged
                    for fault in _repeated(run, data, model)
                ]
            _tell(f"FAILED  {place}" if own else f"ok      {place}: {_done(runs, scorers, rerun)}")
            for fault in own:
                say(fault, style="red")
            faults += own
    if faults:
        raise RunError(f"verification failed, for the reason{'s' * (len(faults) > 1)} above")


def _subjects(path: Path) -> list[tuple[Path, list["Run"], list[str]]]:
    """Each board, and each run outside a board, with the faults that reading it shows."""
    from clbench.reporting.analysis.runs import find_runs, is_run, load_runs
    from clbench.reporting.boards import RUNS_FOLDER, find_boards

    boards = find_boards(path)
    inside = {board.folder / RUNS_FOLDER for board in boards}
    loose = [place for place in find_runs([path]) if is_run(place) and place.parent not in inside]
    return [(board.folder, *board.check()) for board in boards] + [
        (place, *load_runs([place])) for place in loose
    ]


def _repeated(run: "Run", data: str | None, model: str | None) -> list[str]:
    from clbench.api import rerun
    from clbench.reporting.analysis.runs import as_run
    from clbench.reporting.analysis.verification import rerun_faults

    say(f"Repeating {run.file}")
    with TemporaryDirectory(prefix="clbench-rerun-") as scratch:
        out = Path(scratch) / "run"
        return rerun_faults(run, as_run(rerun(run.record, out, data=data, model=model), out))


def _done(runs: Sequence["Run"], scorers: "dict[Run, LevelScorers]", rerun: bool) -> str:
    from clbench.reporting.analysis.verification import absent_scorers, has_present_rules

    present = {run: has_present_rules(run, own) for run, own in scorers.items()}
    absent = {run: absent_scorers(run, own) for run, own in scorers.items()}
    names = ", ".join(dict.fromkeys(name for own in absent.values() for name in own))
    regraded = sum(present[run] and not absent[run] for run in scorers)
    finished = sum(not run.diverged for run in runs)
    return (
        f"{finished} run{'s' * (finished != 1)} recomputed, {regraded} regraded, "
        f"{finished * rerun} rerun"
        + f", {len(runs) - finished} diverged" * (finished < len(runs))
        + "; its grading rules are not the present ones, see clbench regrade"
        * (not all(present.values()))
        + f"; to regrade with {names}, give it as --scorer" * bool(names)
    )


def _tell(line: str) -> None:

    reporting.print_text(f"{printable(line)}\n")
