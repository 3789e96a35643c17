"""`clbench run`. Its flags are made from the fields of `Settings` and `Operation`."""

from typing import Any

import click

from clbench.cli import console
from clbench.core.errors import InputError
from clbench.core.options import Option, options_of
from clbench.core.settings import Operation, Settings

# A benchmark or model may bring its own value of these.
VARYING = ("lr", "epochs", "batch_size", "prompt", "max_length", "max_new_tokens")


def _flag(option: Option) -> click.Option:
    """Values stay text here: one validator serves flags, TOML and Python."""
    name = option.name.replace("_", "-")
    if option.kind is bool:
        return click.Option([f"--{name}/--no-{name}"], default=None, help=option.help)
    metavar = "|".join(option.choices) or {int: "N", float: "X"}.get(option.kind, "TEXT")
    default = "" if option.default in (None, ()) else f"  [default: {option.default}]"
    if option.name in VARYING:
        default = f"  [default: the benchmark's or model's, else {option.default}]"
    return click.Option([f"--{name}"], metavar=metavar, help=option.help + default)


@click.command("run")
@click.option(
    "--plugin",
    multiple=True,
    metavar="NAME[:KEY=VALUE,...]",
    help="A method, or file.py:Class. Repeat it to combine methods.  [default: vanilla]",
)
@click.option(
    "--bench", metavar="NAME[:KEY=VALUE,...]", help="The benchmark.  [default: math-levels]"
)
@click.option("--config", metavar="FILE", help="A TOML file with these flags as keys. Flags win.")
@click.option("--dry-run", is_flag=True, help="Print the settings and the needs, and stop.")
def command(plugin: tuple[str, ...], dry_run: bool, **flags: Any) -> None:
    """Train and evaluate one curriculum, or continue it."""
    from clbench.runs.plan import make_plan

    if flags["gpu_memory"] and not dry_run:
        raise InputError("--gpu-memory is for --dry-run; a run goes by its real device")
    request = {"plugin": plugin or None, **flags}
    plan = make_plan(request)

    from clbench.cli.progress import showing_progress
    from clbench.cli.summary import print_estimate, print_record
    from clbench.runs.dry_run import preview
    from clbench.runs.launch import launch
    from clbench.runs.memory_estimate import shortage
    from clbench.runs.preflight import announce

    if not dry_run:
        finished = launch(request, plan, showing_progress)
        if console.is_leading_rank():
            print_record(finished.record, finished.folder)
        return
    announce(plan)
    config, needs, folder = preview(plan)
    if console.is_leading_rank():
        print_estimate(config, needs, folder)
    if (problem := shortage(plan, needs)) and plan.operation.gpu_memory:
        raise InputError(problem)
    if problem:
        console.say(f"warning: {problem}", style="yellow")


command.params += [_flag(o) for cls in (Settings, Operation) for o in options_of(cls).values()]
