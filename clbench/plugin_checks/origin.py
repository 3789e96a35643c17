"""Importing a class anew, as another process would, without paying for another process."""

import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Self

from clbench.extension.user_files import execute


@dataclass(frozen=True)
class Origin:
    """Where a class is defined."""

    module: str
    package: str
    path: Path
    class_name: str

    @classmethod
    def of(cls, defined: type) -> Self | None:
        """None for a class from a script, a notebook or a function, which no import can give."""
        module = sys.modules.get(defined.__module__)
        if module is None or module.__name__ == "__main__" or not _is_source(module):
            return None
        path = Path(str(module.__file__))
        origin = cls(module.__name__, module.__package__ or "", path, defined.__qualname__)
        return origin if origin._find(module) is not None else None

    @contextmanager
    def imported_anew(self) -> Iterator[type]:
        """The class, from new copies of its module and of the modules beside it in its package."""
        if self.package:
            with suppress(ImportError):  # pytest makes up package names for test files.
                importlib.import_module(self.package)
        package = vars(sys.modules[self.package]) if self.package in sys.modules else {}
        attributes = dict(package)
        old = {name: sys.modules.pop(name) for name in self._family()}
        for name, value in attributes.items():
            if any(value is module for module in old.values()):
                del package[name]  # Else `from . import name` would find the old copy.
        try:
            found = self._find(execute(self.module, self.path, self.path.read_bytes()))
            assert found is not None
            yield found
        finally:
            for name in self._family():
                del sys.modules[name]
            sys.modules.update(old)
            package.update(attributes)

    def _family(self) -> list[str]:
        return [
            name
            for name, module in list(sys.modules.items())
            if name == self.module or (name.startswith(f"{self.package}.") and _is_source(module))
        ]

    def _find(self, module: ModuleType) -> type | None:
        found: object = module
        for name in self.class_name.split("."):
            found = getattr(found, name, None)
        return found if isinstance(found, type) else None


def _is_source(module: ModuleType) -> bool:
    return str(getattr(module, "__file__", "")).endswith(".py")
