"""What makes runs one row of a table, and the shortest names that tell rows apart."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, fields
from itertools import zip_longest
from typing import Any, NamedTuple

from clbench.core.hashing import digest
from clbench.core.options import short_names
from clbench.core.settings import Settings
from clbench.core.values import value_text
from clbench.reporting.analysis.protocol import BUDGET, EVALUATION, differing
from clbench.reporting.analysis.runs import Run

VANILLA = "vanilla"
UNTRAINED = "untrained"

_SAME_METHOD = {
    *BUDGET,
    *EVALUATION,
    *("model", "revision", "data", "seed"),
    # These change a result by rounding at most.
    *("device", "micro_batch_size", "micro_batch_tokens", "gradient_checkpointing", "packing"),
    *("thinking", "eval_precision"),  # The protocol has them.
}
_DEFAULTS = {
    field.name: list(field.default) if isinstance(field.default, tuple) else field.default
    for field in fields(Settings)
    if field.name not in _SAME_METHOD
}


class Knob(NamedTuple):
    """An option of the plugin at some position, or a setting of the run."""

    plugin: int | None
    name: str


SOURCE = Knob(None, "source")
_ORDER, _JOINT = Knob(None, "order"), Knob(None, "joint")


@dataclass(frozen=True)
class Method:
    plugins: tuple[str, ...]
    """Without observers; empty for vanilla."""
    knobs: dict[Knob, Any]
    given: frozenset[Knob]

    @property
    def name(self) -> str:
        return "+".join(self.plugins) or VANILLA

    @property
    def joint(self) -> bool:
        return bool(self.knobs[_JOINT])

    @property
    def order(self) -> str:
        return str(self.knobs[_ORDER])

    @property
    def settings(self) -> dict[str, Any]:
        return {knob.name: value for knob, value in self.knobs.items() if knob.plugin is None}

    def options(self, plugin: int) -> dict[str, Any]:
        return {knob.name: value for knob, value in self.knobs.items() if knob.plugin == plugin}

    def identity(self, without: Knob | None = None) -> str:
        knobs = {str(knob): _plain(value) for knob, value in self.knobs.items() if knob != without}
        return digest(short_names(self.plugins), knobs)

    def label(self, shown: Collection[Knob]) -> str:
        """Such as `ewc:gamma=1000+replay lr=0.001`."""

        def pairs(plugin: int | None) -> list[str]:
            return [
                f"{knob.name}={value_text(value)}"
                for knob, value in self.knobs.items()
                if knob in shown and knob.plugin == plugin and knob not in (_ORDER, _JOINT)
            ]

        specs = [
            f"{name}:{','.join(pairs(index))}" if pairs(index) else name
            for index, name in enumerate(self.plugins)
        ]
        words = ["+".join(specs)] if specs else [] if self.joint else [VANILLA]
        words += ["joint"] if self.joint else []
        words += [] if self.order == "forward" else [f"order={self.order}"]
        return " ".join(words + pairs(None))


def methods_of(runs: Sequence[Run]) -> dict[Run, Method]:
    """A method is its plugins' names, versions and options, and the settings of its training.

    Newer records explain older ones. They give the default of an option that came later, and
    the hash that a plugin's code has now.
    """
    defaults: dict[tuple[str, str], dict[str, Any]] = defaultdict(dict)
    hashes: dict[str | None, set[str]] = defaultdict(set)
    for plugin in (plugin for run in runs for plugin in _plugins(run)):
        defaults[plugin["key"], plugin["source"]].update(plugin.get("defaults", {}))
        hashes[plugin["text"]].add(plugin["source"])
    methods = {}
    for run in runs:
        plugins, knobs, sources = _plugins(run), dict[Knob, Any](), []
        for index, plugin in enumerate(plugins):
            newer = hashes.get(plugin["source"], ())
            sources.append(min(newer) if len(newer) == 1 else plugin["source"])
            options = defaults[plugin["key"], sources[-1]] | plugin["options"]
            knobs |= {Knob(index, name): options[name] for name in (*plugin["options"], *options)}
        knobs |= {
            Knob(None, name): run.config.get(name, usual) for name, usual in _DEFAULTS.items()
        }
        knobs[SOURCE] = "+".join(s if s.startswith("v") else s[:8] for s in sources)
        given = (
            Knob(index, name) for index, plugin in enumerate(plugins) for name in plugin["given"]
        )
        methods[run] = Method(tuple(plugin["name"] for plugin in plugins), knobs, frozenset(given))
    return methods


def declared_code(run: Run) -> list[str]:
    """The fingerprints of the plugins that a row knows by their declared version."""
    return [plugin["code"] for plugin in _plugins(run) if plugin.get("version")]


def _plugins(run: Run) -> list[dict[str, Any]]:
    """Those that act. A `source` is the declared version, or else the hash of the code."""
    provenance, plugins = run.record["provenance"], run.config["plugins"]
    keys = short_names(plugin["name"] for plugin in plugins)
    found = zip_longest(
        plugins,
        keys,
        provenance["plugin_fingerprints"],
        provenance.get("plugin_texts", [])[: len(plugins)],
    )
    return [
        plugin
        | {
            "key": key,
            "code": code,
            "text": text,
            "source": f"v{version}" if (version := plugin.get("version")) else code,
        }
        for plugin, key, code, text in found
        if not plugin["observer"] and key != VANILLA
    ]


def full_labels(methods: Sequence[Method]) -> list[str]:
    """The options that the user gave, and the settings that vary between the rows."""
    varying = {Knob(None, name) for name in differing([method.settings for method in methods])}
    return _told_apart(methods, [set(method.given) | varying - {SOURCE} for method in methods])


def short_labels(methods: Sequence[Method]) -> list[str]:
    """Without numbers where that is unambiguous, since each benchmark is tuned on its own."""
    return _told_apart(
        methods,
        [{knob for knob in m.given if not is_number(m.knobs.get(knob))} for m in methods],
    )


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _told_apart(methods: Sequence[Method], shown: list[set[Knob]]) -> list[str]:
    """Show more knobs, the most telling kind first, for as long as two labels are the same."""
    telling: list[Callable[[Knob, Method, list[Method]], bool]] = [
        lambda knob, own, peers: knob in own.given and any(knob not in p.given for p in peers),
        lambda knob, own, peers: knob != SOURCE,
        lambda knob, own, peers: True,
    ]
    for tells in telling:
        alike = defaultdict(list)
        for index, method in enumerate(methods):
            alike[method.label(shown[index])].append(index)
        for indices in alike.values():
            peers = [methods[index] for index in indices]
            knobs = differing([peer.knobs for peer in peers])
            for index in indices:
                shown[index] |= {knob for knob in knobs if tells(knob, methods[index], peers)}
    return [method.label(knobs) for method, knobs in zip(methods, shown, strict=True)]


def _plain(value: object) -> object:
    """1000 and 1000.0 are the same option."""
    return int(value) if isinstance(value, float) and value.is_integer() else value
