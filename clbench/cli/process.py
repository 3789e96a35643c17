"""What the command does when the process is its own: standard output, and an early Ctrl-C."""

import io
import os
import signal
import sys
import traceback
from types import FrameType
from typing import Any

from clbench.core.errors import RunError
from clbench.core.process import claim_process

INTERRUPTED = 128 + signal.SIGINT


def take_over() -> None:
    claim_process()
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _interrupt)
    # Unbuffered, Python would take a partial write for a whole one. A buffer writes the rest.
    if sys.stdout is not None and not sys.stdout.isatty():
        buffer = io.BufferedWriter(_Output(sys.stdout.fileno(), "w", closefd=False))
        sys.stdout = io.TextIOWrapper(
            buffer, sys.stdout.encoding, sys.stdout.errors, line_buffering=True
        )


class _Output(io.FileIO):
    failed = False

    def write(self, data: Any) -> int:
        if self.failed:  # Python flushes once more as it exits.
            return len(data)
        try:
            return super().write(data)
        except OSError as error:
            self.failed = True
            if isinstance(error, BrokenPipeError):  # The reader has had enough, as `head` does.
                raise SystemExit(1) from None
            raise RunError(f"cannot write to standard output: {error.strerror}") from None


def _interrupt(number: int, frame: FrameType | None) -> None:
    """Inside an import, a library may swallow the exception, or turn it into a crash."""
    frames = traceback.walk_stack(frame)
    if any(each.f_globals.get("__name__") == "importlib._bootstrap" for each, _ in frames):
        os._exit(INTERRUPTED)
    raise KeyboardInterrupt
