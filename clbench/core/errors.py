"""The errors that clbench reports with one message instead of a traceback."""

import errno
import os
from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """The user's input is wrong. The message names the cause and the mend. Exit status 2."""


class RunError(RuntimeError):
    """A run that had started cannot go on. Exit status 1."""


class Diverged(RunError):
    """The numbers blew up. In a study and its table, that is a result and not a failure."""

    @classmethod
    def not_finite(cls, what: str) -> "Diverged":
        return cls(f"{what}: it is not finite. Lower --lr, or a plugin's strength")


class HookError(RunError):
    """A plugin raised an exception, which is the `__cause__` and is shown with its traceback."""


class Interrupted(KeyboardInterrupt):
    """A signal stopped the run. `where` says what was saved."""

    def __init__(self, signal_number: int, where: str = "") -> None:
        super().__init__(f"stopped{where and ' '}{where}; repeat the command to continue")
        self.signal_number, self.where = signal_number, where

    def __reduce__(self) -> tuple[type, tuple[int, str]]:
        return Interrupted, (self.signal_number, self.where)


def explain(error: OSError) -> str:
    """The system's own cause, with the file that it names, and the mend if we know it."""
    cause = error.strerror or str(error) or type(error).__name__
    cause += f" ({error.filename})" if error.filename else ""
    # Some libraries pass on only the text of the error.
    is_full = any(os.strerror(number) in cause for number in (errno.ENOSPC, errno.EDQUOT))
    return f"{cause}. {'Free some space' if is_full else 'Mend that'}, and repeat the command"


def unknown_name(kind: str, name: str, valid: Iterable[str], owner: str = "") -> InputError:
    """Build the error for a name that does not exist, with the nearest one that does."""
    names = sorted(valid)
    message = f"unknown {kind} {name!r}" + (f" for {owner}." if owner else ".")
    if not names:
        return InputError(f"{message} It has none.")
    by_lowercase = {candidate.lower(): candidate for candidate in names}
    nearest = get_close_matches(name.lower(), by_lowercase, n=1, cutoff=0.5) or [
        candidate for candidate in by_lowercase if name and name.lower() in candidate
    ]
    if nearest:
        message += f" Did you mean {by_lowercase[nearest[0]]!r}?"
    return InputError(f"{message} Choose from: {', '.join(names)}.")
