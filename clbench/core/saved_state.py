"""`state/state.json`: what `--from` must know of a run before any model loads.

The archives beside it hold the weights and the plugins' state; see training/carrying.py.
"""

from dataclasses import asdict, dataclass
from pathlib import Path

import pydantic

from clbench.core.files import read_versioned, write_json

FORMAT = 1
STATE = "state"
STATE_FILE = Path(STATE, "state.json")


@dataclass(frozen=True, kw_only=True)
class SavedLevel:
    name: str
    hashes: dict[str, str]
    """Of its examples and of how they are asked and scored, by the names that messages use."""
    max_new_tokens: int


@dataclass(frozen=True, kw_only=True)
class SavedState:
    fingerprint: str
    """Of the weights, the plugins' state and the outputs. The run's record has it too."""
    levels: list[SavedLevel]
    kept: list[int]
    """The earlier levels whose weights are kept too."""
    model_files: str
    device: str
    ranks: int
    training_version: str
    model_changers: list[str]
    """The methods with `prepare_model`, without which the weights may not fit the model."""
    level_readers: list[str]
    """The methods that were shown all levels of the run."""

    @classmethod
    def read(cls, folder: Path) -> "SavedState":
        return read_versioned(
            folder / STATE_FILE, FORMAT, pydantic.TypeAdapter(cls).validate_python
        )

    def write(self, folder: Path) -> None:
        write_json(folder / STATE_FILE, {"format": FORMAT, **asdict(self)})
