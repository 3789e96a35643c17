"""Levels with their own prompt, cap and scorer, through a run and the commands that read it."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import clbench
from clbench import Curriculum, Example, InputError, Level
from clbench.grading import GRADER_VERSION
from clbench.runs.planning.plan import make_plan
from clbench.runs.reuse.describe import describe_config

SCORER = "def length(gold, output):\n    return 1 / (1 + len(output))\n"
TASKS = """
[long]
prompt = "Long: {problem}"
max_new_tokens = 6
scoring = "mine.py:length"
[alike]
scoring = "similarity"
"""
BENCH = "custom:tasks=tasks.toml,order=long,alike,plain,scoring=exact"


class Sampling:
    """At the last level, asks a problem of each."""

    def __init__(self):
        self.seen, self.rollouts = [], []

    @clbench.hookimpl
    def after_experience(self, experience, learner):
        self.seen.append(experience.dataset[0])
        if experience.is_last:
            self.rollouts = learner.generate(self.seen)


@pytest.fixture(scope="module")
def stream(tmp_path_factory, small_model):
    folder, sampling = tmp_path_factory.mktemp("stream"), Sampling()
    rows = [
        {"problem": f"{level} {n}?", "answer": f"{n}{n}", "level": level}
        for level in ("long", "alike", "plain")
        for n in range(5)
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        Path("d.jsonl").write_text("\n".join(map(json.dumps, rows)))
        Path("mine.py").write_text(SCORER)
        Path("tasks.toml").write_text(TASKS)
        settings = {"model": small_model, "cache": False, "save": "none", "device": "cpu"}
        settings |= {"data": "d.jsonl", "system": "Sys.", "lr": 1e-2}
        clbench.run(None, BENCH, out="run", limit_test=1, **settings)
        clbench.run(sampling, BENCH, out="sampled", max_length=120, **settings)
    return folder, sampling.rollouts


@pytest.fixture
def run(stream):
    shutil.copytree(stream[0], ".", dirs_exist_ok=True)
    return Path("run")


def test_each_level_is_asked_and_scored_its_own_way(run, read_lines):
    record, samples = (
        json.loads((run / "result.json").read_text()),
        read_lines(run / "samples.jsonl"),
    )
    long, alike, plain = ([s for s in samples if s["level"] == level] for level in range(3))
    assert long[0]["prompt"].startswith("Sys.\nLong: long ")
    assert alike[0]["prompt"].endswith("?\n")
    assert plain[0]["prompt"].startswith("Sys.\nplain ")
    assert max(len(s["output"]) for s in long) < max(len(s["output"]) for s in alike)
    expected = [1 / (1 + len(s["output"].strip())) for s in long]
    assert [row[0] for row in (record["accuracy_untrained"], *record["accuracy"])] == expected
    tasks = record["config"]["tasks"]
    assert [task["scorer"]["name"] for task in tasks.values()] == [
        "mine.py:length",
        "similarity",
        "exact",
    ]
    assert (tasks["long"]["prompt"], tasks["long"]["max_new_tokens"]) == ("Long: {problem}", 6)


def test_an_example_keeps_its_task_when_it_is_sampled_in_another_level(stream):
    long, alike, _ = stream[1]
    assert len(long.tokens) <= 6 < len(alike.tokens)
    assert long.reward == 1 / (1 + len(long.text.strip()))


def test_verify_runs_a_scorers_file_only_when_told(run, cli):
    Path("mine.py").rename("kept.py")
    Path("mine.py").write_text("raise SystemExit('was run')")
    assert "0 regraded, 0 rerun; to regrade with mine.py:length" in cli("verify", run).out
    assert cli("verify", run, "--scorer", "kept.py:length").out.endswith("1 regraded, 0 rerun\n")


def test_verify_disputes_a_fraction_that_the_output_does_not_earn(run, cli, read_lines):
    samples = read_lines(run / "samples.jsonl")
    next(s for s in samples if s["level"] == 1)["output"] = samples[1]["gold"] + "x"
    (run / "samples.jsonl").write_text("\n".join(map(json.dumps, samples)))
    done = cli("verify", run)
    assert (done.code, "regrading changes 1 of its verdicts" in done.err) == (1, True)


def test_regrade_follows_an_edited_scorer(run, cli):
    before = json.loads((run / "result.json").read_text())
    Path("mine.py").write_text(SCORER.replace("return 1", "return 0.5"))
    assert "see clbench regrade" in cli("verify", run, "--scorer", "mine.py:length").out
    assert "0 of 1 runs" in cli("regrade", run).err
    assert "4 of 12 verdicts change" in cli("regrade", run, "--scorer", "mine.py:length").out
    after = json.loads((run / "result.json").read_text())
    assert after["accuracy"] == [[long / 2, *rest] for long, *rest in before["accuracy"]]
    assert "1 regraded" in cli("verify", run, "--scorer", "mine.py:length").out


def levels(**own):
    def examples(name):
        return [Example(problem=f"{name}{n}", solution="s", answer="1") for n in range(8)]

    return [
        Level(name="a", train=examples("a"), test=examples("a"), **own),
        Level(name="b", train=examples("b"), test=examples("b")),
    ]


def test_mixed_levels_keep_their_tasks_and_flags_overrule_them():
    bench = Curriculum(levels=levels(prompt="A: {problem}", max_new_tokens=9))
    plan = make_plan({"bench": bench, "joint": True, "max_new_tokens": 4})
    first = plan.curriculum.levels[0].train
    assert {(e.problem[0], e.task) for e in first} == {("a", "a"), ("b", "b")}
    assert plan.curriculum.tasks["a"][:2] == ("A: {problem}", 4)
    merged = Curriculum(
        levels=[replace(bench.levels[0], name="c", prompt=None, max_new_tokens=None)]
    )
    assert {example.task for example in merged.levels[0].train} == {""}


def test_tasks_are_in_the_config_only_where_set_and_never_in_the_fingerprint():
    plain, own = Curriculum(levels=levels()), Curriculum(levels=levels(scoring="exact"))
    assert plain.fingerprint == own.fingerprint
    benches = (plain, own, replace(plain, scoring="similarity:literals=true"))
    configs = [describe_config(make_plan({"bench": bench})) for bench in benches]
    assert ["tasks" in config for config in configs] == [False, True, True]
    scorer = {"name": "similarity", "version": f"1.{GRADER_VERSION}", "options": {"literals": True}}
    assert configs[2]["tasks"]["b"]["scorer"] == scorer


@pytest.mark.parametrize(
    ("own", "message"),
    [({"prompt": "Solve it."}, "must contain {problem}"), ({"max_new_tokens": 0}, ">= 1, not 0")],
)
def test_a_faulty_task_is_refused(own, message):
    with pytest.raises(InputError, match=f"level 'a' .*{message}"):
        levels(**own)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[lung]", "'lung' must be a table, named for a level"),
        ("[long]\ncap = 3", "has 'cap'"),
        ("[long]\nscoring = 3", "name a scorer"),
    ],
)
def test_a_faulty_task_file_is_refused(run, cli, text, message):
    Path("tasks.toml").write_text(text)
    assert message in cli("data", "show", "--bench", BENCH, "--data", "d.jsonl").err


@pytest.mark.slow
def test_a_rerun_keeps_the_levels_own_tasks(run, cli, small_model):
    places = ["--model", small_model, "--scorer", "mine.py:length"]
    assert "1 rerun" in cli("verify", run, "--rerun", *places).out
