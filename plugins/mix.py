"""Soft curricula (Parashar et al., 2025): every update draws from all K levels, easy ones first.

With s the share of the run's updates that are done, level i has the probability p_i:
cosine    p_i ~ a (K - i) + (1 - a)(i + 1),  a = (1 + cos(pi s)) / 2
gaussian  p_i = floor + (1 - K floor) q_i,   q_i ~ exp(-(i - s^power (K - 1))^2 / (2 sigma^2))
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from clbench import Example, Experience, InputError, Learner, Settings, hookimpl, option

from .drawing import Drawing


@dataclass(kw_only=True)
class Mix(Drawing):
    """Draw each update from all levels, with weights that move from easy to hard."""

    schedule: Literal["cosine", "gaussian"] = option("cosine", "How the weights move.")
    sigma: float = option(0.5, "gaussian: the width, in levels.", gt=0)
    power: float = option(0.5, "gaussian: below 1, hard levels come sooner.", gt=0)
    floor: float | None = option(
        None, "gaussian: the least probability of a level; 2 / (K (K + 1)) if none.", ge=0, le=1
    )

    batch_size: int = field(default=1, init=False)

    version = 1

    def __post_init__(self) -> None:
        if self.schedule == "cosine" and (self.sigma, self.power, self.floor) != (0.5, 0.5, None):
            raise ValueError("sigma, power and floor need schedule=gaussian")

    @hookimpl
    def configure(self, settings: Settings, plugins: Sequence[object]) -> None:
        self.refuse_conflicts(settings, plugins)
        self.batch_size = settings.batch_size

    @hookimpl
    def choose_examples(
        self,
        experience: Experience,
        learner: Learner,
        examples: list[Example],
        levels: Sequence[Experience],
    ) -> list[Example]:
        lengths = [math.ceil(len(level.dataset) / self.batch_size) for level in levels]
        stage = experience.current_experience
        done = sum(lengths[:stage]) + lengths[stage] * learner.step / learner.steps
        odds = self.odds(done / sum(lengths), len(levels))
        return [example for _, example in self.draw(odds, len(examples), levels, learner)]

    def odds(self, done: float, count: int) -> list[float]:
        if self.schedule == "cosine":
            a = (1 + math.cos(math.pi * done)) / 2
            return [a * (count - i) + (1 - a) * (i + 1) for i in range(count)]
        floor = 2 / (count * (count + 1)) if self.floor is None else self.floor
        if floor * count > 1:
            raise InputError(f"with {count} levels, floor can be at most 1/{count}")
        squares = [(i - done**self.power * (count - 1)) ** 2 for i in range(count)]
        bell = [math.exp((min(squares) - square) / (2 * self.sigma**2)) for square in squares]
        return [floor + (1 - count * floor) * q / sum(bell) for q in bell]
