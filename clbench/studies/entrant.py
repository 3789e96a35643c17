"""A method as it enters a suite: its name, its search space, and its runs on each workload."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from clbench.core.errors import InputError
from clbench.core.options import Option, options_of
from clbench.core.privacy import is_secret, public
from clbench.core.values import json_value, plural, value_text
from clbench.extension import registry
from clbench.extension.combination import check_combination
from clbench.extension.plugin import Plugin
from clbench.plugin_checks.origin import Origin
from clbench.reporting.analysis.methods import VANILLA
from clbench.runs.planning.plan import Plan
from clbench.runs.planning.plan_probes import probe_class
from clbench.studies.axes import SETTINGS
from clbench.studies.equal_memory import declared_memory, with_memory
from clbench.studies.job import Variant, plan_job
from clbench.suites.entry import JOINT, Method, PluginSpec, method_name
from clbench.suites.suite import Suite, Workload
from clbench.training.stored_examples import takes_levels


@dataclass(frozen=True)
class Entrant:
    specs: list[dict[str, Any]]
    """With absolute paths, and with secrets."""
    space: dict[str, list[Any]]
    over_lr: frozenset[str]
    method: Method
    """As its entry shows it."""

    @classmethod
    def of(cls, suite: Suite, given: object, lora_rank: int | None = None) -> Self:
        """`given` is a spec or a class, or a list of those to combine."""
        listed = list(given) if isinstance(given, list | tuple) else [given]
        settings = _settings(listed, lora_rank)
        specs = [portable("plugin", spec) for spec in ([VANILLA] if JOINT in settings else listed)]
        plugins = [Plugin(registry.build("plugin", spec)) for spec in specs]
        check_combination(plugins)
        tuned, sized, shown = dict[str, Option](), [], []
        for spec, plugin in zip(specs, plugins, strict=True):
            if plugin.observer:
                raise InputError(f"{public(plugin.name)} only observes; an entry is of a method")
            memory = getattr(plugin.instance, "memory_option", None)
            for name, option in options_of(type(plugin.instance)).items():
                if name == memory and name not in spec:
                    sized.append(f"{plugin.name}:{name}")
                elif option.candidates and name not in spec:
                    tuned[f"{plugin.name}:{name}"] = option
            fixed = {n: value for n, value in sorted(plugin.component.options.items()) if n in spec}
            shown.append(PluginSpec(name=plugin.name, fixed=json_value(fixed)))
        space = {"lr": suite.tuning.lr} | {k: _candidates(o, k) for k, o in tuned.items()}
        over_lr = [knob for knob, option in tuned.items() if option.over_lr]
        method = Method(plugins=shown, settings=settings, space=space, over_lr=over_lr, sized=sized)
        return cls(specs, space, frozenset(over_lr), public(json_value(method)))

    @property
    def name(self) -> str:
        return method_name(self.method)

    def variant(self, suite: Suite, workload: Workload) -> Variant:
        """Refuses a method that is sure to break a rule."""
        name, options = registry.split_spec("benchmark", workload.bench)
        settings = workload.settings | {"save": "none"}
        plain = Variant({**options, "name": name}, [{"name": VANILLA}], settings, list(suite.seeds))
        variant = replace(plain, plugins=self.specs, settings=settings | self.method["settings"])
        usual, plan = plan_job(plain.request(0)), plan_job(variant.request(0))
        memory = suite.most_examples(sum(len(level.train) for level in usual.curriculum.levels))
        variant = with_memory(variant, plan, memory)
        variant = variant.given(_own_defaults(plan, variant))
        self._check(plan_job(variant.request(0)), usual, memory, workload.name)
        return replace(variant, space=self.space, over_lr=self.over_lr)

    def _check(self, plan: Plan, usual: Plan, memory: int, workload: str) -> None:
        kept, limit = declared_memory(plan), f"the suite allows {memory:,} on {workload}"
        if kept > memory:
            mend = "leave out its size, which the suite then sets"
            raise InputError(f"{self.name} keeps {plural(kept, 'example')}, and {limit}; {mend}")
        earlier = sum(len(level.train) for level in plan.curriculum.levels[:-1])
        if earlier > memory and any(map(takes_levels, plan.plugins)):
            raise InputError(f"{self.name} has all examples of other levels at hand, and {limit}")
        for name, value in vars(plan.settings).items():
            if name not in ("lr", *self.method["settings"]) and value != vars(usual.settings)[name]:
                raise InputError(
                    f"on {workload}, {self.name} would get {name}={value_text(value)}, and vanilla "
                    "another; the suite must state it for all"
                )


def _settings(specs: Sequence[object], lora_rank: int | None) -> dict[str, Any]:
    if not specs or (JOINT in specs and (len(specs) > 1 or lora_rank)):
        raise InputError(f"give a method as --plugin SPEC, or the reference {JOINT} by itself")
    if lora_rank:
        return {"lora_rank": SETTINGS["lora_rank"].convert(lora_rank, "--lora-rank")}
    return {JOINT: True} if JOINT in specs else {}


def portable(kind: registry.Kind, given: object) -> dict[str, Any]:
    """The runs are made in other processes, and in the folder of the suite's file."""
    if isinstance(given, type) and (origin := Origin.of(given)):
        name = registry.name_of(kind, given)
        given = name if name in registry.installed(kind) else f"{origin.path}:{name}"
    if not isinstance(given, str | Mapping):
        raise InputError(
            f"other processes make the runs, so give the {kind} by its installed name or as "
            f'"file.py:Class", not as {given!r}'
        )
    name, options = registry.split_spec(kind, given)
    declared = options_of(probe_class(name) if kind == "probe" else registry.find(kind, name))
    for key, value in options.items():
        is_text = isinstance(value, str | Path) and not is_secret(key, value)
        if is_text and key in declared and not declared[key].choices and _is_path(str(value)):
            options[key] = str(Path(value).absolute())
    return {**options, "name": str(Path(name).expanduser().absolute()) if ".py:" in name else name}


def _is_path(text: str) -> bool:
    return bool(Path(text).name) and os.path.exists(text)  # noqa: PTH110 (a long text would raise)


def _candidates(option: Option, knob: str) -> list[Any]:
    values = [option.convert(value, public(knob)) for value in option.candidates]
    return [value for index, value in enumerate(values) if value not in values[:index]]


def _own_defaults(plan: Plan, variant: Variant) -> dict[str, Any]:
    """In place of what a benchmark recommends for a plugin, which would be tuning for free."""
    recommended = {k for k, source in plan.defaults.items() if not source.startswith("the plugin ")}
    return {
        f"{plugin.name}:{name}": default
        for spec, plugin in zip(variant.plugins, plan.plugins, strict=True)
        for name, default in plugin.component.defaults.items()
        if name not in spec and f"{plugin.name}:{name}" in recommended
    }
