import json


def test_warnings_that_differ_only_in_their_figures_are_told_once(cli, write_run):
    write_run("vanilla")
    for seed in range(3):
        file = write_run("ewc", seed=seed) / "result.json"
        warnings = [f"ewc: the penalty is {seed + 10}.5 times the task's", "the disk is slow"]
        file.write_text(json.dumps(json.loads(file.read_text()) | {"warnings": warnings}))
    notes = cli("table", "runs", "--format", "markdown").out.splitlines()
    assert [note for note in notes if note.startswith("- ewc: ")] == [
        "- ewc: the penalty is 10.5 times the task's (and 2 more with other figures).",
        "- ewc: the disk is slow.",
    ]
