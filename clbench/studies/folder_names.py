"""Where each run of a study lives: `BENCH_MODEL_METHOD[_SETTINGS]_seedN_MARK`.

The mark is a hash of the run's resolved settings, and a folder is found again by its mark alone.
So the rest of the name may show what varies in the study, and still survives a change to that.
"""

import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from clbench.core.hashing import digest
from clbench.core.options import Option, options_of
from clbench.core.settings import Settings
from clbench.core.values import json_value, value_text
from clbench.extension import registry
from clbench.runs.plan import Plan
from clbench.studies.job import Variant

MARK_LENGTH = 10
LONGEST_LABEL = 120
# Neither changes what a run is, and a table pools runs that differ in them.
UNMARKED = ("seed", "device")


class FolderNames:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        found = sorted(folder.glob("*_seed*_" + "[0-9a-f]" * MARK_LENGTH))
        self.existing = {path.name[-MARK_LENGTH:]: path for path in found if path.is_dir()}
        self._claimed: dict[str, Path] = {}

    def place(self, label: str, essence: Mapping[str, Any], seed: int) -> Path:
        mark = digest(essence, seed)[:MARK_LENGTH]
        fresh = self.folder / f"{label[:LONGEST_LABEL]}_seed{seed}_{mark}"
        return self._claimed.setdefault(mark, self.existing.get(mark, fresh))

    def strays(self) -> list[Path]:
        return [path for mark, path in self.existing.items() if mark not in self._claimed]


def essence_of(plan: Plan) -> dict[str, Any]:
    """Without defaults, so that a setting or option that is added later changes no mark."""
    settings = _unusual(vars(plan.settings), options_of(Settings))
    bench_options = options_of(registry.find("benchmark", plan.bench))
    methods = [plugin for plugin in plan.plugins if not plugin.observer]
    return {
        "settings": {name: value for name, value in settings.items() if name not in UNMARKED},
        "bench": [plan.bench, _unusual(plan.bench_options, bench_options)],
        "plugins": [
            [plugin.name, _unusual(plugin.component.options, options_of(type(plugin.instance)))]
            for plugin in methods
        ],
    }


def label_of(variant: Variant, plan: Plan, varying: Collection[str]) -> str:
    methods = []
    for spec, plugin in zip(variant.plugins, plan.plugin_configs, strict=True):
        options = [_pair(n, v) for n, v in plugin["options"].items() if n in spec and n != "name"]
        if not plugin["observer"]:
            methods.append(",".join([_word(plugin["name"]), *options]))
    settings = [
        _pair(name, value)
        for name, value in _unusual(vars(plan.settings), options_of(Settings)).items()
        if name in varying and name in variant.settings and name not in ("model", "prompt")
    ]
    method = "+".join(methods) or "vanilla"
    return "_".join([_word(plan.bench), _word(plan.settings.model), method, *settings])


def _unusual(values: Mapping[str, Any], declared: Mapping[str, Option]) -> dict[str, Any]:
    return {
        n: json_value(v)
        for n, v in values.items()
        if json_value(v) != json_value(declared[n].default)
    }


def _pair(name: str, value: object) -> str:
    return name if value is True else f"{name}={_word(value_text(value))}"


def _word(text: str) -> str:
    """The last part of a path, in characters that are safe in any file system and shell."""
    last = re.split(r"[/\\:]", text.rstrip("/\\"))[-1]
    return re.sub(r"[^\w.,-]", "", last, flags=re.ASCII).lstrip(".-") or "x"
