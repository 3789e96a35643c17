"""The narrow surface through which a plugin sees the model."""

import math
import random
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any, Literal

import torch
from torch import Tensor

from clbench.core.curriculum import Example
from clbench.core.errors import InputError
from clbench.core.hashing import derive_seed
from clbench.core.rollout import Rollout
from clbench.curvature.fisher import fisher
from clbench.curvature.hessian import hessian_vector_product
from clbench.curvature.influence import Influence, InfluenceScorer
from clbench.extension.workspace import Sampling, Workspace
from clbench.model import lora, vectors
from clbench.model.gradients import (
    Average,
    Term,
    current_gradients,
    gradient,
    label_log_probs,
)
from clbench.model.kernels.fused import Fused, grouped_names
from clbench.model.tokenization import TokenRow
from clbench.model.vectors import Tensors, Vector


class Learner:
    """One plugin's view of the model. It offers no test data.

    A *vector* maps parameter names to tensors of their shapes. Every method gives the same result,
    within rounding, under gradient accumulation, LoRA and sharding, and none changes the gradients
    of the current update.
    """

    def __init__(self, workspace: Workspace, name: str) -> None:
        self._workspace = workspace
        self._update = workspace.update
        self._network = workspace.batcher.network
        self._state = workspace.state
        self._name = name
        self._stream: tuple[object, random.Random] | None = None

    @property
    def parameters(self) -> Mapping[str, Tensor]:
        """The trainable parameters."""
        return MappingProxyType(self._network.trainable)

    @property
    def gradients(self) -> Vector:
        """The parameters' `.grad` tensors. Change them in place, in `after_backward`."""
        return current_gradients(self._network)

    @property
    def layers(self) -> list[list[str]]:
        """Names of `parameters`: the embeddings', if any, and then each layer's, lowest first."""
        modules = self._network.model.named_modules()
        tables = {name for name, module in modules if isinstance(module, torch.nn.Embedding)}
        layers: dict[int, list[str]] = {-1: []}
        for name in self.parameters:
            if number := re.search(r"\.(\d+)\.", name):
                layers.setdefault(int(number[1]), []).append(name)
            elif name.rpartition(".")[0] in tables:
                layers[-1].append(name)
        return [layers[number] for number in sorted(layers)]

    @property
    def step(self) -> int:
        """The number of the current update within its level, from 0."""
        return self._state.step

    @property
    def steps(self) -> int:
        """The number of updates in this level, known from its first update on."""
        return self._state.steps

    @property
    def lr(self) -> float:
        """The learning rate of the current update. Between levels it is the peak rate."""
        return self._state.lr

    @property
    def examples(self) -> Sequence[Example]:
        """What the current update trains on, over all micro-batches, once that is prepared."""
        return self._update.examples

    @property
    def random(self) -> random.Random:
        """This plugin's own stream, seeded from the run's seed and the place in the run."""
        if self._stream is None or self._stream[0] != self._place:
            self._stream = self._place, random.Random(derive_seed(*self._place))
        return self._stream[1]

    def sample(self, examples: Sequence[Example], count: int | None) -> list[Example]:
        """`count` examples drawn without replacement; all, in order, if there are no more."""
        if count is None or count >= len(examples):
            return list(examples)
        return self.random.sample(examples, count)

    def zeros(self) -> Vector:
        """A new buffer of zeros."""
        return vectors.zeros_like(self.parameters, self._workspace.buffer_device)

    def snapshot(self, vector: Mapping[str, Tensor] | None = None) -> Vector:
        """A new buffer that holds a copy of the parameters, or of `vector`."""
        original = self.parameters if vector is None else vector
        return vectors.copy(original, self._workspace.buffer_device)

    def each(
        self, *given: Mapping[str, Tensor], whole: bool = False
    ) -> Iterator[tuple[Tensor, ...]]:
        """Walk through vectors together, outside autograd. Changes made in place are kept.

        Buffers in host memory visit the device one tensor at a time. With `whole`, so do the
        slices of other ranks, and every rank must make the same changes.
        """
        for name in given[0]:
            kept = [vector[name].detach() for vector in given]
            visiting = [tensor.to(self._network.device) for tensor in kept]
            shown = list(map(vectors.whole, visiting)) if whole else visiting
            try:
                yield tuple(shown)
            finally:
                for home, visitor, tensor in zip(kept, visiting, shown, strict=True):
                    if tensor is not visitor:
                        visitor.copy_(vectors.sliced_like(tensor, visitor))
                    if home.device != visitor.device:
                        vectors.local(home).copy_(vectors.local(visitor))

    def elementwise(self, *given: Mapping[str, Tensor]) -> Iterator[tuple[Fused, ...]]:
        """Like `each`, for elementwise arithmetic only, which it does on many tensors at once.

        Buffers in host memory are copied back only if they were changed.
        """
        device = self._network.device
        for names in grouped_names(given[0], device):
            kept = [[vectors.local(vector[name]) for name in names] for vector in given]
            visiting = tuple(Fused([tensor.to(device) for tensor in part]) for part in kept)
            try:
                yield visiting
            finally:
                for homes, visitor in zip(kept, visiting, strict=True):
                    for home, tensor in zip(homes, visitor.tensors, strict=True):
                        if visitor.written and home is not tensor:
                            home.copy_(tensor)

    def dot(self, a: Mapping[str, Tensor], b: Mapping[str, Tensor]) -> float:
        return vectors.dot(a, b, self._network.ranks)

    def norm(self, tensors: Tensors) -> float:
        """The Euclidean norm of a vector, or of tensors that are made one at a time."""
        return vectors.norm(tensors, self._network.ranks)

    def max(self, tensors: Tensors) -> float:
        """The largest element anywhere."""
        return vectors.largest(tensors, self._network.ranks)

    def cutoff(self, vector: Mapping[str, Tensor], share: float) -> float:
        """The least absolute value among that `share` of all elements which has the largest."""
        return vectors.cutoff(vector, share, self._network.ranks)

    def gradient(
        self, examples: Sequence[Example], *, average: Average = "tokens", loss: Term | None = None
    ) -> Vector:
        """The gradient of the examples' loss, or of `loss(batch)`, a mean over a batch's tokens."""
        batcher = self._workspace.batcher
        return gradient(batcher, self._rows(examples), average, examples=examples, loss=loss)

    def example_gradients(self, examples: Sequence[Example]) -> Iterator[Vector]:
        """The gradient of each example's token-mean loss, one at a time."""
        return (self.gradient([example]) for example in examples)

    @torch.no_grad()
    def logits(self, examples: Sequence[Example], weights: Vector | None = None) -> Tensor:
        """Logits like a batch's, from one pass without gradients, at other `weights` if given."""
        with self._network.using(weights or {}):
            logits: Tensor = self._network(self._rows(examples))
        return logits

    def log_probs(self, examples: Sequence[Example], weights: Vector | None = None) -> list[Tensor]:
        """Of each example's supervised tokens, on the host, at other `weights` if given."""
        self._once_per_update("log_probs and losses belong")
        with self._network.using(weights or {}):
            return label_log_probs(self._workspace.batcher, self._workspace.rows(examples))

    def losses(self, examples: Sequence[Example], weights: Vector | None = None) -> list[float]:
        """Each example's mean token loss, from a forward pass alone; 0 if it is too long."""
        return [-p.mean().item() if len(p) else 0.0 for p in self.log_probs(examples, weights)]

    def lengths(self, examples: Sequence[Example]) -> list[int]:
        """Each example's number of supervised tokens."""
        return [row.label_count for row in self._workspace.encoder.rows(examples)]

    def caps(self, examples: Sequence[Example]) -> list[int]:
        """The most tokens that an answer to each example may have: its level's, or the run's."""
        tasks, usual = self._workspace.encoder.tasks, self._workspace.max_new_tokens
        return [tasks[example.task].max_new_tokens or usual for example in examples]

    def generate(
        self, examples: Sequence[Example], samples: int = 1, temperature: float = 1.0
    ) -> list[Rollout]:
        """The model's graded answers: `samples` to the first example, then to the next."""
        self._once_per_update("generate belongs")
        if not (isinstance(samples, int) and samples >= 1 and 0 <= temperature < math.inf):
            raise ValueError("generate needs a whole number of samples >= 1 and a temperature >= 0")
        seed = self.random.getrandbits(63)
        return self._sampler_for(examples).sample(
            list(examples), samples, temperature, seed, self._label
        )

    def write(
        self, examples: Sequence[Example], temperature: float = 1.0, tokens: int | None = None
    ) -> list[str | None]:
        """What the model writes for each example, ungraded; None where it has not stopped in time.

        It goes on from a `Passage`'s `problem` as plain text. `tokens` replaces `caps`.
        """
        self._once_per_update("write belongs")
        if not 0 <= temperature < math.inf:
            raise ValueError("write needs a temperature >= 0")
        seed = self.random.getrandbits(63)
        return self._sampler_for(examples).write(examples, tokens, temperature, seed, self._label)

    def fisher(
        self,
        examples: Sequence[Example],
        *,
        labels: Literal["data", "model"] = "data",
        batch_size: int = 1,
    ) -> Vector:
        """A buffer with the mean squared gradient of each example, or of each batch of them."""
        if labels == "model" and batch_size > 1:
            raise InputError("labels drawn from the model need a Fisher batch size of 1")
        workspace, rows, seed = self._workspace, self._rows(examples), self.random.getrandbits(63)
        state = workspace.journal.entry(self._place, seed)
        workspace.progress.start(f"{self._label}: Fisher", len(rows), state.get("done", 0))

        def report(count: int) -> None:
            workspace.progress.advance(count)
            workspace.journal.tick()

        label_seed = seed if labels == "model" else None
        result = fisher(
            workspace.batcher, rows, state, report, batch_size=batch_size, label_seed=label_seed
        )
        return {name: t.to(workspace.buffer_device or t.device) for name, t in result.items()}

    def hessian_vector_product(
        self, examples: Sequence[Example], vector: Vector, *, average: Average = "tokens"
    ) -> Vector:
        """H v for the loss that `gradient` differentiates, in the parameters that v names."""
        on_device = {name: t.detach().to(self._network.device) for name, t in vector.items()}
        batcher = self._workspace.batcher
        with self._network.at("fp32"):
            return hessian_vector_product(batcher, self._rows(examples), on_device, average)

    def influence(
        self,
        examples: Sequence[Example],
        *,
        depth: int = 50,
        damping: float = 0.01,
        scale: float | None = None,
        hvp_batch: int = 1,
        samples: int = 256,
        parameters: str = "",
    ) -> Influence:
        """Score each example z by grad L(z) . H^-1 v, with H^-1 from LiSSA.

        v is the mean gradient of `samples` of the examples. Only parameters whose names match the
        regular expression `parameters` take part.
        """
        names = [name for name in self.parameters if re.search(parameters, name)]
        if not names:
            raise InputError(
                f"parameters={parameters!r} matches no trainable parameter; "
                f"their names are like {list(self.parameters)[-1]!r}"
            )
        workspace, seed = self._workspace, self.random.getrandbits(63)
        state = workspace.journal.entry(self._place, seed)
        scorer = InfluenceScorer(
            batcher=workspace.batcher,
            rows=self._rows(examples),
            names=names,
            seed=seed,
            state=state,
            journal=workspace.journal,
            progress=workspace.progress,
            label=self._label,
            buffer_device=workspace.buffer_device,
        )
        # A score is a small sum of large terms, and a difference of gradients needs their digits.
        with self._network.at("fp32"):
            scorer.direction(samples, depth, damping, scale, hvp_batch)
            scores = scorer.scores()
        return Influence(
            examples=examples,
            scores=scores,
            scale=state["lissa"].get("scale"),
            damping=state["lissa"].get("damping"),
            retries=state["lissa"].get("retries", 0),
        )

    def scale_step(self, vector: Vector, factor: Callable[[Tensor], Tensor]) -> None:
        """Multiply the coming optimizer step by `factor(vector)`, an elementwise function."""
        if self._state.hook != "after_backward":
            raise ValueError("scale_step belongs in after_backward")
        if maker := self._update.optimizer_maker:
            raise InputError(
                f"it scales AdamW's step, and {maker} has replaced AdamW; drop one of the two"
            )
        self._update.step_scales.append((vector, factor))

    def restart_adapters(self) -> None:
        """Fold the LoRA adapters into the frozen weights and start new ones."""
        lora.restart_adapters(self._network, self.random.getrandbits(63))

    def log(self, **values: Any) -> None:
        """Record evidence. Numbers logged during updates are averaged over the level."""
        self._update.logged.setdefault(self._name, {}).update(values)

    def warn(self, message: str) -> None:
        """Tell the user, and keep the message in the record."""
        self._state.warn(f"{self._name}: {message}")

    @property
    def _place(self) -> tuple[object, ...]:
        state = self._state
        name = self._name.rpartition(":")[2]  # Moving a plugin's file leaves its stream alone.
        return self._workspace.seed, name, state.level, state.hook, state.step

    @property
    def _label(self) -> str:
        return f"{self._state.label}, {self._name}"

    def _rows(self, examples: Sequence[Example]) -> list[TokenRow]:
        if not examples:
            raise ValueError("the learner was given no examples")
        bare = (e.answer_only and not isinstance(e, Rollout) for e in examples)
        if self._workspace.on_policy and all(bare):
            self.warn(
                "the data has no worked solutions, so it measures the loss of the bare answers, "
                "which is not what the run trains on"
            )
        return self._workspace.rows(examples)

    def _sampler_for(self, examples: Sequence[Example]) -> Sampling:
        assert self._workspace.sampler is not None  # Every run has one.
        self._workspace.rows(examples)  # It notes a look ahead.
        return self._workspace.sampler

    def _once_per_update(self, subject: str) -> None:
        """Ranks hold different micro-batches, and could not work on one call together."""
        if self._state.hook in ("task_loss", "extra_loss"):
            raise ValueError(
                f"{subject} in prepare_examples or another hook that is not called for each "
                "micro-batch; here, use learner.logits"
            )
