"""Progress on standard error: a live bar in a terminal, plain lines anywhere else."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

import rich.progress

from clbench.cli import console
from clbench.core.progress import Progress

SECONDS_BETWEEN_LINES = 15.0
# Answers finish in batches, so the pace of the first few would overstate the time left manyfold.
_SHARE_BEFORE_ESTIMATE = 0.1
_SECONDS_BEFORE_ESTIMATE = 120.0


@contextmanager
def showing_progress() -> Iterator[Progress]:
    """With the library's notes, since a rank of --devices has no other part of the command."""
    with console.notes_on_stderr(), _display() as progress:
        yield progress


@contextmanager
def _display() -> Iterator[Progress]:
    if not console.is_leading_rank():
        yield Progress()
    elif not sys.stderr.isatty():
        yield _Lines()
    else:
        columns = (
            rich.progress.TextColumn("{task.description}", markup=False),
            rich.progress.BarColumn(),
            rich.progress.MofNCompleteColumn(),
            rich.progress.TextColumn("{task.fields[loss]}"),
            rich.progress.TimeRemainingColumn(),
            rich.progress.TextColumn("left"),
        )
        bar = rich.progress.Progress(
            *columns,
            console=console.messages(),
            transient=True,
            refresh_per_second=4,
            speed_estimate_period=600,
        )
        with bar, console.speaking_through(bar.console):
            yield _Bar(bar)


class _Bar(Progress):
    def __init__(self, bar: rich.progress.Progress) -> None:
        self.bar = bar
        self.task = bar.add_task("loading", total=None, loss="")

    def start(self, stage: str, total: int, done: int = 0) -> None:
        self.bar.reset(
            self.task, description=console.printable(stage), total=total, completed=done, loss=""
        )

    def advance(self, steps: int = 1, loss: float | None = None) -> None:
        self.bar.advance(self.task, steps)
        if loss is not None:
            self.bar.update(self.task, loss=f"loss {loss:.3f}")


class _Lines(Progress):
    """A line now and then within a stage, and one at the end of a stage that has a loss."""

    def start(self, stage: str, total: int, done: int = 0) -> None:
        self.stage, self.total, self.done, self.skipped = stage, total, done, done
        self.began = self.spoke = time.monotonic()

    def advance(self, steps: int = 1, loss: float | None = None) -> None:
        self.done += steps
        now, finished = time.monotonic(), self.done >= self.total
        if steps and (now - self.spoke >= SECONDS_BETWEEN_LINES or (finished and loss is not None)):
            self.spoke = now
            parts = [f"{self.stage} {min(self.done, self.total)}/{self.total}"]
            if loss is not None:
                parts.append(f"loss {loss:.3f}")
            spent, made = now - self.began, self.done - self.skipped
            steady = (
                made >= _SHARE_BEFORE_ESTIMATE * self.total or spent >= _SECONDS_BEFORE_ESTIMATE
            )
            if steady and not finished:
                left = spent * (self.total - self.done) / made
                parts.append(f"{timedelta(seconds=round(left))} left")
            console.say(", ".join(parts))
