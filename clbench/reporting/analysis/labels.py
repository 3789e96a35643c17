"""The shortest names that tell rows apart."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from clbench.core.values import value_text
from clbench.reporting.analysis.methods import DEFAULTS, SOURCE, UNTRAINED, Knob, Method, is_number
from clbench.reporting.analysis.protocol import differing

RATE = Knob(None, "lr")


def full_labels(methods: Sequence[Method]) -> list[str]:
    """For programs: the options that the user gave, and every setting that varies."""
    varying = _varying(methods)
    return _titled(methods, _told_apart(methods, [set(m.given) | varying for m in methods]))


def printed_labels(methods: Sequence[Method]) -> list[str]:
    """For readers: no default, and a rate or a tuned value only if it alone tells rows apart."""
    varying = _varying(methods) - {RATE}
    shown = [set(m.given) | {k for k in varying if not _is_default(m, k)} for m in methods]
    shown = [knobs - method.tuned for knobs, method in zip(shown, methods, strict=True)]
    return _titled(methods, _told_apart(methods, shown))


def short_labels(methods: Sequence[Method]) -> list[str]:
    """Without numbers where that is unambiguous, since each benchmark is tuned on its own."""
    shown = [{knob for knob in m.given if not is_number(m.knobs.get(knob))} for m in methods]
    return _titled(methods, _told_apart(methods, shown))


def _varying(methods: Sequence[Method]) -> set[Knob]:
    ours = [method.settings for method in methods if not method.outside]
    return {Knob(None, name) for name in (differing(ours) if ours else ())} - {SOURCE}


def _is_default(method: Method, knob: Knob) -> bool:
    return knob.name in DEFAULTS and method.knobs.get(knob) == DEFAULTS[knob.name]


def _titled(methods: Sequence[Method], labels: list[str]) -> list[str]:
    """The user's label where there is one. If several rows have it, each also says what it is."""
    wanted = [method.title or label for method, label in zip(methods, labels, strict=True)]
    titled = []
    for method, label, name in zip(methods, labels, wanted, strict=True):
        peers = [peer for peer, other in zip(methods, wanted, strict=True) if other == name]
        if method.title and (len(peers) > 1 or name == UNTRAINED):
            name += f" ({_difference(method, peers) or label})"
        titled.append(name)
    return titled


def _difference(method: Method, peers: list[Method]) -> str:
    """Empty unless the peers differ only in options and settings."""
    if len({(peer.plugins, peer.outside) for peer in peers}) > 1:
        return ""
    knobs = differing([peer.knobs for peer in peers])
    return ", ".join(f"{knob.name}={value_text(method.knobs.get(knob))}" for knob in knobs)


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
