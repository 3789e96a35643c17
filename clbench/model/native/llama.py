"""Calling llama.cpp, which trusts every size that it is given."""

import ctypes
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from itertools import accumulate, chain, pairwise
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from clbench.model.native import fit
from clbench.model.native.library import library
from clbench.model.tokenization import TokenRow

ByWeight = Mapping[Tensor, Tensor]
Work = Callable[[int, int, int], None]
"""Takes a worker's number, its first sequence, and the one after its last."""

# Each worker has a gradient of its own to clear and to add.
MOST_WORKERS, TOKENS_PER_WORKER = 4, 96
_HELPERS = ThreadPoolExecutor(MOST_WORKERS - 1)


class _Arguments(ctypes.Structure):
    """llama.cpp's `Pass`."""

    _fields_ = (
        ("sizes", ctypes.c_int64 * 13),
        ("constants", ctypes.c_double * 2),
        ("arrays", ctypes.c_void_p * 6),
        ("memory", ctypes.c_void_p),
    )


def _addresses(tensors: Iterable[Tensor]) -> Any:
    found = [tensor.data_ptr() for tensor in tensors]
    return (ctypes.c_void_p * len(found))(*found)


def _floats(*shape: int) -> Tensor:
    """Unset, and whatever torch's defaults are."""
    return torch.empty(shape, dtype=torch.float32, device="cpu")


