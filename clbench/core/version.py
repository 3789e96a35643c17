"""The package's version, and that of how it trains."""

__version__ = "0.3.0"

TRAINING_VERSION = "2"
"""Runs of different versions never share a table. Raise it with every change to the core that
moves results; the golden runs in tests/plugins fail if they move by more than rounding."""

BEFORE_NATIVE = "1"
"""It never uses model/native, and so rounds otherwise. Its runs and studies go on in it."""


def is_before_native(stored: str) -> bool:
    """Of a stored training version, which may be 1.1."""
    return stored.partition(".")[0] == BEFORE_NATIVE
