"""From what the user asked for to a run with every choice made. Loads no model."""

import math
import weakref
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from clbench.core.curriculum import PROBLEM_SLOT, Curriculum, Defaults
from clbench.core.errors import InputError, unknown_name
from clbench.core.options import options_of, spec_list
from clbench.core.settings import (
    FROM,
    LORA_DEFAULTS,
    TINY,
    TINY_DEFAULTS,
    TINY_SOURCE,
    Operation,
    Role,
    Settings,
    flag_name,
    settings_with,
)
from clbench.core.values import plural
from clbench.core.version import BEFORE_NATIVE, TRAINING_VERSION, is_before_native
from clbench.data.curriculum_notes import data_notes
from clbench.data.files.toml_files import read_toml
from clbench.extension import registry
from clbench.extension.plugin import Plugin
from clbench.model.loading import ModelSource
from clbench.probes.diagnosis import cheap_probes
from clbench.probes.probe import LoadedProbe
from clbench.runs.planning.avalanche_import import from_avalanche, is_scenario
from clbench.runs.planning.lengths import FITTED, Ruler, fit_caps, without_too_long
from clbench.runs.planning.parent import Parent
from clbench.runs.planning.plan_plugins import build_plugins, checked_name
from clbench.runs.planning.plan_probes import load_probes
from clbench.runs.planning.run_models import RunModel
from clbench.runs.planning.select_examples import mix_levels, select_examples

DEFAULT_BENCH = "math-levels"
DEFAULT_PLUGIN = "vanilla"
CURVE_ITEMS = 64
# The curve of --diagnose: its points on the shortest level, and its items of each level.
CHEAP_POINTS, CHEAP_ITEMS = 4, 32
# Where these have a cap, the user wrote it: in Python, or in a task file.
_USERS_DATA = ("curriculum", "avalanche", "custom")

LoadedBenchmark = tuple[registry.Component, Curriculum]

_used_plugins: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


@dataclass(frozen=True, kw_only=True)
class Plan:
    settings: Settings
    operation: Operation
    bench: str
    bench_options: dict[str, Any]
    bench_defaults: dict[str, Any]
    benchmark: Curriculum
    """As the benchmark gave it."""
    curriculum: Curriculum
    """As this run uses it: limited and ordered, with the evaluated split as `test`."""
    plugins: Sequence[Plugin]
    plugin_configs: list[dict[str, Any]]
    defaults: dict[str, str]
    """The source of each value that came from neither the user nor clbench's own defaults."""
    checkpoints: Sequence[str] = ()
    """One for each level, if they were trained elsewhere and are only to be evaluated."""
    probes: Sequence[LoadedProbe] = ()
    parent: Parent | None = None
    warnings: Sequence[str] = ()

    @property
    def training_version(self) -> str:
        return str(self.operation.training_version or TRAINING_VERSION)

    @property
    def may_be_native(self) -> bool:
        return self.training_version != BEFORE_NATIVE

    def continuing(self, version: str) -> "Plan":
        """For work that was begun in that training version, unless another is asked for."""
        if self.operation.training_version or not is_before_native(version):
            return self
        return replace(self, operation=replace(self.operation, training_version=1))

    @property
    def curve(self) -> list[int] | None:
        """After how many updates it has a point, and of how many items a level at most."""
        every, items = self.operation.eval_every, self.operation.eval_items
        return [every, items] if every and items else None

    @property
    def left_out(self) -> int:
        """How many training examples are too long to be trained on whole."""
        return sum(level.left_out for level in self.curriculum.levels)


def load_benchmark(bench: object, data: str | None) -> LoadedBenchmark:
    if not (isinstance(bench, Curriculum) or is_scenario(bench)):
        source = registry.build("benchmark", bench)
        benchmark = registry.load_curriculum(source, data)
    elif data is not None:
        raise InputError("a curriculum or scenario holds its own examples; leave out `data`")
    elif isinstance(bench, Curriculum):
        source, benchmark = registry.Component("curriculum", object()), bench
    else:
        source, benchmark = registry.Component("avalanche", object()), from_avalanche(bench)
    return source, replace(benchmark, notes=data_notes(benchmark))


