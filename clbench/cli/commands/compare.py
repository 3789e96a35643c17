"""`clbench compare`: is the difference between two methods real?"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from clbench.cli import reporting
from clbench.cli.console import say
from clbench.core.errors import InputError

if TYPE_CHECKING:
    from clbench.reporting.analysis.comparison import Choice
    from clbench.reporting.analysis.groups import Group
    from clbench.reporting.analysis.runs import Run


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
    "--metric",
    "metrics",
    multiple=True,
    metavar="NAME",
    help=f"{reporting.METRICS_HELP} [default: ACC and the probes]",
)
@reporting.format_option
@reporting.digits_option
@reporting.rename_option
@reporting.split_option
@reporting.skip_option
def command(
    sides: tuple[str, ...],
    folders: tuple[Path, ...],
    metrics: tuple[str, ...],
    form: str,
    digits: int,
    renames: tuple[str, ...],
    split: str | None,
    skip_bad: bool,
) -> None:
    """Test whether methods differ, over seeds and test items.

    Prints each A minus the baseline B.

    \b
      clbench compare runs/ivewc runs/ewc     two folders of runs
      clbench compare ivewc ewc --runs runs   two methods in one folder
      clbench compare runs                    every method against the best vanilla
    """
    from clbench.reporting.analysis.comparison import compare
    from clbench.reporting.render.comparisons import comparison_line, comparison_tables

    if not folders and (absent := [side for side in sides if not Path(side).exists()]):
        raise InputError(f"{absent[0]} does not exist; to name methods instead, add --runs PATH")
    chosen, baselines = _choose(sides, folders, renames, split, skip_bad)
    comparisons, notes = compare(chosen, baselines, metrics)
    for note in notes:
        say(note)
    if form in ("csv", "json"):
        reporting.say_notes([each.group for each in comparisons])
        reporting.print_lines([comparison_line(each) for each in comparisons], form)
    else:
        reporting.print_tables(comparison_tables(comparisons, digits), form)


def _choose(
    sides: Sequence[str],
    folders: Sequence[Path],
    renames: Sequence[str],
    split: str | None,
    skip_bad: bool,
) -> tuple[list["Choice"], list["Choice"]]:
    """The rows to test, and their baselines."""
    from clbench.reporting.analysis.comparison import two_sides
    from clbench.reporting.analysis.groups import group_runs
    from clbench.reporting.analysis.selection import renamed

    def read(paths: Sequence[str | Path]) -> list["Run"]:
        return reporting.read_runs(list(map(Path, paths)), split, skip_bad)[0]

    if len(sides) > 1 and not folders:
        ours = read(sides[:-1])
        both = renamed([*ours, *read(sides[-1:])], renames)
        return two_sides(both[: len(ours)], both[len(ours) :])
    groups = group_runs(renamed(read(folders or sides), renames))
    everything = [(group, row) for group in groups for row in group.rows]
    baselines = _named(groups, sides[-1:]) if folders else _best_vanillas(groups)
    return _named(groups, sides[:-1]) or everything, baselines


def _best_vanillas(groups: Sequence["Group"]) -> list["Choice"]:
    """A protocol's vanilla with the highest ACC, which is the hardest to beat."""
    from clbench.reporting.analysis.groups import gather
    from clbench.reporting.analysis.ranking import comparable

    baselines = []
    vanillas = [
        (group, row)
        for group in groups
        for row in (*group.rows, *group.diverged_rows)
        if row.method and row.method.is_vanilla and row.method.order == "forward"
    ]
    finished = [choice for choice in vanillas or _named(groups, ["vanilla"]) if choice[1].runs]
    for rivals in gather(finished, lambda choice: choice[0]):
        group, row = max(rivals, key=lambda choice: comparable(choice[1].accuracy))
        if len(rivals) > 1:
            say(
                f"{group.title}: of {len(rivals)} vanilla rows, the baseline is the one with the "
                f"best ACC, {row.label}. For another: clbench compare BASELINE --runs PATH"
            )
        baselines.append((group, row))
    return baselines


def _named(groups: Sequence["Group"], names: Sequence[str]) -> list["Choice"]:
    from clbench.reporting.analysis.selection import check_known, matching

    check_known(groups, names)
    return [(group, row) for name in names for group in groups for row in matching(group, name)]
