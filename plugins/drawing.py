"""Drawing each example's level, and then an example of it. The schedules share this."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from clbench import Example, Experience, InputError, Learner, Settings


@dataclass(kw_only=True)
class Drawing:
    unused: dict[int, list[int]] = field(default_factory=dict, init=False)
    """By level: the examples yet to come before any comes again."""

    def refuse_conflicts(self, settings: Settings, plugins: Sequence[object]) -> None:
        if settings.joint:
            raise InputError("--joint has mixed the levels already; drop one of the two")
        for other in plugins:
            if hasattr(other, "extra_examples"):
                raise InputError(
                    f"it draws every example itself, so those that {type(other).__name__} adds "
                    "would never be trained on; drop one of the two"
                )

    def draw(
        self, odds: Sequence[float], count: int, levels: Sequence[Experience], learner: Learner
    ) -> list[tuple[int, Example]]:
        drawn = []
        for level in learner.random.choices(range(len(levels)), odds, k=count):
            examples = levels[level].dataset
            if not self.unused.get(level):
                self.unused[level] = learner.random.sample(range(len(examples)), len(examples))
            drawn.append((level, examples[self.unused[level].pop()]))
        shares = (sum(level == index for level, _ in drawn) / count for index in range(len(levels)))
        learner.log(**{f"share_of_level_{index}": share for index, share in enumerate(shares)})
        return drawn
