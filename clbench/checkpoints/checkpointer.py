"""Saving a run, and bringing it back to exactly where it was.

A full checkpoint holds weights, optimizer, position and plugin state, and is taken between hooks.
Inside a hook or an evaluation only the journal is saved; resuming replays from the full
checkpoint, and the journal lets the replay skip what was done.
"""

import time
from pathlib import Path
from typing import Any

from clbench.checkpoints.plugin_state import PluginState
from clbench.checkpoints.rotation import Rotation
from clbench.checkpoints.serialization import Archive, Packer
from clbench.core.errors import Interrupted
from clbench.core.migration import current_checkpoint, current_cost
from clbench.core.record import STEPS_FILE
from clbench.core.run_state import Phase
from clbench.core.settings import Settings
from clbench.core.stop_request import StopRequest
from clbench.extension.dispatch import Dispatcher
from clbench.model import vectors
from clbench.model.cost_meter import UNCHARGED
from clbench.model.network import Network


class Checkpointer:
    def __init__(
        self, folder: Path, plugins: Dispatcher, settings: Settings, interval: float
    ) -> None:
        self.plugins, self.interval = plugins.plugins, interval
        self.state, self.meter = plugins.state, plugins.meter
        self.batcher, self.journal = plugins.workspace.batcher, plugins.workspace.journal
        self.network = self.batcher.network
        self.stop = StopRequest()
        self.journal.tick = self._save_journal_if_due
        self._full = Rotation(folder, "state", self.network.ranks)
        self._partial = Rotation(folder, "journal", self.network.ranks)
        self._saved_at = time.monotonic()
        self._unsaved: list[str] = []
        """Why the last full checkpoint could not be written. A journal needs one to follow."""
        self._live = {
            "settings": settings,
            **{f"learner {name}": learner for name, learner in plugins.learners.items()},
            **{f"module {name}": module for name, module in self.network.model.named_modules()},
            **{f"parameter {name}": weight for name, weight in self.network.weights.items()},
        }
        shared = {id(value) for value in self._live.values()}
        self._states = {plugin.key: PluginState(plugin, shared) for plugin in self.plugins}
        self._plugins_own = {n: v for state in self._states.values() for n, v in state.live.items()}

    def save_if_due(self) -> None:
        if self._due():
            self.save()

    def save(self) -> None:
        with self.meter.charging(UNCHARGED):
            packer = Packer(self._live, self._plugins_own)
            plugins, self._unsaved = self._pack_plugins(packer)
            for problem in self._unsaved:
                self.state.warn(f"{problem}, so a killed run will repeat this part")
            if not self._unsaved:
                packed = {
                    "plugins": plugins,
                    "objects": packer.objects,
                    "weights": pack_weights(self.network, packer),
                    "core": packer.pack(self._core()),
                }
                self._full.write(packed, packer.tensors)
                self.journal.entries.clear()
                self._partial.clear()
        self._stop_if_asked()

    def save_journal(self) -> None:
        with self.meter.charging(UNCHARGED):
            packer, entries = Packer(), self.journal.entries
            value = {"after": self._full.number, "entries": entries, "cost": self.meter.totals()}
            if not self._unsaved:
                self._partial.write(packer.pack(value), packer.tensors)
        self._stop_if_asked()

    def resume(self) -> bool:
        """Restore the latest checkpoint, if there is one."""
        full = self._full.read_latest(required=True)
        if full is not None:
            self._restore(full)
        partial = self._partial.read_latest(required=False)
        if partial is not None:
            journal = partial.unpack(partial.packed, self.network.device, self._live)
            if journal["after"] == self._full.number:
                self.journal.entries.update(journal["entries"])
                self._restore_cost(journal["cost"], partial)
        return full is not None or bool(self.journal.entries)

    def _due(self) -> bool:
        """Whether the interval has passed or a signal has come, on any rank."""
        late = time.monotonic() - self._saved_at >= self.interval
        return self.network.ranks.max(self.stop.signal_number or late) > 0

    def _save_journal_if_due(self) -> None:
        # During an update the next full checkpoint is near, and a journal alone would lose the
        # updates since the last one.
        if self.state.phase is not Phase.TRAIN and self._due():
            self.save_journal()

    def _core(self) -> dict[str, Any]:
        return {
            "state": self.state.saved(),
            "cost": self.meter.totals(),
            "micro_batch_tokens": self.batcher.tokens,
            "frozen": [name for name, p in self.network.trainable.items() if not p.requires_grad],
        }

    def _restore(self, archive: Archive) -> None:
        """Observers may have come or gone since, and paths may be typed in another way."""
        state, device, live = self.state, self.network.device, self._live | self._plugins_own
        restore_weights(self.network, archive, archive.packed["weights"])
        core, plugins = (
            archive.unpack(archive.packed["core"], device, live),
            archive.packed["plugins"],
        )
        if archive.format == 1:
            typed = list(core["state"]["evidence"])
            plugins = current_checkpoint(core, plugins, self._full.folder.with_name(STEPS_FILE))
            live |= {
                f"learner {n}": live.get(f"learner {k}")
                for n, k in zip(typed, plugins, strict=True)
            }
        blank = state.evidence
        state.restore(core["state"])
        state.evidence = {key: state.evidence.get(key, levels) for key, levels in blank.items()}
        self._restore_cost(core["cost"], archive)
        self.batcher.tokens = core["micro_batch_tokens"]
        for name, parameter in self.network.trainable.items():
            parameter.requires_grad_(name not in core["frozen"])
        for key, plugin in self._states.items():
            if key in plugins:
                plugin.restore(archive, plugins[key], device, live)

    def _restore_cost(self, cost: dict[str, Any], archive: Archive) -> None:
        self.meter.restore(current_cost(cost) if archive.format == 1 else cost)

    def _pack_plugins(self, packer: Packer) -> tuple[dict[str, Any], list[str]]:
        states, problems, sizes = {}, [], self.state.state_bytes
        # Methods first, so that a tensor which an observer shares is charged to its owner.
        for plugin in sorted(self.plugins, key=lambda plugin: plugin.observer):
            before = packer.bytes
            states[plugin.key], unsaved = self._states[plugin.key].pack(packer)
            sizes[plugin.key] = max(sizes.get(plugin.key, 0), packer.bytes - before)
            problems += unsaved
        return states, problems

    def _stop_if_asked(self) -> None:
        self._saved_at = time.monotonic()
        if number := int(self.network.ranks.max(self.stop.signal_number)):
            lost = f"without a checkpoint of its latest work ({'; '.join(self._unsaved)})"
            raise Interrupted(number, lost if self._unsaved else "at a checkpoint")


def pack_weights(network: Network, packer: Packer) -> dict[str, str]:
    """Add the weights that may have changed since loading; returns each one's key."""
    weights = network.weights if network.frozen_changed else network.trainable
    keys = {name: f"weight {name}" for name in weights}
    packer.tensors.update({keys[name]: vectors.local(weight) for name, weight in weights.items()})
    return keys


def restore_weights(network: Network, archive: Archive, keys: dict[str, str]) -> None:
    for name, key in keys.items():
        vectors.local(network.weights[name]).copy_(archive.tensor(key))
    network.frozen_changed |= len(keys) > len(network.trainable)
