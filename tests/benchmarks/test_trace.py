import json
from pathlib import Path

import pytest

from clbench import InputError
from clbench.extension.registry import build, load_curriculum
from clbench.extension.scoring import load_scorer

# In TRACE's order: an answer, an output, and its score by the task's metric.
CASES = {
    "C-STANCE": ("C", "C", 1),
    "FOMC": ("A", "B", 0),
    "MeetingBank": ("Adopt the new budget.", "adopt a budget", 2 * 2 / 7),
    "Py150": ("x = <NUM_LIT:1>", "x = 2", 2 * 4 / 10),
    "ScienceQA": ("B\nA plant needs light.", "B\nFor no reason.", 1),
    "NumGLUE-cm": ("20", "20", 1),
    "NumGLUE-ds": ("3", "3.5", 0),
    "20Minuten": ("Ein Bär schläft.", "Ein Bär", 2 * 2 / 5),
}


def write(task, *rows):
    for file in ("train", "eval", "test"):
        path = Path("trace", task, f"{file}.json")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps([{"prompt": p, "answer": a} for p, a in rows]))


def load(spec="trace", data="trace"):
    return load_curriculum(build("benchmark", spec), data)


def test_each_task_has_its_metric_and_trains_on_its_answers():
    for task, (answer, *_) in {**CASES, "Lima": ("no task",)}.items():
        write(task, ("Do it.\nAnswer:\n", answer))
    curriculum = load()
    assert [level.name for level in curriculum.levels] == list(CASES)
    for level, (answer, output, score) in zip(curriculum.levels, CASES.values(), strict=True):
        assert (level.train[0].solution, len(level.dev)) == (answer, 1)
        verdict = load_scorer(level.scoring).grade(level.test[0].answer, output)
        assert verdict.correct == pytest.approx(score)
    assert "SARI" in curriculum.notes[0]
    assert [level.name for level in load("trace:tasks=py150,FOMC").levels] == ["Py150", "FOMC"]


def test_what_is_missing_cut_or_dropped_is_said():
    write("MeetingBank", (f"Summarise.\n{'a' * 500} the end", "Short."), ("Summarise.", ""))
    write("FOMC", ("Stance:", "hawkish"))
    curriculum = load("trace:prompt_characters=100")
    fomc, meetings = curriculum.levels
    assert fomc.scoring == "exact"
    assert [e.problem for e in meetings.test] == [f"Summarise.\n{'a' * 81} the end"]
    for said in ("no folder for C-STANCE, Py150", "cut to 100 characters", "an empty answer"):
        assert said in " ".join(curriculum.notes)


@pytest.mark.parametrize(
    ("spec", "data", "message"),
    [
        ("trace", None, "needs --data"),
        ("trace", ".", "none of TRACE's task folders.*give one such as trace"),
        ("trace:tasks=FOMC", "trace", "tasks has 'FOMC'; name each once, from: ScienceQA"),
        ("trace", "trace", "train.json, row 1: the answer does not open with an option's letter"),
    ],
)
def test_mistakes_are_named(spec, data, message):
    write("ScienceQA", ("Choose.", "A plant"))
    with pytest.raises(InputError, match=message):
        load(spec, data)
