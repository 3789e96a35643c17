"""`clbench compare`: is the difference between two methods real?"""

from pathlib import Path

import click

from clbench.cli import reporting
from clbench.cli.console import say
from clbench.core.errors import InputError


@click.command("compare")
@click.argument("sides", nargs=-1, required=True, metavar="A... B")
@click.option(
    "--runs",
    "folders",
    type=reporting.PATH,
    multiple=True,
    help="Take A and B as names of methods among these runs. Repeatable.",
)
@click.option(
    "--suite",
    metavar="SUITE",
    help="Take A and B as entries to this suite, or under --runs, and compare on each workload.",
)
@click.option(
    "--metric",
    "metrics",
    multiple=True,
    metavar="NAME",
    help=f"{reporting.METRICS_HELP} [default: ACC and the probes]",
)
@reporting.format_option
@reporting.digits_option
@reporting.selection_options
def command(
    sides: tuple[str, ...],
    folders: tuple[Path, ...],
    suite: str | None,
    metrics: tuple[str, ...],
    form: str,
    digits: int,
    selection: reporting.Selection,
) -> None:
    """Test whether methods differ, over seeds and test items.

    Prints each A minus the baseline B.

    \b
      clbench compare runs/ivewc runs/ewc     two folders of runs
      clbench compare ivewc ewc --runs runs   two methods in one folder
      clbench compare runs                    every method against the best vanilla
      clbench compare ivewc ewc --suite core  two entries, on each workload
    """
    from clbench.reporting.analysis import comparison
    from clbench.reporting.analysis.groups import group_runs
    from clbench.reporting.analysis.selection import renamed
    from clbench.reporting.render.comparisons import comparison_line, comparison_tables

    if not (folders or suite) and (absent := [side for side in sides if not Path(side).exists()]):
        raise InputError(f"{absent[0]} does not exist; to name methods instead, add --runs PATH")
    choices: list[str] = []
    if suite:
        from clbench.suites.standings import load_standings
        from clbench.suites.suite import load_suite

        reporting.refuse_with_suite(selection.flags)
        standings = load_standings(load_suite(suite), folders)
        everyone = [standings.group(workload) for workload in standings.gaps]
        named = comparison.named_rows(everyone, sides if sides[1:] else ())
        groups = group_runs({run for _, row in named for run in (*row.runs, *row.diverged)})
        chosen, baselines = (comparison.named_rows(groups, n) for n in (sides[:-1], sides[-1:]))
    elif len(sides) > 1 and not folders:
        ours = selection.runs(sides[:-1])
        both = renamed([*ours, *selection.runs(sides[-1:])], selection.renames)
        chosen, baselines = comparison.two_sides(both[: len(ours)], both[len(ours) :])
    else:
        groups = group_runs(renamed(selection.runs(folders or sides), selection.renames))
        chosen = comparison.named_rows(groups, sides[:-1])
        if folders:
            baselines = comparison.named_rows(groups, sides[-1:])
        else:
            baselines, choices = comparison.vanilla_baselines(groups)
    comparisons, notes = comparison.compare(chosen, baselines, metrics)
    say(*choices, *notes)
    if form in ("csv", "json"):
        reporting.say_notes([each.group for each in comparisons])
        reporting.print_lines([comparison_line(each) for each in comparisons], form)
    else:
        reporting.print_tables(comparison_tables(comparisons, digits), form)
