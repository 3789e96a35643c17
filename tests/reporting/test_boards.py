import shutil
from pathlib import Path

import pytest

from clbench.core.record import pack_bits
from clbench.reporting.analysis.runs import unpack_bits

BOARD = Path("leaderboards/toy-tiny")


@pytest.fixture
def entry(cli, study):
    """One run's folder, on a board that verifies."""
    assert cli("submit", study).out == f"{BOARD / 'table.md'}\n"
    assert cli("verify", "leaderboards").out.startswith(f"ok      {BOARD}: 16 runs recomputed")
    return next((BOARD / "runs").glob("ewc-seed0-*"))


def contents():
    return {file: file.read_bytes() for file in BOARD.rglob("*") if file.is_file()}


def change_items(change):
    def apply(record):
        flags = unpack_bits(record["items"]["trained"][1][0], record["test_sizes"][0]).tolist()
        record["items"]["trained"][1][0] = pack_bits(change(flags))

    return apply


def test_a_board_holds_the_table_of_its_runs_however_they_came(cli, entry):
    at_once = contents()
    assert cli("table", "runs", "--format", "markdown").out in (BOARD / "table.md").read_text()
    shutil.rmtree(BOARD)
    for part in ("replay", "joint", "vanilla", "ewc", "ewc"):
        assert cli("submit", f"runs/{part}", "--board", "toy-tiny").code == 0
    assert contents() == at_once


@pytest.mark.parametrize(
    "change",
    [
        lambda record: record["metrics"].update(ACC=record["metrics"]["ACC"] + 1e-6),
        lambda record: record["metrics"].update(BWT=0.5),
        lambda record: record["metrics"].update(invented=1.0),
        change_items(lambda flags: [not flags[0], *flags[1:]]),
        change_items(sorted),
        lambda record: record["cost"].update(peak_memory_bytes=2),
        lambda record: record["config"].update(epochs=2),
    ],
)
def test_any_change_to_a_record_fails_and_cannot_be_rebuilt_away(cli, entry, edit, change):
    edit(entry, change)
    result = cli("verify", "leaderboards")
    assert result.code == 1
    assert str(entry) in result.err
    assert cli("submit", "--board", BOARD).code == 2


def test_a_stale_table_fails_until_it_is_rebuilt(cli, entry):
    shutil.rmtree(entry)
    result = cli("verify", "leaderboards")
    assert result.code == 1
    assert "table.md is stale" in result.err
    assert cli("submit", "--board", BOARD).code == 0
    assert cli("verify", BOARD).code == 0


def test_the_protocol_is_checked(cli, entry):
    protocol = BOARD / "protocol.json"
    protocol.write_text(protocol.read_text().replace('"epochs": 1', '"epochs": 3'))
    assert "epochs is 1, not 3" in cli("verify", "leaderboards").err
    protocol.unlink()
    assert "protocol.json is missing" in cli("verify", "leaderboards").err


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"seed": 9, "batch_size": 2}, "batch_size is 2, not 8"),
        ({"forgetting": 9}, "but other results"),
    ],
)
def test_one_refused_run_leaves_the_board_as_it_was(cli, entry, write_run, change, cause):
    before = contents()
    result = cli("submit", write_run(seed=5), write_run(**change))
    assert result.code == 2
    assert cause in result.err
    assert contents() == before


def test_tuning_runs_stay_off_a_board(cli, write_run):
    assert "boards take test runs" in cli("submit", write_run(split="dev")).err
    assert not BOARD.exists()
    write_run(data="/home/me/rows.csv")
    said = cli("submit", "runs").err
    assert "1 left out" in said
    assert "/home/me/rows.csv" in said
    assert len(list((BOARD / "runs").iterdir())) == 1


def test_a_methods_name_cannot_leave_the_board(cli, write_run):
    assert cli("submit", write_run("../../../escape")).code == 0
    assert len(list(BOARD.glob("runs/escape-seed0-*/result.json"))) == 1


def test_a_folder_without_boards_passes_and_says_so(cli):
    BOARD.parent.mkdir()
    (BOARD.parent / "README.md").write_text("# Leaderboards")
    result = cli("verify", "leaderboards")
    assert result.code == 0
    assert "no boards" in result.out
    assert cli("verify", "leaderbored").code == 2


def test_format_1s_layout_stays_valid_only_while_it_is_true(cli, repository):
    board = Path(shutil.copytree(repository / "tests/fixtures/board-format-1", "board"))
    stored = (board / "table.md").read_text(encoding="utf-8")
    assert cli("verify", board).code == 0
    (board / "table.md").write_text(stored.replace("±0.602", "±0.102"), encoding="utf-8")
    assert "stale" in cli("verify", board).err
    assert cli("submit", "--board", board.resolve()).code == 0
    assert (board / "table.md").read_text(encoding="utf-8") != stored
    assert cli("verify", board).code == 0
