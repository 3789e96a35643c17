"""Self-evolving curriculum (Chen et al., 2025): ask most of the levels that GRPO learns most from.

Each prompt's level is drawn from softmax(Q / temperature). After the update, for each level drawn:
    Q <- (1 - rate) Q + rate * the mean absolute advantage of its rollouts
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean

from clbench import Example, Experience, Learner, Settings, hookimpl, option

from .drawing import Drawing
from .grpo import advantages_of, groups_of


@dataclass(kw_only=True)
class Bandit(Drawing):
    """Under grpo, draw each prompt's level by how much the level has been teaching."""

    temperature: float = option(
        0.5, "Lower values favour the best level more.", gt=0, candidates=(0.05, 0.2, 0.5, 1, 2)
    )
    rate: float = option(0.5, "The latest update's share in a level's value.", gt=0, le=1)

    values: list[float] = field(default_factory=list, init=False)
    drawn: list[int] = field(default_factory=list, init=False)

    version = 1
    needs_plugin = "grpo"

    @hookimpl
    def configure(self, settings: Settings, plugins: Sequence[object]) -> None:
        self.refuse_conflicts(settings, plugins)

    @hookimpl
    def choose_examples(
        self, learner: Learner, examples: list[Example], levels: Sequence[Experience]
    ) -> list[Example]:
        self.values = self.values or [0.0] * len(levels)
        odds = [math.exp((q - max(self.values)) / self.temperature) for q in self.values]
        drawn = self.draw(odds, len(examples), levels, learner)
        self.drawn = [level for level, _ in drawn]
        return [example for _, example in drawn]

    @hookimpl
    def after_step(self, learner: Learner) -> None:
        sizes: dict[int, list[float]] = {}
        for level, group in zip(self.drawn, groups_of(learner.examples), strict=True):
            sizes.setdefault(level, []).extend(map(abs, advantages_of(group)))
        for level, found in sizes.items():
            self.values[level] += self.rate * (fmean(found) - self.values[level])
