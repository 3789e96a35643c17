"""Taking an object apart into its attributes, and putting it together again."""

import dataclasses
import sys
from functools import reduce
from importlib import import_module
from typing import Any

from clbench.extension.user_files import PREFIX

_IN_A_FUNCTION = "<locals>"


def has_state_dict(value: object) -> bool:
    methods = ("state_dict", "load_state_dict")
    return all(callable(getattr(type(value), name, None)) for name in methods)


def is_rebuilt(value: object) -> bool:
    """Whether its class says that its attributes are its state."""
    return has_state_dict(value) or dataclasses.is_dataclass(type(value))


def attributes(instance: object) -> dict[str, Any]:
    """Through `__getstate__`, which a class may override to choose what is saved."""
    state: Any = instance.__getstate__()
    if isinstance(state, tuple) and not hasattr(instance, "__setstate__"):  # A class with slots.
        return {**(state[0] or {}), **state[1]}
    return dict(state or {}) if isinstance(state, dict | None) else {"": state}


def set_attributes(instance: object, state: dict[str, Any]) -> None:
    if hasattr(instance, "__setstate__"):
        instance.__setstate__(state.get("", state))
        return
    for name, value in state.items():
        object.__setattr__(instance, name, value)


def class_address(cls: type, plugin: type | None) -> list[str] | None:
    """Where another process that has `plugin` finds `cls`; None if it could not."""
    top, dot, rest = cls.__module__.partition(".")
    # The module of a user's file is named after its folder, which may move.
    address = [
        f"{PREFIX}{dot}{rest}" if top.startswith(PREFIX) else cls.__module__,
        cls.__qualname__,
    ]
    scope, local, _ = cls.__qualname__.rpartition(_IN_A_FUNCTION)
    if local and not (plugin and plugin.__qualname__.startswith(scope + local)):
        return None  # It exists only once a hook has run.
    try:
        return address if find_class(address, plugin) is cls else None
    except (ImportError, AttributeError, LookupError):
        return None


def find_class(address: list[str], plugin: type | None) -> type:
    module, name = address
    if plugin and module.startswith(PREFIX):
        module = module.replace(PREFIX, plugin.__module__.partition(".")[0], 1)
    if _IN_A_FUNCTION not in name:
        home = sys.modules.get(module) or import_module(module)
        found: Any = reduce(getattr, name.split("."), home)
        return found  # type: ignore[no-any-return]
    classes, seen = [object], {id(object)}
    for base in classes:
        new = [cls for cls in type.__subclasses__(base) if id(cls) not in seen]
        seen.update(map(id, new))
        classes += new
    # The function may have run several times. Subclasses are listed from oldest to newest.
    return [cls for cls in classes if (cls.__qualname__, cls.__module__) == (name, module)][-1]
