"""Reading study files, and naming their runs."""

import shutil
from pathlib import Path

import pytest

from clbench.core.errors import InputError
from clbench.model.loading import TINY_FOLDER
from clbench.studies.expand import ExpandedStudy, in_cache_order
from clbench.studies.job import Job
from clbench.studies.study_file import read_study


def folders(file, out="out"):
    return [job.folder for job in ExpandedStudy(file, Path(out), dry=True, local=True).jobs]


def test_format_1_multiplies_out(home):
    read = read_study(home / "study.toml")
    rows = [
        (v.bench["name"], v.method, v.settings["lr"], v.settings.get("joint", False))
        for v in read.variants
    ]
    methods = [("vanilla", False), ("vanilla", True), ("ewc:gamma=10", False)]
    methods.append(("ewc:gamma=1000", False))
    assert rows == [
        *(("custom", method, lr, joint) for method, joint in methods for lr in (1e-4, 1e-3)),
        ("custom", "ewc:gamma=10+replay:size=4", 3e-4, False),
        ("math-levels", "replay", 5e-4, False),
    ]
    first, last = read.variants[0], read.variants[-1]
    assert first.bench["order"] == ["hard", "easy"]
    assert (first.settings["order"], first.settings["data"]) == ("reversed", "sums.csv")
    assert not {"order", "data"} & last.settings.keys()
    assert (last.seeds, last.settings["limit_train"]) == ([0, 1], 16)
    assert (read.out, read.threads, read.slurm.minutes) == (home / "results", 2, 26 * 60)


@pytest.mark.parametrize(
    "text",
    [
        'plugin = "ewc"\nseed = 3\nmodel = "tiny"\nbench = "gsm8k"\nlr = 0.1',
        'plugins = ["ewc"]\nseeds = [3]\nmodels = ["tiny"]\nbenchmarks = ["gsm8k"]\nlrs = [0.1]',
        'seed = [3]\nbenches = "gsm8k"\n[[plugins]]\nname = "ewc"\nlr = "0.1"',
    ],
)
def test_spellings_mean_the_same(tmp_path, text):
    (tmp_path / "s.toml").write_text(text)
    (variant,) = read_study(tmp_path / "s.toml").variants
    assert (variant.method, variant.seeds, variant.bench) == ("ewc", [3], {"name": "gsm8k"})
    assert variant.settings == {"model": "tiny", "lr": 0.1}


def test_a_list_option_is_a_grid_only_when_nested(study):
    one = read_study(study(lora_rank=2, lora_targets=["q_proj", "v_proj"])).variants
    two = read_study(study(lora_rank=2, lora_targets=[["q_proj"], ["v_proj"]])).variants
    assert [v.settings["lora_targets"] for v in one] == [("q_proj", "v_proj")]
    assert [v.settings["lora_targets"] for v in two] == [("q_proj",), ("v_proj",)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("format = 3", "newer than 2"),
        ("seeds = [", "not valid TOML"),
        ("epoch_count = 2", "Did you mean 'epochs'"),
        ("lr = [0.1, -1]", "lr must be a number >= 0, not -1"),
        ("seeds = []", "empty list"),
        ("seeds = 4", "a count or a seed"),
        ("seed = 1\nseeds = [2]", "given twice"),
        ('plugin = ["ewc", "replay"]', "two things"),
        ('plugins = ["vanilla", "ewcc"]', "Did you mean 'ewc'"),
        ("plugins = [3]", "a name or a table"),
        ('plugins = [{name = "ewc", gama = [1]}]', "Did you mean 'gamma'"),
        ('plugins = [{name = "ewc", gamma = [1, "x"]}]', "ewc:gamma must be a number"),
        ('plugins = [["ewc", "ewc"]]', "given twice"),
        ('plugins = [[{name = "ewc", lr = 1}, {name = "agem", lr = 2}]]', "keep one"),
        ('plugins = ["ewc:labels=model,fisher_batch=2"]', "needs fisher_batch=1"),
        ('plugins = ["./absent.py:Mine"]', "cannot read the plugin file"),
        ('models = ["tiny", "./absent"]', "no such folder"),
        ('observers = ["ewc"]', "not an observer"),
        ('save = ["final", "none"]', "takes one value"),
        ("max_length = [100, 2]", "raise --max-length"),
        ('lora_rank = 2\nlora_targets = ["absent"]', "absent"),
        ('device = "gpu"', "--device must be"),
        ("threads = 0", "threads must be"),
        ("[slurm]\npartion = 'a'", "Did you mean 'partition'"),
        ('[slurm]\npartition = "a\\nb"', "'partition' holds a line break"),
        ('[slurm]\nsbatch = {comment = "a\\nb"}', "'comment' holds a line break"),
        ('prompt = "{problem} \\boxed{}"', "has lost a backslash"),
        (
            "\n".join(
                f"{n} = {[i / 99 for i in range(99)]}" for n in ("lr", "clip", "warmup", "beta1")
            ),
            "96,059,601 runs",
        ),
        ("[slurm]\ntime = 2", "no time to work"),
    ],
)
def test_a_mistake_stops_everything(cli, study, started, text, message):
    result = cli("sweep", study(text), "--out", "out")
    assert (result.code, started, Path("out").exists()) == (2, [], False)
    assert message in result.err


