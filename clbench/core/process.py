"""Whether the process is clbench's own, or that of a user who called it from Python."""

import atexit
import gc

_is_ours = False


def claim_process() -> None:
    """For the command line and the workers of a study. It allows tuning that cannot be undone."""
    global _is_ours
    _is_ours = True
    # Full collections walk all that torch and transformers define: 2 s of a short run.
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    atexit.register(gc.freeze)


def is_ours() -> bool:
    return _is_ours
