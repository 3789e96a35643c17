"""On-policy replay: rehearse earlier levels on the model's own best answers to them.

Before each level, the model answers every earlier training prompt once. Each earlier level gives an
equal number of its answers, highest reward first, whether or not they are right.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean

from clbench import Experience, InputError, Learner, Rollout, hookimpl, option

from .grpo import GRPO


@dataclass(kw_only=True)
class SelfReplay:
    """Replay the model's own best answers to the prompts of earlier levels."""

    share: float = option(
        0.1,
        "Replayed answers, as a share of the level's examples.",
        gt=0,
        candidates=(0.01, 0.03, 0.1, 0.3, 1),
    )
    temperature: float = option(0.1, "Of sampling.", ge=0)

    earlier: list[Experience] = field(default_factory=list, init=False)

    version = 1
    rollouts_per_example = 1

    @hookimpl
    def configure(self, plugins: Sequence[object]) -> None:
        if any(isinstance(other, GRPO) for other in plugins):
            raise InputError(
                "grpo would discard the replayed answers and sample its own; use prompt-replay"
            )

    @hookimpl
    def extra_examples(self, experience: Experience, learner: Learner) -> list[Rollout]:
        replayed = []
        for level in self.earlier:
            count = max(round(self.share * len(experience.dataset) / len(self.earlier)), 1)
            answers = learner.generate(level.dataset, temperature=self.temperature)
            learner.random.shuffle(answers)  # Ties fall at random.
            replayed += sorted(answers, key=lambda answer: -answer.reward)[:count]
        self.earlier.append(experience)
        if replayed:
            learner.log(replayed=len(replayed), reward=fmean(r.reward for r in replayed))
        return replayed
