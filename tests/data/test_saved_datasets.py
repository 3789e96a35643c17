"""What `datasets` and pandas save: folders with caches in them, and columns of named classes."""

from pathlib import Path

import pandas
import pytest
from datasets import ClassLabel, Dataset, DatasetDict, load_from_disk

from clbench import InputError
from clbench.data import read_rows
from clbench.extension.registry import build, load_curriculum


def dataset(*levels, count=2):
    rows = [
        {"problem": f"{level} {n}", "answer": "007", "level": level}
        for level in levels
        for n in range(count)
    ]
    return Dataset.from_list(rows)


def sizes(data):
    levels = load_curriculum(build("benchmark", "custom"), data).levels
    return [(level.name, len(level.train), len(level.test)) for level in levels]


@pytest.mark.parametrize("as_dict", [True, False])
def test_caches_and_leftover_shards_are_not_data(as_dict):
    parts = {"train": dataset("easy", count=3), "test": dataset("easy", count=1)}
    parts["train"].save_to_disk("d/train", num_shards=2)
    if as_dict:
        dataset("easy").save_to_disk("d/validation")
        DatasetDict(parts).save_to_disk("d")
    for split, part in parts.items():
        part.save_to_disk(f"d/{split}")
        load_from_disk(f"d/{split}").map(lambda row: {"answer": "8"})
    assert any(Path("d/train").glob("cache-*.arrow"))
    assert sizes("d") == [("easy", 3, 1)]
    assert [row.text("answer") for row in read_rows("d")] == ["007"] * 4
    assert len(list(read_rows("d/train"))) == 3


def test_a_missing_shard_is_refused():
    dataset("easy").save_to_disk("d", num_shards=2)
    next(Path("d").glob("*.arrow")).unlink()
    with pytest.raises(InputError, match="cannot load d; save it again"):
        sizes("d")


@pytest.mark.parametrize(
    ("declared", "expected"),
    [
        (["easy", "hard", "medium"], ["easy", "medium", "hard"]),
        (["warm-up", "unused", "core", "proofs"], ["warm-up", "core", "proofs"]),
        (["1", "10", "2"], ["1", "2", "10"]),
    ],
)
@pytest.mark.parametrize("data", ["d", "d/data-00000-of-00001.arrow", "d.parquet", "d.feather"])
def test_classes_keep_their_names_and_order(declared, expected, data):
    numbered = dataset(*map(declared.index, expected))
    labelled = numbered.cast_column("level", ClassLabel(names=declared))
    labelled.save_to_disk("d")
    labelled.to_parquet("d.parquet")
    frame = dataset(*expected).to_pandas()
    frame.assign(level=pandas.Categorical(frame.level, declared, True)).to_feather("d.feather")
    assert sizes(data) == [(name, 1, 1) for name in expected]


def test_any_column_may_hold_classes_and_minus_one_is_none():
    Dataset.from_dict({"problem": ["p", "q"], "answer": [1, -1]}).cast_column(
        "answer", ClassLabel(names=["no", "yes"])
    ).save_to_disk("d")
    assert [row.text("answer", required=False) for row in read_rows("d")] == ["yes", ""]
