"""Hashes of files: a model's, a checkpoint's, and clbench's own."""

import hashlib
from functools import cache
from importlib.resources import files
from pathlib import Path

from clbench.core.cache import Cache
from clbench.core.hashing import digest
from clbench.runs.planning.plan import Plan

REMEMBERED_BYTES = 200 << 20
MODEL_FILES = (".bin", ".jinja", ".json", ".model", ".py", ".safetensors", ".txt")


@cache
def code_fingerprint() -> str:
    """Of clbench's source, the same in a checkout and in a wheel."""
    packages = (str(files(name)) for name in ("clbench", "clbench.plugins", "clbench.benchmarks"))
    found = {file for package in packages for file in Path(package).rglob("*")}
    sources = (file for file in found if file.suffix in (".py", ".cpp", ".h"))
    return digest(sorted((file.name, hash_file(file, Cache())) for file in sources))[:16]


def file_cache(plan: Plan) -> Cache:
    return Cache.from_environment("files") if plan.operation.cache else Cache()


def hash_model_folder(folder: Path, cache: Cache) -> str:
    paths = (path for path in sorted(folder.glob("*")) if path.suffix in MODEL_FILES)
    return digest([(path.name, hash_file(path, cache)) for path in paths])[:16]


def hash_file(path: Path, cache: Cache) -> str:
    status = path.stat()
    # A file this large cannot be written twice within one tick of the file system's clock.
    cache = cache if status.st_size >= REMEMBERED_BYTES else Cache()
    times = status.st_mtime_ns, status.st_ctime_ns
    key = ("file", str(path.resolve()), status.st_ino, status.st_size, *times)
    if (found := cache.get(key)) is None:
        with path.open("rb") as file:
            cache.put(key, found := hashlib.file_digest(file, "sha256").hexdigest())
    return str(found)
