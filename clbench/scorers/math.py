"""The grader's mathematical rules, as a scorer."""

from clbench.grading import GRADER_VERSION, Grader


class Math(Grader):
    """The final answer equals the gold answer as mathematics."""

    version = GRADER_VERSION

    def __init__(self) -> None:
        super().__init__("math")