def make_plan(
    request: Mapping[str, Any],
    load: Callable[[object, str | None], LoadedBenchmark] = load_benchmark,
    *,
    checkpoints: Sequence[str] = (),
    trains: bool = True,
) -> Plan:
    """`request` holds `clbench.run`'s keywords or, with `checkpoints`, `clbench.evaluate`'s."""
    given = merge_config_file(request)
    if checkpoints:
        for name in sorted(given.keys() & {"plugin", *settings_with(Role.TRAINING)}):
            raise InputError(f"{name} is a setting of training, and eval trains nothing; drop it")
    parent = Parent.read(convert_settings({FROM: given[FROM]})[1][FROM]) if FROM in given else None
    handed_down = parent.handed_down(given) if parent else {}
    given |= handed_down
    specs = (
        [] if checkpoints else spec_list("plugin", given.pop("plugin", None)) or [DEFAULT_PLUGIN]
    )
    bench, probes = given.pop("bench", DEFAULT_BENCH), spec_list("probe", given.pop("probe", None))
    chosen, operation = convert_settings(given)
    if operation.get("diagnose"):
        probes = cheap_probes(probes)
    names = list(map(checked_name, specs))  # A mistake should not wait for the data to load.
    source, benchmark = load(bench, chosen.get("data"))
    run_model = RunModel.find(chosen.get("model", TINY))
    base = run_model.base if run_model else chosen.get("model", TINY)
    layers = _default_layers(source, benchmark, base, names)
    values: dict[str, Any] = {}
    origins: dict[str, str] = {}
    for layer in (*layers, *_lora_layer(layers[-1], chosen | {"model": base})):
        values |= convert_settings(layer.settings)[0]
        origins |= {name: layer.source for name in layer.settings if name not in chosen}
    settings = _checked(Settings(**values | chosen))
    model = ModelSource(settings.model, settings.revision, Operation(**operation).trust_remote_code)
    ruler = Ruler(model, settings, benchmark, chosen)
    # What a benchmark recommends for this very model was chosen with its tokenizer in mind.
    settled = {*chosen, *(name for layer in layers[1:] for name in layer.settings)}
    settings, fitted, grown = fit_caps(ruler, settled, is_users=source.name in _USERS_DATA)
    origins |= dict.fromkeys(grown, FITTED)
    plugins, configs = build_plugins(specs, settings, layers[-1], origins)
    curriculum = select_examples(fitted, settings, chosen)
    if checkpoints:
        _check_count(checkpoints, curriculum)
        origins = {
            name: origin
            for name, origin in origins.items()
            if name not in settings_with(Role.TRAINING)
        }
    elif trains:
        curriculum = without_too_long(curriculum, ruler, settings.max_length)
    if parent:
        parent.check(settings, curriculum, plugins)
        origins |= parent.origins(handed_down)
        for config, then in zip(configs, parent.methods.values(), strict=False):
            config["given"] = then["given"] if "plugin" in handed_down else config["given"]
    is_afresh = trains and not checkpoints and not parent
    same_model = {"revision": model.revision, "trust_remote_code": model.trust_remote_code}
    return Plan(
        settings=settings,
        operation=Operation(
            **operation | ({} if checkpoints else _curve(operation, curriculum, settings))
        ),
        bench=source.name,
        bench_options=source.options,
        bench_defaults=source.defaults,
        benchmark=benchmark,
        curriculum=mix_levels(curriculum, settings.seed) if settings.joint else curriculum,
        parent=parent,
        warnings=[run_model.warning(plugins)] if run_model and is_afresh else [],
        plugins=plugins,
        plugin_configs=configs,
        defaults=origins,
        checkpoints=checkpoints,
        probes=load_probes(
            probes,
            settings,
            curriculum,
            lambda own: make_plan({**own, **same_model}, load, trains=False),
        ),
    )


