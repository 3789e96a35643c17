"""L2-SP (Li et al., 2018) as a control for EWC: the same penalty, with every Fisher entry 1.

On level t > 0:  loss = task loss + lambda * sum_i (w_i - anchor_i)^2,  lambda = gamma / t
"""

from dataclasses import dataclass, field

from clbench import Experience, Learner, Settings, Vector, hookimpl, option

GAMMA_TIMES_LR = 1e-5
LOG_EVERY = 10


@dataclass(kw_only=True)
class L2SP:
    """Pull every weight equally toward its value after the previous level."""

    gamma: float | None = option(
        None,
        f"Penalty strength; {GAMMA_TIMES_LR:g}/lr if none.",
        ge=0,
        candidates=(1e-6, 3e-6, 1e-5, 3e-5, 1e-4),
        over_lr=True,
    )

    anchor: Vector = field(default_factory=dict, init=False)

    version = 1
    idle_on_first_level = True
    buffers = 1

    @hookimpl
    def configure(self, settings: Settings) -> None:
        if self.gamma is None:
            self.gamma = GAMMA_TIMES_LR / settings.lr if settings.lr else 0.0

    @hookimpl
    def after_backward(self, experience: Experience, learner: Learner) -> None:
        if not self.gamma:
            return
        strength = self.gamma / experience.current_experience  # lambda
        if learner.step % LOG_EVERY == 1:  # At step 0 the weights are the anchor.
            drift = learner.norm(
                w - a for w, a in learner.elementwise(learner.parameters, self.anchor)
            )
            task = learner.norm(learner.gradients)
            learner.log(penalty_gradient=2 * strength * drift, task_gradient=task)
        for g, w, anchor in learner.elementwise(learner.gradients, learner.parameters, self.anchor):
            g.add_(w - anchor, alpha=2 * strength)

    @hookimpl
    def after_experience(self, experience: Experience, learner: Learner) -> None:
        self.anchor = {} if experience.is_last else learner.snapshot()
