"""Selective token masking (Wu et al., 2025): skip the tokens that surprise the initial model.

loss = mean of -log p over the tokens with 1 / p_initial <= threshold
"""

import math
from dataclasses import dataclass, field

from torch import Tensor

from clbench import Example, Experience, Learner, Vector, hookimpl, option


@dataclass(kw_only=True)
class STM:
    """Leave out of the loss the tokens that the initial model finds unlikely."""

    threshold: float = option(
        2.5, "The highest perplexity that is trained on.", gt=1, candidates=(1.25, 1.5, 2.5, 5, 20)
    )

    initial: Vector = field(default_factory=dict, init=False)
    kept: int = field(default=0, init=False)

    version = 1
    buffers = working_buffers = 1

    @hookimpl
    def before_experience(self, learner: Learner) -> None:
        self.initial, self.kept = self.initial or learner.snapshot(), 0

    @hookimpl
    def prepare_examples(
        self, learner: Learner, examples: list[Example]
    ) -> list[tuple[Example, Tensor]]:
        masks = [p >= -math.log(self.threshold) for p in learner.log_probs(examples, self.initial)]
        kept, total = sum(int(mask.sum()) for mask in masks), sum(map(len, masks))
        self.kept += kept
        learner.log(masked_share=1 - kept / max(total, 1))
        return [(e, mask * (total / max(kept, 1))) for e, mask in zip(examples, masks, strict=True)]

    @hookimpl
    def after_experience(self, experience: Experience, learner: Learner) -> None:
        if not self.kept:
            learner.warn(f"on {experience.name} it masked every token; raise threshold")
