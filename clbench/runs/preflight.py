"""Everything that can be checked or counted before the weights load."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from clbench.core.cache import Cache
from clbench.core.curriculum import Example, Level
from clbench.core.errors import InputError
from clbench.core.record import describe_branches
from clbench.core.values import plural, value_text
from clbench.core.version import TRAINING_VERSION
from clbench.model import devices
from clbench.model.loading import ModelSource, context_length
from clbench.model.ranks import Ranks
from clbench.model.tokenization import Encoder, TokenRow
from clbench.runs import provenance
from clbench.runs.memory.formulas import Lengths
from clbench.runs.planning.lengths import Ruler, cap_name, guess_tokens, new_encoder, usual_thinking
from clbench.runs.planning.plan import Plan
from clbench.runs.reuse.describe import describe_config
from clbench.runs.reuse.file_hashes import code_fingerprint, file_cache
from clbench.runs.reuse.identity import Identity

log = logging.getLogger("clbench")


@dataclass(frozen=True)
class EncodedData:
    encoder: Encoder
    lengths: Lengths
    warnings: list[str]
    thinking: str | None
    """None where the setting makes no difference."""


def model_source(plan: Plan) -> ModelSource:
    settings = plan.settings
    return ModelSource(settings.model, settings.revision, plan.operation.trust_remote_code)


def identify(plan: Plan, ranks: Ranks | None = None) -> Identity:
    files = provenance.model_files(model_source(plan), file_cache(plan))
    identity = Identity(plan, files, form_version=form_version(plan))
    return replace(identity, device=ranks.device.type, ranks=ranks.count) if ranks else identity


def open_cache(plan: Plan, ranks: Ranks) -> Cache:
    """Rounding depends on the code, the libraries and the hardware, so all are in every key."""
    if not plan.operation.cache:
        return Cache()
    hardware = devices.describe_hardware(ranks.device, ranks.count)
    return Cache.from_environment([code_fingerprint(), provenance.versions(), hardware])


def announce(plan: Plan) -> None:
    """Say what is about to run, and where its defaults came from."""
    settings, method = plan.settings, " + ".join(plugin.name for plugin in plan.plugins)
    log.info("%s on %s, model %s, seed %d", method, plan.bench, settings.model, settings.seed)
    if plan.training_version != TRAINING_VERSION:
        log.info("training version %s, which has tables of its own", plan.training_version)
    if parent := describe_config(plan).get("from"):
        log.info("going on from %s, after %s", parent["run"], plural(parent["levels"], "level"))
        if parent["branches"]:
            log.info("a branch, with its own row (%s)", describe_branches(parent["branches"]))
    for note in plan.benchmark.notes:
        log.info("%s", note)
    values = vars(settings) | {
        f"{config['name']}:{name}": value
        for config in describe_config(plan)["plugins"]
        for name, value in config["options"].items()
    }
    values |= {cap_name(level): level.max_new_tokens for level in plan.curriculum.levels}
    for source in dict.fromkeys(plan.defaults.values()):
        names = [name for name, origin in plan.defaults.items() if origin == source]
        shown = (
            name if name == "prompt" else f"{name}={value_text(values[name])}" for name in names
        )
        log.info("defaults from %s: %s", source, ", ".join(shown))
    if "lr" not in plan.defaults and settings.lr == type(settings).lr:
        log.info("lr=%g is clbench's general default; tune it with --split dev", settings.lr)


def make_encoder(plan: Plan, source: ModelSource, context: int | None = None) -> Encoder:
    settings = plan.settings
    encoder = new_encoder(source, settings, plan.benchmark).asking(
        settings.prompt, plan.curriculum.tasks
    )
    encoder.max_length = min(settings.max_length, context or settings.max_length)
    return encoder


def form_version(plan: Plan) -> str:
    """Guards the results of just those models whose chat form has changed."""
    encoder = Ruler(model_source(plan), plan.settings, plan.benchmark).encoder
    return encoder.form.version if encoder else "1"


def encode(
    plan: Plan, source: ModelSource, config: Any, cache: Cache, *, training: bool = True
) -> EncodedData:
    """Tokenise the data, or only what is evaluated, and deal with what does not fit the model."""
    levels, context = plan.curriculum.levels, context_length(config)
    encoder = make_encoder(plan, source, context)
    used = [e for level in levels for e in (*(level.train if training else ()), *level.test)]
    encoder.prepare(used, cache)
    train, prompts, references = [], [], []
    for level in levels:
        rows = encoder.whole_rows(level.train) if training else []
        train.append([len(row.ids) for row in rows])
        cap = level.max_new_tokens or plan.settings.max_new_tokens
        references += [(row, cap) for row in (*rows, *encoder.whole_rows(level.test))]
        encoder.check_prompts(level.test, context)
        prompts += [len(ids) + _extra_budget(plan, level) for ids in encoder.prompts(level.test)]
    warnings = [
        *plan.warnings,
        *system_warnings(used, encoder),
        *_left_out_warnings(plan, encoder.max_length, context),
        *_cap_warnings(references, context),
    ]
    thinking, usual = encoder.form.thinking, usual_thinking(plan.benchmark)
    if training and thinking == "on" != usual:
        lacks = "no solution has a think block, so training teaches an empty one"
        warnings.append(
            f"--thinking on: {lacks if encoder.form.can_think else 'the model has no such mode'}"
        )
    matters = encoder.form.can_think or thinking == "off" != usual
    mode = "off, by an empty block" if encoder.form.adds_block else thinking
    return EncodedData(encoder, Lengths(train, prompts), warnings, mode if matters else None)


def has_tokenizer(source: ModelSource) -> bool:
    try:
        source.tokenizer()
    except InputError:
        return False
    return True


def guess_lengths(plan: Plan) -> Lengths:
    settings, levels = plan.settings, plan.curriculum.levels
    train = [[sum(guess_tokens(e, settings.prompt)) for e in level.train] for level in levels]
    prompts = [
        guess_tokens(example, settings.prompt)[0] + _extra_budget(plan, level)
        for level in levels
        for example in level.test
    ]
    return Lengths(train, prompts)


def _extra_budget(plan: Plan, level: Level) -> int:
    """Estimates add the run's cap to a prompt's length, so a longer cap counts as prompt."""
    return max((level.max_new_tokens or 0) - plan.settings.max_new_tokens, 0)


def _left_out_warnings(plan: Plan, limit: int, context: int | None) -> Iterator[str]:
    levels = plan.curriculum.levels
    if plan.left_out:
        total = plan.left_out + sum(len(level.train) for level in levels)
        cause = "the context" if limit == context else "--max-length"
        where = ", ".join(f"{e.left_out:,} of level {e.name!r}" for e in levels if e.left_out)
        yield (
            f"{plan.left_out:,} of {total:,} training examples are left out, since they have more "
            f"than {limit} tokens ({cause}): {where}"
        )


def _cap_warnings(references: Sequence[tuple[TokenRow, int]], context: int | None) -> Iterator[str]:
    """Each reference solution comes with its level's cap."""
    held = [(row, cap) for row, cap in references if not context or len(row.ids) <= context]
    share = f"of {len(references):,} reference solutions"
    if beyond := len(references) - len(held):
        yield f"{beyond:,} {share} end past the {context} tokens that the model reads"
    if longer := [(row.label_count, cap) for row, cap in held if row.label_count > cap]:
        caps = " or ".join(map(str, sorted({cap for _, cap in longer})))
        yield (
            f"{len(longer):,} {share} exceed the cap of {caps} new tokens; "
            f"--max-new-tokens {max(longer)[0]} would hold them"
        )


def system_warnings(examples: Sequence[Example], encoder: Encoder) -> Iterator[str]:
    own = [bool(example.system) for example in examples]
    if encoder.system is not None and any(own):
        yield f"--system is not used for the {sum(own):,} of {len(own):,} examples with their own"
    if (encoder.system or any(own)) and not encoder.form.has_system_role:
        yield "the model's template has no system role, so that text opens the first message"
