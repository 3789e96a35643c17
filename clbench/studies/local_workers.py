"""Local worker processes. Each takes run after run, since importing torch takes seconds.

A worker reads jobs from its standard input and writes outcomes to its standard output, a JSON
line each. The end of its input stops it at a checkpoint, so it never outlives a killed sweep.
"""

import json
import logging
import os
import queue
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import IO

from clbench.core.process import claim_process
from clbench.core.stop_request import StopRequest
from clbench.studies.job import Job, Outcome, by_devices, carry_out

THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "RAYON_NUM_THREADS")
POLL_SECONDS = 0.2

log = logging.getLogger("clbench")


class Workers:
    """`gpus` are handed out in turn, to each worker as many as its runs have devices."""

    def __init__(self, count: int, gpus: Sequence[str], stop: StopRequest) -> None:
        self.count, self.gpus, self.stop = count, gpus, stop
        self._workers: dict[int, _Worker] = {}
        self._devices = 1
        self._replies: queue.SimpleQueue[tuple[_Worker, str]] = queue.SimpleQueue()

    def run(self, jobs: Sequence[Job]) -> Iterator[tuple[Job, Outcome]]:
        """Yields outcomes as they come. After a signal, no further job starts."""
        for alike in by_devices(jobs):
            yield from self._run_alike(alike)

    def _run_alike(self, jobs: Sequence[Job]) -> Iterator[tuple[Job, Outcome]]:
        waiting, devices = deque(jobs), jobs[0].devices
        if devices != self._devices:  # A worker sees its own GPUs for life.
            self.close()
            self._workers, self._devices = {}, devices
        # Runs of several devices are large, and two of them never share a GPU.
        count = (
            min(self.count, max(len(self.gpus) // devices, 1))
            if self.gpus and devices > 1
            else self.count
        )
        while True:
            for slot in range(count):
                worker = self._workers.get(slot)
                if self.stop.signal_number and worker:
                    worker.dismiss()
                elif waiting and not self.stop.signal_number and not (worker and worker.job):
                    self._ready(slot, waiting[0].threads).give(waiting.popleft())
            if not any(worker.job for worker in self._workers.values()):
                return
            with suppress(queue.Empty):
                worker, reply = self._replies.get(timeout=POLL_SECONDS)
                if job := worker.job:
                    yield job, worker.conclude(reply, stopping=bool(self.stop.signal_number))

    def close(self) -> None:
        for worker in self._workers.values():
            worker.dismiss()
            if worker.job:
                worker.process.kill()
        for worker in self._workers.values():
            worker.process.wait()

    def _ready(self, slot: int, threads: int) -> "_Worker":
        if slot not in self._workers or self._workers[slot].process.poll() is not None:
            environment = dict.fromkeys(THREAD_VARIABLES, str(threads))
            if self.gpus:
                first = slot * self._devices % len(self.gpus)
                environment["CUDA_VISIBLE_DEVICES"] = ",".join(
                    self.gpus[first : first + self._devices]
                )
            self._workers[slot] = _Worker(environment, self._replies)
        return self._workers[slot]


class _Worker:
    def __init__(
        self, environment: Mapping[str, str], replies: "queue.SimpleQueue[tuple[_Worker, str]]"
    ) -> None:
        self.job: Job | None = None
        self.process = subprocess.Popen(
            [sys.executable, "-u", "-P", "-m", "clbench.studies.local_workers"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, **environment, "PYTHONPATH": os.pathsep.join(sys.path)},
            start_new_session=True,  # Ctrl-C reaches the sweep alone, which passes it on once.
            text=True,
        )
        arguments = (self.process.stdout, replies)
        threading.Thread(target=self._listen, args=arguments, daemon=True).start()

    def give(self, job: Job) -> None:
        self.job = job
        with suppress(OSError):  # If it has died, `_listen` says so.
            print(json.dumps(asdict(job), default=str), file=self.process.stdin, flush=True)

    def dismiss(self) -> None:
        with suppress(OSError):
            if self.process.stdin:
                self.process.stdin.close()

    def conclude(self, reply: str, *, stopping: bool) -> Outcome:
        outcome = Outcome(**json.loads(reply)) if reply else None
        if outcome is None or outcome.tainted:
            self.dismiss()
            self.process.kill()
            self.process.wait()
        self.job = None
        if outcome or stopping:
            return outcome or Outcome("stopped")
        code = self.process.returncode
        cause = f"was killed by signal {-code}" if code < 0 else f"ended with status {code}"
        hint = ", perhaps for lack of memory" if code == -9 else ""
        return Outcome("failed", f"its process {cause}{hint}")

    def _listen(self, stream: IO[str], replies: "queue.SimpleQueue[tuple[_Worker, str]]") -> None:
        with stream:
            for line in stream:
                replies.put((self, line))
        self.process.wait()
        replies.put((self, ""))


def gpus_to_share(devices: set[str], workers: int) -> list[str]:
    """The GPUs for runs on these `--device`s. Runs that name their GPU are left to see them all."""
    import torch

    if any(":" in device for device in devices) or not devices & {"auto", "cuda"}:
        return []
    count, visible = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    if 0 < count < workers:
        log.warning("%d workers share %d GPUs, and may run out of memory", workers, count)
    return visible.split(",")[:count] if visible else [str(index) for index in range(count)]


def serve() -> None:
    claim_process()
    requests, replies = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    lines: queue.SimpleQueue[str] = queue.SimpleQueue()
    busy = threading.Event()

    def listen() -> None:
        for line in requests:
            busy.set()
            lines.put(line)
        lines.put("")
        if busy.is_set():
            signal.raise_signal(signal.SIGTERM)

    threading.Thread(target=listen, daemon=True).start()
    for line in iter(lines.get, ""):
        fields = json.loads(line)
        outcome = carry_out(Job(**fields | {n: Path(fields[n]) for n in ("folder", "home")}))
        busy.clear()
        with suppress(BrokenPipeError):
            print(json.dumps(asdict(outcome)), file=replies, flush=True)


if __name__ == "__main__":
    serve()
