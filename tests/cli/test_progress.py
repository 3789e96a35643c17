from types import SimpleNamespace

import pytest

from clbench.cli import progress


@pytest.mark.parametrize(
    ("before", "steps", "seconds", "line"),
    [
        (0, 1, 20, "stage 1/100"),
        (0, 20, 20, "stage 20/100, 0:01:20 left"),
        (0, 1, 120, "stage 1/100, 3:18:00 left"),
        (50, 1, 20, "stage 51/100"),
        (50, 10, 20, "stage 60/100, 0:01:20 left"),
    ],
)
def test_the_time_left_waits_for_a_steady_pace(monkeypatch, capsys, before, steps, seconds, line):
    clock = iter([0, seconds])
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    with progress.showing_progress() as shown:
        shown.start("stage", 100, before)
        shown.advance(steps)
    assert capsys.readouterr().err == f"{line}\n"
