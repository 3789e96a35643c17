import json

import pytest

FLAGS = {"a": [[0, 0], [1, 1], [1, 1]], "b": [[0, 0], [0, 0], [1, 1]]}


@pytest.fixture
def outdated(write_run):
    """Its last sample passed under the old rules."""
    folder = write_run(flags=FLAGS, samples="", provenance={"grader_version": "0"})
    *kept, last = (folder / "samples.jsonl").read_text().splitlines()
    last = json.dumps(json.loads(last) | {"output": "So y + 1 is the answer"})
    (folder / "samples.jsonl").write_text("\n".join([*kept, last]))
    return folder


def test_the_record_follows_the_new_verdicts_and_joins_new_runs(cli, outdated, write_run, as_json):
    before = {name: (outdated / name).read_bytes() for name in ("result.json", "samples.jsonl")}
    assert (
        "1 of 12 verdicts change; ACC 1.0000 to 0.7500" in cli("regrade", "runs", "--dry-run").out
    )
    assert (outdated / "result.json").read_bytes() == before["result.json"]
    assert cli("regrade", "runs").code == 0
    assert json.loads((outdated / "result.json").read_text())["accuracy"] == [[1, 0], [1, 0.5]]
    assert {name: (outdated / ".rules-0" / name).read_bytes() for name in before} == before
    assert cli("verify", outdated).code == 0
    write_run(flags=FLAGS, seed=1)
    assert [line["seeds"] for line in as_json("table", "runs")] == [2, 0]
    assert cli("regrade", "runs").out == ""


def test_a_record_without_samples_is_refused_before_anything_changes(cli, outdated, write_run):
    write_run(flags=FLAGS, seed=1, provenance={"grader_version": "0"})
    done = cli("regrade", "runs")
    assert (done.code, "no samples.jsonl" in done.err) == (2, True)
    assert not list(outdated.glob(".rules-*"))
