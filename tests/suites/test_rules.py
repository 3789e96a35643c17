"""Entries that a careless or wishful user has changed."""

import json
import shutil
from pathlib import Path

import pytest

from clbench.suites.entry import read_entry, write_entry
from clbench.suites.rules import breaches
from clbench.suites.suite import load_suite

TRIALS, SEED = "sums/trials.json.xz", "sums/seed1.json.xz"


@pytest.fixture
def mine(references, make_entry):
    return make_entry("mine", [0.6, 0.3, 0.6, 0.6], 0.5, under="out", fixed={"depth": 2}, kept=16)


@pytest.fixture
def assert_breaks(mine, cli):
    """Both `verify`, from the entry alone, and the table name the rule."""

    def check(reason, *flags):
        verified = cli("verify", "out", *flags)
        assert (verified.code, verified.out.split()[0]) == (1, "FAILED")
        assert reason in verified.err
        listed = cli("table", "--suite", "toy.toml", "out", "--format", "json")
        row = json.loads(listed.out)[-1]
        assert (row["rank"], row["score"]) == (None, None)
        assert reason in row["not_ranked"]

    return check


def setting(*path):
    """The change that sets what lies at `path` to its last part."""

    def change(content):
        for key in path[:-2]:
            content = content[key]
        content[path[-2]] = path[-1]

    return change


def test_a_sound_entry_passes_wherever_it_lies(mine, cli):
    (mine / "README.md").write_text("Install it with pip.")
    moved = shutil.move(mine, "my method")
    for path in (moved, Path(moved, "entry.json"), "."):
        done = cli("verify", path, "--suite", "toy.toml")
        assert (done.code, "FAILED" in done.out, "16 runs recomputed" in done.out) == (
            0,
            False,
            True,
        )


def test_deleting_the_worst_seed(mine, assert_breaks):
    (mine / SEED).unlink()
    assert_breaks("seeds: on sums, it has seeds [0,2,3], not [0,1,2,3]")


def test_copying_a_good_seed_over_the_worst(mine, assert_breaks):
    shutil.copy(mine / "sums/seed0.json.xz", mine / SEED)
    assert_breaks("it has seeds [0,0,2,3]")


def test_adding_a_seed(mine, assert_breaks, edit):
    edit(Path(shutil.copy(mine / SEED, mine / "sums/seed9.json.xz")), setting("config", "seed", 9))
    assert_breaks("it has seeds [0,1,2,3,9]")


def test_swapping_in_a_run_of_another_method(mine, references, assert_breaks):
    shutil.copy(references[1] / SEED, mine / SEED)
    assert_breaks("method: on sums, a run is of vanilla")


def test_swapping_in_a_run_of_another_workload(mine, assert_breaks):
    shutil.copy(mine / "words/seed1.json.xz", mine / SEED)
    assert_breaks("a run has bench words, not sums")


def test_deleting_a_workload(mine, assert_breaks):
    shutil.rmtree(mine / "words")
    assert_breaks("seeds: on words")


def test_leaving_a_loose_record(mine, assert_breaks):
    (mine / "sums" / "better.json").write_text("{}")
    assert_breaks("better.json is no part of an entry")


def test_cutting_a_file_short(mine, assert_breaks):
    (mine / SEED).write_bytes((mine / SEED).read_bytes()[:100])
    assert_breaks("seed1.json.xz is damaged")


OPTIONS = ("config", "plugins", 0, "options")


