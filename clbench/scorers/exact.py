"""The grader's rules for text, as a scorer."""

from clbench.grading import GRADER_VERSION, Grader


class Exact(Grader):
    """The output, or the answer that it states, is the gold answer's text."""

    version = GRADER_VERSION

    def __init__(self) -> None:
        super().__init__("exact")
