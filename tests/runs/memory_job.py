"""For test_memory.py: runs, each with its estimate and its true peak of live tensor bytes.

Usage: memory_job.py CASES.json OUT.json, alone or as a rank.
"""

import gc
import itertools
import json
import os
import sys
import weakref
from pathlib import Path
from unittest.mock import patch

import torch
from torch.utils._python_dispatch import TorchDispatchMode

import clbench
from clbench.model import devices


class LiveBytes(TorchDispatchMode):
    """Follows each storage from the operation that makes it until it is freed or emptied."""

    def __init__(self):
        super().__init__()
        self.sizes, self.total, self.peak = {}, 0, 0

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        result = function(*arguments, **keywords or {})
        self.visit((arguments, result))
        self.peak = max(self.peak, self.total)
        return result

    def visit(self, values):
        for value in values:
            kind = type(value)
            if kind in (torch.Tensor, torch.nn.Parameter):
                if value.is_cpu and torch._C._has_storage(value):
                    self.note(value.untyped_storage())
            elif isinstance(value, torch.Tensor) and hasattr(value, "_local_tensor"):
                self.visit([value._local_tensor])
            elif isinstance(value, (list, tuple)):
                self.visit(value)

    def note(self, storage):
        if id(storage) not in self.sizes:
            weakref.finalize(storage, self.forget, id(storage))
        self.total += storage.nbytes() - self.sizes.get(id(storage), 0)
        self.sizes[id(storage)] = storage.nbytes()

    def forget(self, key):
        self.total -= self.sizes.pop(key)


def measure(case, folder):
    def level(name):
        problems = (f"{name} {index}" for index in range(10, 14))
        solution = "1 2 3 4 " * case["words"] or "1"
        examples = [clbench.Example(problem=p, solution=solution, answer="1") for p in problems]
        return clbench.Level(name=name, train=examples, test=examples[:1])

    levels = [level(name) for name in case["levels"]]
    bench = clbench.Curriculum(levels=levels, max_new_tokens=2)
    settings = {
        "batch_size": 2,
        "cache": False,
        "save": "none",
        "memory_check": False,
        "device": "cpu",
    }
    settings |= case["settings"]
    memory = case.get("memory") or devices.total_memory(torch.device("cpu"))
    live, resize = LiveBytes(), torch.UntypedStorage.resize_

    def noted_resize(storage, size):  # FSDP frees by resizing, which is no operation.
        resize(storage, size)
        live.note(storage)
        return storage

    with patch.object(devices, "total_memory", lambda device: memory):
        estimate = clbench.dry_run(bench=bench, **settings)["tensor_bytes"]
        gc.collect()
        with live, patch.object(torch.UntypedStorage, "resize_", noted_resize):
            clbench.run(bench=bench, out=folder / f"run-{next(numbers)}", **settings)
    return estimate, live.peak


numbers = itertools.count()
if __name__ == "__main__":
    cases = json.loads(Path(sys.argv[1]).read_text())
    results = {name: measure(case, Path(sys.argv[2]).parent) for name, case in cases.items()}
    if os.environ.get("RANK", "0") == "0":
        Path(sys.argv[2]).write_text(json.dumps(results))
