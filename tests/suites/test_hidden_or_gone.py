"""analysis/hidden_or_gone.py against the shipped records' own accuracies."""

import runpy

import numpy as np
import pytest

from clbench.suites.entry import read_entry
from clbench.suites.suite import load_suite


def test_its_figures_are_means_over_the_earlier_levels(repository):
    script = runpy.run_path(repository / "analysis/hidden_or_gone.py")
    runs = read_entry(load_suite("core").entries_folder / "vanilla").results["chains"].runs
    matrices = np.array([run.record["accuracy"] for run in runs])
    last, own_turn = matrices[:, -1, :-1], matrices.diagonal(axis1=1, axis2=2)[:, :-1]
    assert script["forgotten"](runs).value == pytest.approx((own_turn - last).mean())
    probes = [run.record["probes"] for run in runs]
    after = [
        [own[f"recovery:{n}"]["values"][-1] for n in ("two", "three", "four")] for own in probes
    ]
    assert script["gain"](runs, -1).value == pytest.approx((after - last).mean())
