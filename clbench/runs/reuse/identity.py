"""When two runs are the same run.

A run is its *command*, which is what was asked for, and its *content*, which is what those names
stood for at the time. A folder is found by the command, and reused only if the content agrees too.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Self, get_args

import pydantic

from clbench.core.files import read_versioned
from clbench.core.hashing import digest
from clbench.core.migration import current_start
from clbench.core.options import short_names
from clbench.core.privacy import public, public_config
from clbench.core.record import RELEASED, STARTED_FILE
from clbench.core.settings import Settings
from clbench.core.values import json_value
from clbench.core.version import BEFORE_NATIVE
from clbench.runs.planning.plan import DEFAULT_PLUGIN, Plan
from clbench.runs.reuse.describe import describe_config, typed_config
from clbench.runs.reuse.file_hashes import file_cache
from clbench.runs.reuse.option_files import OptionFiles
from clbench.scorers.scorer import Scorer

FORMAT = 3
_NOT_IN_COMMAND = ("levels", "scoring", "device", "label")


@dataclass(frozen=True, kw_only=True)
class Content:
    """Each part has the name that messages call it by, with braces for a dictionary's key.

    None stands for any value: a release did not store it, or the device is not chosen yet.
    """

    levels: Annotated[list[str], "the list of levels"]
    data: Annotated[str, "the data's fingerprint"]
    data_version: Annotated[str | None, "the data's version"]
    scoring: Annotated[str, "scoring"]
    scorer_code: Annotated[dict[str, str], "the code of the scorer of level {}"]
    model_files: Annotated[str, "the model's files"]
    checkpoints: Annotated[dict[str, str], "the checkpoint of level {}"]
    plugin_code: Annotated[dict[str, str], "the code of {}"]
    plugin_versions: Annotated[dict[str, str | None], "the version of {}"]
    plugin_texts: Annotated[dict[str, str], "the text of {}"]
    """Format 1 has these in place of the last two, for plugins that are not built in."""
    option_files: Annotated[dict[str, str] | None, "the file of the {}"]
    training_version: Annotated[str, "the training version"]
    form_version: Annotated[str, "the version of the model's chat form"]
    device: Annotated[str | None, "device"]
    ranks: Annotated[int | None, "the number of ranks"]

    def changes_from(self, stored: Self) -> list[str]:
        changes = []
        for fact in fields(self):
            name = get_args(fact.type)[1]
            then, now = getattr(stored, fact.name), getattr(self, fact.name)
            if isinstance(then, dict) and isinstance(now, dict):
                changes += _changes(then, now, name)
            elif then is not None and now is not None:
                changes += _changes({"": then}, {"": now}, name)
        return changes


@dataclass(frozen=True, kw_only=True)
class StoredRun:
    """A folder's `run.json`."""

    config: dict[str, Any]
    """Like the record's, but a hash follows each name that stands for an absolute path."""
    content: Content
    sources: list[str | None]
    """The hash of each source of clbench that worked on it. Format 1 has None."""
    probes: dict[str, str]
    """The mark of each probe that it measures, by name."""
    outputs: list[str]
    """The options that name files which the run writes."""
    save: str | None
    curve: list[int] | None = None

    @classmethod
    def read(cls, folder: Path) -> "StoredRun":
        def parse(stored: Any) -> StoredRun:
            run = _STORED_RUN.validate_python(current_start(stored, folder))
            run.command  # noqa: B018  It fails if the config is malformed.
            return run

        return read_versioned(folder / STARTED_FILE, FORMAT, parse, "; give another --out")

    @cached_property
    def command(self) -> dict[str, Any]:
        return _flat(self.config)

    def to_json(self) -> dict[str, Any]:
        return {"format": FORMAT, **asdict(self)}


_STORED_RUN = pydantic.TypeAdapter(StoredRun)


@dataclass(frozen=True)
class Command:
    """Settings and options by name, such as "lr" and "ewc:gamma". Observers are no part of it."""

    values: dict[str, Any]
    defaults: dict[str, Any]

    @classmethod
    def of(cls, plan: Plan) -> Self:
        config = _marked_config(plan)
        plugins = [plugin | {"options": plugin["defaults"]} for plugin in config["plugins"]]
        bench_options = public(json_value(plan.bench_defaults), marked=True)
        usual = json_value(asdict(Settings())) | {"checkpoints": None, "plugins": plugins}
        defaults = _flat(usual | {"bench": config["bench"], "bench_options": bench_options})
        del defaults["bench"], defaults["plugins"]
        return cls(_flat(config), defaults)

    @cached_property
    def unusual(self) -> dict[str, Any]:
        """Without defaults, so a setting or option that is added later changes nothing here."""
        return {
            n: v for n, v in self.values.items() if n not in self.defaults or v != self.defaults[n]
        }

    def with_seed(self, seed: int) -> Self:
        return replace(self, values=self.values | {"seed": seed})

    def changes_from(self, stored: StoredRun) -> list[str]:
        """What the stored run does not know had its default in it."""
        then, now = self.defaults | stored.command, self.defaults | self.values
        if bool(then["checkpoints"]) != bool(now["checkpoints"]):
            return [f"it was made by clbench {'eval' if then['checkpoints'] else 'run'}"]
        if any(then[name] != now[name] for name in ("bench", "plugins")):
            shared = then.keys() & now.keys()  # Their options would only lengthen the message.
            then, now = ({n: v for n, v in side.items() if n in shared} for side in (then, now))
        return _changes(then, now)


