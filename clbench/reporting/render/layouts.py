"""Lays standings out as a leaderboard, or with models down and benchmarks across."""

from collections.abc import Sequence
from dataclasses import replace

from rich.filesize import decimal

from clbench.core.hashing import digest
from clbench.reporting.analysis.groups import Group, MethodRow, gather
from clbench.reporting.analysis.protocol import Protocol, describe, distinguishing
from clbench.reporting.analysis.ranking import MeanCost, Standing, comparable, standings
from clbench.reporting.analysis.scores import METRICS
from clbench.reporting.render.tables import Cell, Column, Emphasis, Table

DIGITS = 3
TIED = "†"

_MISSING = Cell("-")
_INTERVALS = "± is a 95% interval over both seeds and test items. Bold is best, underlined second."
_TIES = f"{TIED} The best ACC, or not told from it by a paired test (5%, Holm-corrected)."
_COSTS = "Time is training and plugin time against vanilla's. Stored is the method's own state."


def leaderboard(group: Group, metrics: Sequence[str] = METRICS, digits: int = DIGITS) -> Table:
    entries = standings(group)
    figures = _figures(entries, metrics, digits)
    rows = [
        [
            Cell(str(entry.rank or ""), entry.rank),
            Cell(entry.row.label, mark=TIED if entry.tied else ""),
            _seeds_cell(entry.row),
            *cells,
            *_cost_cells(entry.cost),
        ]
        for entry, cells in zip(entries, figures, strict=True)
    ]
    ranked = sum(entry.rank is not None for entry in entries)
    columns = [Column("Rank"), Column("Method", numeric=False)]
    columns += [Column(name) for name in ("Seeds", *metrics, "Time", "Stored")]
    notes = [_budget(group.protocol), _INTERVALS, _TIES, _COSTS, *_caveats(entries), *group.notes]
    if not any(entry.cost and entry.cost.time_vs_vanilla for entry in entries):
        notes.append("Time is missing: there is no vanilla run on the same hardware.")
    return Table(group.title, columns, [s for s in (rows[:ranked], rows[ranked:]) if s], notes)


def paper(groups: Sequence[Group], metrics: Sequence[str] = METRICS, digits: int = DIGITS) -> Table:
    """Emphasis and ties hold within one model and one benchmark."""
    benchmarks = gather(groups, lambda group: digest(_without_model(group)))
    models = gather(groups, lambda group: group.protocol["model_fingerprint"])
    entries = {group: standings(group) for group in groups}
    headings = _benchmark_headings([same[0] for same in benchmarks])
    columns = [Column("Method", numeric=False)]
    columns += [Column(name, over=over) for over in headings for name in ("Seeds", *metrics)]
    sections = []
    for model in models:
        across = [next((entries[g] for g in same if g in model), []) for same in benchmarks]
        name = model[0].model
        if sum(other[0].model == name for other in models) > 1:
            name += f" ({describe(model[0].protocol, ['model_fingerprint'])})"
        sections.append(_model_section(name, across, metrics, digits))
    notes = [_INTERVALS, _TIES, "Learning rates and numeric options may differ between cells."]
    notes += _caveats([entry for group in groups for entry in entries[group]])
    notes += [note for group in groups for note in group.notes]
    return Table("Forgetting and accuracy by model and benchmark", columns, sections, notes)


def _model_section(
    model: str, across: Sequence[list[Standing]], metrics: Sequence[str], digits: int
) -> list[list[Cell]]:
    blocks = []
    for entries in across:
        block = {}
        for entry, cells in zip(entries, _figures(entries, metrics, digits), strict=True):
            marked = [
                replace(cell, mark=TIED) if entry.tied and metric == "ACC" else cell
                for metric, cell in zip(metrics, cells, strict=True)
            ]
            block[_place(entry)] = [_seeds_cell(entry.row), *marked]
        blocks.append(block)
    absent = [Cell()] * (len(metrics) + 1)
    return [
        [
            Cell(f"+ {place[1]}" if place[0] else f"{model}, untrained"),
            *(cell for block in blocks for cell in block.get(place, absent)),
        ]
        for place in sorted({place for block in blocks for place in block})
    ]


