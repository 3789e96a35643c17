"""Updates beside transformers' `Trainer`, and the cost of EWC's penalty in one."""

import tempfile
import time
from collections.abc import Sequence
from typing import Any

import torch
import transformers

import clbench
from clbench import Curriculum, Example, Experience, Learner, Level, Vector, hookimpl
from clbench.extension import registry
from clbench.model.kernels.cpu_matmul import product
from clbench.training.schedule import Schedule
from perf.timing import Comparison, timed
from perf.workload import Workload, distance, padded

BATCH, LR = 8, 1e-7


class Stopwatch:
    """Notes when each update ends, and keeps the first gradient."""

    observer = True

    def __init__(self, *, keeps_gradient: bool = True) -> None:
        self.keeps_gradient = keeps_gradient
        self.ends: list[float] = []
        self.gradient: Vector = {}

    def __getstate__(self) -> None:
        return None

    @hookimpl
    def after_backward(self, learner: Learner) -> None:
        self.gradient = self.gradient or {n: g.clone() for n, g in learner.gradients.items()}

    @hookimpl
    def after_step(self, learner: Learner) -> None:
        learner.norm(list(learner.parameters.values())[-1:])  # Waits for the device.
        self.ends.append(time.perf_counter())

    @property
    def seconds(self) -> list[float]:
        """Of each update but the first, which warms up."""
        return [end - start for start, end in zip(self.ends, self.ends[1:], strict=False)]


def train(load: Workload) -> Comparison:
    examples = load.examples(BATCH * (load.repeats + 1), 0)
    level = Experience(current_experience=0, name="all", dataset=examples)
    batches = Schedule(clbench.Settings(batch_size=BATCH), load.encoder).batches(level)
    ours, theirs = _our_updates(load, examples), Stopwatch()
    trainer_updates(load.plain_model(), load.encoder.rows([e for b in batches for e in b]), theirs)
    result = Comparison(work="Training", peer="Trainer, batch 8, fused AdamW", target="1.4x")
    result.ours, result.theirs = ours.seconds, theirs.seconds
    # Trainer shows its gradient only after clipping it to length 1.
    length = sum(g.double().square().sum().item() for g in ours.gradient.values()) ** 0.5
    clipped = {name: g / max(length, 1) for name, g in ours.gradient.items()}
    result.check("relative error of the gradient", [distance(clipped, theirs.gradient)], 1e-3)
    rows = [row for batch in batches[1:] for row in load.encoder.rows(batch)]
    tokens, peak = sum(len(row.ids) for row in rows), matmul_peak(load.device)
    rate = useful_flops(load.plain_model(), rows) / sum(ours.seconds)
    result.notes += [
        f"{tokens / sum(ours.seconds):.0f} tokens/s against {tokens / sum(theirs.seconds):.0f}",
        f"{rate / 1e9:.0f} GFLOP/s, {rate / peak:.0%} of a peak of {peak / 1e9:.0f}",
    ]
    return result


def penalty(load: Workload) -> Comparison:
    """The hook is timed on its own: between two whole updates, noise would hide it."""
    workspace = load.workspace()
    learner, plugin = Learner(workspace, "ewc"), registry.build("plugin", "ewc:gamma=1e3").instance
    plugin.anchor, plugin.fisher = learner.snapshot(), learner.snapshot()
    experience = Experience(current_experience=1, name="", dataset=())
    updates = _our_updates(load, load.examples(BATCH * (load.repeats + 1), 0)).seconds
    workspace.state.step, workspace.state.steps = (
        1,
        2,
    )  # On a level this short, every update is also logged.
    costs = [
        timed(lambda: plugin.after_backward(experience, learner))[0]
        for _ in range(len(updates) + 1)
    ][1:]
    result = Comparison(
        work="An update with EWC's penalty", peer="a vanilla update", target="0.952x"
    )
    result.ours, result.theirs = [u + c for u, c in zip(updates, costs, strict=True)], updates
    result.notes.append(f"the penalty adds {sum(costs) / sum(updates):.1%}, with its logging")
    return result


def _our_updates(load: Workload, examples: Sequence[Example]) -> Stopwatch:
    watch, level = Stopwatch(), Level(name="all", train=examples, test=examples[:1])
    bench = Curriculum(levels=[level], prompt=load.benchmark.prompt, max_new_tokens=1)
    settings = {"model": load.model, "device": str(load.device), "lr": LR, "batch_size": BATCH}
    with tempfile.TemporaryDirectory() as folder:
        clbench.run(watch, bench, **settings, epochs=1, cache=False, save="none", out=folder)
    return watch


def trainer_updates(model: Any, rows: Any, watch: Stopwatch, *, bf16: bool = False) -> None:
    class Callback(transformers.TrainerCallback):
        def on_pre_optimizer_step(self, *_: Any, **__: Any) -> None:
            if watch.keeps_gradient and not watch.gradient:
                watch.gradient = {name: p.grad.clone() for name, p in model.named_parameters()}

        def on_step_end(self, *_: Any, **__: Any) -> None:
            next(model.parameters()).flatten()[0].item()  # Waits for the device.
            watch.ends.append(time.perf_counter())

    with tempfile.TemporaryDirectory() as folder:
        arguments = transformers.TrainingArguments(
            folder,
            per_device_train_batch_size=BATCH,
            num_train_epochs=1,
            learning_rate=LR,
            optim="adamw_torch_fused",
            train_sampling_strategy="sequential",
            use_cpu=model.device.type == "cpu",
            bf16=bf16,
            save_strategy="no",
            logging_strategy="no",
            report_to="none",
            remove_unused_columns=False,
            disable_tqdm=True,
        )
        trainer = transformers.Trainer(model, arguments, padded, rows, callbacks=[Callback()])
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.train()


def useful_flops(model: Any, rows: Sequence[Any]) -> float:
    """Six for each weight and token: in the blocks for all tokens, in the head for labels."""
    head = model.get_output_embeddings().weight.numel()
    blocks = model.base_model.num_parameters(exclude_embeddings=True)
    return float(sum(6 * (blocks * len(row.ids) + head * row.label_count) for row in rows))


def matmul_peak(device: torch.device, dtype: torch.dtype = torch.float32) -> float:
    size = 2048 if device.type == "cpu" else 8192
    a, b = torch.randn(2, size, size, device=device, dtype=dtype)
    kernels = (lambda: (a @ b.T)[0, 0].item(), lambda: product(a, b)[0, 0].item())
    return 2 * size**3 / min(timed(kernel)[0] for kernel in kernels for _ in range(5))
