"""Everything that can be checked or counted before the weights load."""

import logging
from dataclasses import dataclass, replace
from typing import Any

from clbench.core.cache import Cache
from clbench.core.curriculum import Example
from clbench.core.errors import InputError
from clbench.core.values import value_text
from clbench.model import devices
from clbench.model.chat_form import thinking_of
from clbench.model.loading import ModelSource, context_length
from clbench.model.ranks import Ranks
from clbench.model.tokenization import Encoder
from clbench.runs import provenance
from clbench.runs.identity import Identity
from clbench.runs.memory_model import Lengths
from clbench.runs.plan import Plan

# For a dry run on a folder that holds only a config.
CHARACTERS_PER_TOKEN = 3

log = logging.getLogger("clbench")


@dataclass(frozen=True)
class Prepared:
    encoder: Encoder
    lengths: Lengths
    warnings: list[str]
    thinking: str | None
    """None where the setting makes no difference."""


def model_source(plan: Plan) -> ModelSource:
    settings = plan.settings
    return ModelSource(settings.model, settings.revision, plan.operation.trust_remote_code)


def identify(plan: Plan, ranks: Ranks | None = None) -> Identity:
    cache = Cache.from_environment("files") if plan.operation.cache else Cache()
    files = provenance.model_files(model_source(plan), cache)
    return Identity(plan, files, ranks.device.type, ranks.count) if ranks else Identity(plan, files)


def open_cache(plan: Plan, ranks: Ranks) -> Cache:
    """Rounding depends on the code, the libraries and the hardware, so all are in every key."""
    if not plan.operation.cache:
        return Cache()
    hardware = devices.describe_hardware(ranks.device, ranks.count)
    return Cache.from_environment([provenance.code_fingerprint(), provenance.versions(), hardware])


def announce(plan: Plan) -> None:
    """Say what is about to run, and where its defaults came from."""
    settings, method = plan.settings, " + ".join(plugin.name for plugin in plan.plugins)
    log.info("%s on %s, model %s, seed %d", method, plan.bench, settings.model, settings.seed)
    for note in plan.benchmark.notes:
        log.info("%s", note)
    values = vars(settings) | {
        f"{config['name']}:{name}": value
        for config in plan.plugin_configs
        for name, value in config["options"].items()
    }
    for source in dict.fromkeys(plan.defaults.values()):
        names = [name for name, origin in plan.defaults.items() if origin == source]
        shown = (
            name if name == "prompt" else f"{name}={value_text(values[name])}" for name in names
        )
        log.info("defaults from %s: %s", source, ", ".join(shown))
    if "lr" not in plan.defaults and settings.lr == type(settings).lr:
        log.info("lr=%g is clbench's general default; tune it with --split dev", settings.lr)


def encode(plan: Plan, source: ModelSource, config: Any, cache: Cache) -> Prepared:
    """Tokenise the data, and deal with what does not fit the model."""
    settings, levels = plan.settings, plan.curriculum.levels
    context = context_length(config)
    limit = min(settings.max_length, context or settings.max_length)
    usual = thinking_of(example for level in plan.benchmark.levels for example in level.train)
    thinking = usual if settings.thinking == "auto" else settings.thinking
    encoder = Encoder(source.tokenizer(), settings.prompt, limit, thinking)
    encoder.prepare([e for level in levels for e in (*level.train, *level.test)], cache)
    train, prompts, warnings = [], [], []
    for level in levels:
        rows = encoder.rows(level.train)
        train.append([len(row.ids) for row in rows])
        cut, lost = sum(row.cut for row in rows), sum(not row.label_count for row in rows)
        if lost == len(rows):
            raise InputError(
                f"every training prompt of level {level.name!r} fills all {limit} tokens; "
                "raise --max-length, or use a model with a longer context"
            )
        if cut:
            warnings.append(
                f"level {level.name!r}: {cut} of {len(rows)} training examples are cut at {limit} "
                f"tokens (--max-length), and {lost} of them lose their whole solution"
            )
        for example, prompt in zip(level.test, encoder.prompts(level.test), strict=True):
            prompts.append(len(prompt))
            if context and len(prompt) >= context:
                raise InputError(
                    f"{example.origin or f'problem {example.id} of level {level.name!r}'} has "
                    f"{len(prompt)} tokens, and the model reads at most {context}; shorten the "
                    "problem, or use a model with a longer context"
                )
    if thinking == "on" != usual:
        lacks = "no solution has a think block, so training teaches an empty one"
        warnings.append(
            f"--thinking on: {lacks if encoder.form.can_think else 'the model has no such mode'}"
        )
    matters = encoder.form.can_think or thinking == "off" != usual
    return Prepared(encoder, Lengths(train, prompts), warnings, thinking if matters else None)


def has_tokenizer(source: ModelSource) -> bool:
    try:
        source.tokenizer()
    except InputError:
        return False
    return True


def guess_lengths(plan: Plan) -> Lengths:
    def count(example: Example) -> int:
        text = plan.settings.prompt + example.problem + example.solution
        return min(len(text) // CHARACTERS_PER_TOKEN + 1, plan.settings.max_length)

    levels = plan.curriculum.levels
    prompts = [count(replace(e, solution="")) for level in levels for e in level.test]
    return Lengths([list(map(count, level.train)) for level in levels], prompts)
