"""What makes runs one row of a table, and the shortest names that tell rows apart."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

from clbench.core.hashing import digest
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
    *("device", "micro_batch_size", "micro_batch_tokens", "gradient_checkpointing"),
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
        return digest(self.plugins, knobs)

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


def method_of(run: Run) -> Method:
    sources = run.record["provenance"]["plugin_fingerprints"]
    active = [
        (plugin, source)
        for plugin, source in zip(run.config["plugins"], sources, strict=True)
        if not plugin["observer"] and plugin["name"] != VANILLA
    ]
    plugins = [plugin for plugin, _ in active]
    knobs = {
        Knob(index, name): value
        for index, plugin in enumerate(plugins)
        for name, value in plugin["options"].items()
    }
    knobs |= {Knob(None, name): run.config.get(name, usual) for name, usual in _DEFAULTS.items()}
    knobs[SOURCE] = "+".join(source[:8] for _, source in active)
    given = (Knob(index, name) for index, plugin in enumerate(plugins) for name in plugin["given"])
    return Method(tuple(plugin["name"] for plugin in plugins), knobs, frozenset(given))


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
