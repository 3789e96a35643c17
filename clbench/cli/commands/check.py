"""`clbench check`: test a plugin."""

import sys

import click
from rich.text import Text

from clbench.cli.console import printable, results

_LABELS = {"passed": ("ok", "green"), "failed": ("FAILED", "bold red"), "skipped": ("skip", "dim")}


@click.command("check")
@click.argument("plugin", metavar="PLUGIN[:KEY=VALUE,...]")
@click.option("--two-ranks", is_flag=True, help="Also shard it over two processes on the CPU.")
def command(plugin: str, two_ranks: bool) -> None:
    """Test a plugin, installed or as file.py:Class, in small runs on tiny.

    It must be valid, stay finite, differ from vanilla, be deterministic, give the same gradients
    at any micro-batch size, resume exactly, and work under LoRA. Exits with 1 if it does not.
    """
    from clbench.extension import registry

    registry.build("plugin", plugin)  # A mistake in the name should not have to wait for torch.

    from clbench.plugin_checks.checks import findings

    console, failed = results(), []
    for finding in findings(plugin, two_ranks=two_ranks):
        label, style = _LABELS[finding.status]
        line = Text.assemble((f"{label:<7}", style), f"{finding.check:<15}")
        console.print(line + printable(finding.detail), soft_wrap=True)
        if finding.status == "failed":
            failed.append(finding.check)
    verdict = f"fails: {', '.join(failed)}" if failed else "passes"
    console.print(printable(f"{plugin} {verdict}"), style="bold", soft_wrap=True)
    if failed:
        sys.exit(1)
