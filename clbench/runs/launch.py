"""Carrying out a plan: start its ranks, claim its folder, and run it or hand back its result."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from clbench.core.errors import InputError, RunError, explain
from clbench.core.migration import refuse_malformed_thinking
from clbench.core.progress import Progress
from clbench.core.record import FINAL_MODEL, Record, read_record
from clbench.evaluation.outside_models import OutsideModel
from clbench.model import devices
from clbench.model.chat_form import ChatForm
from clbench.model.gradients import MEMORY_ADVICE
from clbench.model.ranks import join_ranks, rank_count
from clbench.model.seeding import keeping_generators
from clbench.runs import hosts, preflight, provenance
from clbench.runs.open_run import OpenRun
from clbench.runs.outside_run import OutsideRun
from clbench.runs.planning.plan import Plan, claim_plugins, make_plan
from clbench.runs.rank_processes import on_ranks
from clbench.runs.reuse.file_hashes import code_fingerprint, file_cache, hash_model_folder
from clbench.runs.reuse.folder import RunFolder, on_leader, relabel, stored_runs
from clbench.runs.training_run import train

T = TypeVar("T")

log = logging.getLogger("clbench")


@dataclass(frozen=True)
class Finished:
    record: Record
    folder: Path


def launch(
    request: Mapping[str, Any], plan: Plan, showing: Callable[[], AbstractContextManager[Progress]]
) -> Finished:
    """Carry out `plan` here, or start a process for each of its devices, which plans `request`."""
    wanted, present = plan.operation.devices, rank_count()
    if plan.operation.gpu_memory:
        log.info("gpu_memory is for dry runs; this run goes by its real device")
    if wanted and present > 1 and wanted != present:
        raise InputError(
            f"--devices {wanted} contradicts the {present} ranks of torchrun; leave it out"
        )
    if wanted in (None, present):
        with showing() as progress:
            return Launch(plan, request).run(progress)
    if ":" in plan.settings.device or plan.settings.device == "mps":
        raise InputError(
            f"--devices {wanted} cannot go with --device {plan.settings.device}; "
            "choose GPUs with CUDA_VISIBLE_DEVICES"
        )
    return on_ranks(partial(_on_one_rank, request, plan.checkpoints, showing), wanted or 1)


def _on_one_rank(
    request: Mapping[str, Any],
    checkpoints: Sequence[str],
    showing: Callable[[], AbstractContextManager[Progress]],
) -> Finished:
    with showing() as progress:
        return Launch(make_plan(request, checkpoints=checkpoints), request).run(progress)


class Launch:
    def __init__(self, plan: Plan, request: Mapping[str, Any], *, live: bool = False) -> None:
        """If `live`, the checkpoints are models in memory, which come one at a time."""
        self.plan = plan
        self.asks_for_model = request.get("save") not in (None, "none")
        self.ranks = join_ranks(devices.choose_device(plan.settings.device))
        self.source = preflight.model_source(plan)
        self.source.config()  # A model that cannot be had is the first thing to report.
        self.outside = [] if live else list(map(OutsideModel.find, plan.checkpoints))
        files = [hash_model_folder(model.folder, file_cache(plan)) for model in self.outside]
        self.identity = replace(preflight.identify(plan, self.ranks), checkpoint_files=files)
        self.folder = RunFolder(plan.operation.out, self.identity)
        self.identity, self.plan = self.folder.identity, self.folder.identity.plan

    @contextmanager
    def holding(self) -> Iterator[ExitStack]:
        """Lock the folder, if it is free or holds this same run. Every rank calls this."""
        folder = self.folder
        with (
            keeping_generators(self.ranks.device),
            devices.current(self.ranks.device),
            ExitStack() as stack,
        ):
            hosts.require_same_run(self.ranks, self._description())
            self._on_leader(lambda: stack.enter_context(folder.locked()))
            hosts.require_shared_folder(self.ranks, folder.path)
            self._on_leader(self._check_chat_form)
            yield stack

    def run(self, progress: Progress) -> Finished:
        folder = self.folder
        with self.holding() as stack:
            if self._on_leader(lambda: folder.finished):
                self._on_leader(self._hand_back)
            else:
                for plugin in self.plan.plugins:
                    stack.callback(plugin.after_run)
                stack.enter_context(self.identity.files.watching(folder.path, folder.store_outputs))
                self._carry_out(progress)
            self._on_leader(folder.remove_checkpoints)
            return Finished(self._on_leader(lambda: read_record(folder.path)), folder.path)

    def _carry_out(self, progress: Progress) -> None:
        try:
            if self.outside:
                opened = OpenRun(self.folder, self.source, self.ranks)
                OutsideRun(opened, self.outside, progress).run()
            else:
                claim_plugins(self.plan)
                preflight.announce(self.plan)
                train(OpenRun(self.folder, self.source, self.ranks), progress)
        except OSError as error:
            raise RunError(f"the run in {self.folder.path} stopped: {explain(error)}") from error
        except (RuntimeError, MemoryError) as error:
            if not devices.is_out_of_memory(error):
                raise
            advice = "a model is held whole, in fp32" if self.outside else MEMORY_ADVICE
            raise RunError(f"{self.ranks.device} is out of memory; {advice}") from error

    def _hand_back(self) -> None:
        path, plan = self.folder.path, self.plan
        if self.asks_for_model and not (path / FINAL_MODEL).is_dir():
            raise InputError(
                f"{path} holds this run, finished, but not its model; "
                "give another --out to train it again, or --save none"
            )
        log.info("%s already holds this run, finished", path)
        for warning in self.folder.reuse_warnings():
            log.warning("%s: %s", path, warning)
        if any(plugin.observer for plugin in plan.plugins):
            log.info("nothing runs, so observers see nothing; another --out repeats it")
        relabel(path, plan.operation.label)

    def _description(self) -> dict[str, object]:
        """What the ranks must agree on. Each host may keep its files elsewhere."""
        identity = self.identity
        return {
            **{n: v for n, v in identity.config.items() if n not in ("model", "data", "label")},
            **asdict(identity.content([])),
            **provenance.versions(),
            "probes": identity.probes([]),
            "clbench's source": code_fingerprint(),
            "the curve": self.plan.curve,
            "save": self.plan.operation.save,
        }

    def _check_chat_form(self) -> None:
        for folder, stored in stored_runs([self.folder.path]):
            refuse_malformed_thinking(
                folder, stored.sources, lambda: ChatForm(self.source.tokenizer(), "off").can_think
            )

    def _on_leader(self, work: Callable[[], T]) -> T:
        return on_leader(self.ranks, work)
