"""Where each run of a study lives: `BENCH_MODEL_METHOD[_SETTINGS]_seedN_MARK`.

A folder is found again by the command that it holds, or by the mark, which is a hash of that.
So the rest of the name may show what varies in the study, and still survives a change to that.
"""

from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from clbench.core.hashing import digest
from clbench.core.privacy import is_secret
from clbench.core.values import value_text
from clbench.runs.planning.plan import DEFAULT_PLUGIN, Plan
from clbench.runs.reuse.describe import describe_config
from clbench.runs.reuse.folder import name_part, stored_runs
from clbench.runs.reuse.identity import Command, StoredRun
from clbench.studies.job import Variant

MARK_LENGTH = 10
LONGEST_LABEL = 120


class FolderNames:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        found = [
            path for path in folder.glob("*_seed*_" + "[0-9a-f]" * MARK_LENGTH) if path.is_dir()
        ]
        self._by_mark = {path.name[-MARK_LENGTH:]: path for path in sorted(found)}
        self._by_seed: dict[object, dict[Path, StoredRun]] = defaultdict(dict)
        for path, stored in stored_runs(found):
            self._by_seed[stored.command.get("seed")][path] = stored
        self._claimed: dict[str, Path] = {}

    def place(self, label: str, command: Command) -> Path:
        mark, seed = digest(command.unusual)[:MARK_LENGTH], command.values["seed"]
        same = (p for p, stored in self._by_seed[seed].items() if not command.changes_from(stored))
        fresh = self.folder / f"{label[:LONGEST_LABEL]}_seed{seed}_{mark}"
        return self._claimed.setdefault(mark, self._by_mark.get(mark) or next(same, fresh))

    def training_versions(self) -> set[str]:
        stored = (run for runs in self._by_seed.values() for run in runs.values())
        return {run.content.training_version for run in stored}

    def strays(self) -> list[Path]:
        started = {path for runs in self._by_seed.values() for path in runs}
        return sorted(started - set(self._claimed.values()))


def label_of(variant: Variant, plan: Plan, command: Command, varying: Collection[str]) -> str:
    methods, config = [], describe_config(plan)
    for spec, plugin in zip(variant.plugins, config["plugins"], strict=True):
        shown = (n for n, v in plugin["options"].items() if n in spec and not is_secret(n, v))
        options = [_pair(n, plugin["options"][n]) for n in shown if n != "name"]
        if not plugin["observer"]:
            methods.append(",".join([name_part(plugin["name"]), *options]))
    settings = [
        _pair(name, config[name])
        for name in command.unusual
        if name in varying and name in variant.settings and name not in ("model", "prompt")
    ]
    method = "+".join(methods) or DEFAULT_PLUGIN
    return "_".join([name_part(plan.bench), name_part(plan.settings.model), method, *settings])


def _pair(name: str, value: object) -> str:
    return name if value is True else f"{name}={name_part(value_text(value))}"
