"""Synaptic Intelligence (Zenke et al., 2017): protect the weights that lowered the loss.

each update:   path <- path - g * (the update's change of w)         g is the task's gradient
each level:    importance <- max(0, importance + path / ((w - anchor)^2 + xi)),  anchor <- w
on level t > 0:  loss = task loss + c * sum_i importance_i (w_i - anchor_i)^2
"""

from dataclasses import dataclass, field

from clbench import Experience, Learner, Settings, Vector, hookimpl, option

# xi is a squared distance, and Adam moves a weight by about lr an update.
XI_OVER_LR_SQUARED = 1e3


@dataclass(kw_only=True)
class SI:
    """Synaptic Intelligence: a penalty weighted by each weight's share in lowering the loss."""

    c: float = option(1.0, "Penalty strength.", ge=0, candidates=(0.1, 0.3, 1, 3, 10))
    xi: float | None = option(None, f"Damping; {XI_OVER_LR_SQUARED:g} lr^2 if none.", gt=0)

    anchor: Vector = field(default_factory=dict, init=False)
    importance: Vector = field(default_factory=dict, init=False)
    path: Vector = field(default_factory=dict, init=False)
    before_step: list[Vector] = field(default_factory=list, init=False)

    version = 1
    buffers = 5
    buffers_between_levels = 3

    @hookimpl
    def configure(self, settings: Settings) -> None:
        if self.xi is None:
            self.xi = XI_OVER_LR_SQUARED * settings.lr**2 or 1.0

    @hookimpl
    def before_experience(self, learner: Learner) -> None:
        self.anchor, self.path = learner.snapshot(), learner.zeros()

    @hookimpl
    def after_backward(self, experience: Experience, learner: Learner) -> None:
        if not experience.is_last:
            self.before_step = [learner.snapshot(learner.gradients), learner.snapshot()]
        vectors = self.importance, learner.gradients, learner.parameters, self.anchor
        for importance, g, w, anchor in learner.elementwise(*vectors):
            g.addcmul_(importance, w - anchor, value=2 * self.c)

    @hookimpl
    def after_step(self, experience: Experience, learner: Learner) -> None:
        if not experience.is_last:
            for path, g, old, w in learner.elementwise(
                self.path, *self.before_step, learner.parameters
            ):
                path.addcmul_(g, w - old, value=-1)
            self.before_step = []

    @hookimpl
    def after_experience(self, experience: Experience, learner: Learner) -> None:
        if experience.is_last:
            return
        self.importance = self.importance or learner.zeros()
        vectors = self.importance, self.path, learner.parameters, self.anchor
        for importance, path, w, anchor in learner.each(*vectors):
            importance.addcdiv_(path, (w - anchor).square_().add_(self.xi or 0)).clamp_(min=0)
        self.anchor, self.path = {}, {}
        learner.log(largest_importance=learner.max(self.importance))
