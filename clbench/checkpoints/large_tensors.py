"""Large tensors, in a file each that is named by its content.

So a checkpoint writes only those that changed, and the host holds one at a time.
"""

from collections.abc import Collection, Mapping
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from clbench.core.files import replacing
from clbench.model import vectors

SMALLEST_BYTES = 1 << 20


class LargeTensors:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.written_bytes = 0
        self._sound: set[str] = set()
        """The files that this process has written or checked."""

    def write(self, tensors: Mapping[str, Tensor]) -> dict[str, str]:
        """Store the large ones among `tensors`, and return their marks by key."""
        large = {key: tensor for key, tensor in tensors.items() if tensor.nbytes >= SMALLEST_BYTES}
        marks = dict(zip(large, vectors.checksums(large.values()), strict=True))
        for key, mark in marks.items():
            if mark not in self._sound:
                self.folder.mkdir(exist_ok=True)
                with replacing(self.folder / mark) as scratch:
                    save_tensors({"tensor": large[key].cpu().contiguous()}, scratch)
                self._sound.add(mark)
                self.written_bytes += large[key].nbytes
        return marks

    def read(self, mark: str) -> Tensor:
        return load_file(self.folder / mark, backend="pread")["tensor"]

    def check(self, marks: Collection[str]) -> None:
        for mark in set(marks) - self._sound:
            if vectors.checksums([self.read(mark)]) != [mark]:
                raise ValueError(f"the checksum does not match for {self.folder / mark}")
            self._sound.add(mark)

    def keep_only(self, marks: Collection[str]) -> None:
        self._sound.intersection_update(marks)
        for file in self.folder.glob("*"):
            if file.name not in marks:
                file.unlink(missing_ok=True)


def save_tensors(
    tensors: dict[str, Tensor], path: Path, metadata: dict[str, str] | None = None
) -> None:
    try:
        save_file(tensors, path, metadata)
    except SafetensorError as error:
        raise OSError(str(error)) from None
