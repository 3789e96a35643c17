"""Finds the final answer in a model's output and compares it with the gold answer.

An output goes through four stages: set aside what is not the reply (`reply`, `markup`), find the
answer (`markers`, `closing`), read it whole (`prose`), and compare (`compare`).
"""

from clbench.grading.extract import final_answer
from clbench.grading.grader import GRADER_VERSION, Grader, Verdict
from clbench.grading.latex import boxes

__all__ = ["GRADER_VERSION", "Grader", "Verdict", "boxes", "final_answer"]
