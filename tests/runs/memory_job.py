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

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import clbench
from clbench.model import devices


class LiveBytes(TorchDispatchMode):
    """Follows each storage from the operation that makes it until it is freed or emptied."""

    def __init__(self):
        super().__init__()
        self.sizes, self.total, self.peak = {}, 0, 0

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        result = function(*arguments, **keywords or {})
        for tensor in tree_leaves((arguments, result)):
            tensor = getattr(tensor, "_local_tensor", tensor)
            if (
                type(tensor) in (torch.Tensor, torch.nn.Parameter)
                and tensor.is_cpu
                and torch._C._has_storage(tensor)
            ):
                self.note(tensor.untyped_storage())
        self.peak = max(self.peak, self.total)
        return result

    def note(self, storage):
        if id(storage) not in self.sizes:
            weakref.finalize(storage, self.forget, id(storage))
        self.total += storage.nbytes() - self.sizes.get(id(storage), 0)
        self.sizes[id(storage)] = storage.nbytes()

    def forget(self, key):
        self.total -= self.sizes.pop(key)


def measure(case):
    def level(name):
        problems = (f"{name} {index}" for index in range(10, 14))
        solution = "1 2 3 4 " * case.get("words", 2)
        examples = [clbench.Example(problem=p, solution=solution, answer="1") for p in problems]
        return clbench.Level(name=name, train=examples, test=examples[:1])

    bench = clbench.Curriculum(levels=[level(name) for name in "abc"], max_new_tokens=2)
    settings = {
        "batch_size": 2,
        "cache": False,
        "save": "none",
        "memory_check": False,
        "device": "cpu",
    }
    settings |= case["settings"]
    if "memory" in case:
        devices.total_memory = lambda device: case["memory"]
    estimate = clbench.dry_run(bench=bench, **settings)["tensor_bytes"]
    gc.collect()
    with LiveBytes() as live:
        resize = torch.UntypedStorage.resize_  # FSDP frees by resizing, which is no operation.
        torch.UntypedStorage.resize_ = lambda storage, size: (
            resize(storage, size),
            live.note(storage),
        )[0]
        clbench.run(bench=bench, out=Path(sys.argv[2]).parent / f"run-{next(numbers)}", **settings)
        torch.UntypedStorage.resize_ = resize
    devices.total_memory = total_memory
    return estimate, live.peak


numbers, total_memory = itertools.count(), devices.total_memory
results = {name: measure(case) for name, case in json.loads(Path(sys.argv[1]).read_text()).items()}
if os.environ.get("RANK", "0") == "0":
    Path(sys.argv[2]).write_text(json.dumps(results))
