"""`clbench table`: rank finished runs."""

from pathlib import Path

import click

from clbench.cli import reporting
from clbench.cli.console import say


@click.command("table")
@reporting.paths_argument
@reporting.format_option
@click.option(
    "--layout",
    type=click.Choice(["leaderboard", "paper"]),
    default="leaderboard",
    show_default=True,
    help="paper puts models and methods down, and benchmarks across.",
)
@click.option(
    "--metric", "metrics", type=reporting.METRIC, multiple=True, help="Only this one. Repeatable."
)
@reporting.digits_option
@reporting.method_option
@reporting.split_option
@reporting.skip_option
def command(
    paths: tuple[Path, ...],
    form: str,
    layout: str,
    metrics: tuple[str, ...],
    digits: int,
    methods: tuple[str, ...],
    split: str | None,
    skip_bad: bool,
) -> None:
    """Rank finished runs, with intervals, ties and costs.

    Each PATH is a result.json, a run's folder, or a folder with runs anywhere in it.
    """
    from clbench.reporting.analysis.scores import METRICS
    from clbench.reporting.render.export import standing_lines
    from clbench.reporting.render.layouts import leaderboard, paper

    runs, _ = reporting.read_runs(paths, split, skip_bad)
    groups = reporting.select_groups(runs, methods)
    metrics = tuple(dict.fromkeys(metrics)) or METRICS
    if form in ("csv", "json"):
        if layout == "paper":
            say(f"{form} has one line for each method and benchmark, whatever the layout.")
        reporting.say_notes(groups)
        reporting.print_lines(standing_lines(groups, metrics), form)
    elif layout == "paper":
        reporting.print_tables([paper(groups, metrics, digits)], form)
    else:
        reporting.print_tables([leaderboard(group, metrics, digits) for group in groups], form)
