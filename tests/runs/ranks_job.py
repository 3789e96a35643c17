"""For test_ranks.py: run every method, alone or under torchrun, and keep what the spy saw.

Usage: ranks_job.py MODEL FOLDER PLUGIN...
"""

import os
import signal
import sys
from dataclasses import dataclass
from pathlib import Path

import torch

import clbench
from clbench.core.errors import Interrupted
from clbench.model.vectors import whole

model, folder, *plugins = sys.argv[1:]
leads = os.environ.get("RANK", "0") == "0"
seen = {}


def keep(key, vector):
    seen[key] = {name: whole(tensor.detach()).clone() for name, tensor in vector.items()}


@dataclass
class Spy:
    curvature: bool = False
    observer = True

    @clbench.hookimpl
    def after_backward(self, experience, learner):
        keep(f"gradient {experience.current_experience}.{learner.step}", learner.gradients)
        if experience.current_experience == int(os.environ.get("STOP_AT", -1)) and not leads:
            signal.raise_signal(int(os.environ.get("STOP_WITH", signal.SIGTERM)))

    @clbench.hookimpl
    def after_experience(self, experience, learner):
        if self.curvature and experience.current_experience == 0:
            keep("fisher", learner.fisher(experience.dataset))
            keep("sampled fisher", learner.fisher(experience.dataset, labels="model"))
            scores = learner.influence(experience.dataset, depth=3, hvp_batch=3).scores
            keep("influence", {"scores": torch.tensor(scores)})
            g = learner.gradient(experience.dataset)
            keep("reductions", {"all": torch.tensor([learner.dot(g, g), learner.max(g)])})


class Ridge:
    @clbench.hookimpl
    def extra_loss(self, learner):
        return sum((p**2).sum() for p in learner.parameters.values())


def level(name):
    examples = [
        clbench.Example(problem=f"{name} {7**n}?", solution=(f"{n}{name}9" * 9)[:size], answer="1")
        for n, size in enumerate([3, 27, 8, 3, 14])
    ]
    return clbench.Level(name=name, train=examples, test=examples[:3])


def run(plugin, name, **more):
    """Five examples in batches of four leave one rank idle, and nine test items split unevenly."""
    settings = {"model": model, "lr": 1e-2, "epsilon": 1e-2, "batch_size": 4, "cache": False}
    settings |= {"micro_batch_tokens": 30, "max_new_tokens": 4, "out": Path(folder, name)}
    spy = Spy(curvature=plugin == "vanilla")
    plugin, _, lora_rank = plugin.partition("+lora")
    method, lora_rank = Ridge() if plugin == "ridge" else plugin, int(lora_rank or 0)
    curriculum = clbench.Curriculum(levels=[level(name) for name in "abc"])
    seen.clear()
    clbench.run([method, spy], curriculum, lora_rank=lora_rank, **settings | more)
    if leads:
        torch.save(seen, Path(folder, name, "seen.pt"))


for index, plugin in enumerate(plugins):
    run(plugin, str(index))
if "RANK" in os.environ:
    os.environ["STOP_AT"] = "1"
    try:
        run(plugins[0], "resumed")
    except Interrupted:
        del os.environ["STOP_AT"]
        run(plugins[0], "resumed")
    else:
        sys.exit("the signal did not stop the run")
