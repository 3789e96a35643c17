"""A run of `clbench check` on two ranks. This module is also the program of each rank."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist

from clbench.core.process import MEETING
from clbench.plugin_checks import traced_runs as runs
from clbench.plugin_checks.traced_runs import Subject, Trace
from clbench.runs.rank_processes import rank_environment

RANKS = 2
# Longer than this, and a rank is waiting for a call that the other will never make.
PATIENCE = timedelta(seconds=120)


def run_on_two_ranks(subject: Subject, guide: Trace, settings: dict[str, Any]) -> Trace:
    with tempfile.TemporaryDirectory(prefix="clbench-check-") as scratch, ExitStack() as stack:
        folder = Path(scratch)
        torch.save((subject, guide, settings), folder / "request")
        workers = []
        for rank in range(RANKS):
            output = stack.enter_context((folder / f"output-{rank}").open("wb"))
            command = [sys.executable, "-P", "-m", __name__, scratch]
            worker = subprocess.Popen(
                command, env=rank_environment(rank, RANKS, folder), stdout=output, stderr=output
            )
            stack.enter_context(worker)
            stack.callback(worker.kill)
            workers.append(worker)
        # A rank that has failed leaves the other waiting, so the first failure ends both.
        while not any(codes := [worker.poll() for worker in workers]) and None in codes:
            time.sleep(0.05)
        return _result(folder, next((rank for rank, code in enumerate(codes) if code), 0))


def _result(folder: Path, rank: int) -> Trace:
    if not (folder / f"trace-{rank}").exists():
        output = (folder / f"output-{rank}").read_text(errors="replace")
        return Trace(error=f"rank {rank} crashed:\n{output[-2000:]}")
    trace: Trace = torch.load(folder / f"trace-{rank}", weights_only=False)
    return trace


def _work(folder: Path, rank: int) -> None:
    subject, guide, settings = torch.load(folder / "request", weights_only=False)
    dist.init_process_group("gloo", os.environ[MEETING], PATIENCE, world_size=RANKS, rank=rank)
    trace = runs.run(subject, guide=guide, stops=runs.STOPS, folder=folder / "run", **settings)
    torch.save(trace, folder / f"trace-{rank}")
    if not trace.error:
        dist.barrier()
    os._exit(bool(trace.error))  # An orderly exit would wait for the other rank.


if __name__ == "__main__":
    _work(Path(sys.argv[1]), int(os.environ["RANK"]))
