"""Which plugins can share a run."""

from collections import Counter
from collections.abc import Sequence

from clbench.core.errors import InputError
from clbench.extension import registry
from clbench.extension.hooks import REPLACES
from clbench.extension.plugin import Plugin


def check_combination(plugins: Sequence[Plugin]) -> None:
    for name, count in Counter(plugin.name for plugin in plugins).items():
        if count > 1:
            raise InputError(f"the plugin {name} is given twice; give it once, with its options")
    for hook, what in REPLACES.items():
        claimants = [plugin for plugin in plugins if hook in plugin.hooks]
        if len(claimants) > 1:
            names = " and ".join(plugin.name for plugin in claimants)
            raise InputError(f"{names} each replace {what} ({hook}); give only one of them")
        if claimants and claimants[0].observer:
            raise InputError(f"{claimants[0].name} is an observer, so it cannot replace {what}")
    for plugin in plugins:
        if needed := getattr(plugin.instance, "needs_plugin", None):
            kind = type(registry.build("plugin", needed).instance)
            if not any(isinstance(other.instance, kind) for other in plugins):
                raise InputError(f"{plugin.name} works only with {needed}; add --plugin {needed}")
