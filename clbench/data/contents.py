"""Gets a file's bytes or text, unpacked and within the limit on size."""

import bz2
import gzip
import io
import lzma
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any

from clbench.core.errors import InputError
from clbench.data.decoding import decode
from clbench.data.rows import DataFile, Notes

MAX_FILE_BYTES = 2_000_000_000

_CHUNK_BYTES = 1 << 20
_UNPACKERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_NOT_TEXT = {
    b"PK\x03\x04": "an Excel workbook or a zip archive; end its name in .xlsx, or unpack it",
    b"\xd0\xcf\x11\xe0": "an Excel workbook of the old kind; save it as .xlsx",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard; unpack it",
    b"PAR1\x15": "a Parquet file; end its name in .parquet",
    b"ARROW1\0": "a Feather file; end its name in .feather",
    b"version https://git-lfs": "a Git LFS pointer; fetch the data with `git lfs pull`",
}


def check_size(file: DataFile, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(
            f"{file.label} is too large: a file may hold at most {MAX_FILE_BYTES:,} bytes, "
            "also when unpacked; split it into several files, or use a part of it"
        )


def chunks(file: DataFile, stream: IO[bytes]) -> Iterator[bytes]:
    """The stream piece by piece, since a pipe or a packed file does not tell its size."""
    size = 0
    while chunk := stream.read(_CHUNK_BYTES):
        size += len(chunk)
        check_size(file, size)
        yield chunk


def read_bytes(file: DataFile) -> bytes:
    """The content shows whether the file is compressed, whatever its name."""
    check_size(file, file.path.stat().st_size)
    with file.path.open("rb") as stream:
        raw = b"".join(chunks(file, stream))
    unpack = next((opener for start, opener in _UNPACKERS.items() if raw.startswith(start)), None)
    if unpack is None:
        return raw
    try:
        for _ in chunks(file, unpack(io.BytesIO(raw))):
            pass  # Measured first, so that a file that is too large never fills the memory.
        return b"".join(chunks(file, unpack(io.BytesIO(raw))))
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"cannot unpack {file.label}; it may be cut off ({error})") from None


def read_text(file: DataFile, notes: Notes) -> str:
    raw = read_bytes(file)
    for start, what in _NOT_TEXT.items():
        if raw.startswith(start):
            raise InputError(f"{file.label} is {what}")
    return decode(raw, file, notes)
