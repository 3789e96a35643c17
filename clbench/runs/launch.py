"""Carrying out a plan: claim the folder, load the model, run the loop, write the results."""

import logging
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from clbench.core.cache import Cache
from clbench.core.errors import Diverged, InputError, RunError, explain
from clbench.core.files import write_json
from clbench.core.progress import Progress
from clbench.core.record import DIVERGED_FILE, FINAL_MODEL, Record, read_record, write_results
from clbench.core.tally import Stages
from clbench.model import devices, lora, vectors
from clbench.model.gradients import MEMORY_ADVICE
from clbench.model.kernels import cpu_malloc
from clbench.model.network import Network
from clbench.model.ranks import Ranks, join_ranks
from clbench.model.saving import save_model
from clbench.model.seeding import keeping_generators, seed_globals
from clbench.runs import preflight, provenance
from clbench.runs.build_record import build_record, cost_of, divergence, samples_of
from clbench.runs.folder import RunFolder
from clbench.runs.identity import Identity
from clbench.runs.memory_estimate import Needs, check_memory, disk_warning, estimate
from clbench.runs.plan import Plan, claim_plugins
from clbench.training.curriculum_run import CurriculumRun
from clbench.training.loop import run_curriculum

T = TypeVar("T")

log = logging.getLogger("clbench")


@dataclass(frozen=True)
class Finished:
    record: Record
    folder: Path


class Launch:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.ranks = join_ranks(devices.choose_device(plan.settings.device))
        self.source = preflight.model_source(plan)
        self.config = self.source.config()
        self.identity = Identity(
            plan, provenance.model_files(self.source), self.ranks.device.type, self.ranks.count
        )
        self.folder = RunFolder(plan.operation.out, self.identity)

    def estimate(self, device_count: int | None = None) -> Needs:
        """Writes nothing, and needs only the model's config."""
        try:
            lengths = preflight.encode(self.plan, self.source, self.config, Cache()).lengths
        except InputError:
            if preflight.has_tokenizer(self.source):
                raise
            log.warning("the model has no tokenizer, so token counts are guessed from characters")
            lengths = preflight.guess_lengths(self.plan)
        ranks = Ranks(self.ranks.device, 0, device_count or self.ranks.count)
        with keeping_generators():  # Adapters draw their first weights, even without memory.
            return estimate(self.plan, self.source, self.config, lengths, ranks)

    def run(self, progress: Progress) -> Finished:
        folder = self.folder
        with (
            keeping_generators(self.ranks.device),
            devices.current(self.ranks.device),
            ExitStack() as stack,
        ):
            self._on_leader(lambda: stack.enter_context(folder.locked()))
            if self._on_leader(lambda: folder.finished):
                log.info("%s already holds this run, finished", folder.path)
                for doubt in self._on_leader(folder.doubts):
                    log.warning("%s: %s", folder.path, doubt)
                if any(plugin.observer for plugin in self.plan.plugins):
                    log.info("nothing runs, so observers see nothing; another --out repeats it")
                self._on_leader(folder.remove_checkpoints)
            else:
                for plugin in self.plan.plugins:
                    stack.callback(plugin.after_run)
                try:
                    self._train_and_record(progress)
                except OSError as error:
                    raise RunError(f"the run in {folder.path} stopped: {explain(error)}") from error
                except (RuntimeError, MemoryError) as error:
                    if not devices.is_out_of_memory(error):
                        raise
                    raise RunError(
                        f"{self.ranks.device} is out of memory; {MEMORY_ADVICE}"
                    ) from error
            return Finished(self._on_leader(lambda: read_record(folder.path)), folder.path)

    def _train_and_record(self, progress: Progress) -> None:
        plan, ranks, folder = self.plan, self.ranks, self.folder
        claim_plugins(plan)
        preflight.announce(plan)
        cache = preflight.open_cache(plan, ranks)
        prepared = preflight.encode(plan, self.source, self.config, cache)
        needs = estimate(plan, self.source, self.config, prepared.lengths, ranks)
        check_memory(plan, needs, ranks)
        if warning := disk_warning(needs, folder.path):
            log.warning("%s", warning)
        devices.reset_peak_memory(ranks.device)
        network, fingerprint = self._load_network()
        self._on_leader(folder.start)
        # A plugin that has had the model in hand may have changed it in ways that no key shows.
        altered = any("prepare_model" in plugin.hooks for plugin in plan.plugins)
        cache = Cache() if altered else cache.within(self.identity.model_files)
        run = CurriculumRun(
            plan.curriculum,
            plan.settings,
            plan.operation,
            plan.plugins,
            network,
            prepared.encoder,
            folder.path,
            cache,
            progress,
        )
        for warning in prepared.warnings:
            run.state.warn(warning)
        made_of = provenance.provenance_of(plan, network, self.source.commit(), fingerprint)
        config = self.identity.config
        run.step_log.announce({"event": "start", "config": config})
        try:
            stages = self._train(run)
            cost = cost_of(plan.plugins, run.meter.totals(), run.state, stages, ranks)
            record = build_record(config, made_of, stages, run.state, cost)
        except BaseException as error:
            run.step_log.announce({"event": "end", "metrics": None})
            if isinstance(error, Diverged) and ranks.leads and run.state.stages:
                untrained = list(run.evaluator.from_json(run.state.stages[0]).values())
                write_json(
                    folder.path / DIVERGED_FILE, divergence(config, made_of, untrained, str(error))
                )
            raise
        run.step_log.announce({"event": "end", "metrics": record["metrics"]})
        samples = samples_of(plan.curriculum.levels, prepared.encoder, stages)
        self._on_leader(lambda: write_results(folder.path, record, samples))
        self._on_leader(folder.remove_checkpoints)

    def _train(self, run: CurriculumRun) -> Stages:
        network, evaluator = run.network, run.evaluator
        with (
            run.checkpoints.stop,
            evaluator.grader,
            devices.deterministic(network.device, strict=network.packed),
            cpu_malloc.recycling(network.device),
        ):
            run.resume()
            run_curriculum(run)
            stages = [list(evaluator.from_json(stage).values()) for stage in run.state.stages]
        if self.plan.operation.save != "none":
            save_model(network, run.encoder.tokenizer, self.folder.path / FINAL_MODEL)
        return stages

    def _load_network(self) -> tuple[Network, str]:
        settings = self.plan.settings
        model = self.source.model()
        fingerprint = vectors.fingerprint(dict(model.named_parameters()))
        seed_globals(self.ranks.device, settings.seed, "model")
        if settings.lora_rank:
            lora.add_adapters(model, settings)
        for plugin in self.plan.plugins:
            if plugin.call("prepare_model", "", model=model) not in (None, model):
                raise InputError(f"{plugin.name}.prepare_model must change the model in place")
        checkpointing = settings.gradient_checkpointing
        return Network(model, self.ranks, gradient_checkpointing=checkpointing), fingerprint

    def _on_leader(self, work: Callable[[], T]) -> T:
        """Let the leading rank alone touch the folder, and give all ranks its result or refusal."""
        outcome: Any = None
        if self.ranks.leads:
            try:
                outcome = work()
            except InputError as error:
                outcome = error
        outcome = self.ranks.gather(outcome)[0]
        if isinstance(outcome, InputError):
            raise outcome
        result: T = outcome
        return result