@pytest.mark.parametrize(
    ("file", "change", "reason"),
    [
        (SEED, setting("config", "lr", 1e-4), "choice: on sums, seed 1 has lr=0.0001"),
        (SEED, setting(*OPTIONS, "strength", 3), "the best on dev is lr=0.003 mine:strength=10"),
        (SEED, setting(*OPTIONS, "depth", 5), "a run has mine:depth=5, not 2"),
        (SEED, setting("config", "epochs", 3), "settings: on sums, a run has epochs=3, not 1"),
        (SEED, setting("config", "warmup", 0.5), "a run has warmup=0.5"),
        (SEED, setting("config", "lora_rank", 4), "a run has lora_rank=4, not 0"),
        (SEED, setting("config", "split", "dev"), "a run has split=dev, not test"),
        (SEED, setting("config", "model", "big"), "a run has model big, not tiny"),
        (SEED, setting("provenance", "grader_version", "0"), "protocol: on sums"),
        (SEED, setting("provenance", "plugin_fingerprints", ["edited"]), "code: "),
        (SEED, setting("provenance", "option_files", {"plugin mine:a": "f"}), "code: "),
        (SEED, setting("training", 1, "stored_examples", 17), "keeps 17 examples, and may keep 16"),
        (SEED, setting("training", 1, "extra_examples", 97), "to hard, and may add 96"),
        (SEED, setting("training", 1, "updates", 11), "it makes 11 updates on hard, not 10"),
        (SEED, setting("training", []), "records: on sums"),
        (SEED, setting("metrics", "ACC", 0.9), "metrics.ACC is 0.9, but its per-item results"),
        (SEED, setting("cost", "seconds", "train", 1.0), "changed after clbench enter wrote it"),
        (TRIALS, list.pop, "trials: on sums, it has 3 runs on dev, not 4"),
        (TRIALS, lambda trials: trials.append(trials[0]), "it has 5 runs on dev"),
        (TRIALS, lambda trials: trials.__setitem__(0, trials[1]), "search space: on sums, trial 1"),
        (TRIALS, setting(0, "metrics", "ACC", 0.9), "records: sums/trials.json.xz/1 is damaged"),
        (TRIALS, setting(2, *OPTIONS, "strength", 7), "trial 3 has lr=0.003 mine:strength=7"),
        (TRIALS, setting(0, "config", "split", "test"), "a run has split=test, not dev"),
        (TRIALS, setting(0, "config", "seed", 0), "a trial's seeds are not [1000]"),
        (TRIALS, setting(0, "training", 1, "stored_examples", 80), "memory: on sums"),
        ("entry.json", setting("summary", "sums", "ACC", "seed 1", 0.6), "says other things"),
        ("entry.json", setting("name", "best"), "says other things"),
        ("entry.json", setting("method", "space", "mine:strength", [1, 3, 9]), "search space: "),
        ("entry.json", setting("method", "space", "lr", [3e-3]), "its rates are not the suite's"),
        ("entry.json", setting("method", "plugins", 0, "fixed", {}), "a run has mine:depth=2"),
        ("entry.json", setting("method", "settings", {"epochs": 3}), "may not set epochs"),
        ("entry.json", setting("method", "settings", {"joint": True}), "training ahead: "),
    ],
)
def test_editing_a_file(mine, edit, assert_breaks, file, change, reason):
    edit(mine / file, change)
    assert_breaks(reason)


def test_training_ahead(mine, edit, assert_breaks):
    def change(record):
        record["trained_ahead"] = True
        record["metrics"] |= dict.fromkeys(("AP", "Forget", "BWT", "FWT"))

    edit(mine / SEED, change)
    assert_breaks("training ahead: on sums")


def test_going_on_from_another_run(mine, edit, assert_breaks):
    parent = {"run": "earlier", "state": "0", "levels": 1, "branches": []}
    edit(mine / SEED, setting("config", "from", parent))
    assert_breaks("goes on from another")


def test_dropping_a_seed_from_the_entrys_own_suite_too(mine, edit, assert_breaks, cli):
    for workload in ("sums", "words"):
        (mine / workload / "seed1.json.xz").unlink()
    edit(mine / "entry.json", setting("suite", "seeds", [0, 2, 3]))
    assert cli("verify", "out").code == 1
    assert_breaks("it was run under other seeds than those of toy", "--suite", "toy.toml")


def test_a_newer_version_of_the_suite(mine):
    Path("toy.toml").write_text(Path("toy.toml").read_text().replace("version = 1", "version = 2"))
    entry = read_entry(mine)
    assert breaches(entry, load_suite("toy.toml")) == [
        "suite: it is an entry to toy, version 1, not to toy, version 2"
    ]


def test_an_entry_that_calls_its_suite_core_is_held_to_core(mine, edit, cli):
    edit(mine / "entry.json", setting("suite", "name", "core"))
    edit(mine / "entry.json", setting("suite", "version", 2))
    assert "than those of core" in cli("verify", mine).err


def test_other_data_throughout_shows_beside_vanilla(mine, edit, assert_breaks):
    easier = setting("provenance", "data_fingerprint", "easier")
    for file in (mine / "sums").glob("seed*"):
        edit(file, easier)
    edit(mine / TRIALS, lambda trials: list(map(easier, trials)))
    entry = read_entry(mine)
    write_entry(mine, entry.suite, entry.method, entry.results)
    assert_breaks("a run differs from vanilla: data_fingerprint is easier", "--suite", "toy.toml")


def test_the_first_of_equal_trials_is_the_best(references):
    entry = read_entry(references[0])
    trials = entry.results["sums"].trials
    trials[2].record["metrics"]["ACC"] = trials[3].record["metrics"]["ACC"]
    assert "the best on dev is lr=0.001" in breaches(entry)[0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "cannot read"),
        ("[", "is damaged"),
        ("[]", "is damaged at its start"),
        ('{"format": 1}', "is damaged at name"),
        ('{"format": 9}', "upgrade clbench"),
    ],
)
def test_a_malformed_entry_is_refused(mine, cli, text, cause):
    (mine / "entry.json").unlink()
    if text:
        (mine / "entry.json").write_text(text)
    listed, verified = cli("table", "--suite", "toy.toml", "out"), cli("verify", "out")
    assert (listed.code, verified.code) == (2, 1)
    assert cause in listed.err
    assert cause in verified.err
