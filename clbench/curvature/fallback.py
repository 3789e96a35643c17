"""Curvature's fast ways need more memory, and more of an operation, than a backward pass does."""

import gc
import logging
from collections.abc import Callable
from typing import TypeVar

from clbench.model.devices import is_out_of_memory

T = TypeVar("T")

NO_DERIVATIVE = (
    "not implemented",
    "does not support it",
    "once_differentiable",
    "jvp",
    "forward AD",
)

log = logging.getLogger("clbench")


def unless_it_fails(fast: Callable[[], T]) -> T | None:
    """None if `fast` failed where ordinary backward passes may do."""
    try:
        return fast()
    except (RuntimeError, MemoryError) as error:
        if is_out_of_memory(error):
            log.warning("out of memory in curvature work; using ordinary backward passes instead")
        elif not (
            isinstance(error, NotImplementedError) or any(s in str(error) for s in NO_DERIVATIVE)
        ):
            raise
    gc.collect()
    return None
