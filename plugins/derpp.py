"""DER++ (Buzzega et al., 2020): rehearse kept examples, both their old logits and their labels.

With two draws from the memory at each update, and z the top k logits kept for each token:
    loss = task loss + alpha * mean (logits - z)^2 on the first + beta * task loss on the second
"""

from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch.nn.functional import mse_loss

from clbench import Batch, Example, Experience, Learner, Settings, hookimpl, option


@dataclass(kw_only=True)
class DERPP:
    """Dark Experience Replay++, with the top k logits of each kept token."""

    size: int = option(200, "Examples kept, over all levels together.", ge=1)
    sample: int | None = option(None, "Examples in each draw; the batch size if none.", ge=1)
    top_k: int = option(32, "Logits kept for each token.", ge=1)
    alpha: float = option(
        0.1, "Weight of the loss on kept logits.", ge=0, candidates=(0.01, 0.03, 0.1, 0.3, 1)
    )
    beta: float = option(0.5, "Weight of the loss on kept labels; 0 gives DER.", ge=0)

    memory: list[Example] = field(default_factory=list, init=False)
    targets: dict[Example, tuple[Tensor, Tensor]] = field(default_factory=dict, init=False)
    """Logits and their places in the vocabulary, both [tokens, k]."""
    seen: int = field(default=0, init=False)

    version = 1
    memory_option = "size"
    idle_on_first_level = True
    buffers = working_buffers = 1
    buffers_between_levels = 0

    @hookimpl
    def configure(self, settings: Settings) -> None:
        self.sample = self.sample or settings.batch_size

    @hookimpl
    def after_backward(self, learner: Learner) -> None:
        for weight, loss in ((self.alpha, self.logit_loss), (self.beta, None)):
            if weight:
                drawn = learner.sample(self.memory, self.sample)
                for g, r in learner.elementwise(
                    learner.gradients, learner.gradient(drawn, loss=loss)
                ):
                    g.add_(r, alpha=weight)

    def logit_loss(self, batch: Batch) -> Tensor:
        kept = zip(*(self.targets[example] for example in batch.examples), strict=True)
        logits, places = (torch.cat(parts).to(batch.logits.device) for parts in kept)
        return mse_loss(batch.logits.gather(-1, places), logits)

    @hookimpl
    def after_experience(self, experience: Experience, learner: Learner) -> None:
        if experience.is_last:
            return
        for example in experience.dataset:  # A reservoir: all examples so far are equally likely.
            self.seen += 1
            if len(self.memory) < self.size:
                self.memory.append(example)
            elif (slot := learner.random.randrange(self.seen)) < self.size:
                self.memory[slot] = example
        self.targets = {e: self.targets.get(e) or self.top(e, learner) for e in self.memory}
        learner.log(chosen_ids=[example.id for example in self.memory])

    def top(self, example: Example, learner: Learner) -> tuple[Tensor, Tensor]:
        logits = learner.logits([example])
        values, places = logits.topk(min(self.top_k, logits.shape[-1]))
        return values.cpu(), places.cpu()
