"""analysis/carry_over.py against SciPy and against orders that the test chooses."""

import runpy
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import kendalltau


@pytest.fixture
def script(repository):
    return SimpleNamespace(**runpy.run_path(repository / "analysis/carry_over.py"))


def test_tau_is_scipys_with_ties_too(script):
    first, second = np.random.default_rng(0).integers(4, size=(2, 50, 8)) / 10
    expected = [kendalltau(a, b).statistic for a, b in zip(first, second, strict=True)]
    assert script.agreement(first, second)[:, 1] == pytest.approx(expected)


def test_a_tied_pair_counts_half(script):
    assert script.agreement(np.array([1, 2, 3]), np.array([1, 2, 2]))[0] == pytest.approx(2.5 / 3)
    assert script.agreement(np.array([1, 2, 3]), np.zeros(3)).tolist() == [0.5, 0]


def test_halves_share_no_seed(script):
    first, second = script.halves(np.eye(5)[:, None, :])
    assert len(np.unique(first, axis=0)) == 10
    assert ((first > 0) != (second > 0)).all()


def test_resamples_spread_as_the_seeds_and_the_items_do(script):
    random = np.random.default_rng(0)
    seeds, items = random.normal(size=6), random.normal(0, 3, 40)
    drawn = script.resampled((seeds[:, None] + items)[..., None], random)
    assert drawn.var() == pytest.approx(seeds.var() / 6 + items.var() / 40, rel=0.1)


def test_it_compares_the_methods_that_both_suites_have(script, references, make_entry, capsys):
    make_entry("a", 0.5, 0.5)
    make_entry("b", 0.8, [0.1, 0.1, 0.8, 0.8])
    shutil.copytree("entries", "other/entries")
    shutil.copy("toy.toml", "other")
    make_entry("b", 0.36, 0.8, under="other/entries/toy")
    make_entry("only-here", 0.9, 0.9)
    script.main(["toy.toml", "other/toy.toml"])
    lines = capsys.readouterr().out.splitlines()
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines[2:]]
    assert [cell.split()[0] for cell in rows[0][2:]] == ["67%", "0.33"]
    assert rows[1] == ["sums", "halves of toy", "100% [100%, 100%]", "1.00 [1.00, 1.00]"]
    # Of the three splits, one has b last in one half and first in the other.
    assert rows[4][2] == "78% [33%, 100%]"
    assert rows[-6] == ["Workload", "Suite", "a", "b", "vanilla"]
    assert [float(row[3]) for row in rows[-4:]] == pytest.approx([0.8, 0.36, 0.45, 0.8], abs=0.005)


def test_a_method_can_be_left_out(script, references, make_entry, capsys):
    make_entry("a", 0.5, 0.5)
    make_entry("b", 0.8, 0.8)
    script.main(["toy.toml"] * 2, ["vanilla"])
    assert capsys.readouterr().out.splitlines()[-6].split()[5::2] == ["a", "b"]
    with pytest.raises(SystemExit, match="vanila is not ranked"):
        script.main(["toy.toml"] * 2, ["vanila"])
