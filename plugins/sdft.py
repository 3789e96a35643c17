"""Self-distillation (Shenfeld et al., 2026): learn from a teacher that has read the solution.

The model samples an answer. The teacher is a moving average of the model, and its prompt holds the
given solution too.    loss = mean over the sample's tokens of KL(teacher || model)
"""

from dataclasses import dataclass, field, replace
from statistics import fmean

from torch import Tensor

from clbench import Batch, Example, Experience, Learner, Rollout, Vector, hookimpl, option

from .lwf import divergence

HINT = "{problem}\n\nHere is one worked solution:\n{solution}\n\nNow write a solution of your own."


@dataclass(kw_only=True)
class SDFT:
    """Distil, on the model's own samples, a teacher that sees the given solution."""

    rate: float = option(
        0.01,
        "The model's share in the teacher at each update.",
        ge=0,
        le=1,
        candidates=(0.001, 0.003, 0.01, 0.03, 0.1),
    )
    temperature: float = option(1.0, "Of sampling.", ge=0)
    hint: str = option(HINT, "The teacher's problem, with {problem} and {solution} in it.")

    teacher: Vector = field(default_factory=dict, init=False)
    dropped: int = field(default=0, init=False)

    version = 1
    buffers = working_buffers = rollouts_per_example = 1

    def __post_init__(self) -> None:
        if "{problem}" not in self.hint or "{solution}" not in self.hint:
            raise ValueError("hint must contain {problem} and {solution}")

    @hookimpl
    def prepare_examples(self, learner: Learner, examples: list[Example]) -> list[Rollout]:
        self.teacher = self.teacher or learner.snapshot()
        rollouts = learner.generate(examples, temperature=self.temperature)
        learner.log(reward=fmean(rollout.reward for rollout in rollouts))
        room = learner.lengths([self.hinted(rollout) for rollout in rollouts])
        whole = [r for r, length in zip(rollouts, room, strict=True) if length == len(r.tokens)]
        self.dropped += len(rollouts) - len(whole)
        return whole

    @hookimpl
    def task_loss(self, learner: Learner, batch: Batch) -> Tensor:
        taught = learner.logits([self.hinted(rollout) for rollout in batch.examples], self.teacher)
        return divergence(taught, batch.logits)

    @hookimpl
    def after_step(self, learner: Learner) -> None:
        for teacher, w in learner.elementwise(self.teacher, learner.parameters):
            teacher.lerp_(w, self.rate)

    @hookimpl
    def after_experience(self, experience: Experience, learner: Learner) -> None:
        if self.dropped:
            learner.warn(
                f"on {experience.name}, {self.dropped} samples were left out, since they did not "
                "fit after the teacher's prompt; raise --max-length"
            )
        self.dropped = 0

    def hinted(self, rollout: Example) -> Example:
        assert isinstance(rollout, Rollout)
        parts = (
            part.replace("{problem}", rollout.problem) for part in self.hint.split("{solution}")
        )
        return replace(rollout, problem=rollout.example.solution.join(parts))
