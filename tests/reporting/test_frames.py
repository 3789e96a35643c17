import csv
import io
import json
from pathlib import Path

import numpy as np
import pytest

from clbench import InputError
from clbench.reporting.frames import load


def test_there_is_a_row_for_each_run_with_its_records_figures(cli, study, write_run):
    kl = {"items": np.outer(range(4), [0.1, 0.3]) + 1}
    write_run("grpo", {"samples": 8}, label="RL", sampled=77, lr=0.5, probes={"kl": kl})
    frame = load("runs")
    assert frame.groupby("method").size().to_dict() == {
        **{f"{name} lr=1e-05": 4 for name in ("vanilla", "joint", "replay", "ewc:gamma=1000")},
        "RL": 1,
    }
    for row in frame.to_dict("records"):
        record = json.loads(Path(row["file"]).read_text())
        expected = {name: np.nan if v is None else v for name, v in record["metrics"].items()}
        assert {name: row[name] for name in expected} == pytest.approx(expected, nan_ok=True)
        assert row["seed"] == record["config"]["seed"]
    ours = frame.set_index("label").loc["RL"]
    names = ["kl_start", "kl_end", "kl_change", "sampled_tokens", "tokens", "lr", "grpo.samples"]
    assert list(ours[names]) == pytest.approx([1, 1.6, 0.6, 77, 1000, 0.5, 8])
    assert frame["kl_change"].count() == 1
    lines = list(
        csv.DictReader(io.StringIO(cli("table", "runs", "--per-run", "--format", "csv").out))
    )
    assert list(lines[0]) == list(frame)
    assert [float(line["ACC"]) for line in lines] == list(frame["ACC"])
    assert cli("table", "runs", "--per-run").out.count("replay") == 5  # With the note on kl.


def test_paths_splits_and_names_are_taken_as_the_table_takes_them(write_run):
    first, second = write_run(), write_run("ewc", split="dev")
    assert len(load([first, str(second), first / "result.json"])) == 2
    assert list(load(Path("runs"), split="dev", rename={"ewc": "EWC"})["method"]) == ["EWC"]
    with pytest.raises(InputError, match="no paths"):
        load(Path("nowhere").glob("*"))
    with pytest.raises(InputError, match="nowhere does not exist"):
        load("nowhere")


def test_nothing_is_left_out_silently(write_run):
    write_run()
    (write_run(seed=1) / "result.json").write_text("{")
    with pytest.raises(InputError, match="skip_bad=True"):
        load("runs")
    with pytest.warns(UserWarning, match="is damaged"):
        assert len(load("runs", skip_bad=True)) == 1
    with pytest.warns(UserWarning, match="repeats the method and seed"):
        assert len(load(["runs/0000", write_run(forgetting=3)])) == 1


def test_a_diverged_run_has_a_row_without_figures(write_run):
    write_run()
    folder = write_run(seed=1)
    record = json.loads((folder / "result.json").read_text())
    kept = {key: record[key] for key in ("format", "config", "provenance", "test_sizes")}
    kept |= {"items": record["items"] | {"trained": []}, "diverged": "the loss"}
    (folder / "result.json").rename(folder / "diverged.json").write_text(json.dumps(kept))
    with pytest.warns(UserWarning, match="diverged with seed 1"):
        frame = load("runs")
    assert (list(frame["diverged"]), list(frame["ACC"].isna())) == ([False, True],) * 2