@dataclass(frozen=True)
class Identity:
    plan: Plan
    model_files: str
    device: str | None = None
    ranks: int | None = None
    checkpoint_files: Sequence[str] = ()
    form_version: str = "1"
    """Of the chat form; see `preflight.form_version`."""

    def __post_init__(self) -> None:
        if parent := self.plan.parent:
            parent.check_model(self.model_files, self.form_version, self.device, self.ranks)

    @cached_property
    def command(self) -> Command:
        return Command.of(self.plan)

    @cached_property
    def config(self) -> dict[str, Any]:
        return describe_config(self.plan) | {"device": self.device}

    @cached_property
    def files(self) -> OptionFiles:
        return OptionFiles(self.plan, file_cache(self.plan))

    def content(self, outputs: list[str]) -> Content:
        plan, curriculum = self.plan, self.plan.curriculum
        scorers = {level.name: level.scoring or curriculum.scoring for level in curriculum.levels}
        plain = (DEFAULT_PLUGIN, RELEASED)
        methods = [p for p in plan.plugins if not p.observer and (p.key, p.fingerprint) != plain]
        return Content(
            levels=self.config["levels"],
            data=plan.benchmark.fingerprint,
            data_version=str(plan.benchmark.version),
            scoring=self.config["scoring"],
            scorer_code={n: s.code for n, s in scorers.items() if isinstance(s, Scorer) and s.code},
            model_files=self.model_files,
            checkpoints={str(level): files for level, files in enumerate(self.checkpoint_files)},
            plugin_code={plugin.key: plugin.fingerprint for plugin in methods},
            plugin_versions={plugin.key: plugin.version for plugin in methods},
            plugin_texts={},
            option_files=self.files.hashes(("plugin ", "scorer "), outputs),
            training_version=_version_of(plan),
            form_version=self.form_version,
            device=self.device,
            ranks=self.ranks,
        )

    def probes(self, outputs: list[str]) -> dict[str, str]:
        """They change nothing in a run, but cannot be measured at stages that are past."""
        return {p.name: self.with_files(p.name, p.mark, outputs) for p in self.plan.probes}

    def with_files(self, probe: str, mark: str, outputs: list[str]) -> str:
        files = list(self.files.hashes(f"probe {probe}:", outputs).values())
        return digest(mark, files)[:16] if files else mark

    @property
    def mark(self) -> str:
        parts = asdict(self.content([])), self.probes([]), self.plan.operation.save
        return digest(self.command.unusual, *parts, *(self.plan.curve or ()))

    def probes_lacking(self, stored: StoredRun) -> list[str]:
        marks = self.probes(stored.outputs).items()
        return [name for name, mark in marks if stored.probes.get(name) != mark]

    def changes_from(self, stored: StoredRun) -> list[str]:
        """Empty if it is this very run."""
        now, by_text = self.content(stored.outputs), stored.content.plugin_texts
        now = replace(
            now,
            training_version=_version_of(self.plan.continuing(stored.content.training_version)),
            plugin_code={k: v for k, v in now.plugin_code.items() if k not in by_text},
            plugin_versions={k: v for k, v in now.plugin_versions.items() if k not in by_text},
            plugin_texts={p.key: p.code.format_1 for p in self.plan.plugins if p.key in by_text},
        )
        return self.command.changes_from(stored) or now.changes_from(stored.content)

    def to_store(self, sources: list[str | None]) -> StoredRun:
        return StoredRun(
            config=_marked_config(self.plan) | {"device": self.device},
            content=self.content([]),
            sources=sources,
            probes=self.probes([]),
            outputs=sorted(self.files.outputs),
            save=self.plan.operation.save,
            curve=self.plan.curve,
        )


def _version_of(plan: Plan) -> str:
    """Releases before 0.3 trained on the start of an example that is now left out."""
    is_between = plan.left_out and plan.training_version == BEFORE_NATIVE
    return f"{BEFORE_NATIVE}.1" if is_between else plan.training_version


def _marked_config(plan: Plan) -> dict[str, Any]:
    return public_config(typed_config(plan), marked=True)


def _flat(config: Mapping[str, Any]) -> dict[str, Any]:
    flat = {name: value for name, value in config.items() if name not in _NOT_IN_COMMAND}
    if "from" in flat:  # It counts by its content, wherever it lies.
        flat["from"] = flat["from"]["state"]
    if checkpoints := flat.get("checkpoints"):
        flat["checkpoints"] = list(map(os.path.normpath, checkpoints))
    for level, task in flat.pop("tasks", {}).items():
        # A user's scorer counts by its code, and the rules of ours are for `regrade`.
        scorer = {"scorer": task["scorer"]["name"], "scorer options": task["scorer"]["options"]}
        flat |= {f"the {name} of level {level}": part for name, part in (task | scorer).items()}
    (bench,), plugins = short_names([flat["bench"]]), flat["plugins"]
    keys = short_names(plugin["name"] for plugin in plugins)
    methods = {key: p for key, p in zip(keys, plugins, strict=True) if not p["observer"]}
    methods.pop(DEFAULT_PLUGIN, None)
    flat |= {"bench": bench, "plugins": list(methods) or [DEFAULT_PLUGIN]}
    flat |= {f"{bench}:{name}": value for name, value in flat.pop("bench_options").items()}
    for key, plugin in methods.items():
        flat |= {f"{key}:{name}": value for name, value in plugin["options"].items()}
    return flat | {name: os.path.normpath(flat[name]) for name in ("model", "data") if flat[name]}


def _changes(then: Mapping[str, Any], now: Mapping[str, Any], name: str = "{}") -> list[str]:
    """A key that only one side has is a change too, unless it holds None."""
    return [
        f"{name.format(key)} was {then.get(key)!r} and is now {now.get(key)!r}"
        for key in {**now, **then}
        if then.get(key) != now.get(key)
    ]
