"""The whole `clbench table` command, on many records."""

import json
import subprocess
import sys
import tempfile
from collections import defaultdict
from functools import partial
from itertools import cycle
from pathlib import Path
from statistics import fmean

from perf.timing import Comparison, timed
from perf.workload import Workload

RUNS = 1000
LIMIT_SECONDS = 10.0
_BOARD = Path(__file__).parent.parent / "leaderboards" / "math-levels-tiny-influence"


def table(load: Workload) -> Comparison:
    result = Comparison(work=f"A table of {RUNS:,} runs", peer="a limit of 10 s", target="1x")
    with tempfile.TemporaryDirectory() as folder:
        accuracies = _fill(Path(folder))
        command = [sys.executable, "-m", "clbench", "table", folder, "--format", "json"]
        for _ in range(load.repeats):
            seconds, done = timed(partial(subprocess.run, command, check=True, capture_output=True))
            result.ours.append(seconds)
            result.theirs.append(LIMIT_SECONDS)
        printed = sorted(line["ACC"] for line in json.loads(done.stdout) if line["seeds"])
    expected = sorted(map(fmean, accuracies))
    differences = [abs(ours - mean) for ours, mean in zip(printed, expected, strict=True)]
    result.check(f"ACC against the records' means, in {len(expected)} rows", differences, 1e-9)
    return result


def _fill(folder: Path) -> list[list[float]]:
    """Copy a board over and over, each time as new rows. Returns each row's ACCs."""
    files = sorted(_BOARD.glob("runs/*/result.json"))
    rows = defaultdict(list)
    for number, file in zip(range(RUNS), cycle(files)):
        record = json.loads(file.read_text(encoding="utf-8"))
        config = record["config"]
        config["clip"] += number // len(files)
        config["label"] = None
        row = json.dumps({name: value for name, value in config.items() if name != "seed"})
        rows[row].append(record["metrics"]["ACC"])
        (folder / str(number)).mkdir()
        (folder / str(number) / file.name).write_text(json.dumps(record), encoding="utf-8")
    return list(rows.values())
