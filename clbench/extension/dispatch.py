"""Calls the plugins' hooks in command-line order, and keeps what they log."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from torch import Tensor

from clbench.core.curriculum import Example, Experience
from clbench.core.errors import RunError
from clbench.core.values import json_value
from clbench.extension.hooks import UPDATE_HOOKS
from clbench.extension.learner import Learner, Workspace
from clbench.extension.plugin import Plugin
from clbench.model import vectors
from clbench.model.cost_meter import Meter
from clbench.model.gradients import Batch, Term


class Dispatcher:
    def __init__(self, plugins: Sequence[Plugin], workspace: Workspace, meter: Meter) -> None:
        self.plugins = plugins
        self.workspace = workspace
        self.state = workspace.state
        self.meter = meter
        self.learners = {plugin.key: Learner(workspace, plugin.name) for plugin in plugins}
        self.before_experience = partial(self._notify, "before_experience")
        self.after_backward = partial(self._notify, "after_backward")
        self.after_step = partial(self._notify, "after_step")
        self.after_experience = partial(self._notify, "after_experience")

    def listeners(self, hook: str) -> list[Plugin]:
        return [plugin for plugin in self.plugins if plugin.hears(hook, self.state.level)]

    def extra_examples(self, level: Experience) -> list[Example]:
        examples: list[Example] = []
        for plugin in self.listeners("extra_examples"):
            given = self._call(plugin, "extra_examples", level)
            items: list[Any] = (
                list(given) if isinstance(given, Iterable) else [] if given is None else [None]
            )
            if not all(isinstance(item, Example) for item in items):
                raise RunError(
                    f"{plugin.name}.extra_examples must return a list of clbench.Example"
                )
            examples += items
        self.take_logged(average=False)
        return examples

    def extra_losses(self, level: Experience) -> list[Term]:
        def term(plugin: Plugin, batch: Batch) -> Tensor | None:
            value = self._call(plugin, "extra_loss", level, batch=batch)
            if value is None or (isinstance(value, int | float) and value == 0):
                return None
            if not isinstance(value, Tensor) or value.numel() != 1:
                raise RunError(f"{plugin.name}.extra_loss must return a scalar tensor or None")
            if not value.requires_grad and vectors.whole(value).item() != 0:
                self.state.warn(f"{plugin.name}: its extra_loss has no gradient, and no effect")
            return value.reshape(())

        return [partial(term, plugin) for plugin in self.listeners("extra_loss")]

    def take_logged(self, *, average: bool) -> dict[str, dict[str, Any]]:
        """Move what plugins have logged into the level's evidence, and return it."""
        state, logged = self.state, json_value(self.workspace.logged)
        self.workspace.logged.clear()
        for plugin in self.plugins:
            for name, value in logged.get(plugin.name, {}).items():
                if average and isinstance(value, int | float):
                    running = state.running_means.setdefault(plugin.key, {}).setdefault(
                        name, [0.0, 0]
                    )
                    running[:] = running[0] + value, running[1] + 1
                    value = running[0] / running[1]
                state.evidence[plugin.key][state.level][name] = value
        return dict(logged)

    def _notify(self, hook: str, level: Experience) -> None:
        for plugin in self.listeners(hook):
            if self._call(plugin, hook, level) is not None:
                raise RunError(f"{plugin.name}.{hook} returned a value, which would be ignored")
        if hook not in UPDATE_HOOKS:
            self.take_logged(average=False)

    def _call(self, plugin: Plugin, hook: str, level: Experience, **more: object) -> Any:
        state, learner = self.state, self.learners[plugin.key]
        state.hook = hook
        place = f" at {state.label}" + (f", step {state.step}" if hook in UPDATE_HOOKS else "")
        with self.meter.charging(account(plugin.key)):
            return plugin.call(hook, place, experience=level, learner=learner, **more)


def account(plugin: str) -> str:
    return f"plugin {plugin}"
