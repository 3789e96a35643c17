"""The global generators of `random`, NumPy and torch."""

import random

import numpy as np
import torch

from clbench.core.hashing import derive_seed


def seed_globals(*place: object) -> None:
    """Make the libraries' global generators a function of the place in the run.

    A plugin that draws from them is then repeatable, and a checkpoint need not hold their state.
    """
    seed = derive_seed(*place)
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.default_generator.manual_seed(seed)
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed(seed)
    elif torch.backends.mps.is_available():
        torch.mps.manual_seed(seed)
