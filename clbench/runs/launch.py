"""Carrying out a plan: claim the folder, load the model, run the loop, write the results."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from clbench.core.cache import Cache
from clbench.core.errors import Diverged, InputError, RunError, explain
from clbench.core.files import write_json
from clbench.core.progress import Progress
from clbench.core.record import DIVERGED_FILE, FINAL_MODEL, Record, read_record, write_results
from clbench.core.tally import Stages
from clbench.evaluation.outside_models import OutsideModel
from clbench.model import devices, lora
from clbench.model.chat_form import ChatForm
from clbench.model.gradients import MEMORY_ADVICE
from clbench.model.kernels import cpu_malloc
from clbench.model.network import Network
from clbench.model.ranks import join_ranks, rank_count
from clbench.model.saving import save_model
from clbench.model.seeding import keeping_generators, seed_globals
from clbench.runs import preflight, provenance
from clbench.runs.build_record import build_record, cost_of, divergence, samples_of
from clbench.runs.folder import RunFolder, on_leader, relabel
from clbench.runs.memory_estimate import Hardware, check_memory, disk_warning, estimate
from clbench.runs.memory_model import Lengths
from clbench.runs.outside_run import OutsideRun
from clbench.runs.plan import Plan, claim_plugins, make_plan
from clbench.runs.rank_processes import on_ranks
from clbench.training.curriculum_run import CurriculumRun
from clbench.training.loop import run_curriculum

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
            return Launch(plan).run(progress)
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
        return Launch(make_plan(request, checkpoints=checkpoints)).run(progress)


class Launch:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.ranks = join_ranks(devices.choose_device(plan.settings.device))
        self.source = preflight.model_source(plan)
        self.config = self.source.config()
        self.outside = list(map(OutsideModel.find, plan.checkpoints))
        files = [provenance.checkpoint_files(plan, model) for model in self.outside]
        self.identity = replace(preflight.identify(plan, self.ranks), checkpoint_files=files)
        self.folder = RunFolder(plan.operation.out, self.identity)

    def run(self, progress: Progress) -> Finished:
        folder = self.folder
        with (
            keeping_generators(self.ranks.device),
            devices.current(self.ranks.device),
            ExitStack() as stack,
        ):
            self._on_leader(lambda: stack.enter_context(folder.locked()))
            self._on_leader(self._refuse_malformed_thinking)
            if self._on_leader(lambda: folder.finished):
                log.info("%s already holds this run, finished", folder.path)
                for doubt in self._on_leader(folder.doubts):
                    log.warning("%s: %s", folder.path, doubt)
                if any(plugin.observer for plugin in self.plan.plugins):
                    log.info("nothing runs, so observers see nothing; another --out repeats it")
                self._on_leader(lambda: relabel(folder.path, self.plan.operation.label))
            else:
                for plugin in self.plan.plugins:
                    stack.callback(plugin.after_run)
                try:
                    if self.outside:
                        OutsideRun(folder, self.source, self.outside, self.ranks, progress).run()
                    else:
                        self._train_and_record(progress)
                except OSError as error:
                    raise RunError(f"the run in {folder.path} stopped: {explain(error)}") from error
                except (RuntimeError, MemoryError) as error:
                    if not devices.is_out_of_memory(error):
                        raise
                    advice = "a model is held whole, in fp32" if self.outside else MEMORY_ADVICE
                    raise RunError(f"{self.ranks.device} is out of memory; {advice}") from error
            self._on_leader(folder.remove_checkpoints)
            return Finished(self._on_leader(lambda: read_record(folder.path)), folder.path)

    def _train_and_record(self, progress: Progress) -> None:
        plan, ranks, folder = self.plan, self.ranks, self.folder
        claim_plugins(plan)
        preflight.announce(plan)
        cache = preflight.open_cache(plan, ranks)
        prepared = preflight.encode(plan, self.source, self.config, cache)
        needs = estimate(plan, self.source, self.config, prepared.lengths, Hardware.of(ranks))
        check_memory(plan, needs)
        if warning := disk_warning(needs, folder.path):
            log.warning("%s", warning)
        devices.reset_peak_memory(ranks.device)
        cache = cache.within(self.identity.model_files)
        network, fingerprint = self._load_network(cache, prepared.lengths)
        self._on_leader(folder.start)
        # A plugin that has had the model in hand may have changed it in ways that no key shows.
        cache = Cache() if self._is_altered else cache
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
        made_of = provenance.provenance_of(
            plan, network, self.source.commit(), fingerprint, prepared.thinking
        )
        config = self.identity.config
        run.step_log.announce({"event": "start", "config": config})
        try:
            stages = self._train(run)
            cost = cost_of(plan.plugins, run.meter.totals(), run.state, stages, ranks)
            record = build_record(config, made_of, stages, run.state, cost, plan.probes)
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

    def _train(self, run: CurriculumRun) -> Stages:
        network, evaluator = run.network, run.evaluator
        routes = hasattr(self.config.get_text_config(), "num_experts_per_tok")
        is_strict = (network.packed and not routes) or network.has_repeatable_kernels()
        if not is_strict:
            run.state.warn("this model needs kernels that round differently from run to run")
        with (
            run.checkpoints.stop,
            evaluator.grader,
            devices.deterministic(network.device, strict=is_strict),
            network.at(network.precision),
            cpu_malloc.recycling(network.device),
        ):
            run.stages.add_probes(self.plan.probes)
            run.resume()
            run_curriculum(run)
            stages = [list(evaluator.from_json(stage).values()) for stage in run.state.stages]
        if self.plan.operation.save != "none":
            save_model(network, run.encoder, self.folder.path / FINAL_MODEL, is_final=True)
        return stages

    @property
    def _is_altered(self) -> bool:
        return any("prepare_model" in plugin.hooks for plugin in self.plan.plugins)

    def _load_network(self, cache: Cache, lengths: Lengths) -> tuple[Network, str]:
        settings, device = self.plan.settings, self.ranks.device
        model = self.source.model(None if self._is_altered else device)  # Hooks get it on the host.
        fingerprint = provenance.model_fingerprint(model, cache)
        seed_globals(device, settings.seed, "model")
        lora.choose_trainable(model, settings)
        for plugin in self.plan.plugins:
            if plugin.call("prepare_model", "", model=model) not in (None, model):
                raise InputError(f"{plugin.name}.prepare_model must change the model in place")
        network = Network(
            model,
            self.ranks,
            gradient_checkpointing=settings.gradient_checkpointing,
            precision=settings.precision,
            packing=settings.packing,
            longest=lengths.longest(settings),
        )
        if network.packed:
            log.info("fast path: packed training, and decoding with drafts")
        else:
            log.info(
                "slow path: padded training, and transformers' generate (%s)", network.why_padded
            )
        return network, fingerprint

    def _refuse_malformed_thinking(self) -> None:
        if self.folder.has_format_1 and ChatForm(self.source.tokenizer(), "off").can_think:
            raise InputError(
                f"{self.folder.path} was made by a release that trained thinking models on "
                "malformed text; move that folder away, or give another --out"
            )

    def _on_leader(self, work: Callable[[], T]) -> T:
        return on_leader(self.ranks, work)
