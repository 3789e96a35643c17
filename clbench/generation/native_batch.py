"""The rolling batch for a model that model/native serves. Its hidden states are the logits."""

from collections.abc import Callable, Collection, Sequence
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor

from clbench.generation.rolling_batch import Decoder, KeyValues
from clbench.generation.token_choice import draw
from clbench.model.native.llama import Cache, NativeModel, Pass

MOST_SLOTS = 256  # Their keys and values then stay in the processor's cache.
PREFILL_TOKENS = 512


class _NativeKeyValues(KeyValues):
    def __init__(self, model: NativeModel, slots: int, length: int) -> None:
        super().__init__(slots, length, model.sizes[0])
        self.native = Cache(model, slots, length)

    def move(self, sources: list[int], targets: list[int], length: int) -> None:
        slots = self.native.store[0].numpy()
        for source, target in zip(sources, targets, strict=True):
            slots[target] = slots[source]


class NativeDecoder(Decoder):
    _cache: _NativeKeyValues

    def __init__(
        self,
        model: Any,
        native: NativeModel,
        stops: Collection[int],
        slots: int,
        on_step: Callable[[int], None],
        temperature: float,
    ) -> None:
        super().__init__(model, stops, min(slots, MOST_SLOTS), on_step, temperature)
        self.native = native

    def _new_cache(self, slots: int, longest: int) -> KeyValues:
        return _NativeKeyValues(self.native, slots, longest)

    def _prefill_tokens(self) -> int:
        return PREFILL_TOKENS

    def _prefill(self, inputs: Sequence[Sequence[int]], starts: Sequence[int], slot: int) -> Tensor:
        ids = np.fromiter(chain.from_iterable(inputs), np.int64)
        counts, cache = np.array(list(map(len, inputs))), self._cache.native
        return Pass(self.native, cache, ids, counts, np.array(starts), 0, slot).forward()[0]

    def _read(self, ids: Tensor, positions: Tensor, length: int) -> Tensor:
        ones, cache = np.ones(len(ids), np.int64), self._cache.native
        return Pass(self.native, cache, ids.numpy(), ones, ones - 1, positions.numpy()).forward()[0]

    def _choose(self, hidden: Tensor, seeds: Tensor, positions: Tensor) -> Tensor:
        if self.temperature:
            return draw(hidden, self.temperature, seeds, positions)
        return torch.from_numpy(hidden.numpy().argmax(-1))  # Many times faster than torch's.
