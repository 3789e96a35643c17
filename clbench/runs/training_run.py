"""`clbench run`: load the model, and take it through the curriculum."""

import logging

from clbench.core.cache import Cache
from clbench.core.errors import Diverged, InputError
from clbench.core.progress import Progress
from clbench.core.record import FINAL_MODEL
from clbench.core.saved_state import SavedLevel, SavedState
from clbench.core.tally import Stages
from clbench.model import devices, lora
from clbench.model.kernels import cpu_malloc
from clbench.model.network import Network
from clbench.model.saving import save_model
from clbench.model.seeding import seed_globals
from clbench.runs.memory.estimate import Hardware, check_memory, disk_warning, estimate
from clbench.runs.open_run import OpenRun
from clbench.runs.planning.parent import Parent, remember_paths, saved_levels
from clbench.runs.planning.plan import Plan
from clbench.runs.provenance import model_fingerprint
from clbench.runs.reuse.describe import typed_config
from clbench.runs.reuse.folder import unsaved_levels
from clbench.training.carrying import Inheritance, save_state
from clbench.training.curriculum_run import CurriculumRun
from clbench.training.loop import run_curriculum
from clbench.training.stage_evaluation import level_weights
from clbench.training.stored_examples import takes_levels

log = logging.getLogger("clbench")


def train(opened: OpenRun, progress: Progress) -> None:
    plan, ranks, folder, source = opened.plan, opened.ranks, opened.folder.path, opened.source
    inheritance = _inheritance(opened)
    needs = estimate(plan, source, source.config(), opened.data.lengths, Hardware.of(ranks))
    check_memory(plan, needs)
    if warning := disk_warning(needs, folder):
        log.warning("%s", warning)
    devices.reset_peak_memory(ranks.device)
    cache = opened.cache.within(opened.identity.model_files)
    network, fingerprint = _load_network(opened, cache)
    opened.start(network, fingerprint)
    run = CurriculumRun(
        plan.curriculum,
        plan.settings,
        plan.operation,
        plan.plugins,
        network,
        opened.data.encoder,
        folder,
        # A plugin that has had the model in hand may have changed what no key shows.
        Cache() if _alters_model(plan) else cache.within(network.path),
        progress,
        inheritance.levels if inheritance else 0,
    )
    for warning in opened.warnings:
        run.state.warn(warning)
    run.step_log.announce({"event": "start", "config": opened.identity.config})
    try:
        stages = _run_stages(run, plan, inheritance)
        saved = _save_state(run, opened) if plan.operation.keeps_state else None
        if plan.operation.save != "none":  # After the state, since it folds the adapters in.
            save_model(network, run.encoder, folder / FINAL_MODEL, is_final=True)
        record = opened.finish(run.state, stages, run.meter.totals(), saved)
        if saved and plan.operation.cache and ranks.leads:
            remember_paths(record, typed_config(plan))
    except BaseException as error:
        run.step_log.announce({"event": "end", "metrics": None})
        if isinstance(error, Diverged) and run.state.stages:
            untrained = run.evaluator.from_json(run.state.stages[0])
            opened.finish_diverged(list(untrained.values()), str(error))
        raise
    run.step_log.announce({"event": "end", "metrics": record["metrics"]})


def _run_stages(run: CurriculumRun, plan: Plan, inheritance: Inheritance | None) -> Stages:
    network, evaluator = run.network, run.evaluator
    with (
        run.checkpoints.stop,
        evaluator.grader,
        network.repeatable(run.state.warn),
        network.at(network.precision),
        cpu_malloc.recycling(network.device),
    ):
        run.stages.add_probes(plan.probes)
        run.resume()
        finished = len(run.state.stages) - 1
        if plan.operation.level_models and unsaved_levels(run.folder, plan, finished):
            raise InputError(
                f"the run in {run.folder} is past a level whose model it did not keep; "
                f"continue it without --save {plan.operation.save}, or give another --out"
            )
        run_curriculum(run, inheritance)
        stages = [list(evaluator.from_json(stage).values()) for stage in run.state.stages]
    if plan.parent:
        _warn_of_lower_caps(run, plan.parent, saved_levels(plan.curriculum, plan.settings), stages)
    return stages


def _inheritance(opened: OpenRun) -> Inheritance | None:
    if not (parent := opened.plan.parent):
        return None
    parent.check_thinking(opened.data.thinking)
    branches = opened.identity.config["from"]["branches"]
    changed = [n for b in branches if b["levels"] == parent.levels for n in b["was"] if ":" in n]
    return Inheritance.read(parent.folder, parent.state, opened.ranks, changed)


def _warn_of_lower_caps(
    run: CurriculumRun, parent: Parent, levels: list[SavedLevel], stages: Stages
) -> None:
    for index, (then, now) in enumerate(zip(parent.state.levels, levels, strict=False)):
        taken_over = (output for stage in stages if not all(stage) for output in stage[index])
        if then.max_new_tokens != now.max_new_tokens and any(o.truncated for o in taken_over):
            run.state.warn(
                f"some outputs of the earlier run on level {now.name!r} were cut off at its "
                f"{then.max_new_tokens} new tokens, where this run allows {now.max_new_tokens}"
            )


def _save_state(run: CurriculumRun, opened: OpenRun) -> str | None:
    plan, ranks = opened.plan, opened.ranks
    methods = [plugin for plugin in plan.plugins if not plugin.observer]
    earlier = range(len(run.levels) - 1)
    if (fingerprint := save_state(run, opened.warnings)) and ranks.leads:
        SavedState(
            fingerprint=fingerprint,
            levels=saved_levels(plan.curriculum, plan.settings),
            kept=[level for level in earlier if level_weights(run.folder, level, ranks).exists],
            model_files=opened.identity.model_files,
            device=ranks.device.type,
            ranks=ranks.count,
            training_version=plan.training_version,
            model_changers=[plugin.key for plugin in methods if "prepare_model" in plugin.hooks],
            level_readers=[plugin.key for plugin in methods if takes_levels(plugin)],
        ).write(run.folder)
    return fingerprint


def _alters_model(plan: Plan) -> bool:
    return any("prepare_model" in plugin.hooks for plugin in plan.plugins)


def _load_network(opened: OpenRun, cache: Cache) -> tuple[Network, str]:
    plan, settings, device = opened.plan, opened.plan.settings, opened.ranks.device
    model = opened.source.model(None if _alters_model(plan) else device)  # Hooks get the host's.
    fingerprint = model_fingerprint(model, cache)
    seed_globals(device, settings.seed, "model")
    lora.choose_trainable(model, settings)
    for plugin in plan.plugins:
        if plugin.call("prepare_model", "", model=model) not in (None, model):
            raise InputError(f"{plugin.name}.prepare_model must change the model in place")
    network = Network(
        model,
        opened.ranks,
        gradient_checkpointing=settings.gradient_checkpointing,
        precision=settings.precision,
        packing=settings.packing,
        native=plan.may_be_native,
        longest=opened.data.lengths.longest(settings),
    )
    if network.packed:
        log.debug("fast path: %s training, and decoding with drafts", network.path)
    else:
        log.info("slow path: padded training, and transformers' generate (%s)", network.why_padded)
    return network, fingerprint
