"""Turning what a run found into its record and samples."""

from collections.abc import Iterator, Sequence
from typing import Any, cast

from clbench.core import record as records
from clbench.core.curriculum import Level
from clbench.core.record import Cost, Divergence, PluginCost, Provenance, Record, Sample, pack_items
from clbench.core.run_state import RunState
from clbench.core.tally import Graded, Stages, tally, troubles
from clbench.extension.dispatch import account
from clbench.extension.plugin import Plugin
from clbench.model.cost_meter import SAMPLED
from clbench.model.ranks import Ranks
from clbench.model.tokenization import Encoder
from clbench.probes.probe import LoadedProbe
from clbench.probes.series import probe_records


def build_record(
    config: dict[str, Any],
    provenance: Provenance,
    stages: Stages,
    state: RunState,
    cost: Cost,
    probes: Sequence[LoadedProbe] = (),
) -> Record:
    for warning in troubles(stages):
        state.warn(warning)
    evidence = zip(cost["plugins"], state.evidence.values(), strict=True)
    record = {
        "format": records.FORMAT,
        "config": config,
        "provenance": provenance,
        **tally(stages, joint=config["joint"] or state.trained_ahead),
        "trained_ahead": state.trained_ahead,
        "probes": probe_records(probes, state.probes),
        "training": state.training,
        "evidence": [{"name": plugin["name"], "levels": levels} for plugin, levels in evidence],
        "warnings": state.warnings,
        "cost": cost,
    }
    return cast(Record, record)


def divergence(
    config: dict[str, Any], provenance: Provenance, untrained: list[list[Graded]], message: str
) -> Divergence:
    """Enough for a table to find the run's row."""
    return Divergence(
        format=records.FORMAT,
        config=config,
        provenance=provenance,
        test_sizes=list(map(len, untrained)),
        items={
            "untrained": [pack_items([o.correct for o in level]) for level in untrained],
            "trained": [],
        },
        diverged=message,
    )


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


def cost_of(
    plugins: Sequence[Plugin], totals: dict[str, Any], state: RunState, stages: Stages, ranks: Ranks
) -> Cost:
    """`totals` are the meter's. Every rank must call this."""
    seconds = totals["seconds"]

    def tokens(account: str) -> int:
        return int(ranks.sum(totals["tokens"].get(account, 0)))

    each = [
        PluginCost(
            name=plugin.name,
            seconds=seconds.get(account(plugin.key), 0.0),
            tokens=tokens(account(plugin.key)),
            generated_tokens=tokens(SAMPLED + account(plugin.key)),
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
            "sampled": sum(plugin["generated_tokens"] for plugin in methods),
        },
        peak_memory_bytes=int(ranks.max(totals["peak_memory"])),
        plugin_state_bytes=sum(plugin["state_bytes"] for plugin in methods),
        plugins=each,
    )
