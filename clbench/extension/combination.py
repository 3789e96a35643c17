"""Which plugins can share a run."""

from collections import Counter
from collections.abc import Sequence

from clbench.core.errors import InputError
from clbench.extension.plugin import Plugin


def check_combination(plugins: Sequence[Plugin]) -> None:
    for name, count in Counter(plugin.name for plugin in plugins).items():
        if count > 1:
            raise InputError(f"the plugin {name} is given twice; give it once, with its options")
