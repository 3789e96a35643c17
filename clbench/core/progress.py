"""How long computations show their progress."""


class Progress:
    """Receives progress. This one shows nothing; the command line has subclasses that do."""

    def start(self, stage: str, total: int, done: int = 0) -> None:
        """A stage of `total` steps begins."""

    def advance(self, steps: int = 1, loss: float | None = None) -> None:
        """More of the current stage is done."""
