"""The model as training sees it: rows in, logits at their labels out."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.checkpoint import checkpoint

from clbench.core.errors import InputError
from clbench.core.hashing import digest
from clbench.core.settings import Precision
from clbench.model import devices, fsdp, vectors
from clbench.model.kernels import chunked_loss, cpu_matmul, packed_attention
from clbench.model.memory_budget import MemoryBudget
from clbench.model.native.llama import NativeModel
from clbench.model.ranks import Ranks
from clbench.model.tokenization import TokenRow

_TRIAL_ROWS = (TokenRow([1, 2, 3, 4, 5, 6], 3), TokenRow([1, 2, 7, 8], 3))


class Network(nn.Module):
    """Wraps a causal language model, places it on the device and shards it over the ranks.

    Dropout stays off, so that a gradient does not depend on how its batch was split.
    """

    def __init__(
        self,
        model: Any,
        ranks: Ranks,
        *,
        gradient_checkpointing: bool = False,
        precision: Precision = "fp32",
        packing: bool = True,
        native: bool = True,
        longest: int = 0,
    ) -> None:
        """`longest` is the most tokens that a sequence will have."""
        super().__init__()
        self.model = model.eval()
        self.ranks = ranks
        self.device = ranks.device
        self.precision = precision
        self.tokens = 0
        """Tokens of the rows passed forward on this rank so far."""
        self.frozen_changed = False
        """Whether weights outside `trainable` differ from those that were loaded."""
        self.shares_prompts = False
        """Whether rows with one prompt read it once. That rounds otherwise, so it is asked for."""
        self._smooth = self._strict = False
        self.why_padded = packed_attention.obstacle(model, longest) if packing else "--no-packing"
        if not self.why_padded and not self._packing_agrees():
            self.why_padded = "its packed logits differ from its own"
        self.packed = not self.why_padded
        blocks = transformer_blocks(model)
        if gradient_checkpointing:
            for block in blocks:
                block.forward = partial(self._recomputed, block.forward)
        if self.sharded:
            fsdp.shard(self, blocks, ranks)
        else:
            cpu_matmul.accelerate(self.to(self.device))
        self._may_be_native = native and self.packed and not self.sharded
        self._may_be_native &= self._native_agrees()
        self.weights: dict[str, Tensor] = dict(model.named_parameters())
        self.trainable = {name: p for name, p in self.weights.items() if p.requires_grad}
        if not self.trainable:
            raise InputError("the model has no trainable parameters")
        self.dtype = next(iter(self.trainable.values())).dtype
        sizes = (
            sum(p.numel() * p.element_size() for p in part.values())
            for part in (self.weights, self.trainable)
        )
        # The budget decides how work is split, so ranks with unequal devices must agree on it.
        memory = min(ranks.gather(devices.total_memory(self.device)))
        self.memory_budget = MemoryBudget(self.device.type, memory, ranks.count, *sizes)

    @property
    def sharded(self) -> bool:
        return self.ranks.count > 1

    @property
    def autocasts(self) -> bool:
        return self.precision == "bf16"

    @property
    def path(self) -> str:
        """Each rounds in its own way."""
        return "native" if self._may_be_native else "packed" if self.packed else "generate"

    def native(self) -> NativeModel | None:
        """What can stand in for the model's own layers at present."""
        is_allowed = self._may_be_native and not self.autocasts and not self._smooth
        return NativeModel.of(self.model) if is_allowed else None

    def forward(self, rows: Sequence[TokenRow], weights: Tensor | None = None) -> Tensor:
        """Logits [labels, vocabulary], row after row; or, given a weight per label, the loss."""
        is_strict = self._strict and not self._smooth
        if is_strict:
            devices.only_warn()  # A backward pass that ran out of memory has left it strict.
        # Cached casts would outlive a change of the weights, as by `using` inside a hook.
        with (
            torch.autocast(self.device.type, torch.bfloat16, self.autocasts, cache_enabled=False),
            devices.deterministic(self.device, strict=True) if is_strict else nullcontext(),
        ):
            output = self._forward(rows, weights).to(self.dtype)
        if is_strict and output.requires_grad:
            output.register_hook(devices.strict_from_here)
        return output

    def _forward(self, rows: Sequence[TokenRow], weights: Tensor | None) -> Tensor:
        self.count(rows)
        if not self.packed:
            logits = self._padded_logits(rows, self.device)
        elif native := self.native():
            logits = native.logits(rows, self.smooth()(partial(self._packed_logits, rows)))
        elif weights is None or self._smooth:
            logits = self._packed_logits(rows)
        else:
            head = self.model.get_output_embeddings()
            hidden = self._packed_hidden(rows, self.device)
            return chunked_loss.weighted_loss(head, hidden, self.labels(rows), weights)
        if weights is None:
            return logits
        return (chunked_loss.token_losses(logits, self.labels(rows)) * weights).sum()

    @contextmanager
    def repeatable(self, warn: Callable[[str], None]) -> Iterator[None]:
        """Use deterministic kernels. An operation that has none goes on, and `warn` is told.

        Attention's backward pass is deterministic only if such operations are errors. So the
        model's own passes are strict where it allows that, and a plugin's code never is.
        """
        self._strict = self.device.type == "cuda" and self._has_repeatable_kernels()
        try:
            with (
                devices.deterministic(self.device, strict=False),
                devices.reporting_unrepeatable(warn),
            ):
                yield
        finally:
            self._strict = False

    def _has_repeatable_kernels(self) -> bool:
        """Try a pass under strict determinism, without which attention's backward pass varies."""
        rows, tokens = _TRIAL_ROWS, self.tokens
        try:
            with devices.deterministic(self.device, strict=True), torch.enable_grad():
                self(rows, self.label_weights(rows, [1.0, 1.0])).backward()
        except RuntimeError as error:
            if "deterministic" not in str(error):
                raise
            return False
        finally:
            self.tokens = tokens
            self.zero_grad()
        return True

    def count(self, rows: Sequence[TokenRow]) -> None:
        self.tokens += sum(len(row.ids) for row in rows)

    def checksum(self) -> str:
        """Of this rank's weights as they are now."""
        return digest(list(self.weights), vectors.checksums(self.weights.values()))

    def labels(self, rows: Sequence[TokenRow]) -> Tensor:
        ids = list(chain.from_iterable(row.labels for row in rows))
        return devices.send(torch.tensor(ids, dtype=torch.long), self.device)

    def label_weights(self, rows: Sequence[TokenRow], weights: Sequence[float]) -> Tensor:
        """Repeat each row's weight for each of its labels."""
        counts = torch.tensor([row.label_count for row in rows])
        each = torch.tensor(weights, dtype=self.dtype).repeat_interleave(counts)
        return devices.send(each, self.device)

    @contextmanager
    def at(self, precision: Precision) -> Iterator[None]:
        """Compute at another precision for the block."""
        usual, self.precision = self.precision, precision
        try:
            with devices.products_in(self.device, tf32=precision == "tf32"):
                yield
        finally:
            self.precision = usual

    @contextmanager
    def generating(self, precision: Precision) -> Iterator[None]:
        """The whole model on every rank, ready to decode. Its weights must not change meanwhile."""
        with ExitStack() as stack:
            stack.enter_context(self.at(precision))
            if self.sharded:
                stack.enter_context(fsdp.gathered(self))
            if precision == "bf16":
                stack.enter_context(self._weights_in(torch.bfloat16))
            elif not self.sharded:
                stack.enter_context(cpu_matmul.prepacked(self))
            yield

    @contextmanager
    def _weights_in(self, dtype: torch.dtype) -> Iterator[None]:
        """Rounded copies stand in, since autocast would round every weight again at every step."""
        copies = {id(p): nn.Parameter(p.detach().to(dtype), False) for p in self.parameters()}
        slots = [
            (module, name, parameter)
            for module in self.modules()
            for name, parameter in module.named_parameters(recurse=False)
        ]
        try:
            for module, name, parameter in slots:
                setattr(module, name, copies[id(parameter)])
            yield
        finally:
            for module, name, parameter in slots:
                setattr(module, name, parameter)

    @contextmanager
    def smooth(self) -> Iterator[None]:
        """Avoid the fused kernels, which have no second or forward-mode derivative."""
        self._smooth = True
        try:
            with nullcontext() if self.packed else sdpa_kernel(SDPBackend.MATH):
                yield
        finally:
            self._smooth = False

    @contextmanager
    def using(self, weights: Mapping[str, Tensor]) -> Iterator[None]:
        """Compute with other values of some parameters, then restore the present ones exactly."""
        with self.changing(weights) as (put, _):
            for name, value in weights.items():
                put(name, value)
            yield

    @contextmanager
    def changing(
        self, names: Iterable[str]
    ) -> Iterator[tuple[Callable[[str, Tensor], None], Mapping[str, Tensor]]]:
        """Yields `put(name, value)`, and this rank's slices as they were. It costs one vector."""
        slots = {name: self.trainable[name] for name in names}
        if self.sharded:  # FSDP gathers from the shards' own storage.
            kept = {name: vectors.local(slot).clone() for name, slot in slots.items()}
        else:
            kept = {name: slot.data for name, slot in slots.items()}

        def put(name: str, value: Tensor) -> None:
            if self.sharded:
                vectors.local(slots[name]).data.copy_(vectors.local(value))
            else:
                slots[name].data = value.to(self.device)

        try:
            yield put, kept
        finally:
            for name, value in kept.items():
                put(name, value)

    def _packed_logits(self, rows: Sequence[TokenRow]) -> Tensor:
        logits: Tensor = self.model.get_output_embeddings()(self._packed_hidden(rows, self.device))
        return logits

    def _packed_hidden(self, rows: Sequence[TokenRow], device: torch.device) -> Tensor:
        inputs, starts = [row.ids[:-1] for row in rows], [row.prompt_length - 1 for row in rows]
        batch = packed_attention.Packing(
            inputs, starts, device, smooth=self._smooth, share_prompts=self.shares_prompts
        )
        hidden = packed_attention.hidden_states(
            self.model, batch.ids, batch.positions, batch.attend
        )
        return hidden.index_select(0, batch.wanted)

    def _padded_logits(self, rows: Sequence[TokenRow], device: torch.device) -> Tensor:
        inputs = [torch.tensor(row.ids[:-1], device=device) for row in rows]
        ids = nn.utils.rnn.pad_sequence(inputs, batch_first=True)
        column = torch.arange(ids.shape[1], device=device)
        real = column < torch.tensor([[len(row.ids) - 1] for row in rows], device=device)
        labelled = column >= torch.tensor([[row.prompt_length - 1] for row in rows], device=device)
        logits: Tensor = self.model(
            input_ids=ids, attention_mask=real.long(), use_cache=False
        ).logits
        return logits[real & labelled]

    @torch.no_grad()
    def _packing_agrees(self) -> bool:
        """Try it once: a plugin or a new transformers may have changed what the model computes."""
        rows, device = _TRIAL_ROWS, self.model.device
        expected = self._padded_logits(rows, device)
        config = self.model.config.get_text_config()
        original = config._attn_implementation
        try:
            packed_attention.install_attention(self.model)
            found = self.model.get_output_embeddings()(self._packed_hidden(rows, device))
            if (found - expected).abs().max() <= 1e-3 * expected.abs().max():
                return True
        except (RuntimeError, TypeError, ValueError):
            pass
        config._attn_implementation = original
        return False

    @torch.no_grad()
    def _native_agrees(self) -> bool:
        if not (native := self.native()):
            return False
        own_way = partial(self._packed_logits, _TRIAL_ROWS)
        found, expected = native.logits(_TRIAL_ROWS, own_way), own_way()
        return bool((found - expected).abs().max() <= 1e-4 * expected.abs().max())

    def _recomputed(self, forward: Any, *arguments: Any, **keywords: Any) -> Any:
        if self._smooth or not torch.is_grad_enabled():
            return forward(*arguments, **keywords)
        return checkpoint(forward, *arguments, use_reentrant=False, **keywords)


def activations_per_layer(config: Any) -> int:
    """The numbers that autograd keeps of one token in one layer: norms, attention, a gated MLP."""
    width = getattr(config, "hidden_size", 0)
    inner = getattr(config, "intermediate_size", None) or 4 * width
    return int(10 * width + 4 * inner)


def graph_bytes(config: Any, tokens: int, longest: int) -> int:
    """A double backward keeps about three of each activation, attention weight and logit."""
    per_layer = activations_per_layer(config) + getattr(config, "num_attention_heads", 1) * longest
    per_token = getattr(config, "num_hidden_layers", 1) * per_layer + config.vocab_size
    return int(3 * 4 * tokens * per_token)


def transformer_blocks(model: Any) -> list[nn.Module]:
    kinds = model._no_split_modules or ()
    return [module for module in model.modules() if type(module).__name__ in kinds]
