"""`clbench report`: one HTML page of finished runs."""

from pathlib import Path

import click

from clbench.cli import reporting
from clbench.core.errors import InputError


@click.command("report", context_settings={"show_default": True})
@reporting.paths_argument
@click.option("--out", type=reporting.PATH, default="report.html", help="The page to write.")
@click.option("--title", default="clbench report", help="The page's heading.")
@click.option(
    "--cases", type=click.IntRange(0), default=5, help="How many lost problems to quote, if any."
)
@reporting.method_option
@reporting.rename_option
@reporting.split_option
@reporting.skip_option
def command(
    paths: tuple[Path, ...],
    out: Path,
    title: str,
    cases: int,
    methods: tuple[str, ...],
    renames: tuple[str, ...],
    split: str | None,
    skip_bad: bool,
) -> None:
    """Write the table, figures, settings and cases as one HTML page."""
    from clbench.reporting.render.page import render_page

    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out must end in .html, such as {out / 'report.html'}")
    runs, left_out = reporting.read_runs(paths, split, skip_bad)
    groups = reporting.select_groups(runs, methods, renames)
    reporting.save(out, render_page(groups, title, cases, left_out).encode())
