"""`clbench enter`."""

import math
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from clbench.cli import reporting
from clbench.cli.console import printable
from clbench.cli.flags import SPEC
from clbench.core.values import plural, value_text

if TYPE_CHECKING:
    from clbench.studies.enter import Entering
    from clbench.suites.standings import Row, Standings

SUSTAINED_TFLOPS = 40


@click.command("enter")
@click.argument("suite", metavar="SUITE")
@click.option(
    "--plugin",
    multiple=True,
    required=True,
    metavar=SPEC,
    help="A method, file.py:Class, or the reference joint. Repeat it to combine methods.",
)
@click.option("--out", metavar="DIR", help="For the entry and its runs.  [default: runs/SUITE]")
@click.option("--lora-rank", type=int, help="The method trains LoRA adapters of this rank.")
@click.option(
    "--config", metavar="FILE", help="TOML with this machine's [slurm], devices and folders."
)
@click.option("--diagnose", is_flag=True, help="Diagnose the test runs. The entry gets larger.")
@click.option("--probe", multiple=True, metavar=SPEC, help="Measure this in the test runs too.")
@click.option(
    "--jobs",
    type=click.IntRange(1),
    metavar="N",
    help="Runs at once.  [default: one for each GPU, or each core up to 8; all with --slurm]",
)
@click.option("--slurm", is_flag=True, help="Submit the runs as job arrays, and wait for them.")
@click.option("--dry-run", is_flag=True, help="List the runs and their cost, and stop.")
def command(
    jobs: int | None,
    slurm: bool,
    diagnose: bool,
    probe: tuple[str, ...],
    dry_run: bool,
    **what: Any,
) -> None:
    """Enter a method in a suite: check, tune, run the seeds, and score. Repeat it to resume.

    SUITE is core, paper, or a suite's file.
    """
    from clbench.suites.suite import load_suite

    load_suite(what["suite"])  # A mistake in it should not have to wait for torch.

    from clbench.cli.progress import showing_progress
    from clbench.cli.suites import print_standings
    from clbench.studies.enter import Entering

    entering = Entering(**what)
    if dry_run:
        _print_costs(entering)
        return
    standings, row = entering.run(
        jobs, slurm=slurm, diagnose=diagnose, probe=probe, showing=showing_progress
    )
    print_standings(standings)
    entering.check_ranked(row)
    reporting.print_text(printable(f"\n{_verdict(standings, row)}\n{_next_steps(entering)}\n"))


def _verdict(standings: "Standings", row: "Row") -> str:
    if not row.score:
        return f"{row.name} has no score, since no workload has a gap to close."
    rivals = sum(other.contends for other in standings.rows)
    place = f", and ranks {row.rank} of {rivals}" if row.rank else ""
    return f"{row.name} closes {row.score.value:z.1%} of the gap{place}."


def _next_steps(entering: "Entering") -> str:
    from clbench.reporting.analysis.methods import VANILLA

    suite, folder = entering.suite, entering.folder
    home = Path("clbench/suites/entries", suite.name) if suite.is_shipped else suite.entries_folder
    again = shlex.join(["clbench", "table", "--suite", suite.argument, str(entering.out)])
    lines = [f"To see this again: {again}"]
    if not suite.is_shipped and not (home / VANILLA).exists():
        lines.append(f"The references are in {folder.parent}, and belong in {home} too.")
    return "\n".join([*lines, f"For a pull request, copy this folder into {home}:", str(folder)])


def _print_costs(entering: "Entering") -> None:
    from clbench.reporting.render.tables import Cell, Column, Table

    suite, costs, (own, *references) = entering.suite, entering.costs(), entering.entrants
    names = ("Trials", "Test runs", "Training tokens", "FLOP", "GB a device")
    rows = [
        [
            *(cost.workload, f"{cost.trials:,}", f"{cost.test_runs:,}", f"{cost.train_tokens:,}"),
            f"{cost.flop:.1e}",
            "-" if cost.memory_bytes is None else f"{cost.memory_bytes / 1e9:.1f}",
        ]
        for cost in costs
    ]
    runs, flop = sum(c.trials + c.test_runs for c in costs), sum(c.flop for c in costs)
    notes = [f"{plural(runs, 'run')} in all, with {flop:.1e} FLOP of training."]
    if seconds := sum(cost.seconds or 0 for cost in costs):
        minutes = plural(math.ceil(seconds / 60), "minute")
        notes.append(f"Vanilla's took {minutes}, if made one at a time.")
    elif (hours := round(flop / (SUSTAINED_TFLOPS * 1e12) / 3600)) > 0:
        notes.append(
            f"At a sustained {SUSTAINED_TFLOPS} TFLOP/s, that is {plural(hours, 'GPU-hour')}."
        )
    notes.append("Tokens and FLOP leave out evaluation, and what the method adds.")
    if any(cost.memory_bytes is None for cost in costs):
        notes.append("A row without memory is the suite's guess: its model or data is not at hand.")
    if references:
        notes.append(f"The runs include those of {' and '.join(r.name for r in references)}.")
    notes += [f"Candidates of {k}: {value_text(v)}" for k, v in own.method["space"].items()]
    columns = [Column("Workload", numeric=False), *map(Column, names)]
    cells = [list(map(Cell, row)) for row in rows]
    reporting.print_tables([Table(f"{own.name} on {suite.title}", columns, [cells], notes)], "rich")
