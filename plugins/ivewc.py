"""IV-EWC, the paper's method (Section 4.1): EWC with the Fisher of a growing validation set.

After each level:
  1. score its training examples by influence, through LiSSA (selection.py);
  2. add the top k to the validation set;
  3. recompute the per-example Fisher on the whole set, and anchor the weights (ewc.py).
On level t > 0, the loss gains (gamma / t) * sum_i F_i (w_i - anchor_i)^2 (Eq. 10, ewc.py).
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from clbench import Example, Experience, Learner, option

from .ewc import Consolidation
from .selection import Selection


@dataclass(kw_only=True)
class IVEWC(Selection, Consolidation):
    """EWC with the Fisher of a growing set of each level's most influential examples."""

    k: int = option(100, "Examples added to the set after each level.", ge=1)

    validation_set: list[Example] = field(default_factory=list, init=False)

    version = 1
    memory_option, memory_grows = "k", True
    buffers_between_levels = 4  # LiSSA's v and h, and two for a Hessian-vector product.

    def __post_init__(self) -> None:
        Selection.__post_init__(self)
        Consolidation.__post_init__(self)

    def fisher_examples(self, experience: Experience, learner: Learner) -> Sequence[Example]:
        self.validation_set += self.choose(self.k, experience, learner)
        return self.validation_set
