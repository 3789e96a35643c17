"""`clbench eval`."""

from typing import Any

import click

from clbench.cli import console
from clbench.cli.flags import shared_flags
from clbench.core.settings import TRAINING_ONLY


@click.command("eval")
@click.argument("checkpoints", nargs=-1, required=True, metavar="CHECKPOINT...")
def command(checkpoints: tuple[str, ...], **request: Any) -> None:
    """Score checkpoints that were trained elsewhere.

    Give the one after each level, in training order: a folder or owner/name@revision on the Hub,
    with a whole model or a LoRA adapter. --model is the model that training started from. --seed,
    --order and --joint say how it was trained.
    """
    from clbench.runs.plan import make_plan

    plan = make_plan(request, checkpoints=checkpoints)

    from clbench.cli.progress import showing_progress
    from clbench.cli.summary import print_record
    from clbench.runs.launch import launch

    finished = launch(request, plan, showing_progress)
    if console.is_leading_rank():
        print_record(finished.record, finished.folder)


command.params += shared_flags(without=TRAINING_ONLY)
