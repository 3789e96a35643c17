"""The stages of a run from the models of another trainer: `clbench eval` and `Scorecard`."""

import gc
import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import torch

from clbench.core.cache import Cache
from clbench.core.errors import RunError
from clbench.core.progress import Part, Progress
from clbench.core.record import CHECKPOINTS
from clbench.core.run_state import UNTRAINED
from clbench.core.tally import Stages
from clbench.evaluation.evaluator import Evaluator
from clbench.evaluation.outside_models import OutsideModel
from clbench.evaluation.saved_stages import SavedStages
from clbench.model import devices
from clbench.model.cost_meter import Meter
from clbench.model.loading import stop_tokens
from clbench.model.network import Network
from clbench.probes.context import MeasuringContext
from clbench.probes.series import begin_probes
from clbench.runs.open_run import OpenRun
from clbench.runs.outside_checks import check_models
from clbench.runs.provenance import model_fingerprint
from clbench.runs.reuse.file_hashes import file_cache, hash_model_folder
from clbench.training.stage_evaluation import measure_stage

log = logging.getLogger("clbench")


class OutsideRun:
    """One model is in memory at a time, and each one's outputs are the next one's drafts.

    `run` scores the saved `models`. A `Scorecard` has none, and takes each step itself.
    """

    def __init__(self, opened: OpenRun, models: Sequence[OutsideModel], progress: Progress) -> None:
        self.opened, self.models, self.progress = opened, models, progress
        self.plan, self.identity, self.base = opened.plan, opened.identity, opened.source
        self.ranks, self.folder = opened.ranks, opened.folder.path
        self.encoder, plan, base = opened.data.encoder, self.plan, self.base
        log.info("%s on %s, base model %s", self.identity.config["label"], plan.bench, base.name)
        for note in plan.benchmark.notes:
            log.info("%s", note)
        log.info("training must not have seen the evaluated items; `data export` leaves them out")
        warnings = [*opened.warnings, *check_models(plan, models, base, self.encoder)]
        self.saved = self.read_saved()
        for warning in warnings:
            self.saved.state.warn(warning)
        self.stages: Stages = []
        self.stops: set[int] = set()
        """The base's, for all stages: a trainer may have saved others."""

    def read_saved(self) -> SavedStages:
        # A live stage is saved only whole: the next try may come with other weights.
        interval = self.plan.operation.checkpoint_seconds if self.models else math.inf
        return SavedStages(self.folder / CHECKPOINTS, self.ranks, interval)

    def run(self) -> None:
        self.start()
        for level in range(len(self.stages) - 1, len(self.models)):
            release_models()
            self._add_checkpoint(level)
        self.finish()

    def start(self) -> None:
        """Score the base, or take up the stages that are done."""
        state = self.saved.state
        devices.reset_peak_memory(self.ranks.device)
        if state.stages or self.saved.journal.entries:
            log.info("resuming in %s, with %d stages done", self.folder, len(state.stages))
        cache = self.opened.cache.within(self.identity.model_files)
        model = self.base.model(self.ranks.device)
        fingerprint = model_fingerprint(model, cache)
        self.stops = stop_tokens(model, self.encoder)
        with self._set_up(model, cache) as (measuring, evaluator):
            self.opened.start(measuring.network, fingerprint)
            begin_probes(self.plan.probes, measuring, evaluator.meter)
            if not state.stages:
                self._measure(measuring, evaluator, UNTRAINED, "untrained")
            self.stages = [list(evaluator.from_json(stage).values()) for stage in state.stages]

    def add(self, model: Any, mark: str) -> None:
        """Score the next level's model, which is changed. `mark` stands for it in the cache."""
        level = len(self.stages) - 1
        for config in (model.config.get_text_config(), model.generation_config):
            config.eos_token_id = sorted(self.stops)
        cache = self.opened.cache.within([self.identity.model_files, mark])
        label = f"level {level} ({self.plan.curriculum.levels[level].name})"
        if self.models:
            label += f", {self.models[level].name}"
        with self._set_up(model, cache) as (measuring, evaluator):
            self._measure(measuring, evaluator, level, label)
            self.stages.append(list(evaluator.from_json(self.saved.state.stages[-1]).values()))

    def finish(self) -> None:
        totals = self.saved.cost | {"seconds": {"train": 0.0} | self.saved.cost["seconds"]}
        self.opened.finish(self.saved.state, self.stages, totals)

    def _add_checkpoint(self, level: int) -> None:
        outside, files = self.models[level], self.identity.checkpoint_files[level]
        model = outside.load(self.base, self.ranks.device)
        if hash_model_folder(outside.folder, file_cache(self.plan)) != files:
            raise RunError(f"{outside.name} has changed meanwhile; is it still being written?")
        self.add(model, files)

    @contextmanager
    def _set_up(self, model: Any, cache: Cache) -> Iterator[tuple[MeasuringContext, Evaluator]]:
        settings = self.plan.settings
        longest = self.opened.data.lengths.longest(settings)
        with (
            devices.deterministic(self.ranks.device, strict=False),
            devices.reporting_unrepeatable(self.saved.state.warn),
        ):
            native = self.plan.may_be_native
            network = Network(
                model, self.ranks, packing=settings.packing, native=native, longest=longest
            )
            measuring = MeasuringContext(
                network=network,
                encoder=self.encoder,
                settings=settings,
                cache=cache.within(network.path),
                journal=self.saved.journal,
                progress=self.progress,
                folder=self.folder,
            )
            meter = Meter(measuring.network)
            if self.saved.cost:
                meter.restore(self.saved.cost)
            evaluator = measuring.evaluator(self.plan.curriculum, meter)
            with evaluator.grader:
                yield measuring, evaluator

    def _measure(
        self, measuring: MeasuringContext, evaluator: Evaluator, level: int, label: str
    ) -> None:
        state, saved, before = self.saved.state, self.saved, self.saved.state.evaluated_weights
        # Equal weights under another config are another model.
        state.level, state.label, state.evaluated_weights = level, label, ""
        self.progress.enter([Part("evaluate")] * (len(self.plan.checkpoints) + 1), level + 1)
        with saved.stop if self.models else nullcontext():  # A live trainer's signals are its own.
            measure_stage(state, measuring, evaluator, self.plan.probes, saved.journal.tick)
            if state.evaluated_weights == before:
                live = [f"the model after level {n}" for n in range(level + 1)]
                names = [self.base.name, *([model.name for model in self.models] or live)]
                state.warn(f"{names[level + 1]} has the same weights as {names[level]}")
            saved.journal.entries.clear()
            saved.cost = evaluator.meter.totals()
            saved.save()


def release_models() -> None:
    gc.collect()  # A model that was scored is held by cycles.
    torch.cuda.empty_cache()
