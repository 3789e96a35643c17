"""Whole commands: beside an earlier clbench, and beside themselves at another size."""

import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import torch

from clbench import InputError
from perf.timing import Comparison
from perf.workload import Workload

Record = dict[str, Any]


def default_run(load: Workload) -> Comparison:
    result = Comparison(work="clbench run --plugin ivewc", peer="the baseline", target="2x")
    pairs = [_beside_baseline(load, result, "--plugin", "ivewc") for _ in range(load.repeats)]
    matrices = (torch.tensor([record["accuracy"] for record in pair]) for pair in pairs)
    gaps = [(ours - theirs).abs().mean().item() for ours, theirs in matrices]
    result.check("mean gap between the accuracy matrices", gaps, 0.03)
    return result


def ivewc(load: Workload) -> Comparison:
    """The plugin's recorded seconds, which are nearly all between levels."""
    result = Comparison(work="IV-EWC at k=2, depth=2 on 4 rows", peer="the baseline", target="3x")
    flags = ["--plugin", "ivewc:k=2,depth=2", "--model", load.model, "--bench", load.bench]
    flags += ["--limit-train", "4", "--limit-test", "1", "--max-new-tokens", "4", "--save", "none"]
    pair = _beside_baseline(load, result, *flags, *(["--data", load.data] if load.data else []))
    result.ours, result.theirs = ([record["cost"]["seconds"]["plugins"]] for record in pair)
    levels = zip(*(record["evidence"][0]["levels"][:-1] for record in pair), strict=True)
    gaps = [abs(ours["top_score"] / theirs["top_score"] - 1) for ours, theirs in levels]
    result.check("relative gap between the top scores", gaps, 0.02)
    return result


def scaling(load: Workload) -> Comparison:
    """Compares the recorded cost, since start-up time would flatter the larger run."""
    work, peer = "A run on 10 times the examples", "10 runs on a tenth"
    result = Comparison(work=work, peer=peer, target="0.909x")
    small, large = (
        _run(load, "--plugin", "ivewc", "--limit-train", train, "--limit-test", test)
        for train, test in (("200", "50"), ("2000", "500"))
    )
    result.ours = [sum(large["cost"]["seconds"].values())]
    result.theirs = [10 * sum(small["cost"]["seconds"].values())]
    return result


def many_levels(load: Workload) -> Comparison:
    """Seconds for as many items as the longer run scores."""
    result = Comparison(work="Evaluating 20 levels", peer="5 levels, for each item", target="1x")
    for _ in range(load.repeats):
        records = [_run(load, "--bench", bench) for bench in ("stream", "stream:levels=A,B,C,D,E")]
        items = [sum(r["test_sizes"]) * (len(r["test_sizes"]) + 1) for r in records]
        many, few = (record["cost"]["seconds"]["evaluate"] for record in records)
        result.ours.append(many)
        result.theirs.append(few * items[0] / items[1])
    return result


def _beside_baseline(load: Workload, result: Comparison, *flags: str) -> tuple[Record, Record]:
    if not load.baseline:
        raise InputError("this case needs --baseline, the Python of an earlier clbench")
    command = partial(_run, load, *flags)
    pair = result.measure(command, partial(command, python=load.baseline))
    ours, theirs = (record["cost"]["peak_memory_bytes"] / 1e9 for record in pair)
    result.notes.append(f"peak memory {ours:.2f} GB, against {theirs:.2f} GB")
    return pair


def _run(load: Workload, *flags: str, python: str = sys.executable) -> Record:
    with tempfile.TemporaryDirectory() as folder:
        # Without -P, the baseline would import the clbench in the working folder.
        command = [python, "-P", "-m", "clbench", "run", "--no-cache", "--out", folder]
        subprocess.run(
            [*command, "--device", str(load.device), *flags], check=True, capture_output=True
        )
        record: Record = json.loads(Path(folder, "result.json").read_text())
    return record
