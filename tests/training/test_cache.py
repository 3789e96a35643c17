import os
from pathlib import Path

import pytest

import clbench

UNTRAINED, FIRST, SECOND = "untrained: evaluating", "level 0 (a): training", "level 1 (b): training"


@pytest.fixture
def work(on_progress):
    """The evaluations and trainings that a user sees being computed."""
    seen = []

    def listen(stage, done):
        if stage.endswith(("evaluating", "training")) and stage not in seen:
            seen.append(stage)

    on_progress(listen)
    return seen


@pytest.mark.parametrize("plugin", ["ewc", "agem", "replay:size=2"])
def test_a_cached_run_equals_an_uncached_one(small_run, timeless, work, plugin):
    first = small_run("vanilla", spy=False)
    work.clear()
    cached = small_run(plugin, spy=False, save="final")
    assert work[0] == SECOND
    plain = small_run(plugin, spy=False, save="final", cache=False)
    assert timeless(cached.record) == timeless(plain.record)
    for name in ("samples.jsonl", "steps.jsonl", "model/model.safetensors"):
        assert (cached.folder / name).read_bytes() == (plain.folder / name).read_bytes()
    cost = cached.record["cost"]
    assert 0 < cost["reused_seconds"] < sum(first.record["cost"]["seconds"].values())
    assert cost["reused_seconds"] < cost["seconds"]["train"] + cost["seconds"]["evaluate"]
    assert plain.record["cost"]["reused_seconds"] == 0


class Shift:
    @clbench.hookimpl
    def before_experience(self, learner):
        learner.parameters["model.norm.weight"].data += 0.1


class Mask:
    @clbench.hookimpl
    def before_experience(self, learner):
        learner.parameters["model.norm.weight"].register_hook(lambda gradient: 0 * gradient)


@pytest.mark.parametrize(
    ("plugin", "settings"),
    [("upgd", {}), (Shift, {}), (Mask, {}), ("vanilla", {"seed": 1}), ("vanilla", {"lr": 0.02})],
)
def test_a_first_level_that_may_differ_is_trained(small_run, work, plugin, settings):
    small_run("vanilla", spy=False)
    work.clear()
    small_run(plugin, spy=False, **settings)
    assert work[0] == FIRST


@pytest.mark.parametrize(
    "change", [{"prompt": "Q {problem}"}, {"max_new_tokens": 2}, {"limit_test": 1}]
)
def test_another_question_is_evaluated_anew(small_run, work, change):
    small_run(spy=False)
    work.clear()
    small_run(spy=False, **change)
    assert work[0] == UNTRAINED


def test_a_damaged_cache_is_rebuilt(small_run, timeless, work):
    first = small_run(spy=False)
    everything = list(work)
    for path in Path(os.environ["CLBENCH_CACHE_DIR"]).iterdir():
        content = bytearray(path.read_bytes())
        content[-2] ^= 1
        path.write_bytes(content)
    work.clear()
    assert timeless(small_run(spy=False).record) == timeless(first.record)
    assert work == everything
    work.clear()
    small_run(spy=False)
    assert work == [SECOND, "level 2 (c): training"]


def test_no_cache_writes_nothing(small_run):
    small_run(cache=False)
    assert not Path(os.environ["CLBENCH_CACHE_DIR"]).exists()
