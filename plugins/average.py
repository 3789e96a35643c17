"""Weight averaging: after each level, go part of the way back to where it began.

After level t > 0:  w <- (1 - keep) w + keep * (the weights after level t - 1)
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import takewhile

from clbench import Experience, InputError, Learner, Vector, hookimpl, option


@dataclass(kw_only=True)
class Average:
    """Interpolate each level's weights with the previous level's."""

    keep: float = option(
        0.5, "The previous weights' share.", ge=0, le=1, candidates=(0.1, 0.3, 0.5, 0.7, 0.9)
    )

    previous: Vector = field(default_factory=dict, init=False)

    version = 1
    buffers = 1

    @hookimpl
    def configure(self, plugins: Sequence[object]) -> None:
        for other in takewhile(lambda plugin: plugin is not self, plugins):
            if hasattr(other, "after_experience") and not getattr(other, "observer", False):
                raise InputError(
                    f"give it before {type(other).__name__}, which would otherwise see each "
                    "level's weights before they are averaged"
                )

    @hookimpl
    def before_experience(self, experience: Experience, learner: Learner) -> None:
        if experience.current_experience > 0:
            self.previous = learner.snapshot()

    @hookimpl
    def after_experience(self, learner: Learner) -> None:
        for previous, w in learner.elementwise(self.previous, learner.parameters):
            w.lerp_(previous, self.keep)
        self.previous = {}