def test_mistakes_are_listed_together(study):
    with pytest.raises(InputError, match=r"(?s)3 mistakes.*lr must.*'ewcc'.*'sise'"):
        read_study(study(lr="fast", plugins=["ewcc", "replay:sise=2"]))
    with pytest.raises(InputError, match=r"(?s)2 mistakes.*\./absent.*gone\.csv"):
        folders(study(data=["sums.csv", "gone.csv"], models=["tiny", "./absent"]))


def test_only_a_dry_run_accepts_a_model_without_weights(cli, study, home):
    shutil.copytree(TINY_FOLDER, home / "bare", ignore=shutil.ignore_patterns("*.safetensors"))
    file = study(model="./bare", seeds=[0, 1])
    listed = cli("sweep", file, "--dry-run")
    assert [line.split()[0] for line in listed.out.splitlines()] == ["new", "new"]
    assert not Path("runs").exists()
    assert "has no weights" in cli("sweep", file).err


def test_names_are_readable_and_distinct(study):
    plugins = [{"name": "ewc", "gamma": [1e6, 1000000.5]}, ["./probe.py:Probe", "replay:size=2"]]
    names = [path.name for path in folders(study(plugins=plugins, joint=[False, True]))]
    assert len(set(names)) == 6
    assert names[1].startswith("custom_tiny_ewc,gamma=1e06_joint_seed0_")
    assert names[4].startswith("custom_tiny_Probe+replay,size=2_seed0_")


def test_two_spellings_of_a_run_are_one_run(study):
    plugins = ["replay", "replay:size=100", {"name": "replay", "size": 100, "order": "forward"}]
    assert len(folders(study(plugins=plugins, seeds=[1, 1]))) == 1


def test_a_folder_is_found_again_in_a_larger_study_elsewhere(study, home):
    (first,) = folders(study(lr=1e-3))
    first.mkdir(parents=True)
    study(lr=[1e-4, 1e-3], order=["forward", "reversed"], seeds=[2, 0], plugins=["ewc", "vanilla"])
    later = folders(home.rename("moved") / "small.toml")
    assert (len(later), later.count(first)) == (16, 1)


def test_runs_that_start_together_share_no_cache_entry():
    jobs = [Job({}, Path(f"{f}{n}"), Path(), 1, f) for n in range(2) for f in "abc"]
    assert [str(j.folder) for j in in_cache_order(jobs, 1)] == ["a0", "a1", "b0", "b1", "c0", "c1"]
    assert [str(j.folder) for j in in_cache_order(jobs, 2)] == ["a0", "b0", "a1", "b1", "c0", "c1"]


def test_the_example_is_sound(cli, repository):
    result = cli("sweep", repository / "examples" / "study.toml", "--dry-run")
    assert result.code == 0
    assert result.err.splitlines()[-1] == "16 trials, 2 more at the best rates, then 6 runs"


@pytest.mark.parametrize(
    ("value", "meant"),
    [("2", {"devices": 2}), ('"cpu"', {"device": "cpu"}), ('["cpu"]', {"device": "cpu"})],
)
def test_devices_is_a_count_or_the_plural_of_device(study, value, meant):
    (variant,) = read_study(study(f"devices = {value}")).variants
    assert {n: v for n, v in variant.settings.items() if n.startswith("device")} == meant
