"""Elementwise arithmetic on many tensors at once, written as if on one."""

from collections.abc import Callable, Iterator, Mapping
from functools import partialmethod
from typing import Any

import torch
from torch import Tensor

# A GPU gains from few launches. A CPU gains from intermediate results that stay in its cache.
ELEMENTS = {"cuda": 1 << 26, "cpu": 1 << 18}


class Fused:
    """Stands for several tensors. It has the elementwise methods of one, such as `addcmul_`, and
    + - * /. Their other arguments are numbers, or `Fused` values of the same step of the loop.
    """

    def __init__(self, tensors: list[Tensor]) -> None:
        self.tensors = tensors
        self.written = False

    def __getattr__(self, name: str) -> Callable[..., "Fused"]:
        if name.startswith("_") or not callable(getattr(Tensor, name, None)):
            raise AttributeError(
                f"{name!r} is no elementwise method; for a tensor, use learner.each"
            )
        return lambda *arguments, **keywords: self._apply(name, *arguments, **keywords)

    def _apply(self, name: str, *arguments: Any, **keywords: Any) -> "Fused":
        lists = [a.tensors if isinstance(a, Fused) else a for a in arguments]
        self.written |= name.endswith("_")
        if (together := getattr(torch, f"_foreach_{name}", None)) and name not in ("max", "norm"):
            results = together(self.tensors, *lists, **keywords)
        else:
            each = (
                [a[i] if isinstance(a, list) else a for a in lists]
                for i in range(len(self.tensors))
            )
            results = [
                getattr(t, name)(*own, **keywords)
                for t, own in zip(self.tensors, each, strict=True)
            ]
        if name.endswith("_"):
            return self
        if any(new.shape != old.shape for new, old in zip(results, self.tensors, strict=True)):
            raise TypeError(f"{name} is not elementwise; use learner.each, dot, norm or max")
        return Fused(list(results))

    __add__ = __radd__ = partialmethod(_apply, "add")
    __mul__ = __rmul__ = partialmethod(_apply, "mul")
    __sub__ = partialmethod(_apply, "sub")
    __truediv__ = partialmethod(_apply, "div")
    __pow__ = partialmethod(_apply, "pow")
    __neg__ = partialmethod(_apply, "neg")
    __iadd__ = partialmethod(_apply, "add_")
    __isub__ = partialmethod(_apply, "sub_")
    __imul__ = partialmethod(_apply, "mul_")
    __itruediv__ = partialmethod(_apply, "div_")

    def __rsub__(self, other: float) -> "Fused":
        return self._apply("neg")._apply("add_", other)


def grouped_names(vector: Mapping[str, Tensor], device: torch.device) -> Iterator[list[str]]:
    """Groups of a bounded size, so that intermediate results need little memory."""
    names, room = list[str](), ELEMENTS.get(device.type, ELEMENTS["cpu"])
    left = room
    for name, tensor in vector.items():
        if names and tensor.numel() > left:
            yield names
            names, left = [], room
        names.append(name)
        left -= tensor.numel()
    if names:
        yield names