def convert_settings(given: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Check values, and divide them into those of `Settings` and those of `Operation`."""
    groups = options_of(Settings), options_of(Operation)
    converted: tuple[dict[str, Any], dict[str, Any]] = {}, {}
    for name, value in given.items():
        if not any(name in group for group in groups):
            raise unknown_name(
                "setting", name, ["plugin", "bench", "probe", *groups[0], *groups[1]]
            )
        for group, target in zip(groups, converted, strict=True):
            if name in group:
                text = str(value) if isinstance(value, Path) else value
                target[name] = group[name].convert(text, f"--{flag_name(name)}")
    if (label := converted[1].get("label")) is not None and not label.strip():
        raise InputError("--label is empty; give a name, or leave it out")
    return converted


def claim_plugins(plan: Plan) -> None:
    """Refuse a plugin object that still holds the state of an earlier run."""
    for plugin in plan.plugins:
        state = set(getattr(plugin.instance, "__dict__", ())) - set(plugin.component.options)
        if _used_plugins.get(id(plugin.instance)) is plugin.instance and state:
            raise InputError(f"this {plugin.name} object has been through a run; make a new one")
        if not plugin.observer:
            with suppress(TypeError):  # A class with slots may allow no weak reference.
                _used_plugins[id(plugin.instance)] = plugin.instance


def merge_config_file(request: Mapping[str, Any]) -> dict[str, Any]:
    given = {name: value for name, value in request.items() if value is not None}
    file = given.pop("config", None)
    stored = read_toml(Path(file)) if file is not None else {}
    for values in (stored, given):
        if "from" in values and values.setdefault(FROM, named := values.pop("from")) != named:
            raise InputError(f"from and {FROM} are one setting; keep one")
    return {name.replace("-", "_"): value for name, value in stored.items()} | given


def _curve(given: Mapping[str, Any], curriculum: Curriculum, settings: Settings) -> dict[str, Any]:
    """The curve's settings, if the run has one."""
    every, items = given.get("eval_every"), given.get("eval_items")
    if every:
        return {"eval_every": every, "eval_items": items or CURVE_ITEMS}
    if given.get("diagnose"):
        fewest = min(len(level.train) for level in curriculum.levels)
        updates = settings.epochs * math.ceil(fewest / settings.batch_size)
        return {"eval_every": max(updates // CHEAP_POINTS, 1), "eval_items": items or CHEAP_ITEMS}
    if items:
        raise InputError("--eval-items needs --eval-every or --diagnose")
    return {}


def _check_count(checkpoints: Sequence[str], curriculum: Curriculum) -> None:
    count, levels = len(checkpoints), [level.name for level in curriculum.levels]
    if count != len(levels):
        raise InputError(
            f"got {plural(count, 'checkpoint')} for {plural(len(levels), 'level')} "
            f"({', '.join(levels)}); give the one after each "
            "level, in training order, and the untrained model as --model"
        )


def _default_layers(
    source: registry.Component, benchmark: Curriculum, model: str, plugins: Sequence[str]
) -> list[Defaults]:
    """Later layers win. Only the last can hold plugin options."""
    asking = {name: getattr(benchmark, name) for name in ("prompt", "max_new_tokens", "max_length")}
    layers = [Defaults(source=f"the benchmark {source.name}", settings=asking)]
    if model == TINY:
        layers.append(Defaults(source=TINY_SOURCE, settings=TINY_DEFAULTS))
    recommended = getattr(source.instance, "defaults", lambda model: None)(model)
    if recommended:
        special = (recommended.settings_with.get(name, {}) for name in plugins)
        layers.append(replace(recommended, settings=ChainMap(*special, recommended.settings)))
    return layers


def _lora_layer(recommended: Defaults, chosen: Mapping[str, Any]) -> list[Defaults]:
    """A recommended rate is one for all weights, unless it comes with a rank."""
    own, values = recommended.settings, {**recommended.settings, **chosen}
    is_for_lora = own.get("lora_rank") and "lr" in own
    if not values.get("lora_rank") or values.get("model", TINY) == TINY or is_for_lora:
        return []
    return [Defaults(source="LoRA", settings=LORA_DEFAULTS)]


def _checked(settings: Settings) -> Settings:
    if PROBLEM_SLOT not in settings.prompt:
        raise InputError(f"--prompt must contain {PROBLEM_SLOT}, which stands for the problem")
    if not settings.lora_rank and (settings.lora_alpha or settings.lora_targets):
        raise InputError("--lora-alpha and --lora-targets need --lora-rank")
    return settings
