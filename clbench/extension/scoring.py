"""From what names a scorer to the scorer, with the name and version that records keep."""

import inspect
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

from clbench.core.errors import InputError
from clbench.core.options import short_names
from clbench.core.values import json_value
from clbench.extension import registry
from clbench.extension.code_hash import code_of
from clbench.scorers.scorer import Scorer


def load_scorer(spec: object) -> Scorer:
    """One that declares no `version` is known by a hash of its code."""
    if isinstance(spec, Scorer):
        return spec
    component = registry.build("scorer", spec)
    instance, (name,) = component.instance, short_names([component.name])
    owner = instance if inspect.isfunction(instance) else type(instance)
    code = None
    if not owner.__module__.startswith("clbench.scorers."):
        # What we did not build may hold values that no option shows.
        is_built = isinstance(spec, str | Mapping | type) and owner is not instance
        code = code_of(type(instance), None if is_built else instance).hash
    return Scorer(
        name,
        str(vars(owner).get("version", code)),
        json_value({n: v for n, v in component.options.items() if _is_chosen(n, v, component)}),
        instance,
        code,
    )


def recorded_scorers(config: Mapping[str, Any], given: Sequence[Scorer] = ()) -> "Scorers":
    """Those of a record's levels that are installed or `given`, by the level's position.

    A record may come from anyone, so a file that it names is never run.
    """
    usual = {"scorer": {"name": config.get("scoring", "math"), "options": {}}}
    own, installed = {_own_name(s.name): s for s in given}, registry.installed("scorer")
    specs: dict[int, object] = {}
    for index, level in enumerate(config["levels"]):
        recorded = (config.get("tasks") or {}).get(level, usual)["scorer"]
        name, options = recorded["name"], recorded["options"]
        if name in installed:
            specs[index] = {**options, "name": name} if options else name
        elif scorer := own.get(_own_name(name)):
            if scorer.options != options:
                raise InputError(f"the run gave {name} the options {options}; give --scorer those")
            specs[index] = scorer
    return Scorers.of(specs.items())


def _own_name(name: str) -> str:
    """The same for `file.py:score` and for that function as an object."""
    return name.rpartition(":")[2].removesuffix("()")


def _is_chosen(name: str, value: Any, component: registry.Component) -> bool:
    return name not in component.defaults or repr(value) != repr(component.defaults[name])


class Scorers(dict[Any, Scorer]):
    """Scorers by any key. Some have a worker process: close them, or use a `with` block."""

    @classmethod
    def of(cls, specs: Iterable[tuple[Any, object]]) -> Self:
        """Equal names share one scorer, and so one worker."""
        named: dict[str, Scorer] = {}
        scorers = cls()
        for key, spec in specs:
            if isinstance(spec, str) and spec not in named:
                named[spec] = load_scorer(spec)
            scorers[key] = named[spec] if isinstance(spec, str) else load_scorer(spec)
        return scorers

    def close(self) -> None:
        for scorer in self.values():
            scorer.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
