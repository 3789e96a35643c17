"""For test_resume.py: kill runs at seeded random moments, and start them again.

Usage: kill_runs.py MODEL KILLS PLUGIN...   Prints the number of kills that landed.

Each attempt is a fork of this process, which has imported everything and computed nothing, so an
attempt starts in milliseconds and shares no state with the one before.
"""

import multiprocessing
import os
import random
import signal
import sys

import peft  # noqa: F401
import torch
from transformers import LlamaForCausalLM  # noqa: F401

import clbench.api
from clbench.core.progress import Progress

model, kills, *plugins = sys.argv[1:]
torch.set_num_threads(1)


def run(plugin, out, events, fatal):
    """Counts file operations and steps of progress, and dies at the one numbered `fatal`."""

    def count(*_, **__):
        events.value += 1
        if events.value == fatal:
            os.kill(os.getpid(), signal.SIGKILL)

    def audit(name, arguments):
        if name in ("open", "os.rename", "os.remove") and out in str(arguments[0]):
            count()

    sys.addaudithook(audit)
    Progress.advance = count
    settings = {"model": model, "lr": 1e-2, "batch_size": 2, "limit_train": 6, "limit_test": 2}
    settings |= {"max_new_tokens": 4, "cache": False, "checkpoint_seconds": 0, "device": "cpu"}
    clbench.run(plugin, curriculum, out=out, lora_rank=2 if plugin == "olora" else 0, **settings)


def attempt(plugin, out, fatal=None):
    """Returns whether the attempt was killed, and the number of its events."""
    context = multiprocessing.get_context("fork")
    events = context.Value("i", 0, lock=False)
    process = context.Process(target=run, args=(plugin, out, events, fatal))
    process.start()
    process.join()
    assert process.exitcode in (0, -9), process.exitcode
    return process.exitcode == -9, events.value


curriculum = clbench.api.make_plan({"limit_train": 6, "limit_test": 2}).curriculum
moments, landed = random.Random(0), 0
for index, plugin in enumerate(plugins):
    share = attempt(plugin, f"whole-{index}")[1] // int(kills)
    for _ in range(int(kills)):
        landed += attempt(plugin, f"killed-{index}", moments.randrange(share // 3, share))[0]
    attempt(plugin, f"killed-{index}")
print(landed)
