import pytest


def labels(lines):
    return sorted(line["method"] for line in lines if line["method"] != "untrained")


@pytest.mark.parametrize(
    "change",
    [
        {"provenance": {"data_version": "2"}},
        {"provenance": {"data_fingerprint": "other"}},
        {"provenance": {"model_fingerprint": "other"}},
        {"provenance": {"grader_version": "0"}},
        {"provenance": {"training_version": "2"}},
        {"provenance": {"test_fingerprints": ["x", "y", "z"]}},
        {"prompt": "Solve {problem}"},
        {"scoring": "exact"},
        {"system": "Be brief."},
        {"tasks": {"sums": {"max_new_tokens": 4}}},
        {"split": "dev"},
        {"epochs": 2},
        {"batch_size": 16},
        {"limit_train": 10},
        {"max_new_tokens": 9},
    ],
    ids=str,
)
def test_another_protocol_is_never_pooled_ranked_or_compared(cli, as_json, write_run, change):
    first, second = write_run(), write_run(seed=1, **change)
    lines = [line for line in as_json("table", "runs") if line["method"] == "vanilla"]
    assert [(line["rank"], line["seeds"]) for line in lines] == [(1, 1), (1, 1)]
    assert lines[0]["group"] != lines[1]["group"]
    markdown = cli("table", "runs", "--format", "markdown").out
    assert len({line for line in markdown.splitlines() if line.startswith("###")}) == 2
    refused = cli("compare", first, second)
    key = next(iter(change.get("provenance", change))).replace("test_fingerprints", "test_items")
    assert refused.code == 2
    assert f"{key} is " in refused.err


def test_paths_devices_and_observers_do_not_split_a_row(as_json, write_run):
    write_run("ewc", {"gamma": 10.0}, model="/a/weights", data="/a/rows.csv")
    write_run("ewc", {"gamma": 10}, seed=1, model="/b/weights", device="cuda", micro_batch_size=2)
    write_run("ewc", {"gamma": 10.0}, seed=2, model="/c/weights", observer="tensorboard")
    line, _ = as_json("table", "runs")
    assert (line["method"], line["model"], line["seeds"]) == ("ewc:gamma=10", "weights", 3)


def test_options_rates_and_sources_make_rows_with_their_own_labels(as_json, write_run, edit):
    write_run("ewc", {"gamma": 1.0}, lr=0.1)
    write_run("ewc", {"gamma": 1.0}, lr=0.2)
    for gamma in (2.0, 2.0000001):
        folder = write_run("ewc", {"gamma": gamma}, lr=0.1)
        edit(folder, lambda record: record["config"]["plugins"][0].update(given=[]))
    for source in ("old", "new"):
        write_run("mine", lr=0.1, provenance={"plugin_fingerprints": [source]})
    assert labels(as_json("table", "runs")) == [
        "ewc:gamma=1 lr=0.1",
        "ewc:gamma=1 lr=0.2",
        "ewc:gamma=2 lr=0.1",
        "ewc:gamma=2.0000001 lr=0.1",
        "mine lr=0.1 source=new",
        "mine lr=0.1 source=old",
    ]


def test_shuffled_runs_are_paired_by_level_name(as_json, write_run):
    flags = {"a": [[1, 0, 0, 0] * 25] * 3, "b": [[1, 1, 0] * 20] * 3}
    for seed, levels in enumerate([["a", "b"], ["b", "a"]]):
        write_run(seed=seed, flags=flags)
        write_run(seed=seed, flags=flags, levels=levels, order="shuffled")
    forward, shuffled, _ = as_json("table", "runs")
    assert (shuffled["method"], shuffled["rank"]) == ("vanilla order=shuffled", None)
    for column in ("ACC", "ACC_low", "AP_high", "seeds"):
        assert shuffled[column] == pytest.approx(forward[column])


def test_methods_are_chosen_by_name_or_value(cli, as_json, study, write_run):
    write_run("ewc", {"gamma": 5.0})
    assert labels(as_json("table", study, "--method", "ewc")) == ["ewc:gamma=1000", "ewc:gamma=5"]
    assert labels(as_json("table", study, "--method", "ewc:gamma=1e+3")) == ["ewc:gamma=1000"]
    assert labels(as_json("table", study, "--method", "vanilla")) == ["vanilla"]
    assert "Did you mean 'replay'" in cli("table", study, "--method", "replya").err


def test_library_versions_split_no_table(as_json, write_run, edit):
    write_run(provenance={"grader_version": "1", "versions": {"sympy": "1.15.0"}})
    for seed in (1, 2):
        old = write_run(
            seed=seed, provenance={"grader_version": f"1+math-verify-0.9+sympy-1.14.{seed}"}
        )
        edit(old, lambda record: record.update(format=1))
    assert [line["seeds"] for line in as_json("table", "runs")] == [3, 0]


def test_records_from_before_system_prompts_keep_their_protocol(as_json, write_run, edit):
    edit(write_run(), lambda record: record["config"].pop("system"))
    write_run(seed=1, system=None)
    line, _ = as_json("table", "runs")
    assert line["seeds"] == 2
    assert not {"system", "tasks"} & {*line["protocol"], *line["settings"]}
