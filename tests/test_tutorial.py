"""The tutorial's own code and commands, with runs cut short."""

import re
import runpy
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

SHORT = ["--limit-train", 4, "--limit-test", 2, "--max-new-tokens", 2]


def commands(page):
    for block in re.findall(r"```sh\n(.*?)```", page, re.DOTALL):
        for line in block.splitlines():
            loop = re.fullmatch(r"for (\w+) in ([\d ]+); do (.*); done", line)
            values = loop[2].split()[:2] if loop else [None]
            for value in values:
                yield shlex.split(loop[3].replace(f"${loop[1]}", value) if loop else line)


@pytest.fixture
def install(monkeypatch):
    """Build the package's wheel and unpack it where this process finds it."""

    def call(folder):
        build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", "wheels", folder]
        subprocess.run(build, check=True, capture_output=True)
        with zipfile.ZipFile(next(Path("wheels").glob("*.whl"))) as wheel:
            wheel.extractall("site")
        monkeypatch.syspath_prepend(Path("site").resolve())

    yield call
    sys.modules.pop("clbench_brake", None)


def test_the_tutorial_leads_to_a_leaderboard_row(repository, cli, install):
    page = (repository / "docs" / "tutorial.md").read_text()
    name, code = re.search(r"Save it as `(.*?)`:\s+```python\n(.*?)```", page, re.DOTALL).groups()
    Path(name).write_text(code)
    printed = {}
    for program, *arguments in commands(page):
        if program == "cp":
            shutil.copy(*arguments)
        elif program == "pip":
            install(arguments[-1])
        elif program == "pytest":
            (file,) = Path(*arguments).rglob("tests/test_*.py")
            runpy.run_path(str(file))["test_passes_the_checks"]()
        else:
            assert program == "clbench"
            result = cli(*arguments, *(SHORT if arguments[0] == "run" else []))
            assert result.code == 0, result.err + result.out
            printed[arguments[0]] = result.out
    assert printed["check"].endswith("brake.py:Brake passes\n")
    assert "brake  Shorten each weight's steps" in printed["list"]
    for table in (printed["table"], Path("leaderboards/mine/table.md").read_text()):
        assert re.search(r"\bbrake\b", table)
        assert re.search(r"\bvanilla\b", table)
