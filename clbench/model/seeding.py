"""The global generators of `random`, NumPy and torch."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from clbench.core.hashing import derive_seed


def seed_globals(device: torch.device, *place: object) -> None:
    """Make the libraries' global generators a function of the place in the run.

    A plugin that draws from them is then repeatable, and a checkpoint need not hold their state.
    """
    seed = derive_seed(*place)
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)
    elif device.type == "mps":
        torch.mps.manual_seed(seed)


@contextmanager
def keeping_generators(device: torch.device | None = None) -> Iterator[None]:
    """Give the caller's generators back as they were, those of `device` among them."""
    states = random.getstate(), np.random.get_state(), torch.get_rng_state()
    library = torch.get_device_module(device) if device and device.type != "cpu" else None
    on_device = library and library.get_rng_state(device)
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
        torch.set_rng_state(states[2])
        if library:
            library.set_rng_state(on_device, device)
