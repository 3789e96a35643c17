"""Turning SIGINT and SIGTERM into a request to stop at the next checkpoint."""

import os
import signal
import threading
from typing import Any, Self


class StopRequest:
    """`signal_number` is 0 until a signal comes. A second Ctrl-C stops the run at once."""

    def __init__(self, *, quiet: bool = False) -> None:
        self.quiet = quiet or os.environ.get("RANK", "0") != "0"
        self.signal_number = 0
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                self._previous[number] = signal.signal(number, self._receive)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def _receive(self, number: int, frame: object) -> None:
        if self.signal_number and number == signal.SIGINT:
            raise KeyboardInterrupt
        if not self.signal_number and not self.quiet:
            os.write(2, b"\nstopping at the next checkpoint; Ctrl-C stops at once\n")
        self.signal_number = number
