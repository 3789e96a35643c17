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
@click.option(
    "--devices", type=click.IntRange(1), metavar="N", help="The devices to assume in a dry run."
)
def command(plugin: tuple[str, ...], dry_run: bool, devices: int | None, **flags: Any) -> None:
    """Train and evaluate one curriculum, or continue it."""
    from clbench.runs.plan import make_plan

    if devices and not dry_run:
        raise InputError("--devices is for --dry-run; start several devices with torchrun")
    plan = make_plan({"plugin": plugin or None, **flags})

    from clbench.cli.progress import showing_progress
    from clbench.cli.summary import print_estimate, print_record
    from clbench.runs.launch import Launch
    from clbench.runs.memory_estimate import check_memory
    from clbench.runs.preflight import announce

    launch = Launch(plan)
    if dry_run:
        announce(plan)
        needs = launch.estimate(devices)
        if console.is_leading_rank():
            print_estimate(launch.identity.config, needs, launch.folder.path)
        try:
            check_memory(plan, needs, launch.ranks)
        except InputError as error:
            console.say(f"warning: {error}", style="yellow")
        return
    with showing_progress() as progress:
        finished = launch.run(progress)
    if console.is_leading_rank():
        print_record(finished.record, finished.folder)


command.params += [_flag(o) for cls in (Settings, Operation) for o in options_of(cls).values()]
