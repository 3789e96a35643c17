"""Replay: mix examples of earlier levels into the present one.

Table 1, random replay            replay
Table 2, vanilla replay           replay:repeat=true
         + select across levels   replay:repeat=true,keep=all
         + influence function     replay:repeat=true,keep=all,select=influence
"""

from dataclasses import dataclass, field
from typing import Literal

from clbench import Example, Experience, Learner, hookimpl, option

from .selection import Select, Selection


@dataclass(kw_only=True)
class Replay(Selection):
    """Train again on examples kept from earlier levels."""

    select: Select = option("random", "How examples are chosen.")
    size: int = option(100, "Examples kept from each level.", ge=1)
    keep: Literal["previous", "all"] = option("previous", "Which levels are replayed.")
    repeat: bool = option(False, "Repeat the kept examples to the size of the training set.")

    memory: list[Example] = field(default_factory=list, init=False)

    version = 1
    memory_option = "size"

    @property
    def memory_grows(self) -> bool:
        return self.keep == "all"

    @property
    def buffers_between_levels(self) -> int:
        return 4 if self.select == "influence" else 0

    @hookimpl
    def extra_examples(self, experience: Experience, learner: Learner) -> list[Example]:
        replayed = self.memory
        if self.repeat and 0 < len(self.memory) < len(experience.dataset):
            rounds, rest = divmod(len(experience.dataset), len(self.memory))
            replayed = self.memory * rounds + learner.sample(self.memory, rest)
        learner.log(replayed=len(replayed))
        return replayed

    @hookimpl
    def after_experience(self, experience: Experience, learner: Learner) -> None:
        if not experience.is_last:
            chosen = self.choose(self.size, experience, learner)
            self.memory = self.memory + chosen if self.keep == "all" else chosen
