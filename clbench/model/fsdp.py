"""FSDP2: each rank keeps a slice of every parameter, and gathers a block's while it runs."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from torch import Tensor, nn

from clbench.model.ranks import Ranks


def shard(root: nn.Module, blocks: Sequence[nn.Module], ranks: Ranks) -> None:
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard

    mesh = init_device_mesh(ranks.device.type, (ranks.count,))
    for module in (*blocks, root):
        unit: Any = fully_shard(module, mesh=mesh, reshard_after_forward=True)
        # Losses are already divided by the whole update's token count, so gradients are summed.
        unit.set_gradient_divide_factor(1.0)
        unit.set_force_sum_reduction_for_comms(True)
    # FSDP takes the first unit that runs for the root, and decoding runs the blocks alone.
    unit._get_fsdp_state()._lazy_init()


@contextmanager
def gathered(root: nn.Module) -> Iterator[None]:
    """Give each rank the whole model, so that ranks can decode at their own pace."""
    units: list[Any] = [module for module in root.modules() if hasattr(module, "reshard")]
    order = units[0]._get_fsdp_state()._comm_ctx.post_forward_order
    earlier = len(order)
    for unit in units:
        unit.set_reshard_after_forward(False, recurse=False)
        unit.unshard()
    try:
        yield
    finally:
        # The next backward pass prefetches by this order. A rank that ran a block meanwhile would
        # gather once more than a rank that had nothing to do, and both would wait for ever.
        while len(order) > earlier:
            order.pop()._post_forward_indices.pop()
        for unit in units:
            unit.reshard()
            unit.set_reshard_after_forward(True, recurse=False)


@contextmanager
def visiting_gradients(model: nn.Module, visit: Callable[[str, Tensor], None]) -> Iterator[None]:
    """Call `visit(name, parameter)` when a rank's own `.grad` is complete and not yet reduced.

    The parameters that receive these gradients exist only while their block runs, so they are
    looked up from forward hooks.
    """
    names = {id(parameter): name for name, parameter in model.named_parameters()}
    hooked: set[str] = set()

    def watch(owner: nn.Module, attribute: str, name: str) -> Callable[..., None]:
        def before_forward(*_: object) -> None:
            parameter = getattr(owner, attribute)
            if name not in hooked and parameter.requires_grad:
                hooked.add(name)
                handle = parameter.register_post_accumulate_grad_hook(lambda p: visit(name, p))
                stack.callback(handle.remove)

        return before_forward

    with ExitStack() as stack:
        units = [m for m in model.modules() if hasattr(m, "reshard")]
        # Outer units first, so that each module ends up with the innermost unit around it.
        unit_of = {module: unit for unit in units for module in unit.modules()}
        for module, unit in unit_of.items():
            for attribute, parameter in module.named_parameters(recurse=False):
                hook = watch(module, attribute, names[id(parameter)].removeprefix("model."))
                stack.callback(unit.register_forward_pre_hook(hook).remove)
        yield
