"""The `clbench` command: finds the subcommands and turns errors into exit statuses."""

import pkgutil
import sys
import traceback
from collections.abc import Sequence
from importlib import import_module

import click

from clbench.cli import commands
from clbench.cli.console import is_leading_rank, notes_on_stderr, say
from clbench.cli.process import INTERRUPTED, take_over
from clbench.core.errors import HookError, InputError, Interrupted, RunError, unknown_name
from clbench.core.version import __version__


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name for module in pkgutil.iter_modules(commands.__path__))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name not in self.list_commands(ctx):
            raise unknown_name("command", cmd_name, self.list_commands(ctx))
        command: click.Command = import_module(f"{commands.__name__}.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except Interrupted as stop:  # click would make it "Aborted!", with status 1.
            say(str(stop))
            sys.exit(128 + stop.signal_number)
        except KeyboardInterrupt:
            say("stopped")
            sys.exit(INTERRUPTED)


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="clbench")
def cli() -> None:
    """Measure forgetting in curriculum fine-tuning of language models.

    \b
    Start with:  clbench run --plugin ivewc --bench math-levels
    """


def main(arguments: Sequence[str] | None = None) -> None:
    if arguments is None:
        take_over()
    with notes_on_stderr():
        try:
            try:
                cli.main(arguments, prog_name="clbench")
            finally:
                print(end="", flush=True)
        except (InputError, RunError) as error:
            if isinstance(error, HookError) and error.__cause__:
                traceback.print_exception(error.__cause__)
            if is_leading_rank() or isinstance(error, RunError):
                say(f"error: {error}", style="red")
            sys.exit(2 if isinstance(error, InputError) else 1)
