"""Which runs are the same run, and which share a row."""

import importlib
import json
import shutil
import sys
import textwrap
from dataclasses import dataclass, make_dataclass, replace
from pathlib import Path

import pytest

import clbench
from clbench.core import metrics
from clbench.extension import registry
from clbench.extension.plugin import Plugin

MINE = """
from dataclasses import dataclass

from clbench import hookimpl
from helper import RATE


@dataclass
class Mine:
    size: int = 1

    @hookimpl
    def after_step(self, learner):
        learner.log(rate=RATE)
"""
NOTEBOOK = """
from clbench import hookimpl

LOSSES = []

def rate():
    return CONFIG["rate"] * 1

class Mine:
    @hookimpl
    def after_step(self, learner):
        LOSSES.append(learner.step)
        learner.log(rate=rate())
"""


@pytest.fixture
def run(small_run):
    """Into the default folder, unless `out` is given. Returns the record."""
    return lambda *plugins, **settings: (
        small_run(*plugins, **{"spy": False, "out": None} | settings).record
    )


@pytest.fixture
def mine():
    Path("mine.py").write_text(MINE)
    Path("helper.py").write_text("RATE = 0.1")
    return "mine.py:Mine"


@pytest.fixture
def rows(cli):
    """The seeds of each row of a table."""

    def read(*paths):
        done = cli("table", *paths or ["runs"], "--format", "json")
        assert done.code == 0, done.err
        return {line["method"]: line["seeds"] for line in json.loads(done.out) if line["seeds"]}

    return read


def edit(file, old, new):
    assert old in Path(file).read_text()
    Path(file).write_text(Path(file).read_text().replace(old, new))


def rate(record):
    return record["evidence"][0]["levels"][0]["rate"]


def fingerprint(plugin):
    return Plugin(registry.build("plugin", plugin)).fingerprint


def in_a_notebook(cells, name="Mine"):
    namespace = {"__name__": "__main__"}
    exec(textwrap.dedent(cells), namespace)
    return namespace[name], namespace


def test_an_edited_helper_is_another_run_and_another_row(run, mine, rows, caplog):
    caplog.set_level("INFO", "clbench")
    assert rate(run(mine)) == rate(run(mine, out="fixed")) == 0.1
    edit("helper.py", "0.1", "0.9")
    assert rate(run(mine)) == rate(run(mine, seed=1)) == 0.9
    assert "is not this run: the code of mine.py:Mine was" in caplog.text
    assert sorted(rows().values()) == [1, 2]
    with pytest.raises(clbench.InputError, match=r"the code of mine\.py:Mine was.*Undo that"):
        run(mine, out="fixed")


@pytest.mark.parametrize(
    ("files", "line"),
    [
        (
            {"helper.py": "from deeper import RATE", "deeper.py": "RATE = 0.1"},
            "from helper import RATE",
        ),
        ({"kit/__init__.py": "", "kit/rates.py": "RATE = 0.1"}, "from kit.rates import RATE"),
        ({"space/rates.py": "RATE = 0.1"}, "from space.rates import RATE"),
        ({"helper.py": "RATE = 0.1"}, "from .helper import RATE"),
        ({"helper.py": "RATE = 0.1"}, "h = __import__('helper'); RATE = h.RATE"),
    ],
    ids=["indirect", "package", "namespace", "relative", "computed"],
)
def test_every_way_to_import_a_neighbour_works_and_is_hashed(run, files, line):
    source = MINE.replace("from helper import RATE", line)
    for name, text in {"mine.py": source, **files}.items():
        Path("elsewhere", name).parent.mkdir(parents=True, exist_ok=True)
        Path("elsewhere", name).write_text(text)
    search_path = list(sys.path)
    assert rate(run("elsewhere/mine.py:Mine")) == 0.1
    edit(Path("elsewhere", list(files)[-1]), "0.1", "0.9")
    assert rate(run("elsewhere/mine.py:Mine")) == 0.9
    assert sys.path == search_path


@pytest.mark.parametrize(
    "line",
    [
        "from helper import RATE",
        "RATE = importlib.import_module('helper').RATE",
        "RATE = importlib.import_module('help' + 'er' * self.size).RATE",
        "RATE = runpy.run_path(__file__.replace('mine.py', 'helper.py'))['RATE']",
    ],
)
def test_what_a_hook_imports_is_hashed(run, mine, line):
    edit("mine.py", "from helper import RATE", "import importlib, runpy")
    edit("mine.py", "learner.log", f"{line}; learner.log")
    assert rate(run(mine)) == 0.1
    edit("helper.py", "0.1", "0.9")
    assert rate(run(mine)) == 0.9


