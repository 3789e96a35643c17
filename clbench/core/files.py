"""clbench's own files. A write leaves the old file or the whole new one, and spares the user's."""

import json
import lzma
import os
import re
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from clbench.core.errors import InputError

T = TypeVar("T")

PARTIAL_SUFFIX = ".partial"

_RECOGNISED_WITHIN_BYTES = 1 << 24
_MOST_UNPACKED_BYTES = 500 << 20

Recogniser = Callable[[bytes], object]
"""Says from the start of a file whether it is one that clbench writes."""


def is_ours(path: Path, recognise: Recogniser) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(recognise(file.read(_RECOGNISED_WITHIN_BYTES)))


def check_replaceable(path: Path, recognise: Recogniser, flag: str = "--out") -> None:
    """Refuse a place that holds anything but an empty file, or one that clbench wrote."""
    if os.path.lexists(path) and not is_ours(path, lambda start: not start or recognise(start)):
        raise InputError(
            f"{path} exists, and clbench did not write it; move it, or give another {flag}"
        )


def is_scratch(path: Path) -> bool:
    """Whether `replacing` named it, so that a killed process may have left it."""
    return bool(re.fullmatch(rf"\..+\.[0-9a-f]{{8}}\{PARTIAL_SUFFIX}", path.name))


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path, and move it over `path` once the block has written it."""
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}{PARTIAL_SUFFIX}")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="\n")


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, indent=1, allow_nan=False) + "\n")


def read_versioned(file: Path, newest: int, parse: Callable[[Any], T], mend: str = "") -> T:
    """A JSON file with a `format`. `mend` ends the message if it is damaged."""
    try:
        stored = json.loads(file.read_text(encoding="utf-8"))
        if stored["format"] <= newest:
            return parse(stored)
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}") from None
    except (ValueError, LookupError, TypeError, AttributeError):
        raise InputError(f"{file} is damaged or is not clbench's{mend}") from None
    raise InputError(f"{file} was written by a newer clbench; upgrade to go on with it")


def pack_json(value: object) -> bytes:
    return lzma.compress(json.dumps(value, separators=(",", ":")).encode())


def unpack_json(file: Path) -> Any:
    """Raises ValueError if it is damaged or too large."""
    try:
        with lzma.open(file) as packed:
            return json.loads(packed.read(_MOST_UNPACKED_BYTES))
    except (EOFError, lzma.LZMAError) as error:
        raise ValueError(error) from None
