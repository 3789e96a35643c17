"""Whether the C++ computes what a model does. A plugin may hook or patch a layer at any time."""

from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn

from clbench.model.kernels.cpu_matmul import SMALLEST_MATRIX

LLAMA = ("ForCausalLM", "Model", "DecoderLayer", "Attention", "MLP", "RMSNorm", "RotaryEmbedding")
CLASSES = {"Linear", "Embedding", "ModuleList", "SiLU", "SiLUActivation"}
CLASSES |= {f"Llama{part}" for part in LLAMA}
LIBRARIES = ("torch.", "transformers.", "kernels.")
SAME_THROUGHOUT = ("variance_epsilon", "scaling")
HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")


def sizes_of(model: Any) -> list[int]:
    """In the order of llama.cpp's `Pass`."""
    config = vars(model.config)
    names = "num_hidden_layers", "hidden_size", "intermediate_size", "num_attention_heads"
    return [config[name] for name in (*names, "num_key_value_heads", "head_dim", "vocab_size")]


def weights_of(model: Any) -> list[Tensor] | None:
    """In llama.cpp's order, or None if the model does not fit."""
    if type(model).__name__ != "LlamaForCausalLM":
        return None
    layers, width, inner, heads, key_heads, size, vocabulary = sizes_of(model)
    # Larger products are worth PyTorch's threads.
    is_small = width * max(inner, heads * size, vocabulary) < SMALLEST_MATRIX
    if not is_small or any(count % 16 for count in (width, inner, size)):
        return None
    modules = _modules(model)
    if (
        heads % key_heads
        or not _are_stock(modules)
        or model.model.embed_tokens.padding_idx is not None
    ):
        return None
    found = [p for module in modules for p in module._parameters.values() if p is not None]
    queries, keys, table = heads * size, key_heads * size, (vocabulary, width)
    attention = [(queries, width), (keys, width), (keys, width), (width, queries)]
    layer = [*attention, (inner, width), (inner, width), (width, inner), (width,), (width,)]
    if [p.shape for p in found] != [table, *layer * layers, (width,), table]:
        return None
    is_usable = all(p.is_cpu and p.dtype is torch.float32 and p.is_contiguous() for p in found)
    return list(found) if is_usable else None


def _modules(module: Any) -> list[Any]:
    """Like `module.modules()`, in a tenth of the time."""
    children = (child for child in module._modules.values() if child is not None)
    return [module, *chain.from_iterable(map(_modules, children))]


def _are_stock(modules: list[Any]) -> bool:
    kinds: set[Any] = set(map(type, modules))
    for kind in kinds:
        home = getattr(kind.forward, "__globals__", {}).get("__name__", "")
        if kind.__name__ not in CLASSES or not home.startswith(LIBRARIES):
            return False
    if any(getattr(nn.modules.module, f"_global{kind}") for kind in HOOKS):
        return False
    states = list(map(vars, modules))
    if any(len({own[name] for own in states if name in own}) != 1 for name in SAME_THROUGHOUT):
        return False
    hooks = (hook for own in states for kind in HOOKS if own[kind] for hook in own[kind].values())
    # Once it is asked for hidden states, transformers leaves hooks behind that only record.
    records = (getattr(hook, "__module__", "").startswith("transformers.") for hook in hooks)
    return all(records) and not any("forward" in own for own in states)
