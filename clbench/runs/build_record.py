"""Turning what a run found into its record and samples."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from clbench.core import record as records
from clbench.core.curriculum import Level
from clbench.core.files import replacing, write_json
from clbench.core.metrics import compute_metrics
from clbench.core.record import Cost, Counts, PluginCost, Provenance, Record, Sample, pack_bits
from clbench.core.run_state import RunState
from clbench.evaluation.evaluator import Graded
from clbench.extension.dispatch import account
from clbench.extension.plugin import Plugin
from clbench.model.ranks import Ranks
from clbench.model.tokenization import Encoder

Stages = list[list[list[Graded]]]
"""By stage, level and item. The first stage is the untrained one."""

# name: which outcomes count, the share at which the user is told, and what they are told
TROUBLES: dict[str, tuple[Callable[[Graded], bool], float, str]] = {
    "truncated": (lambda o: o.truncated, 0.1, "were cut off; raise --max-new-tokens"),
    "no_answer": (lambda o: o.answer is None, 0.1, "had no final answer; read samples.jsonl"),
    "timed_out": (lambda o: o.timed_out, 0.01, "timed out in the grader and count as wrong"),
}


def build_record(
    config: dict[str, Any], provenance: Provenance, stages: Stages, state: RunState, cost: Cost
) -> Record:
    sizes = [len(level) for level in stages[0]]
    right = [[[outcome.correct for outcome in level] for level in stage] for stage in stages]
    accuracy = [[sum(level) / len(level) for level in stage] for stage in right]
    bits = [[pack_bits(level) for level in stage] for stage in right]
    grading = {name: _count(state, stages, name) for name in TROUBLES}
    return Record(
        format=records.FORMAT,
        config=config,
        provenance=provenance,
        accuracy=accuracy[1:],
        accuracy_untrained=accuracy[0],
        test_sizes=sizes,
        metrics=compute_metrics(accuracy[1:], accuracy[0], sizes, joint=config["joint"]),
        items={"untrained": bits[0], "trained": bits[1:]},
        grading=grading,
        training=state.training,
        evidence=[
            {"name": plugin["name"], "levels": levels}
            for plugin, levels in zip(cost["plugins"], state.evidence.values(), strict=True)
        ],
        warnings=state.warnings,
        cost=cost,
    )


def write_results(folder: Path, record: Record, samples: Iterable[Sample]) -> None:
    """The record goes last: its presence marks the run as finished."""
    with (
        replacing(folder / records.SAMPLES_FILE) as scratch,
        scratch.open("w", encoding="utf-8", newline="\n") as file,
    ):
        file.writelines(json.dumps(sample) + "\n" for sample in samples)
    write_json(folder / records.RESULT_FILE, record)


def samples_of(levels: Sequence[Level], encoder: Encoder, stages: Stages) -> Iterator[Sample]:
    prompts = [[encoder.prompt_text(example) for example in level.test] for level in levels]
    for after, stage in zip([None, *range(len(levels))], stages, strict=True):
        for index, level in enumerate(levels):
            for example, prompt, outcome in zip(
                level.test, prompts[index], stage[index], strict=True
            ):
                yield Sample(
                    after=after,
                    level=index,
                    id=example.id,
                    prompt=prompt,
                    output=outcome.output,
                    answer=outcome.answer,
                    gold=example.answer,
                    alternatives=list(example.alternatives),
                    correct=outcome.correct,
                    truncated=outcome.truncated,
                    timed_out=outcome.timed_out,
                )


def _count(state: RunState, stages: Stages, name: str) -> Counts:
    """Count one kind of trouble, and warn if any level at any stage has much of it."""
    applies, limit, meaning = TROUBLES[name]
    counts = [[sum(map(applies, level)) for level in stage] for stage in stages]
    sizes = [len(level) for level in stages[0]]
    worst = max(count / size for stage in counts for count, size in zip(stage, sizes, strict=True))
    if worst >= limit:
        overall = sum(map(sum, counts)) / (len(stages) * sum(sizes))
        state.warn(
            f"{overall:.0%} of the outputs ({worst:.0%} at the worst level and stage) {meaning}"
        )
    return {"untrained": counts[0], "trained": counts[1:]}


def cost_of(
    plugins: Sequence[Plugin], totals: dict[str, Any], state: RunState, stages: Stages, ranks: Ranks
) -> Cost:
    """`totals` are the meter's. Every rank must call this."""
    seconds = totals["seconds"]
    each = [
        PluginCost(
            name=plugin.name,
            seconds=seconds.get(account(plugin.key), 0.0),
            tokens=int(ranks.sum(totals["tokens"].get(account(plugin.key), 0))),
            state_bytes=state.state_bytes.get(plugin.key, 0),
        )
        for plugin in plugins
    ]
    methods = [cost for cost, plugin in zip(each, plugins, strict=True) if not plugin.observer]
    return Cost(
        seconds={
            "train": seconds["train"],
            "evaluate": seconds["evaluate"],
            "plugins": sum((plugin["seconds"] for plugin in methods), 0.0),
        },
        reused_seconds=totals["reused_seconds"],
        tokens={
            "train": sum(level["tokens"] for level in state.training),
            "generated": sum(o.tokens for stage in stages for level in stage for o in level),
            "plugins": sum(plugin["tokens"] for plugin in methods),
        },
        peak_memory_bytes=int(ranks.max(totals["peak_memory"])),
        plugin_state_bytes=sum(plugin["state_bytes"] for plugin in methods),
        plugins=each,
    )
