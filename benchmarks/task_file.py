"""The file that gives levels of `custom` their own prompt, length cap and scorer.

[summaries]
prompt = "Summarise: {problem}"
max_new_tokens = 128
scoring = "rouge-l"
"""

from pathlib import Path
from typing import Any

from clbench import InputError
from clbench.data import read_toml

from .level_names import LevelNames

_KEYS = ("prompt", "max_new_tokens", "scoring")


def read_tasks(file: str, names: LevelNames) -> dict[str, dict[str, Any]]:
    """Keywords of `Level`, by the level's name as the data spells it."""
    tasks: dict[str, dict[str, Any]] = {}
    for written, table in read_toml(Path(file).expanduser()).items():
        name = names.name(written)
        if name is None or not isinstance(table, dict):
            raise InputError(f"{file}: {written!r} must be a table, named for a level of the data")
        if name in tasks:
            raise InputError(f"{file} has two tables for the level {name!r}; keep one")
        tasks[name] = {key.replace("-", "_"): value for key, value in table.items()}
        if unknown := [key for key in tasks[name] if key not in _KEYS]:
            raise InputError(f"{file}: [{written}] has {unknown[0]!r}; it takes {', '.join(_KEYS)}")
        if not isinstance(scoring := tasks[name].get("scoring", "math"), str | dict) or not scoring:
            raise InputError(f"{file}: [{written}] has scoring = {scoring!r}; name a scorer")
    return tasks
