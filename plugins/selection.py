"""Choosing examples to keep from a level: at random, by influence, or by the highest loss.

score(z) = grad L(z) . H^-1 v, where v is the mean gradient of the level's training data and H its
Hessian. A high score means that training on z lowers the level's loss.
"""

import re
from dataclasses import dataclass
from typing import Literal

from clbench import Example, Experience, Learner, option

Select = Literal["influence", "random", "loss"]


@dataclass(kw_only=True)
class Selection:
    select: Select = option("influence", "How examples are chosen.")
    depth: int = option(50, "LiSSA's depth; 0 scores by a plain dot product.", ge=0)
    damping: float = option(0.01, "LiSSA's damping.", ge=0, lt=1)
    scale: float | None = option(None, "LiSSA's scale; from power iteration if none.", gt=0)
    hvp_batch: int = option(1, "Examples per Hessian-vector product.", ge=1)
    mean_samples: int = option(256, "Examples in the mean gradient v.", ge=1)
    parameters: str = option("", "Score on the parameters whose names match this pattern.")

    def __post_init__(self) -> None:
        try:
            re.compile(self.parameters)
        except re.error as error:
            raise ValueError(f"parameters is not a regular expression: {error}") from None

    def choose(self, count: int, experience: Experience, learner: Learner) -> list[Example]:
        if self.select == "random":
            chosen = learner.sample(experience.dataset, count)
        elif self.select == "loss":
            losses = learner.losses(experience.dataset)
            order = sorted(range(len(losses)), key=lambda index: -losses[index])
            chosen = [experience.dataset[index] for index in order[:count]]
        else:
            influence = learner.influence(
                experience.dataset,
                depth=self.depth,
                damping=self.damping,
                scale=self.scale,
                hvp_batch=self.hvp_batch,
                samples=self.mean_samples,
                parameters=self.parameters,
            )
            chosen = influence.top(count)
            learner.log(top_score=max(influence.scores))
            if influence.scale is not None and influence.damping is not None:
                learner.log(
                    lissa_scale=influence.scale,
                    lissa_damping=influence.damping,
                    lissa_effective_damping=influence.damping * influence.scale,
                    lissa_retries=influence.retries,
                )
        learner.log(chosen_ids=[example.id for example in chosen])
        return chosen
