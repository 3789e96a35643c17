"""Prompt replay under GRPO: ask again the earlier levels' prompts that the model half solves.

Such prompts have the most spread in reward, and so the most gradient. They take the place of
present prompts, so the level keeps its number of updates.
"""

from dataclasses import dataclass, field
from heapq import nsmallest
from statistics import fmean
from typing import NamedTuple

from clbench import Example, Experience, Learner, hookimpl, option

from .grpo import groups_of


class Asked(NamedTuple):
    level: int
    pass_rate: float
    update: int
    lot: float
    """Breaks ties."""


@dataclass(kw_only=True)
class PromptReplay:
    """Under grpo, replace part of each batch with half-solved prompts of earlier levels."""

    share: float = option(
        0.5,
        "The most of a batch that is replaced.",
        gt=0,
        lt=1,
        candidates=(0.125, 0.25, 0.5, 0.625, 0.75),
    )
    low: float = option(0.24, "The lowest pass rate that is replayed.", ge=0, le=1)
    high: float = option(0.7, "The highest.", ge=0, le=1)
    cooldown: int = option(5, "Updates for which a prompt rests after it was asked.", ge=0)

    kept: dict[Example, Asked] = field(default_factory=dict, init=False)
    updates: int = field(default=0, init=False)
    replayed: int = field(default=0, init=False)

    version = 1
    needs_plugin = "grpo"

    def __post_init__(self) -> None:
        if self.low > self.high:
            raise ValueError("low must not be above high")

    @hookimpl
    def choose_examples(
        self, experience: Experience, learner: Learner, examples: list[Example]
    ) -> list[Example]:
        ready = (
            (abs(asked.pass_rate - 0.5), asked.lot, example)
            for example, asked in self.kept.items()
            if asked.level < experience.current_experience
            and self.updates - asked.update > self.cooldown
        )
        best = nsmallest(int(self.share * len(examples)), ready, key=lambda entry: entry[:2])
        self.replayed += len(best)
        learner.log(replayed_share=len(best) / len(examples))
        return [example for *_, example in best] + examples[len(best) :]

    @hookimpl
    def after_step(self, experience: Experience, learner: Learner) -> None:
        for group in groups_of(learner.examples):
            example, rate = group[0].example, fmean(rollout.reward for rollout in group)
            last = self.kept.pop(example, None)
            if self.low <= rate <= self.high:
                level = last.level if last else experience.current_experience
                self.kept[example] = Asked(level, rate, self.updates, learner.random.random())
        self.updates += 1

    @hookimpl
    def after_experience(self, experience: Experience, learner: Learner) -> None:
        if experience.current_experience and not self.replayed:
            learner.warn(
                f"on {experience.name} nothing was replayed: no earlier prompt had rested and had "
                f"a pass rate from {self.low:g} to {self.high:g}, or the batch is too small"
            )
        self.replayed = 0
