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
# Updates that fill their micro-batches, as real ones do, with answers that run to their cap.
SAMPLING = {"batch_size": 4, "micro_batch_tokens": 128, "max_new_tokens": 24, **CHECKPOINTING}


def case(plugin, levels="a", words=2, **settings):
    return {"levels": levels, "words": words, "settings": {"plugin": plugin, **settings}}


CASES = {
    "vanilla": case("vanilla"),
    "ewc": case("ewc", "abc", **CHECKPOINTING),
    "agem": case("agem", "ab", **CHECKPOINTING),
    "upgd": case("upgd", micro_batch_size=1),
    "ivewc": case(IVEWC, "abc", 8, **CHECKPOINTING),
    "ivewc by differences": case(IVEWC, "abc", **CHECKPOINTING) | {"memory": 1},
    "replay by influence": case("replay:size=2,select=influence,depth=2,scale=1e5", "ab"),
    "long rows": case("vanilla", words=24),
    "long rows recomputed": case("vanilla", words=24, **CHECKPOINTING),
    "lora": case("ewc", "ab", 8, lora_rank=4),
    "lora recomputed": case("vanilla", words=24, lora_rank=4, batch_size=4, **CHECKPOINTING),
    "dft": case("dft", words=24, **CHECKPOINTING),
    "lwf": case("lwf", "ab", 24, **CHECKPOINTING),
    "stm": case("stm", words=8),
    "mofo": case("mofo", **CHECKPOINTING),
    "grpo": case("grpo:samples=4,beta=0.1,temperature=0.7", words=0, **SAMPLING),
    "sdft": case("sdft:hint={problem}{solution}", words=0, **SAMPLING),
    "self-replay": case("self-replay", "ab", max_new_tokens=8),
    "recovery": case("vanilla", probe="recovery:updates=2", micro_batch_size=1, **CHECKPOINTING),
}
USUAL = ["vanilla", "lora", "grpo", "recovery"]
SHARDED = ["vanilla", "ewc", "agem", "upgd", "ivewc", "replay by influence", "lwf", "grpo"]
JOB = Path(__file__).with_name("memory_job.py")


@pytest.fixture(scope="module")
def cases(make_model, model_folder):
    """On a model that is narrow, and otherwise in a real one's proportions."""
    shape = {"hidden_size": 128, "intermediate_size": 640, "num_hidden_layers": 4}
    model = model_folder(make_model("llama", vocab_size=1024, initializer_range=0.02, **shape))
    return {n: c | {"settings": c["settings"] | {"model": model}} for n, c in CASES.items()}


@pytest.mark.parametrize(
    "name", [n if n in USUAL else pytest.param(n, marks=pytest.mark.slow) for n in CASES]
)
def test_the_estimate_is_never_low_and_at_most_15_percent_high(cases, tmp_path, name):
    estimate, peak = runpy.run_path(str(JOB))["measure"](cases[name], tmp_path)
    assert 1 <= estimate / peak <= 1.15


@pytest.mark.slow
def test_on_two_ranks_it_is_at_most_20_percent_high(cases, tmp_path):
    """With one test item, the second rank has nothing to decode, and must still keep step."""
    Path("cases").write_text(json.dumps({name: cases[name] for name in SHARDED}))
    command = [sys.executable, JOB, "cases", "out"]
    ranks = [subprocess.Popen(command, env=rank_environment(r, 2, tmp_path)) for r in range(2)]
    assert [rank.wait() for rank in ranks] == [0, 0]
    ratios = {name: e / peak for name, (e, peak) in json.loads(Path("out").read_text()).items()}
    assert all(1 <= ratios[name] <= 1.2 for name in SHARDED), ratios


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


def test_a_diagnosis_at_3b_is_counted_and_fits_one_card(configs):
    def needs(**probes):
        model = configs("Qwen2.5-3B-Instruct")
        return clbench.dry_run(model=model, gpu_memory=80, limit_train=64, limit_test=8, **probes)

    conflict, every = needs(probe="conflict"), needs(diagnose=True)
    size = 4 * every["parameters"]
    more = every["memory_by_phase"]["probes"] - conflict["memory_by_phase"]["probes"]
    assert more == pytest.approx(2 * size, rel=0.06)  # Adam's moments.
    assert every["disk_bytes"] - conflict["disk_bytes"] == pytest.approx(size)
    assert every["memory_bytes"] < 80e9
