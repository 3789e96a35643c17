"""GRPO's updates beside those of TRL's `GRPOTrainer`: sampling, grading, gradient and step."""

import tempfile
import time
from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean
from typing import Any

import transformers

import clbench
from clbench import Curriculum, Example, Learner, Level, Rollout, hookimpl
from clbench.model.loading import ModelSource
from perf.timing import Comparison
from perf.training import Stopwatch
from perf.workload import Workload

PROMPTS, SAMPLES, CAP, LR = 2, 8, 96, 1e-7


def reward(gold: str, output: str) -> float:
    """It differs within nearly every group, so clbench can skip no group's pass."""
    return len(output.strip()) % 7 / 7


class RolloutWatch(Stopwatch):
    def __init__(self) -> None:
        super().__init__(keeps_gradient=False)
        self.updates: list[Sequence[Example]] = []

    @hookimpl
    def after_backward(self, learner: Learner) -> None:
        self.updates.append(learner.examples)


def grpo(load: Workload) -> Comparison:
    """Each side draws its own samples, to the same prompts in the same order."""
    examples, ours = load.examples(PROMPTS * (load.repeats + 1), 0), RolloutWatch()
    level = Level(name="all", train=examples, test=examples[:1])
    bench = Curriculum(
        levels=[level], prompt=load.benchmark.prompt, max_new_tokens=CAP, scoring=reward
    )
    settings = {"model": load.model, "device": str(load.device), "lr": LR, "batch_size": PROMPTS}
    with tempfile.TemporaryDirectory() as folder:
        plugins = [f"grpo:samples={SAMPLES}", ours]
        clbench.run(plugins, bench, **settings, epochs=1, cache=False, save="none", out=folder)
    ends, lengths = _trl_updates(load, [e for update in ours.updates for e in update[::SAMPLES]])
    peer = f"GRPOTrainer, {PROMPTS} prompts x {SAMPLES} samples"
    result = Comparison(work="A GRPO update", peer=peer, target="2x")
    result.ours, result.theirs = ours.seconds, [b - a for a, b in pairwise(ends)]
    own = [len(r.tokens) for update in ours.updates[1:] for r in update if isinstance(r, Rollout)]
    means = fmean(own), fmean(lengths[PROMPTS * SAMPLES :])
    result.notes.append("{:.1f} tokens a sample against {:.1f}".format(*means))
    result.check("relative difference of those", [abs(means[0] / means[1] - 1)], 0.25)
    return result


def _trl_updates(load: Workload, examples: Sequence[Example]) -> tuple[list[float], list[int]]:
    """When each update ended, and the length of each sample."""
    import datasets
    import trl

    model, tokenizer = load.plain_model(), ModelSource(load.model).tokenizer()
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    ends: list[float] = []
    lengths: list[int] = []

    class Callback(transformers.TrainerCallback):
        def on_step_end(self, *_: Any, **__: Any) -> None:
            next(model.parameters()).flatten()[0].item()  # Waits for the device.
            ends.append(time.perf_counter())

    def rewards(completions: list[str], completion_ids: list[list[int]], **_: Any) -> list[Any]:
        lengths.extend(map(len, completion_ids))
        return [reward("", text) for text in completions]

    prompts = [tokenizer.decode(ids) for ids in load.encoder.prompts(examples)]
    with tempfile.TemporaryDirectory() as folder:
        config = trl.GRPOConfig(
            folder,
            per_device_train_batch_size=PROMPTS * SAMPLES,
            num_generations=SAMPLES,
            max_completion_length=CAP,
            num_train_epochs=1,
            shuffle_dataset=False,
            learning_rate=LR,
            optim="adamw_torch_fused",
            use_cpu=model.device.type == "cpu",
            bf16=False,
            gradient_checkpointing=False,
            save_strategy="no",
            logging_strategy="no",
            report_to="none",
            disable_tqdm=True,
        )
        data = datasets.Dataset.from_dict({"prompt": prompts})
        trainer = trl.GRPOTrainer(
            model, rewards, config, data, processing_class=tokenizer, callbacks=[Callback()]
        )
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.train()
    return ends, lengths
