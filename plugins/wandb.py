"""Weights & Biases. Nothing leaves the machine unless `mode=online` is given."""

import os
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from clbench import option

from .tracking import Tracker

REPORTING = "WANDB_ERROR_REPORTING"  # Its telemetry obeys this too.


@dataclass(kw_only=True)
class WandB(Tracker):
    """Log losses and accuracies to Weights & Biases, offline by default. Changes no result."""

    mode: Literal["offline", "online"] = option("offline", "Only online sends anything.")
    project: str = option("clbench", "The project's name.")
    entity: str | None = option(None, "The user or team; W&B's default if none.")
    group: str | None = option(None, "A name that groups runs, such as a study's.")

    library = "wandb"

    def open(self, folder: Path) -> Any:
        self.usual_reporting = os.environ.get(REPORTING)
        os.environ[REPORTING] = "false"
        import wandb

        run = wandb.init(
            mode=self.mode,
            project=self.project,
            entity=self.entity,
            group=self.group,
            name=folder.resolve().name,
            id=_run_id(folder / "wandb" / "run-id"),
            resume="allow" if self.mode == "online" else None,
            dir=folder.resolve(),  # Its service keeps the working folder of the first run.
            config=self.config,
            reinit="create_new",
            settings=wandb.Settings(
                console="off",
                silent=self.mode == "offline",
                disable_code=True,
                disable_git=True,
                x_disable_machine_info=True,
                x_disable_meta=True,
                x_disable_stats=True,
                x_save_requirements=False,
            ),
        )
        # W&B's own step cannot go back, as a resumed run does.
        run.define_metric("*", step_metric="updates")
        return run

    def write(self, values: Mapping[str, float]) -> None:
        self.sink.log({**values, "updates": self.updates})

    def close(self, *, finished: bool) -> None:
        self.sink.finish(exit_code=0 if finished else 1)
        del os.environ[REPORTING]
        if self.usual_reporting is not None:
            os.environ[REPORTING] = self.usual_reporting


def _run_id(file: Path) -> str:
    """The same for every part of a resumed run."""
    if not file.exists() or not file.stat().st_size:
        file.parent.mkdir(exist_ok=True)
        file.write_text(uuid.uuid4().hex[:16], encoding="ascii")
    return file.read_text(encoding="ascii")
