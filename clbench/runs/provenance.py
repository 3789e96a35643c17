"""What a run was made of: versions, and hashes of its model, data and code."""

import hashlib
import platform
from importlib.metadata import version
from pathlib import Path
from typing import Any

from clbench.core.curriculum import content_digest
from clbench.core.hashing import digest
from clbench.core.record import Provenance
from clbench.core.values import json_value
from clbench.core.version import __version__
from clbench.grading import GRADER_VERSION
from clbench.model import devices
from clbench.model.loading import ModelSource
from clbench.model.network import Network
from clbench.model.ranks import Ranks
from clbench.runs.plan import Plan, describe_config

LIBRARIES = ("torch", "transformers", "tokenizers", "peft", "math-verify", "sympy")
MODEL_FILES = (".bin", ".jinja", ".json", ".model", ".py", ".safetensors", ".txt")


def versions() -> dict[str, str]:
    own = {"clbench": __version__, "python": platform.python_version()}
    return own | {name: version(name) for name in LIBRARIES}


def code_fingerprint() -> str:
    """A hash of clbench's source. Cached work is only as good as the code that did it."""
    return _hash_files(sorted(Path(__file__).parent.parent.rglob("*.py")))


def provenance_of(
    plan: Plan, network: Network, revision: str | None, fingerprint: str
) -> Provenance:
    """`revision` and `fingerprint` are the untrained model's."""
    return Provenance(
        versions=versions(),
        model_revision=revision,
        model_fingerprint=fingerprint,
        data_version=plan.benchmark.version,
        data_source=dict(plan.benchmark.source),
        data_fingerprint=plan.benchmark.fingerprint,
        test_fingerprints=[content_digest(level.test)[:16] for level in plan.curriculum.levels],
        grader_version=GRADER_VERSION,
        plugin_fingerprints=[plugin.fingerprint for plugin in plan.plugins],
        defaults=plan.defaults,
        decoder="packed" if network.packed else "generate",
        hardware=devices.describe_hardware(network.device, network.ranks.count),
    )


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
    config = json_value(describe_config(plan)) | {"device": ranks.device.type}
    return {"config": config, "content": content}


def _hash_model_folder(folder: Path) -> str:
    return _hash_files([file for file in sorted(folder.iterdir()) if file.suffix in MODEL_FILES])


def _hash_files(files: list[Path]) -> str:
    hashes = []
    for path in files:
        with path.open("rb") as file:
            hashes.append((path.name, hashlib.file_digest(file, "sha256").hexdigest()))
    return digest(hashes)[:16]
