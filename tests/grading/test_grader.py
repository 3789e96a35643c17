"""The grader's interface, and the life of its worker process."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from clbench.core.errors import InputError, RunError
from clbench.grading import Grader, Verdict, worker

TOWER = "9^{9^{9^{9}}}"
posix_only = pytest.mark.skipif(os.name != "posix", reason="uses POSIX signals")


@pytest.fixture
def workers():
    """Lists the processes that this test has started."""
    before = set(psutil.Process().children())
    return lambda: [child for child in psutil.Process().children() if child not in before]


def test_importing_the_grader_loads_no_algebra():
    code = "import sys, clbench.grading; sys.exit(bool({'sympy', 'math_verify'} & {*sys.modules}))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_plain_numbers_start_no_worker(workers):
    with Grader() as grader:
        assert grader.grade("85", "47 + 38 = 85\nThe answer is 85.") == Verdict(True, "85")
        assert grader.grade("85", "47 + 38 = 84\nThe answer is 84.") == Verdict(False, "84")
        assert grader.grade("0.5", r"\boxed{\frac12}").correct
        assert not grader.grade("85", "The answer is Monday.").correct
        assert workers() == []


def test_any_alternative_counts(grader):
    assert grader.grade("3", "#### -3", alternatives=["-3"]).correct
    assert grader.grade("3", r"\boxed{3} or \boxed{-3}", alternatives=["-3"]).correct
    assert not grader.grade("3", r"\boxed{3} or \boxed{4}", alternatives=["-3"]).correct


def test_nothing_matches_an_empty_gold_answer(grader):
    assert grader.grade("", "#### 3") == Verdict(False, "3")


@pytest.mark.parametrize(
    ("gold", "output", "verdict"),
    [
        ("Paris", " Paris\n", Verdict(True, "Paris")),
        ("Paris", "paris", Verdict(False, "paris")),
        ("Paris", "Not Paris", Verdict(False, "Not Paris")),
        ("Paris", "Not Lyon.\nParis.", Verdict(True, "Paris")),
        ("Paris", "The answer is Paris. It is large.", Verdict(True, "Paris")),
        ("St. Louis", "<answer>St.  Louis</answer>", Verdict(True, "St. Louis")),
        ("a\nb", "a\nb", Verdict(True, "a\nb")),
        ("007", r"\boxed{007}", Verdict(True, "007")),
        ("007", "#### 7", Verdict(False, "7")),
        ("1/2", "0.5", Verdict(False, "0.5")),
        ("Paris", "", Verdict(False, None)),
    ],
)
def test_exact_scoring(gold, output, verdict):
    assert Grader("exact").grade(gold, output) == verdict


def test_exact_scoring_of_a_truncated_output_needs_a_marker():
    assert Grader("exact").grade("Paris", "Paris", truncated=True) == Verdict(False, None)
    assert Grader("exact").grade("Paris", "A: Paris\nIt is", truncated=True).correct


@pytest.mark.parametrize(
    "options", [{"scoring": "maths"}, {"timeout": 0}, {"timeout": float("nan")}]
)
def test_bad_options_are_refused(options):
    with pytest.raises(InputError, match=next(iter(options))):
        Grader(**options)


def test_a_time_out_is_told_apart_and_the_next_answer_is_graded(workers):
    with Grader(timeout=0.5) as grader:
        assert grader.grade("5", f"#### {TOWER}") == Verdict(False, TOWER, timed_out=True)
        assert workers() == []
        assert grader.grade("8", "#### 2^3").correct
    assert workers() == []


def test_threads_get_their_own_verdicts(grader):
    def grade(n):
        return grader.grade(str(n * n + n % 2), f"#### {n}^2").correct

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(grade, range(2, 22))) == [n % 2 == 0 for n in range(2, 22)]


@posix_only
def test_the_worker_outlives_its_thread_and_an_interrupt_and_is_replaced_if_killed(workers):
    with Grader() as grader:
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(grader.grade, "8", "#### 2^3").result().correct
        (first,) = workers()
        if sys.platform == "linux":
            assert first.rlimit(psutil.RLIMIT_AS)[0] == 2**30
        first.send_signal(signal.SIGINT)
        assert grader.grade("16", "#### 2^4").correct
        assert workers() == [first]
        first.kill()
        assert grader.grade("32", "#### 2^5") == Verdict(True, "2^5")


def test_a_worker_that_cannot_start_is_an_error(tmp_path, monkeypatch, workers):
    broken = tmp_path / "broken.py"
    broken.write_text("import math_verify_is_missing")
    monkeypatch.setattr(worker, "_PROGRAM", broken)
    with pytest.raises(RunError, match=r"could not start.*math_verify_is_missing"):
        Grader().grade("8", "#### 2^3")
    assert workers() == []


@posix_only
def test_a_busy_worker_ends_when_its_parent_is_killed():
    code = (
        "from clbench.grading import Grader; grader = Grader(timeout=600); "
        f"grader.grade('8', '#### 2^3'); print(flush=True); grader.grade('5', '#### {TOWER}')"
    )
    with psutil.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        (child,) = parent.children()
        idle = child.cpu_times().user
        while child.cpu_times().user < idle + 0.2:
            psutil.wait_procs([child], timeout=0.05)
        parent.kill()
    for _ in range(600):
        if not psutil.wait_procs([child], timeout=0.1)[1] or _is_zombie(child):
            return
    child.kill()
    pytest.fail("the worker is still running")


def _is_zombie(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