def test_two_folders_keep_their_own_helpers(run, mine):
    for folder, value in (("a", "0.2"), ("b", "0.3")):
        Path(folder).mkdir()
        shutil.copy("mine.py", folder)
        Path(folder, "helper.py").write_text(f"RATE = {value}")
    assert [rate(run(f"{folder}/{mine}")) for folder in "aba"] == [0.2, 0.3, 0.2]
    both = run(f"a/{mine}", f"b/{mine}")["evidence"]
    assert [plugin["levels"][0]["rate"] for plugin in both] == [0.2, 0.3]


def test_comments_and_the_spelling_of_a_path_change_nothing(run, mine, rows, tmp_path):
    first = run(mine)
    edit("mine.py", "class Mine:", 'class Mine:  # Mine.\n\n    """My method."""\n')
    edit("helper.py", "RATE = 0.1", "# The rate.\r\nRATE = (\r\n    0.10\r\n)")
    assert run(f"./{mine}") == first
    run(f"./{mine}", seed=1)
    run(f"{tmp_path / mine}", seed=2)
    assert rows() == {"mine.py:Mine": 3}


def test_an_edited_built_in_is_another_run(run, monkeypatch):
    run("l2sp", out="run")
    monkeypatch.setattr("clbench.plugins.l2sp.LOG_EVERY", 3)
    with pytest.raises(clbench.InputError, match="the code of l2sp was 'released' and is now"):
        run("l2sp", out="run")


def test_a_class_redefined_in_a_notebook_is_another_run(run, rows):
    first, cells = in_a_notebook(NOTEBOOK + "CONFIG = {'rate': 0.1}")
    assert rate(run(first)) == rate(run(first, seed=1)) == 0.1
    assert rows() == {"Mine": 2}  # Though the first run has filled LOSSES.
    cells["CONFIG"]["rate"] = 0.2
    assert rate(run(first)) == 0.2
    second, _ = in_a_notebook(NOTEBOOK.replace("* 1", "* 3") + "CONFIG = {'rate': 0.1}")
    assert rate(run(second)) == pytest.approx(0.3)


def test_a_notebooks_comments_and_unused_arguments_change_nothing():
    cells = """
        import argparse
        arguments = argparse.Namespace(rate=1, seed=0)
        class Mine:
            def rate(self):
                return arguments.rate in {"a", "b", 1}
        """
    documented = cells.replace("(self):", "(self):  # Why.\n\n                'What.'")
    found = [
        fingerprint(in_a_notebook(text)[0])
        for text in (
            cells,
            documented,
            cells.replace("seed=0", "seed=1"),
            cells.replace("rate=1", "rate=2"),
        )
    ]
    assert found[0] == found[1] == found[2] != found[3]


def test_values_that_no_option_shows_count():
    def make(strength):
        class Closed:
            def act(self):
                return strength

        return Closed

    class Renaming:
        def __init__(self, rate=0.1):
            self.speed = rate

    assert fingerprint(make(1)) == fingerprint(make(1)) != fingerprint(make(2))
    assert fingerprint(Renaming(1)) == fingerprint(Renaming(1)) != fingerprint(Renaming(2))


def test_a_function_given_as_an_option_counts_by_its_code(run):
    @dataclass
    class Scheduled:
        schedule: object
        version = 1

        @clbench.hookimpl
        def after_step(self, learner):
            learner.log(rate=self.schedule())

    assert [rate(run(Scheduled(f))) for f in (lambda: 1, lambda: 2, lambda: 1)] == [1, 2, 1]
    assert len(list(Path("runs").iterdir())) == 2


@pytest.mark.parametrize(
    ("old", "new"), [("RATE = 0.1", "RATE = 1 / 2"), ("rate=RATE", "rate=0.5")]
)
def test_a_module_edited_after_its_import_is_not_taken_for_its_file(run, monkeypatch, old, new):
    Path("imported.py").write_text(MINE.replace("from helper import RATE", "RATE = 0.1"))
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    module = importlib.import_module("imported")
    try:
        edit("imported.py", old, new)
        assert rate(run(module.Mine)) == 0.1
        assert rate(run(importlib.reload(module).Mine)) == 0.5
    finally:
        del sys.modules["imported"]


def test_the_record_names_the_code_that_ran(run, mine, on_progress):
    loaded = fingerprint(mine)
    on_progress(lambda *_: Path("helper.py").write_text("RATE = 0.9"))
    assert run(mine)["provenance"]["plugin_fingerprints"] == [loaded]
    assert fingerprint(mine) != loaded
    assert rate(run(mine)) == 0.9


