"""The model and data that all comparisons share."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import torch
from torch import Tensor

from clbench import Curriculum, Example, Learner, Settings
from clbench.extension import registry
from clbench.extension.workspace import Workspace
from clbench.model import devices
from clbench.model.gradients import MicroBatcher
from clbench.model.kernels import cpu_malloc
from clbench.model.loading import ModelSource
from clbench.model.network import Network
from clbench.model.ranks import Ranks
from clbench.model.tokenization import Encoder, TokenRow
from clbench.runs.planning.select_examples import select_examples

T = TypeVar("T")

IGNORED = -100


@dataclass
class Workload:
    model: str
    bench: str
    data: str | None
    device: torch.device
    repeats: int
    baseline: str | None = None

    @cached_property
    def benchmark(self) -> Curriculum:
        return registry.load_curriculum(registry.build("benchmark", self.bench), self.data)

    @cached_property
    def encoder(self) -> Encoder:
        return Encoder(ModelSource(self.model).tokenizer(), self.benchmark.prompt)

    def curriculum(self, train: int | None, test: int | None) -> Curriculum:
        return select_examples(self.benchmark, Settings(limit_train=train, limit_test=test))

    def examples(self, count: int, repeat: int) -> list[Example]:
        """Training examples of all levels, different ones for each repeat."""
        levels = self.curriculum(count * (self.repeats + 1), 1).levels
        mixed = [
            e for group in zip(*(level.train for level in levels), strict=False) for e in group
        ]
        return mixed[repeat * count : (repeat + 1) * count]

    def plain_model(self) -> Any:
        """The model as transformers loads it, for the peers."""
        return ModelSource(self.model).model(self.device).to(self.device)

    def workspace(self) -> Workspace:
        network = Network(self.plain_model(), Ranks(self.device))
        return Workspace(batcher=MicroBatcher(network), encoder=self.encoder)

    def as_in_a_run(self, work: Callable[..., T], *arguments: Any) -> T:
        with cpu_malloc.recycling(self.device), devices.deterministic(self.device, strict=True):
            return work(*arguments)

    def learner(self) -> Learner:
        return Learner(self.workspace(), "perf")


def padded(rows: Sequence[TokenRow]) -> dict[str, Tensor]:
    """A batch for transformers, padded to its own longest row."""

    def pad(lists: Sequence[Sequence[int]], value: int) -> Tensor:
        return torch.nn.utils.rnn.pad_sequence([torch.tensor(ids) for ids in lists], True, value)

    return {
        "input_ids": pad([row.ids for row in rows], 0),
        "attention_mask": pad([[1] * len(row.ids) for row in rows], 0),
        "labels": pad([[IGNORED] * row.prompt_length + [*row.labels] for row in rows], IGNORED),
    }


def distance(found: Mapping[str, Tensor], expected: Mapping[str, Tensor]) -> float:
    """Relative, over the whole vector."""
    error = sum((found[name] - t).double().square().sum().item() for name, t in expected.items())
    return math.sqrt(error / sum(t.double().square().sum().item() for t in expected.values()))
