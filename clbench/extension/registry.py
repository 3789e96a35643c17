"""Find a plugin or benchmark by name, and build it from its options."""

import hashlib
import importlib.util
import inspect
import sys
import traceback
from collections.abc import Mapping
from dataclasses import Field, dataclass
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

from clbench.core.curriculum import Curriculum
from clbench.core.errors import HookError, InputError, unknown_name
from clbench.core.options import options_of, parse_spec, validate

Kind = Literal["plugin", "benchmark"]


@dataclass(frozen=True)
class Component:
    """A plugin or benchmark object, and the name that it was asked for by."""

    name: str
    instance: Any

    @property
    def options(self) -> dict[str, Any]:
        """The current value of each option that the object keeps as an attribute."""
        names = options_of(type(self.instance))
        return {n: getattr(self.instance, n) for n in names if hasattr(self.instance, n)}


def installed(kind: Kind) -> dict[str, list[EntryPoint]]:
    """The entry points that claim each name. Nothing is imported."""
    claims: dict[str, list[EntryPoint]] = {}
    for entry in entry_points(group=f"clbench.{kind}s"):
        claims.setdefault(entry.name, []).append(entry)
    return dict(sorted(claims.items()))


def find(kind: Kind, name: str) -> type:
    """The class behind an installed name or `file.py:Class`."""
    if name.endswith(".py") or ".py:" in name:
        return _find_in_file(kind, name)
    claims = installed(kind)
    if name not in claims:
        raise unknown_name(kind, name, claims)
    if len(claims[name]) > 1:
        owners = " and ".join(sorted(_describe(entry) for entry in claims[name]))
        raise InputError(f"the {kind} name {name!r} is claimed by {owners}; uninstall one")
    (entry,) = claims[name]
    try:
        found = entry.load()
    except (Exception, SystemExit) as error:
        raise InputError(
            f"{kind} {name!r} from {_describe(entry)} failed to import: {_located(error)}"
        ) from error
    if not inspect.isclass(found):
        raise InputError(f"{kind} {name!r} from {_describe(entry)} must point to a class")
    return found


def build(
    kind: Kind, spec: object, defaults: Mapping[str, Mapping[str, Any]] | None = None
) -> Component:
    """Build from `name:key=value`, a table with `name` and options, a class or an object.

    `defaults` holds options by name, for those that `spec` leaves out.
    """
    if isinstance(spec, type):
        name, cls, given = name_of(kind, spec), spec, dict[str, Any]()
    elif isinstance(spec, str | Mapping):
        name, given = split_spec(kind, spec)
        cls = find(kind, name)
    else:
        return Component(name_of(kind, type(spec)), spec)
    for attribute, member in inspect.getmembers_static(cls):
        if isinstance(member, Field):
            raise InputError(f"{name}.{attribute} is a field: put @dataclass on the class")
    values = validate(cls, {**(defaults or {}).get(name, {}), **given}, name)
    try:
        return Component(name, cls(**values))
    except ValueError as error:
        raise InputError(f"{name}: {error}") from error
    except Exception as error:
        raise HookError(
            f"{kind} {name} failed in __init__: {type(error).__name__}: {error}"
        ) from error


def split_spec(kind: Kind, spec: str | Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """The name and the options that the user gave, not yet checked."""
    if isinstance(spec, str):
        spec = {"name": spec}
    if not isinstance(spec.get("name"), str):
        raise InputError(f'a {kind} table needs a name, such as name = "..."; got {dict(spec)}')
    name, inline = parse_spec(spec["name"])
    rest = {key: value for key, value in spec.items() if key != "name"}
    return name, {key.replace("-", "_"): value for key, value in (inline | rest).items()}


def name_of(kind: Kind, cls: type) -> str:
    """The name that a class is installed under, or else its own."""
    target = f"{cls.__module__}:{cls.__qualname__}"
    names = (name for name, claims in installed(kind).items() if claims[0].value == target)
    return next(names, cls.__name__)


def load_curriculum(benchmark: Component, data: str | None) -> Curriculum:
    """Call the benchmark's `load`."""
    if not callable(getattr(benchmark.instance, "load", None)):
        raise InputError(f"benchmark {benchmark.name!r} needs a method load(self, data)")
    curriculum = benchmark.instance.load(data)
    if not isinstance(curriculum, Curriculum):
        raise InputError(
            f"load of benchmark {benchmark.name!r} must return a clbench.Curriculum, "
            f"not {type(curriculum).__name__}"
        )
    return curriculum


def _describe(entry: EntryPoint) -> str:
    return f"package {entry.dist.name} ({entry.value})" if entry.dist else entry.value


def _find_in_file(kind: Kind, name: str) -> type:
    file, class_name = (name, "") if name.endswith(".py") else name.rsplit(":", 1)
    module = _import_file(kind, Path(file).expanduser())
    classes = dict(inspect.getmembers(module, inspect.isclass))
    own = [key for key, cls in classes.items() if cls.__module__ == module.__name__]
    if not class_name:
        raise InputError(f"name the class too: {file}:{own[-1] if own else 'ClassName'}")
    if class_name not in classes:
        raise unknown_name("class", class_name, own, file)
    return classes[class_name]


def execute(name: str, path: Path, source: bytes) -> ModuleType:
    """Run a module from its source, never from cached bytecode, and enter it in `sys.modules`."""
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None  # The suffix is .py.
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except BaseException:
        del sys.modules[name]
        raise
    return module


def _import_file(kind: Kind, path: Path) -> ModuleType:
    try:
        source = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read the {kind} file {path}: {error.strerror}") from None
    # Named by content and run from source, so that an edited file is never taken for the old one.
    name = f"clbench_file_{hashlib.sha256(bytes(path.resolve()) + source).hexdigest()[:16]}"
    if name in sys.modules:
        return sys.modules[name]
    try:
        return execute(name, path.resolve(), source)
    except (Exception, SystemExit) as error:
        raise InputError(f"the {kind} file {path} failed to import: {_located(error)}") from error


def _located(error: BaseException) -> str:
    """An error with the line that raised it. A syntax error names its own."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [f for f in frames if f.name == "<module>" and not isinstance(error, SyntaxError)]
    place = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
    return f"{type(error).__name__}: {error}{place}"
