"""The estimate against the bytes of tensors that really are alive, and the paper's study."""

import json
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import clbench
from clbench.runs.rank_processes import rank_environment

IVEWC = "ivewc:k=2,depth=2,scale=1e5"
CHECKPOINTING = {"gradient_checkpointing": True}
CASES = {
    "vanilla": {"settings": {}},
    "ewc": {"settings": {"plugin": "ewc", **CHECKPOINTING}},
    "agem": {"settings": {"plugin": "agem", **CHECKPOINTING}},
    "upgd": {"settings": {"plugin": "upgd", "micro_batch_size": 1}},
    "ivewc": {"settings": {"plugin": IVEWC, **CHECKPOINTING}, "words": 8},
    "ivewc by differences": {"settings": {"plugin": IVEWC, **CHECKPOINTING}, "memory": 1},
    "replay by influence": {
        "settings": {"plugin": "replay:size=2,select=influence,depth=2,scale=1e5"}
    },
    "long rows": {"settings": {}, "words": 24},
    "lora": {"settings": {"plugin": "ewc", "lora_rank": 4}, "words": 8},
}
SHARDED = ["vanilla", "ewc", "agem", "upgd", "ivewc", "replay by influence"]


@pytest.fixture(scope="module")
def measured(make_model, model_folder, tmp_path_factory):
    """Narrow, and otherwise in a real model's proportions."""
    shape = {"hidden_size": 128, "intermediate_size": 640, "num_hidden_layers": 8}
    model = model_folder(make_model("llama", vocab_size=2048, initializer_range=0.02, **shape))
    found = {}
    for count, names in ((1, list(CASES)), (2, SHARDED)):
        folder = tmp_path_factory.mktemp("memory")
        cases = {n: CASES[n] | {"settings": CASES[n]["settings"] | {"model": model}} for n in names}
        (folder / "cases").write_text(json.dumps(cases))
        command = [
            sys.executable,
            Path(__file__).with_name("memory_job.py"),
            folder / "cases",
            folder / "out",
        ]
        ranks = [
            subprocess.Popen(command, env=rank_environment(rank, count, folder))
            for rank in range(count)
        ]
        assert [rank.wait() for rank in ranks] == [0] * count
        found[count] = json.loads((folder / "out").read_text())
    return found


@pytest.mark.parametrize(
    ("count", "case"), [*((1, case) for case in CASES), *((2, case) for case in SHARDED)]
)
def test_the_estimate_is_never_low_and_at_most_15_percent_high(measured, count, case):
    estimate, peak = measured[count][case]
    assert 1 <= estimate / peak <= 1.15


@pytest.fixture(scope="module")
def configs(repository, tmp_path_factory):
    build = runpy.run_path(str(repository / "tests/model/standins.py"))["build"]
    folder = tmp_path_factory.mktemp("configs")
    return lambda name: str(build(name, folder, full=True))


@pytest.mark.parametrize("method", ["vanilla", "agem", "upgd", "ewc", "ivewc"])
@pytest.mark.parametrize(
    ("model", "hardware"),
    [
        ("Qwen2.5-3B-Instruct", {"gpu_memory": 96}),
        ("Llama-3.2-3B-Instruct", {"gpu_memory": 96}),
        ("Qwen2.5-7B-Instruct", {"gpu_memory": 96, "devices": 2, "offload_buffers": True}),
        ("Llama-3.2-3B-Instruct", {"gpu_memory": 80, "offload_buffers": True}),
    ],
)
def test_the_papers_runs_fit_the_papers_cards_at_the_longest_rows(configs, model, hardware, method):
    lengths = [60] * 300 + list(range(100, 7000, 100))
    rows = [
        clbench.Example(problem=f"{n}?", solution="x" * size, answer="1")
        for n, size in enumerate(lengths)
    ]
    bench = clbench.Curriculum(
        levels=[clbench.Level(name="a", train=rows, test=rows * 3)], max_new_tokens=2048
    )
    needs = clbench.dry_run(method, bench, model=configs(model), **CHECKPOINTING, **hardware)
    assert 4 * 4 * needs["parameters"] / hardware.get("devices", 1) < needs["memory_bytes"]
    assert needs["memory_bytes"] <= needs["available_memory_bytes"] == hardware["gpu_memory"] * 1e9


def test_a_card_that_is_too_small_exits_with_2_and_says_what_would_help(cli, configs):
    command = [
        "run",
        "--plugin",
        "ewc",
        "--model",
        configs("Qwen2.5-3B-Instruct"),
        "--device",
        "cuda",
    ]
    small = cli(*command, "--dry-run", "--gpu-memory", 60)
    assert (small.code, "--offload-buffers" in small.err) == (2, True)
    assert cli(*command, "--dry-run", "--gpu-memory", 60, "--offload-buffers").code == 0
    assert "is for --dry-run" in cli(*command, "--gpu-memory", 60).err
