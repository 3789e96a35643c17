"""What `verify` and `regrade` share: finding the scorers of stored runs."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from clbench.reporting.analysis.runs import Run
    from clbench.reporting.analysis.verification import LevelScorers

scorer_option = click.option(
    "--scorer",
    "scorer_specs",
    multiple=True,
    metavar="FILE.py:NAME",
    help="A scorer of the runs that is not installed. Repeat it for several.",
)


@contextmanager
def scorers_of(
    runs: Sequence["Run"], specs: Sequence[str]
) -> Iterator[dict["Run", "LevelScorers"]]:
    """Runs that are scored alike share their scorers, and so their worker processes."""
    from clbench.core.hashing import digest
    from clbench.extension.scoring import load_scorer, recorded_scorers

    given = list(map(load_scorer, specs))
    keys = {
        run: digest([run.config.get(k) for k in ("levels", "scoring", "tasks")]) for run in runs
    }
    with ExitStack() as stack:
        shared = {
            key: stack.enter_context(recorded_scorers(run.config, given))
            for key, run in {key: run for run, key in keys.items()}.items()
        }
        yield {run: shared[key] for run, key in keys.items()}
