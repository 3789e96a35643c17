import tomllib
from pathlib import Path

import pytest

from clbench.extension import registry
from clbench.extension.plugin import Plugin


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("my-method", "clbench_my_method:MyMethod"),
        ("Soft_EWC2", "clbench_soft_ewc2:SoftEWC2"),
        ("random", "clbench_random:Random"),
        ("none", "clbench_none:NonePlugin"),
        ("learner", "clbench_learner:LearnerPlugin"),
    ],
)
def test_the_entry_point_leads_to_a_valid_plugin(cli, name, target):
    result = cli("new", "plugin", name)
    assert result.code == 0
    assert f"pip install -e ./{name}" in result.out
    project = tomllib.loads(Path(name, "pyproject.toml").read_text())["project"]
    assert project["entry-points"] == {"clbench.plugins": {name: target}}
    plugin = Plugin(registry.build("plugin", f"{name}/{target.replace(':', '.py:')}"))
    assert plugin.hooks == {"after_step", "after_experience"}


@pytest.mark.parametrize("name", ["", "2fast", "a b", "../up", "a/b", "a--b", "é", "x\n", "x" * 41])
def test_a_bad_name_writes_nothing(cli, name):
    result = cli("new", "plugin", name)
    assert result.code == 2
    assert "cannot name a plugin" in result.err
    assert not list(Path().iterdir())


def test_an_installed_name_is_refused(cli):
    result = cli("new", "plugin", "ewc")
    assert result.code == 2
    assert "installed already" in result.err


def test_an_existing_folder_is_left_alone(cli):
    Path("mine").mkdir()
    Path("mine/pyproject.toml").write_text("precious")
    result = cli("new", "plugin", "mine")
    assert result.code == 2
    assert "exists already" in result.err
    assert [file.read_text() for file in Path("mine").iterdir()] == ["precious"]


def test_the_method_that_it_writes_passes_the_checks(cli):
    cli("new", "plugin", "mine")
    result = cli("check", "mine/clbench_mine.py:Mine")
    assert (result.code, result.out.count("ok ")) == (0, 8)