def test_a_declared_version_keeps_the_row_but_not_the_result(run, mine, rows, cli):
    edit("mine.py", "size: int = 1", "size: int = 1\n    version = 1")
    run(mine, out="runs/0")
    edit("mine.py", "size: int = 1", "size: int = 1\n    newer: int = 0")
    with pytest.raises(clbench.InputError, match=r"the code of mine\.py:Mine was"):
        run(mine, out="runs/0")
    run(mine, seed=1)
    assert rows() == {mine: 2}
    assert "declare one version, but their code differs" in cli("table", "runs").out
    run(f"{mine}:newer=5", seed=2)
    edit("mine.py", "version = 1", "version = 2")
    run(mine, seed=3)
    assert rows() == {f"{mine} source=v1": 2, f"{mine}:newer=5": 1, f"{mine} source=v2": 1}


def test_a_changed_default_never_pools(run, mine, rows):
    edit("mine.py", "size: int = 1", "size: int = 1\n    version = 1")
    run(mine)
    edit("mine.py", "size: int = 1", "size: int = 2")
    run(mine, seed=1)
    assert rows() == {f"{mine}:size=1": 1, f"{mine}:size=2": 1}


def test_a_version_is_not_inherited_and_not_an_option():
    subclass = type("Mine", (registry.find("plugin", "ewc"),), {})
    with_option = make_dataclass("Mine", [("version", int, 3)])
    assert [Plugin(registry.build("plugin", cls)).version for cls in (subclass, with_option)] == [
        None
    ] * 2


@pytest.mark.parametrize(
    ("forget", "plugin", "settings", "message"),
    [
        (
            lambda c: c["plugins"][0]["options"].pop("keep"),
            "replay:keep=all",
            {},
            "replay:keep was 'previous'",
        ),
        (lambda c: c.pop("clip"), "replay", {"clip": 2}, "clip was 1.0"),
    ],
)
def test_what_a_stored_run_lacks_had_its_default(run, forget, plugin, settings, message):
    first = run("replay")
    (file,) = Path("runs").glob("*/run.json")
    stored = json.loads(file.read_text())
    forget(stored["config"])
    file.write_text(json.dumps(stored))
    assert run("replay") == first
    with pytest.raises(clbench.InputError, match=message):
        run(plugin, out=file.parent, **settings)


def test_an_unfinished_run_is_found_whatever_its_folder_is_called(run, stop_at, caplog):
    stop_at(lambda: run("ewc"), "level 1 (b): training")
    (folder,) = Path("runs").iterdir()
    renamed = folder.rename("runs/named_by_another_release_seed0_0123abcd")
    caplog.set_level("INFO", "clbench")
    run("ewc")
    assert f"resuming the run in {renamed}" in caplog.text
    assert list(Path("runs").iterdir()) == [renamed]


def test_another_training_version_is_another_run_and_table(run, cli, monkeypatch):
    run(out="runs/old")
    monkeypatch.setattr("clbench.runs.planning.plan.TRAINING_VERSION", "next")
    with pytest.raises(clbench.InputError, match="the training version was"):
        run(out="runs/old")
    run(seed=1)
    assert "2 groups are kept apart" in cli("table", "runs").err


class Curious:
    observer = True

    @clbench.hookimpl
    def after_experience(self, experience, learner):
        self.fisher = learner.fisher(experience.dataset)
        learner.log(seen=1)


def test_an_observer_is_no_part_of_the_run_or_its_cost(run, timeless):
    watched, plain = run("ewc", Curious), run("ewc", out="plain")
    assert run("ewc") == watched
    assert watched["cost"]["seconds"]["plugins"] == watched["cost"]["plugins"][0]["seconds"]
    observer = watched["cost"]["plugins"].pop()
    assert min(observer["tokens"], observer["state_bytes"]) > 0
    assert timeless(watched)["cost"] == timeless(plain)["cost"]


@pytest.mark.parametrize(("before", "after"), [([Curious], []), ([], [Curious])])
def test_observers_and_spellings_may_change_on_resuming(run, mine, stop_at, before, after):
    stop_at(lambda: run(*before, "ewc", mine, out="broken"), "level 1 (b): training")
    resumed, whole = run(*after, "ewc", f"./{mine}", out="broken"), run("ewc", f"./{mine}")
    assert resumed["training"] == whole["training"]
    assert resumed["evidence"][-2:] == whole["evidence"]
    assert resumed["cost"]["tokens"] == whole["cost"]["tokens"]


