"""Where long computations keep their partial results."""

from collections.abc import Callable
from typing import Any

from clbench.core.hashing import digest


class Journal:
    """Partial results of the work since the last full checkpoint.

    A resumed run replays that work. A long loop keeps its variables in an `entry` named after its
    place in the run, so the replay finds them and goes on from where the loop was.
    """

    def __init__(self) -> None:
        self.entries: dict[str, dict[str, Any]] = {}
        self.tick: Callable[[], None] = lambda: None
        """Call it when the entries are consistent and may be saved. All ranks tick together."""

    def entry(self, *place: object) -> dict[str, Any]:
        return self.entries.setdefault(digest(*place), {})
