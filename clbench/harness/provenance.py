"""What a run was made of: versions, and hashes of its model, data and code."""

import hashlib
import platform
from importlib.metadata import version
from pathlib import Path
from typing import Any

import clbench
from clbench.core.hashing import digest
from clbench.engine.dispatch import plain
from clbench.harness.plan import Plan, describe_config
from clbench.model.loading import ModelSource
from clbench.model.ranks import Ranks

LIBRARIES = ("torch", "transformers", "tokenizers", "peft", "math-verify", "sympy")
MODEL_FILES = (".bin", ".jinja", ".json", ".model", ".py", ".safetensors", ".txt")


def versions() -> dict[str, str]:
    own = {"clbench": clbench.__version__, "python": platform.python_version()}
    return own | {name: version(name) for name in LIBRARIES}


def code_fingerprint() -> str:
    """A hash of the core's source. Cached work is only as good as the code that did it."""
    root = Path(clbench.__file__).parent
    parts = ("core", "engine", "grading", "model")
    return _hash_files([file for part in parts for file in sorted((root / part).glob("*.py"))])


def identity(plan: Plan, source: ModelSource, ranks: Ranks) -> dict[str, Any]:
    """What must not change between the parts of a resumed run."""
    content = {
        "the data's fingerprint": plan.benchmark.fingerprint,
        "the model's files": source.commit() or _hash_model_folder(source.folder),
        "the number of ranks": ranks.count,
    }
    for plugin in plan.plugins:
        # clbench's own plugins go on reading their old checkpoints after an upgrade.
        if not type(plugin.instance).__module__.startswith("clbench."):
            content[f"the source of {plugin.name}"] = plugin.fingerprint
    config = plain(describe_config(plan)) | {"device": ranks.device.type}
    return {"config": config, "content": content}


def _hash_model_folder(folder: Path) -> str:
    return _hash_files([file for file in sorted(folder.iterdir()) if file.suffix in MODEL_FILES])


def _hash_files(files: list[Path]) -> str:
    hashes = []
    for path in files:
        with path.open("rb") as file:
            hashes.append((path.name, hashlib.file_digest(file, "sha256").hexdigest()))
    return digest(hashes)[:16]
