"""A study of four methods, beside Avalanche's strategies with `generate`.

Both sides get the same batches, schedule, clipping and memories, so their accuracies can be
compared. Avalanche's EWC squares batch gradients, so ours is set to do the same.
"""

import os
import tempfile
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch

import clbench
from clbench import Curriculum, Example, Grader, Level, Settings
from clbench.core.options import options_of
from clbench.core.record import Record
from clbench.model.loading import stop_tokens
from clbench.training.schedule import Schedule
from perf.decoding import batched_generate
from perf.timing import Comparison, timed
from perf.workload import Workload


def study(
    load: Workload, train: int, test: int, memory: int, target: str, **settings: Any
) -> Comparison:
    import avalanche.training  # noqa: F401  Neither side is charged for imports.

    load.plain_model()
    bench = load.curriculum(train, test)
    work = f"A study on {load.model}, {train} train and {test} test rows a level"
    result = Comparison(work=work, peer="Avalanche with generate", target=target)
    settings |= {"model": load.model, "device": str(load.device), "save": "none"}
    batch = clbench.dry_run(bench=bench, **settings)["config"]["batch_size"]
    methods = (
        "vanilla",
        f"replay:size={memory}",
        f"ewc:fisher_batch={batch}",
        f"agem:size={memory}",
    )
    gaps = []
    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, CLBENCH_CACHE_DIR=folder):
        for number, method in enumerate(methods):
            out = Path(folder, str(number))
            seconds, record = timed(partial(clbench.run, method, bench, **settings, out=out))
            peer_seconds, accuracy = timed(Peer(load, bench, record).run)
            result.ours.append(seconds)
            result.theirs.append(peer_seconds)
            ours = torch.tensor([record["accuracy_untrained"], *record["accuracy"]])
            gaps.append((ours - torch.tensor(accuracy)).abs().mean().item())
    result.check("mean gap between the accuracy matrices", gaps, 0.03)
    return result


@dataclass
class Peer:
    """Repeats one of our runs in Avalanche."""

    load: Workload
    bench: Curriculum
    record: Record

    def __post_init__(self) -> None:
        config = self.record["config"]
        self.settings = Settings(**{name: config[name] for name in options_of(Settings)})
        self.method = config["plugins"][0]

    def run(self) -> list[list[float]]:
        from avalanche.training import Naive
        from avalanche.training.plugins import AGEMPlugin, EvaluationPlugin, EWCPlugin

        settings, model, name = self.settings, self.load.plain_model(), self.method["name"]
        betas, size = (settings.beta1, settings.beta2), self.method["options"].get("size", 1)
        optimizer = torch.optim.AdamW(model.parameters(), 0, betas, weight_decay=0, fused=True)
        ewc, agem = EWCPlugin(0.0, "online", 0.0), AGEMPlugin(size, size)
        ours = Schedule(settings, self.load.encoder)
        schedule = _following(ours)
        strategy = Naive(
            model=clbench.AvalancheModel(model),
            optimizer=optimizer,
            train_mb_size=settings.batch_size,
            device=self.load.device,
            plugins=[*{"ewc": [ewc], "agem": [agem]}.get(name, []), schedule],
            evaluator=EvaluationPlugin(loggers=[]),
        )
        accuracy = [self._evaluate(model)]
        for t, level in enumerate(self.bench.train_stream):
            memory = self._memory(t)
            batches = ours.batches(level, memory if name == "replay" else [])
            schedule.steps = len(batches)
            ewc.ewc_lambda = self.method["options"].get("gamma", 0) / max(t, 1)
            if name == "agem" and memory:
                agem.buffers.clear()
                agem.update_memory(self._experience(memory).dataset)
            optimizer.state.clear()
            strategy.train(self._experience([e for batch in batches for e in batch]), shuffle=False)
            accuracy.append(self._evaluate(model))
        return accuracy

    def _memory(self, t: int) -> list[Example]:
        ids = self.record["evidence"][0]["levels"][t - 1].get("chosen_ids", []) if t else []
        by_id = {example.id: example for example in self.bench.levels[t - 1].train}
        return [by_id[chosen] for chosen in ids]

    def _experience(self, examples: list[Example]) -> Any:
        bench = replace(self.bench, levels=[Level(name="", train=examples, test=examples[:1])])
        return clbench.to_avalanche(bench, self.load.encoder.tokenizer).train_stream[0]

    def _evaluate(self, model: Any) -> list[float]:
        encoder, levels = self.load.encoder, self.bench.levels
        stops, items = stop_tokens(model, encoder), [e for level in levels for e in level.test]
        size = 500 if self.load.model == "tiny" else 48
        outputs = batched_generate(
            model.eval(), encoder.prompts(items), stops, self.settings.max_new_tokens, size
        )
        read = iter(encoder.read(outputs, stops))
        with Grader() as grader:
            return [
                sum(
                    grader.grade(example.answer, text, truncated=cut).correct
                    for example, (text, cut) in zip(level.test, read, strict=False)
                )
                / len(level.test)
                for level in levels
            ]


def _following(ours: Schedule) -> Any:
    from avalanche.core import SupervisedPlugin

    class Following(SupervisedPlugin):  # type: ignore[misc]
        steps = 0

        def before_update(self, strategy: Any, **_: Any) -> None:
            torch.nn.utils.clip_grad_norm_(strategy.model.parameters(), ours.settings.clip)
            step = strategy.clock.train_epoch_iterations
            strategy.optimizer.param_groups[0]["lr"] = ours.learning_rate(step, self.steps)

    return Following()
