"""Standings for programs: one flat line per row, unrounded, as CSV or JSON."""

import csv
import io
import json
from collections.abc import Sequence
from dataclasses import asdict, fields
from typing import Any

from clbench.core.hashing import digest
from clbench.reporting.analysis.groups import Group, MethodRow
from clbench.reporting.analysis.ranking import MeanCost, Standing, standings
from clbench.reporting.render.escaping import spreadsheet

Line = dict[str, Any]


def standing_lines(groups: Sequence[Group], metrics: Sequence[str]) -> list[Line]:
    return [_line(group, entry, metrics) for group in groups for entry in standings(group)]


def group_columns(group: Group) -> Line:
    return {
        "bench": group.protocol["bench"],
        "model": group.model,
        "split": group.protocol["split"],
        "group": digest(group.protocol)[:12],
    }


def to_json(lines: Sequence[Line]) -> str:
    return json.dumps(lines, indent=1) + "\n"


def to_csv(lines: Sequence[Line]) -> str:
    """Lists and mappings are left to JSON."""
    names = [name for name, value in lines[0].items() if not isinstance(value, list | dict)]
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(names)
    for line in lines:
        values = (line[name] for name in names)
        writer.writerow(spreadsheet(v) if isinstance(v, str) else v for v in values)
    return text.getvalue()


def _line(group: Group, entry: Standing, metrics: Sequence[str]) -> Line:
    row, method = entry.row, entry.row.method
    line = group_columns(group) | {"rank": entry.rank, "method": row.label, "seeds": len(row.seeds)}
    for metric in metrics:
        names = (metric, f"{metric}_low", f"{metric}_high")
        line |= zip(names, _interval(row, metric), strict=True)
    line |= {"tied_with_best": entry.tied, "p_vs_best": entry.p_value}
    line |= asdict(entry.cost) if entry.cost else {field.name: None for field in fields(MeanCost)}
    line["diverged"] = len(row.diverged)
    plugins = (
        [{"name": n, "options": method.options(i)} for i, n in enumerate(method.plugins)]
        if method
        else []
    )
    return line | {
        "protocol": group.protocol,
        "plugins": plugins,
        "settings": method.settings if method else {},
        "runs": [{"seed": run.seed, "file": str(run.file)} for run in row.runs if method],
    }


def _interval(row: MethodRow, metric: str) -> tuple[float | None, float | None, float | None]:
    estimate = row.estimates.get(metric)
    if estimate is None:
        return None, None, None
    if estimate.margin is None:
        return estimate.value, None, None
    low, high = estimate.value - estimate.margin, estimate.value + estimate.margin
    return estimate.value, low if metric == "Forget" else max(low, 0.0), min(high, 1.0)
