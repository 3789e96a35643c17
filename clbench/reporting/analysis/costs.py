"""What runs and rows cost. Times are compared only on the same hardware."""

from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean

from clbench.core.hashing import digest
from clbench.reporting.analysis.groups import MethodRow, gather
from clbench.reporting.analysis.runs import Run


@dataclass(frozen=True)
class MeanCost:
    """Means over the seeds."""

    seconds: float
    time_vs_vanilla: float | None
    tokens: float
    stored_bytes: float
    sampled_tokens: float
    """Those that the model wrote for the plugins, which `tokens` leaves out."""
    stored_examples: float | None


def run_cost(run: Run) -> MeanCost:
    cost = run.record["cost"]
    tokens = cost["tokens"].get("train", 0) + cost["tokens"].get("plugins", 0)
    sampled = cost["tokens"].get("sampled", 0)
    stored = cost["plugin_state_bytes"]
    return MeanCost(run.seconds, None, tokens, stored, sampled, run.stored_examples)


def mean_cost(row: MethodRow, vanilla: MethodRow | None) -> MeanCost | None:
    if row.outside:
        return None
    costs = list(map(run_cost, row.runs))
    examples = [cost.stored_examples for cost in costs if cost.stored_examples is not None]
    return MeanCost(
        seconds=fmean(cost.seconds for cost in costs),
        time_vs_vanilla=_time_ratio(row, vanilla) if vanilla else None,
        tokens=fmean(cost.tokens for cost in costs),
        stored_bytes=fmean(cost.stored_bytes for cost in costs),
        sampled_tokens=fmean(cost.sampled_tokens for cost in costs),
        stored_examples=fmean(examples) if examples else None,
    )


def comparable_seconds(rows: Iterable[MethodRow]) -> dict[MethodRow, float]:
    """Mean seconds on the hardware that most rows ran on. Rows that never did are left out."""
    machines: dict[str, dict[MethodRow, float]] = {}
    for row in rows:
        for machine, seconds in _seconds_by_machine(row).items():
            machines.setdefault(machine, {})[row] = seconds
    return max(machines.values(), key=len)


def _time_ratio(row: MethodRow, vanilla: MethodRow) -> float | None:
    """Each run is set only against vanilla's runs on the same hardware."""
    usual = _seconds_by_machine(vanilla)
    ratios = [run.seconds / usual[_machine(run)] for run in row.runs if usual.get(_machine(run))]
    return fmean(ratios) if ratios else None


def _seconds_by_machine(row: MethodRow) -> dict[str, float]:
    sets = gather(row.runs, _machine)
    return {_machine(same[0]): fmean(run.seconds for run in same) for same in sets}


def _machine(run: Run) -> str:
    return digest(run.config.get("device"), run.record["provenance"]["hardware"])
