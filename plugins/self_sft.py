"""Self-SFT (Chen et al., 2025): train on the model's own right answers, sampled before each level.

Each prompt of an update stands for its right samples, so the level keeps its number of updates.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from clbench import Example, Experience, InputError, Learner, Rollout, hookimpl, option

from .grpo import groups_of

FEW_SOLVED = 0.1


@dataclass(kw_only=True)
class SelfSFT:
    """Train on the model's own right answers in place of the given solutions."""

    samples: int = option(5, "Answers to each prompt.", ge=1)
    temperature: float = option(1.0, "Of sampling.", ge=0)
    threshold: float = option(1.0, "The lowest reward that counts as right.", gt=0)

    right: dict[Example, list[Rollout]] = field(default_factory=dict, init=False)

    version = 1

    @property
    def rollouts_per_example(self) -> int:
        return self.samples

    @hookimpl
    def configure(self, plugins: Sequence[object]) -> None:
        for other in plugins:
            if hasattr(other, "choose_examples"):
                raise InputError(
                    f"it samples answers to the present level only, and {type(other).__name__} "
                    "chooses prompts from others; drop one of the two"
                )

    @hookimpl
    def before_experience(self, experience: Experience, learner: Learner) -> None:
        rollouts = learner.generate(experience.dataset, self.samples, self.temperature)
        self.right = {
            example: [rollout for rollout in group if rollout.reward >= self.threshold]
            for example, group in zip(experience.dataset, groups_of(rollouts), strict=True)
        }
        solved = sum(map(bool, self.right.values()))
        learner.log(solved_prompts=solved, right_samples=sum(map(len, self.right.values())))
        if solved < FEW_SOLVED * len(self.right):
            learner.warn(
                f"on {experience.name} only {solved} of {len(self.right)} prompts got a right "
                "answer to train on, so low forgetting means little; raise samples"
            )

    @hookimpl
    def prepare_examples(self, examples: list[Example]) -> list[Example]:
        """Examples that another plugin has added stay as they are."""
        return [found for example in examples for found in self.right.get(example, [example])]

    @hookimpl
    def after_step(self, learner: Learner) -> None:
        if learner.step == learner.steps - 1:
            self.right = {}
