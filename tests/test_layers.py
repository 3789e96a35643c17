"""Imports point one way, and the light commands stay light."""

import ast
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import clbench
import clbench.data


def imports(folder):
    for path in folder.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and not node.level:
                yield from ((path, node.module, alias.name) for alias in node.names)
            elif isinstance(node, ast.Import):
                yield from ((path, alias.name, None) for alias in node.names)


def lint_imports(folder):
    program = (
        "import sys; from importlinter.cli import lint_imports as f; sys.exit(f(no_cache=True))"
    )
    return subprocess.run(
        [sys.executable, "-c", program], cwd=folder, capture_output=True, text=True
    )


def test_imports_point_down_the_layers_of_pyproject(repository):
    done = lint_imports(repository)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_renamed_folder_fails_the_layers(repository, tmp_path):
    shutil.copytree(
        repository / "clbench", "clbench", ignore=shutil.ignore_patterns("tiny", "*.pyc")
    )
    shutil.copy(repository / "pyproject.toml", tmp_path)
    Path("clbench/training").rename("clbench/teaching")
    done = lint_imports(tmp_path)
    assert done.returncode == 1
    assert "clbench.training" in done.stdout


def test_the_wheel_lists_every_package(repository):
    tools = tomllib.loads((repository / "pyproject.toml").read_text())["tool"]
    folders = (file.parent for file in repository.glob("clbench/**/__init__.py"))
    found = {".".join(folder.relative_to(repository).parts) for folder in folders}
    assert set(tools["setuptools"]["packages"]) == found | {"clbench.benchmarks", "clbench.plugins"}


@pytest.mark.parametrize("folder", ["plugins", "benchmarks", "examples"])
def test_built_ins_use_public_names_only(repository, folder):
    public = {"clbench": clbench.__all__, "clbench.data": clbench.data.__all__}
    found = list(imports(repository / folder))
    assert found
    for path, module, name in found:
        if module.split(".")[0] == "clbench" and (module, name) != ("clbench", None):
            assert name in public.get(module, ()), f"{path} imports {name} from {module}"


def test_every_public_name_exists():
    assert all(getattr(clbench, name) is not None for name in clbench.__all__)


@pytest.mark.parametrize("arguments", [["--help"], ["run", "--help"]])
def test_help_imports_nothing_heavy(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "clbench", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"torch", "transformers", "numpy", "pydantic", "datasets", "matplotlib"}