def _whole_vectors(count: int) -> int:
    return -(-count // 16) * 16


class NativeModel:
    """A model as it is at this moment."""

    def __init__(self, model: Any, weights: list[Tensor], code: ctypes.CDLL) -> None:
        self.decoder, self.weights, self.code = model.model, weights, code
        self.numels = {weight: weight.numel() for weight in weights}
        """Tied weights stand once here."""
        self.sizes = fit.sizes_of(model)
        self.constants = (
            self.decoder.norm.variance_epsilon,
            self.decoder.layers[0].self_attn.scaling,
        )

    @classmethod
    def of(cls, model: Any) -> Self | None:
        weights = fit.weights_of(model)
        return cls(model, weights, code) if weights and (code := library()) else None

    def logits(self, rows: Sequence[TokenRow], own_way: Callable[[], Tensor]) -> Tensor:
        """With a graph, if gradients are on. A graph of the gradient is left to `own_way`."""
        if not torch.is_grad_enabled():
            return Pass.over(self, rows).forward()[0].contiguous()
        trained = [weight for weight in self.numels if weight.requires_grad]
        logits: Tensor = _Logits.apply(Pass.over(self, rows, keep=True), own_way, *trained)
        return logits


class Cache:
    """The attention's keys and values, for sequences of up to `length` tokens."""

    def __init__(self, model: NativeModel, slots: int, length: int, parts: int = 1) -> None:
        layers, *_, key_heads, head_size, _ = model.sizes
        self.capacity = _whole_vectors(length)
        self.store = _floats(parts, slots, layers * 2 * key_heads * head_size * self.capacity)
        angles = model.decoder.rotary_emb(self.store, torch.arange(self.capacity)[None])
        self.angles = [each.view(self.capacity, head_size).contiguous() for each in angles]


class Pass:
    """Sequences laid end to end. Logits start at each one's token number `skipped`.

    Sequence i goes on from the `past[i]` tokens in the cache's slot `first_slot + i`. With a
    `direction` in some weights, results have a second part: their change along it. `keep` allows
    a backward pass.
    """

    def __init__(
        self,
        model: NativeModel,
        cache: Cache,
        ids: np.ndarray,
        counts: np.ndarray,
        skipped: np.ndarray,
        past: np.ndarray | int = 0,
        first_slot: int = 0,
        *,
        direction: ByWeight | None = None,
        keep: bool = False,
    ) -> None:
        self.model, self.vocabulary, wanted = model, model.sizes[-1], counts - skipped
        self.parts, slots, _ = cache.store.shape
        if not 0 <= ids.min() <= ids.max() < self.vocabulary:
            raise IndexError("a token is out of the model's range")
        assert (past + counts).max() <= cache.capacity
        assert first_slot + len(counts) <= slots
        assert min(skipped.min(), wanted.min()) >= 0
        table = np.empty((len(counts), 6), np.int64)  # llama.cpp's `Sequence`
        table[:, 0], table[:, 1], table[:, 2] = counts.cumsum() - counts, counts, past
        table[:, 3] = np.arange(first_slot, first_slot + len(counts))
        table[:, 4], table[:, 5] = skipped, wanted.cumsum() - wanted
        self.rows = int(wanted.sum())
        workers = min(torch.get_num_threads(), MOST_WORKERS, len(ids) // TOKENS_PER_WORKER) or 1
        firsts = table[:, 0].searchsorted(np.arange(workers) * len(ids) // workers).tolist()
        self._shares = list(enumerate(pairwise(sorted({*firsts, len(counts)}))))
        values = [weight.data for weight in model.weights]
        if direction is not None:
            changes = (_like(w, direction.get(w)) for w in model.weights)
            values = list(chain.from_iterable(zip(values, changes, strict=True)))
        ids, listed = np.ascontiguousarray(ids, np.int64), _addresses(values)
        self._arguments = _Arguments(
            (*model.sizes, len(ids), slots, cache.capacity, self.parts, keep, workers),
            model.constants,
            (
                *(ids.ctypes.data, table.ctypes.data, *_addresses(cache.angles)),
                *(ctypes.addressof(listed), cache.store.data_ptr()),
            ),
        )
        model.code.floats_needed.restype = ctypes.c_int64
        memory = _floats(model.code.floats_needed(ctypes.byref(self._arguments)))
        self._arguments.memory = memory.data_ptr()
        self._pointed_at = [ids, table, listed, values, cache, memory]

    @classmethod
    def over(
        cls,
        model: NativeModel,
        rows: Sequence[TokenRow],
        direction: ByWeight | None = None,
        keep: bool = False,
    ) -> Self:
        """With logits for the rows' labels."""
        ids = np.fromiter(chain.from_iterable(row.ids[:-1] for row in rows), np.int64)
        counts, skipped = np.array([(len(r.ids) - 1, r.prompt_length - 1) for r in rows]).T
        cache = Cache(model, len(rows), int(counts.max()), 1 if direction is None else 2)
        return cls(model, cache, ids, counts, skipped, direction=direction, keep=keep)

    def forward(self) -> list[Tensor]:
        """The logits' parts."""
        parts = _floats(self.parts, self.rows, _whole_vectors(self.vocabulary)).unbind()
        self._side_by_side(lambda *share: self._call("forward", share, _addresses(parts)))
        return [part[:, : self.vocabulary] for part in parts]

    def backward(self, in_logits: Sequence[Tensor]) -> dict[Tensor, Tensor]:
        """The last part of each weight's gradient, from the parts of that in the logits."""
        sums, add_gradient = self._gradients(in_logits)
        self._side_by_side(add_gradient)
        return self._by_weight(sums[:, -1])

    def squared_gradients(self, in_logits: Tensor) -> dict[Tensor, Tensor]:
        """Each sequence's, summed."""
        sums, add_gradient = self._gradients([in_logits])
        ones = sums[:, 0].numpy()  # In a helper, torch would start threads of its own.
        totals = np.zeros_like(ones)

        def add_squares(worker: int, first: int, stop: int) -> None:
            for number in range(first, stop):
                add_gradient(worker, number, number + 1)
                totals[worker] += np.square(ones[worker], out=ones[worker])
                ones[worker] = 0

        self._side_by_side(add_squares)
        return self._by_weight(torch.from_numpy(totals))

    def _gradients(self, in_logits: Sequence[Tensor]) -> tuple[Tensor, Work]:
        """Zeros, [workers, parts, all weights], and the work that adds to them."""
        assert [g.shape for g in in_logits] == [(self.rows, self.vocabulary)] * self.parts
        given = [part.float().contiguous() for part in in_logits]
        *starts, total = accumulate(self.model.numels.values(), initial=0)
        sums = _floats(len(self._shares), self.parts, total).zero_()
        start_of = dict(zip(self.model.numels, starts, strict=True))
        places = np.array([start_of[weight] for weight in self.model.weights])[:, None]
        rows = np.arange(sums.numel(), step=total).reshape(len(sums), 1, self.parts)
        targets = sums.data_ptr() + sums.element_size() * (rows + places)

        def add_gradient(*share: int) -> None:
            self._call("backward", share, _addresses(given), targets[share[0]].ctypes)

        self._pointed_at.append(sums)
        return sums, add_gradient

    def _by_weight(self, by_worker: Tensor) -> dict[Tensor, Tensor]:
        total, numels = reduce(torch.add, by_worker), self.model.numels
        pieces = zip(numels, total.split(list(numels.values())), strict=True)
        return {weight: piece.view_as(weight).clone() for weight, piece in pieces}

    def _side_by_side(self, work: Work) -> None:
        own, *others = ((worker, *span) for worker, span in self._shares)
        helped = [_HELPERS.submit(work, *share) for share in others]
        work(*own)
        for each in helped:
            each.result()

    def _call(self, name: str, share: Sequence[int], *arrays: object) -> None:
        numbers = (ctypes.c_int64 * 3)(*share)
        getattr(self.model.code, name)(ctypes.byref(self._arguments), numbers, *arrays)


def _like(weight: Tensor, change: Tensor | None) -> Tensor:
    return torch.zeros_like(weight) if change is None else torch.empty_like(weight).copy_(change)


class _Logits(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, batch: Pass, own_way: Callable[[], Tensor], *weights: Tensor) -> Tensor:
        ctx.batch, ctx.own_way = batch, own_way
        ctx.save_for_backward(*weights)
        return batch.forward()[0].contiguous()

    @staticmethod
    def backward(ctx: Any, in_logits: Tensor) -> tuple[Tensor | None, ...]:
        weights = ctx.saved_tensors
        if torch.is_grad_enabled():
            graph = torch.autograd.grad(ctx.own_way(), weights, in_logits, create_graph=True)
            return None, None, *graph
        return None, None, *map(ctx.batch.backward([in_logits]).pop, weights)
