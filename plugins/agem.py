"""A-GEM (Chaudhry et al., 2019): never step against the previous level.

With r the gradient of the reference examples:  if g . r < 0,  g <- g - (g . r / r . r) r
"""

from dataclasses import dataclass, field

from clbench import Example, Experience, Learner, hookimpl, option


@dataclass(kw_only=True)
class AGEM:
    """Project the gradient when it conflicts with that of examples from the previous level."""

    size: int = option(100, "Reference examples kept from the previous level.", ge=1)
    sample: int | None = option(None, "Reference examples per update; all if none.", ge=1)

    memory: list[Example] = field(default_factory=list, init=False)

    version = 1
    memory_option = "size"
    idle_on_first_level = True
    buffers = working_buffers = 1
    buffers_between_levels = 0

    @hookimpl
    def after_backward(self, learner: Learner) -> None:
        reference = learner.gradient(learner.sample(self.memory, self.sample))
        agreement = learner.dot(learner.gradients, reference)
        learner.log(projection_rate=float(agreement < 0))
        if agreement < 0:
            share = agreement / learner.dot(reference, reference)
            for g, r in learner.elementwise(learner.gradients, reference):
                g.sub_(r, alpha=share)

    @hookimpl
    def after_experience(self, experience: Experience, learner: Learner) -> None:
        if not experience.is_last:
            self.memory = learner.sample(experience.dataset, self.size)
            learner.log(chosen_ids=[example.id for example in self.memory])
