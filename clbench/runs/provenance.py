"""What a run was made of: versions, and hashes of its model, data and code."""

import hashlib
import platform
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from clbench.core.cache import Cache
from clbench.core.curriculum import content_digest
from clbench.core.hashing import digest
from clbench.core.record import Provenance
from clbench.core.version import TRAINING_VERSION, __version__
from clbench.evaluation.outside_models import OutsideModel
from clbench.grading import GRADER_VERSION
from clbench.model import devices, vectors
from clbench.model.loading import ModelSource
from clbench.model.network import Network
from clbench.runs.plan import Plan

LIBRARIES = ("torch", "transformers", "tokenizers", "peft", "math-verify", "sympy")
REMEMBERED_BYTES = 200 << 20
MODEL_FILES = (".bin", ".jinja", ".json", ".model", ".py", ".safetensors", ".txt")


def versions() -> dict[str, str]:
    own = {"clbench": __version__, "python": platform.python_version()}
    return own | {name: version(name) for name in LIBRARIES}


@cache
def code_fingerprint() -> str:
    """A hash of clbench's source. Cached work is only as good as the code that did it."""
    return hash_files(sorted(Path(__file__).parent.parent.rglob("*.py")), Cache())


def provenance_of(
    plan: Plan, network: Network, revision: str | None, fingerprint: str, thinking: str | None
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
        training_version=TRAINING_VERSION,
        grader_version=GRADER_VERSION,
        plugin_fingerprints=[plugin.fingerprint for plugin in plan.plugins],
        plugin_texts=[p.code.format_1 if p.code.format_1_is_whole else None for p in plan.plugins],
        defaults=plan.defaults,
        thinking=thinking,
        precision=plan.settings.precision,
        eval_precision=plan.settings.eval_precision,
        decoder="packed" if network.packed else "generate",
        hardware=devices.describe_hardware(network.device, network.ranks.count),
    )


def model_files(source: ModelSource, cache: Cache) -> str:
    """The Hub's commit, or a hash of the folder."""
    return source.commit() or _folder_hash(source.folder, cache)


def checkpoint_files(plan: Plan, model: OutsideModel) -> str:
    """A hash of its files, wherever they came from."""
    return _folder_hash(model.folder, file_cache(plan))


def file_cache(plan: Plan) -> Cache:
    return Cache.from_environment("files") if plan.operation.cache else Cache()


def model_fingerprint(model: Any, cache: Cache) -> str:
    """A hash of the untrained weights. `cache` is within the model's files."""
    found = cache.get("model fingerprint")
    if found is None:
        cache.put("model fingerprint", found := vectors.fingerprint(dict(model.named_parameters())))
    return str(found)


def hash_files(files: list[Path], cache: Cache) -> str:
    return digest([(path.name, _hash_file(path, cache)) for path in files])[:16]


def _folder_hash(folder: Path, cache: Cache) -> str:
    return hash_files([f for f in sorted(folder.glob("*")) if f.suffix in MODEL_FILES], cache)


def _hash_file(path: Path, cache: Cache) -> str:
    status = path.stat()
    # A file this large cannot be written twice within one tick of the file system's clock.
    cache = cache if status.st_size >= REMEMBERED_BYTES else Cache()
    key = (
        "file",
        str(path.resolve()),
        status.st_ino,
        status.st_size,
        status.st_mtime_ns,
        status.st_ctime_ns,
    )
    if (found := cache.get(key)) is None:
        with path.open("rb") as file:
            cache.put(key, found := hashlib.file_digest(file, "sha256").hexdigest())
    return str(found)
