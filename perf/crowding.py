"""A run with the default threads, on a machine that has other work."""

import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack

from perf.timing import Comparison
from perf.workload import Workload

BUSY_PER_CORE = 3


def crowded(load: Workload) -> Comparison:
    work = f"A small run on tiny, beside {BUSY_PER_CORE} busy processes a core"
    result = Comparison(work=work, peer="OMP_NUM_THREADS=1", target="0.833x")
    with ExitStack() as stack:
        for _ in range(BUSY_PER_CORE * (os.cpu_count() or 1)):
            busy = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            stack.callback(busy.kill)
        for _ in range(load.repeats):
            result.measure(lambda: _run({}), lambda: _run({"OMP_NUM_THREADS": "1"}))
    return result


def _run(variables: dict[str, str]) -> None:
    others = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    flags = [
        "--plugin",
        "ivewc:depth=5",
        "--limit-train",
        "160",
        "--limit-test",
        "40",
        "--no-cache",
    ]
    with tempfile.TemporaryDirectory() as folder:
        command = [
            sys.executable,
            "-m",
            "clbench",
            "run",
            *flags,
            "--device",
            "cpu",
            "--out",
            folder,
        ]
        subprocess.run(command, env=others | variables, check=True, capture_output=True)