def _place(entry: Standing) -> tuple[int, str]:
    """The untrained model, vanilla, the other methods, the controls."""
    method = entry.row.method
    if method is None:
        return 0, ""
    control = method.joint or method.order != "forward"
    return 3 if control else 2 if method.plugins else 1, entry.row.short_label


def _without_model(group: Group) -> Protocol:
    return {key: value for key, value in group.protocol.items() if key != "model_fingerprint"}


def _benchmark_headings(groups: Sequence[Group]) -> list[str]:
    headings = []
    for group in groups:
        bench = group.protocol["bench"]
        keys = distinguishing([_without_model(g) for g in groups if g.protocol["bench"] == bench])
        if group.protocol["split"] != "test" and "split" not in keys:
            keys.append("split")
        headings.append(f"{bench} ({describe(group.protocol, keys)})" if keys else bench)
    return headings


def _figures(entries: Sequence[Standing], metrics: Sequence[str], digits: int) -> list[list[Cell]]:
    columns = [_metric_column(entries, metric, digits) for metric in metrics]
    return [list(cells) for cells in zip(*columns, strict=True)]


def _metric_column(entries: Sequence[Standing], metric: str, digits: int) -> list[Cell]:
    """Figures that print alike get the same emphasis."""
    estimates = [entry.row.estimates.get(metric) for entry in entries]
    rivals = [
        round(comparable(estimate), digits)
        for entry, estimate in zip(entries, estimates, strict=True)
        if entry.rank and estimate
    ]
    kinds: tuple[Emphasis, ...] = ("best", "second") if len(rivals) > 1 else ()
    top = dict(zip(sorted(set(rivals), reverse=metric != "Forget"), kinds, strict=False))
    return [
        Cell(
            f"{comparable(estimate):z.{digits}f}",
            estimate.value,
            "" if estimate.margin is None else f"{estimate.margin:.{digits}f}",
            top.get(round(comparable(estimate), digits)) if entry.rank else None,
        )
        if estimate
        else _MISSING
        for entry, estimate in zip(entries, estimates, strict=True)
    ]


def _seeds_cell(row: MethodRow) -> Cell:
    count, lost = len(row.seeds), len(row.diverged)
    if lost:
        return Cell(f"{lost} of {count + lost} diverged", count)
    return Cell(str(count), count) if count else _MISSING


def _cost_cells(cost: MeanCost | None) -> list[Cell]:
    if cost is None:
        return [_MISSING, _MISSING]
    ratio, stored = cost.time_vs_vanilla, round(cost.stored_bytes)
    return [
        _MISSING if ratio is None else Cell(f"{ratio:.2f}\N{MULTIPLICATION SIGN}", ratio),
        Cell(decimal(stored) if stored >= 1000 else f"{stored} B", stored),
    ]


def _budget(protocol: Protocol) -> str:
    items = sum(level["count"] for level in protocol["test_items"].values())
    keys = [key for key in ("epochs", "batch_size", "limit_train") if protocol[key] is not None]
    levels = len(protocol["test_items"])
    return f"{items:,} {protocol['split']} items in {levels} levels; {describe(protocol, keys)}."


def _caveats(entries: Sequence[Standing]) -> list[str]:
    trained = [
        (entry.row, entry.row.method) for entry in entries if entry.row.method and entry.row.runs
    ]
    notes = []
    if any(len(row.seeds) == 1 for row, _ in trained):
        notes.append("One seed gives no interval and no test; run at least 4.")
    if any(not method.joint and "Forget" not in row.estimates for row, method in trained):
        notes.append("Forget is missing where a run has an AP of 0.")
    warned = sorted({r.label for r, _ in trained if any(run.record["warnings"] for run in r.runs)})
    if warned:
        notes.append(f"These have warnings in their records: {'; '.join(warned)}.")
    return notes
