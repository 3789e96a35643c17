"""When a checkpoint is worth its cost."""

from dataclasses import dataclass

USUAL_INTERVAL = 600.0
SHARE_OF_THE_RUN = 0.03
TRIFLING_BYTES = 32 << 20
# Until a write has been timed. A network file system is about this slow.
BYTES_PER_SECOND = 3e8


@dataclass
class Pacing:
    """Times are seconds since this process took up the run."""

    interval: float | None
    """The user's, which holds whatever it costs."""
    model_bytes: int
    speed: float = BYTES_PER_SECOND
    spent: float = 0.0

    def due_at(self, size: int, last: float, *, between_phases: bool) -> float:
        """When a checkpoint of `size` bytes may follow the one written at `last`.

        One between phases is written early if it is small beside the model, as LoRA's are.
        """
        is_small = between_phases and size <= max(self.model_bytes // 2, TRIFLING_BYTES)
        affordable = (
            (self.spent + size / self.speed) / SHARE_OF_THE_RUN if size > TRIFLING_BYTES else 0
        )
        if self.interval is not None:
            return min(last + self.interval, affordable) if is_small else last + self.interval
        return max(affordable, 0 if is_small else last + USUAL_INTERVAL)

    def note(self, written: int, seconds: float) -> None:
        self.spent += seconds
        if written > TRIFLING_BYTES:
            self.speed = written / seconds
