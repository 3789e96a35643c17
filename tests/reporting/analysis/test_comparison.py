import pytest


def test_folders_and_names_give_the_difference_of_the_tables_means(as_json, study):
    acc = {line["method"]: line["ACC"] for line in as_json("table", study)}
    (line,) = as_json("compare", study / "ewc", study / "vanilla")
    assert line["difference"] == pytest.approx(acc["ewc:gamma=1000"] - acc["vanilla"])
    assert 0 < line["low"] < line["difference"] < line["high"]
    assert (line["verdict"], line["p_holm"]) == ("better", line["p"])
    assert as_json("compare", "ewc", "vanilla", "--runs", study) == [line]
    (reverse,) = as_json("compare", study / "vanilla", study / "ewc")
    assert (reverse["verdict"], reverse["high"]) == ("worse", pytest.approx(-line["low"]))


def test_a_method_can_be_compared_with_other_runs_of_itself(as_json, study, write_run):
    for seed in range(4):
        write_run(seed=seed, forgetting=0, under="again")
    (line,) = as_json("compare", "again", study / "vanilla")
    assert (line["method"], line["baseline"], line["verdict"]) == ("vanilla", "vanilla", "better")
    assert len(as_json("compare", study, study / "vanilla")) == 3


def test_many_comparisons_are_corrected(as_json, study):
    lines = as_json("compare", study, "--metric", "ACC", "--metric", "Forget")
    assert len(lines) == 5  # Three methods and two metrics, but joint has no Forget.
    smallest = min(lines, key=lambda line: line["p"])
    assert smallest["p_holm"] == pytest.approx(5 * smallest["p"])
    forget = [line for line in lines if line["metric"] == "Forget"]
    assert all(line["difference"] < 0 and line["verdict"] == "better" for line in forget)


def test_a_folder_with_several_vanillas_is_set_against_the_best(cli, as_json, study, write_run):
    for seed in range(4):
        write_run(seed=seed, forgetting=0.5, lr=1e-3)
        write_run(seed=seed, forgetting=3, lr=1e-2)
        write_run(seed=seed, forgetting=0, order="reversed")  # Better still, but a control.
    lines = as_json("compare", study)
    assert {line["baseline"] for line in lines} == {"vanilla lr=0.001"}
    assert lines == as_json("compare", "vanilla lr=1e-3", "--runs", study)
    assert "of 3 vanilla rows" in cli("compare", study).err
    assert "must be one method" in cli("compare", "ewc", "vanilla", "--runs", study).err


def test_the_untrained_model_can_be_the_baseline(as_json, study):
    (line,) = as_json("compare", "replay", "untrained", "--runs", study)
    assert (line["baseline_seeds"], line["verdict"]) == (0, "better")


def test_it_says_how_many_seeds_would_do(cli, as_json, write_run):
    def add(seeds):
        for seed in seeds:
            write_run(seed=seed, forgetting=1.2, sizes={"a": 500, "b": 500})
            write_run("ewc", seed=seed, forgetting=0.6, sizes={"a": 500, "b": 500})

    add([0])
    assert as_json("compare", "runs")[0]["p"] is None
    assert "Too few seeds" in cli("compare", "runs").out
    add([1])
    (line,) = as_json("compare", "runs")
    assert line["verdict"] == "cannot tell"
    assert f"about {line['seeds_needed']} seeds" in cli("compare", "runs").out
    add(range(2, 8))
    assert as_json("compare", "runs")[0]["verdict"] == "better"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["ewc", "vanilla"], "add --runs"),
        (["runs/ewc", "runs"], "must be one method"),
        (["runs/ewc", "runs/ewc"], "same runs"),
        (["runs/ewc"], "unknown method 'vanilla'"),
        (["runs/joint", "runs/ewc", "--metric", "Forget"], "joint has no Forget"),
    ],
)
def test_bad_input(cli, study, arguments, cause):
    result = cli("compare", *arguments)
    assert result.code == 2
    assert cause in result.err