def test_a_new_metric_leaves_the_committed_records_sound(cli, repository, monkeypatch):
    monkeypatch.setattr(
        "clbench.reporting.analysis.runs.compute_metrics",
        lambda *given, **named: metrics.compute_metrics(*given, **named) | {"Newer": 0.5},
    )
    assert cli("verify", repository / "tests/fixtures/board-format-1").code == 0


READER = """
from dataclasses import dataclass
from pathlib import Path

from clbench import hookimpl


@dataclass
class Reader:
    table: {kind} = ""
    log: str = ""

    @hookimpl
    def after_step(self, learner):
        learner.log(rate=float(Path("tables/rate.txt").read_text()))
        if self.log:
            with open(self.log, "a") as file:
                print(learner.step, file=file)
"""


def write_reader(kind="str"):
    Path("reader.py").write_text(READER.format(kind=kind))
    Path("tables").mkdir()
    Path("tables/rate.txt").write_text("0.25")


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("Path", "tables/rate.txt"),
        ("str", "tables"),
        ("str", "tables/*.txt"),
        ("list[str]", "none,tables/rate.txt"),
    ],
)
def test_a_file_that_an_option_names_counts_by_its_content(run, rows, kind, value):
    write_reader(kind)
    plugin = f"reader.py:Reader:table={value}"
    assert rate(run(plugin, out="runs/first")) == 0.25
    edit("tables/rate.txt", "0.25", "0.75")
    with pytest.raises(clbench.InputError, match=r"the file of the plugin reader.py:Reader:table"):
        run(plugin, out="runs/first")
    assert rate(run(plugin, seed=1)) == 0.75
    assert list(rows().values()) == [1, 1]


def test_a_file_that_a_plugin_only_writes_is_no_part_of_the_run(run, rows, stop_at):
    write_reader()
    plugin = "reader.py:Reader:log=steps.txt"
    first = run(plugin)
    stop_at(lambda: run(plugin, seed=1), "level 1 (b): training")
    run(plugin, seed=1)
    assert run(plugin) == first
    assert (len(list(Path("runs").iterdir())), list(rows().values())) == (2, [2])


def with_first_level(curriculum, **changes):
    first, *rest = curriculum.levels
    return replace(curriculum, levels=[replace(first, **changes), *rest])


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda c: with_first_level(c, prompt="Say {problem}"), "the prompt of level a"),
        (lambda c: with_first_level(c, scoring="exact"), "the scorer of level a"),
        (lambda c: replace(c, version="2"), "the data's version"),
    ],
)
def test_what_is_added_or_removed_is_a_difference(run, curriculum, change, named):
    benches = [curriculum, change(curriculum)]
    for number, bench in enumerate(benches):
        run(bench=bench, out=f"run{number}")
        with pytest.raises(clbench.InputError, match=named):
            run(bench=benches[1 - number], out=f"run{number}")


def test_another_source_of_clbench_is_in_the_record_and_under_the_table(
    run, cli, stop_at, monkeypatch
):
    run()
    run(seed=1)
    assert "own source" not in cli("table", "runs").out
    stop_at(lambda: run(seed=2), "level 1 (b): training")
    monkeypatch.setattr("clbench.runs.reuse.folder.code_fingerprint", lambda: "edited")
    record = run(seed=2)
    assert record["provenance"]["clbench_sources"][1:] == ["edited"]
    assert any("source has changed" in warning for warning in record["warnings"])
    assert "clbench's own source differed between these runs" in cli("table", "runs").out


@pytest.mark.parametrize(("kept", "asked"), [("final", "levels"), ("none", "final")])
def test_asking_a_finished_run_for_more_models_is_refused_or_delivered(run, kept, asked):
    run(save=kept)
    (folder,) = Path("runs").iterdir()
    with pytest.raises(clbench.InputError, match="--save"):
        run(save=asked, out=folder)
    run(save=asked)
    (other,) = set(Path("runs").iterdir()) - {folder}
    assert (other / ("models/level-0" if asked == "levels" else "model")).is_dir()


def test_asking_an_unfinished_run_for_levels_that_it_passed_is_refused(run, stop_at):
    stop_at(lambda: run(out="run"), "level 1 (b): training")
    with pytest.raises(clbench.InputError, match="past a level whose model it did not keep"):
        run(out="run", save="levels")
    assert run(out="run")["metrics"]


def test_a_run_removes_only_its_own_files(run, stop_at):
    stop_at(lambda: run(out="run"), "level 1 (b): training")
    mine = [Path("run", name) for name in ("checkpoints/a.txt", "checkpoints/.b", ".c.partial")]
    for file in mine:
        file.write_text("mine")
    run(out="run")
    assert [file.read_text() for file in mine] == ["mine"] * 3
    assert len(list(Path("run/checkpoints").iterdir())) == 2
