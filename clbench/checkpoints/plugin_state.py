"""A plugin's state is its attributes. The core saves them, so that authors need not."""

import inspect
import logging
import re
from typing import Any

from clbench.checkpoints.serialization import Packer, Unsavable
from clbench.core.options import options_of
from clbench.extension.plugin import Plugin


def pack_state(plugin: Plugin, packer: Packer) -> tuple[dict[str, Any], list[str]]:
    """The packed attributes, and a description of each one that cannot be saved."""
    packed, problems = {}, []
    for name, value in attributes(plugin.instance).items():
        if inspect.isroutine(value) or isinstance(value, type | logging.Logger | re.Pattern):
            continue
        try:
            packed[name] = packer.pack(value)
        except (Unsavable, RecursionError) as error:
            # Options are rebuilt from the command, and an observer cannot change the result.
            if not plugin.observer and name not in options_of(type(plugin.instance)):
                problems.append(f"{plugin.name}: in its attribute {name!r}, {error}")
    return packed, problems


def attributes(instance: object) -> dict[str, Any]:
    """Through `__getstate__`, which a class may override to choose what is saved."""
    state: Any = instance.__getstate__()
    if isinstance(state, tuple) and not hasattr(instance, "__setstate__"):  # A class with slots.
        return {**(state[0] or {}), **state[1]}
    return dict(state or {}) if isinstance(state, dict | None) else {"": state}


def restore_state(plugin: Plugin, state: dict[str, Any]) -> None:
    if hasattr(plugin.instance, "__setstate__"):
        plugin.instance.__setstate__(state.get("", state))
        return
    for name, value in state.items():
        object.__setattr__(plugin.instance, name, value)
