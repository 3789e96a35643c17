"""Elastic Weight Consolidation (Kirkpatrick et al., 2017), as in the paper's Eq. 10.

On level t > 0:  loss = task loss + lambda * sum_i F_i (w_i - anchor_i)^2,  lambda = gamma / t
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import Literal

from clbench import Example, Experience, Learner, Settings, Vector, hookimpl, option

GAMMA_TIMES_LR = 10.0
MEASUREMENTS_PER_LEVEL = 10
# The penalty's gradient norm over the task's.
INERT, SWAMPING = 1e-3, 10.0


@dataclass(kw_only=True)
class Consolidation:
    """The penalty. A subclass chooses the examples that the Fisher is taken on."""

    gamma: float | None = option(
        None,
        f"Penalty strength; {GAMMA_TIMES_LR:g}/lr if none.",
        ge=0,
        candidates=(1, 3, 10, 30, 100),
        over_lr=True,
    )
    labels: Literal["data", "model"] = option("data", "The Fisher's labels: given, or sampled.")
    normalize: bool = option(False, "Divide the Fisher by its trace.")
    fisher_batch: int = option(
        1, "Square gradients of batches this large, as Avalanche does.", ge=1
    )

    anchor: Vector = field(default_factory=dict, init=False)
    fisher: Vector = field(default_factory=dict, init=False)
    ratios: list[float] = field(default_factory=list, init=False)

    idle_on_first_level = True
    buffers = 2

    def __post_init__(self) -> None:
        if self.labels == "model" and self.fisher_batch > 1:
            raise ValueError("labels=model needs fisher_batch=1")

    def fisher_examples(self, experience: Experience, learner: Learner) -> Sequence[Example]:
        raise NotImplementedError

    @hookimpl
    def configure(self, settings: Settings) -> None:
        if self.gamma is None:
            self.gamma = GAMMA_TIMES_LR / settings.lr if settings.lr else 0.0

    @hookimpl
    def after_backward(self, experience: Experience, learner: Learner) -> None:
        if not self.gamma:
            return
        strength = self.gamma / experience.current_experience  # lambda
        # At step 0 the weights are the anchor, so there is nothing to measure.
        if learner.step and learner.step % max(learner.steps // MEASUREMENTS_PER_LEVEL, 1) == 0:
            pieces = learner.elementwise(learner.parameters, self.anchor, self.fisher)
            penalty = 2 * strength * learner.norm((w - a).mul_(f) for w, a, f in pieces)
            task = learner.norm(learner.gradients)
            learner.log(strength=strength, penalty_gradient=penalty, task_gradient=task)
            self.ratios.append(penalty / max(task, 1e-30))
        vectors = learner.gradients, learner.parameters, self.anchor, self.fisher
        for g, w, anchor, fisher in learner.elementwise(*vectors):
            g.addcmul_(fisher, w - anchor, value=2 * strength)

    @hookimpl
    def after_experience(self, experience: Experience, learner: Learner) -> None:
        self._warn_if_unbalanced(experience, learner)
        if experience.is_last:
            return
        self.anchor, self.fisher = {}, {}  # Their memory is needed for what follows.
        examples = self.fisher_examples(experience, learner)
        self.fisher = learner.fisher(examples, labels=self.labels, batch_size=self.fisher_batch)
        trace = learner.norm(f.sqrt() for (f,) in learner.each(self.fisher)) ** 2
        if self.normalize and trace:
            for (f,) in learner.elementwise(self.fisher):
                f.mul_(1 / trace)
        self.anchor = learner.snapshot()
        learner.log(fisher_examples=len(examples), fisher_trace=trace)

    def _warn_if_unbalanced(self, experience: Experience, learner: Learner) -> None:
        ratios, self.ratios = self.ratios, []
        if ratios and not INERT <= (ratio := median(ratios)) <= SWAMPING:
            verdict = "is inert; raise" if ratio < INERT else "swamps the task; lower"
            learner.warn(
                f"on {experience.name} the penalty's gradient is {ratio:.2g} times the task's. "
                f"The penalty {verdict} gamma"
            )


@dataclass(kw_only=True)
class EWC(Consolidation):
    """Elastic Weight Consolidation, with the Fisher of the level just learned."""

    samples: int | None = option(None, "Examples for the Fisher; the whole level if none.", ge=1)

    version = 1

    def fisher_examples(self, experience: Experience, learner: Learner) -> Sequence[Example]:
        return learner.sample(experience.dataset, self.samples)
