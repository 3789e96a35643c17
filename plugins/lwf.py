"""Learning without Forgetting (Li and Hoiem, 2016): stay close to the previous level's model.

With p = softmax(logits / T) at each supervised token of the present level, on level t > 0:
    loss = task loss + alpha * mean over tokens of KL(p_previous || p)
"""

from dataclasses import dataclass, field

from torch import Tensor
from torch.nn.functional import kl_div

from clbench import Batch, Experience, Learner, Vector, hookimpl, option


def divergence(teacher: Tensor, student: Tensor) -> Tensor:
    """The mean over tokens of KL(teacher || student), from logits."""
    teacher = teacher.log_softmax(-1)
    return kl_div(student.log_softmax(-1), teacher, reduction="batchmean", log_target=True)


@dataclass(kw_only=True)
class LwF:
    """Distil the previous level's model on the present level's examples."""

    alpha: float = option(
        1.0, "Weight of the distillation loss.", ge=0, candidates=(0.1, 0.3, 1, 3, 10)
    )
    temperature: float = option(2.0, "Softens both distributions.", gt=0)

    teacher: Vector = field(default_factory=dict, init=False)

    version = 1
    idle_on_first_level = True
    buffers = working_buffers = 1

    @hookimpl
    def extra_loss(self, learner: Learner, batch: Batch) -> Tensor:
        previous = learner.logits(batch.examples, self.teacher)
        return self.alpha * divergence(previous / self.temperature, batch.logits / self.temperature)

    @hookimpl
    def after_experience(self, experience: Experience, learner: Learner) -> None:
        self.teacher = {} if experience.is_last else learner.snapshot()
