"""Standings as tables, and as lines for programs."""

from collections.abc import Iterator
from dataclasses import asdict, fields, replace

from clbench.core.values import plural
from clbench.reporting.analysis.methods import VANILLA
from clbench.reporting.analysis.statistics import ALPHA, holm
from clbench.reporting.render.cells import (
    DIGITS,
    MISSING,
    TIED,
    bytes_cell,
    number_text,
    ratio_cell,
)
from clbench.reporting.render.export import Line
from clbench.reporting.render.tables import Cell, Column, Table
from clbench.suites.entry import REFERENCES
from clbench.suites.score import Share
from clbench.suites.standings import Cost, Row, Standings, gap_notes

_SCORE = (
    "Score is the share of the gap in ACC from vanilla to joint training that a method closes, "
    "averaged over the workloads. Its 95% interval resamples seeds and items."
)
_MEAN_RANK = "Mean rank is by ACC, over the workloads."
_TOKENS = "Tokens are against vanilla's, count those sampled too, and are alike on any machine."
_TIME = "Time is against vanilla's on the same hardware. Other work on the machine distorts it."
_NO_TIME = "Time is missing where vanilla ran on other hardware; to get it, enter vanilla there."
_STORED = "Stored is the method's own state."
_KEPT = {0.0: "none", 1.0: "all"}
_MEMORY = "Memory is the peak of a run."


def standings_table(standings: Standings, digits: int = DIGITS, *, full: bool = False) -> Table:
    """If `full`, it has the peak memory and each workload's ACC too."""
    rows, suite = standings.rows, standings.suite
    is_untimed = any(row.cost and row.cost.time_vs_vanilla is None for row in rows)
    limit = f"{100 * suite.memory:g}%"
    kept = f"Examples is the share of the training data that it keeps, at most {limit}."
    columns = [
        Column("Rank"),
        Column("Method", numeric=False),
        Column("Score", keys=_fields("score")),
        Column("Mean rank", keys=["mean_rank"], notes=[_MEAN_RANK]),
        *(Column(name, keys=_fields(f"score:{name}")) for name in standings.gaps),
        Column(
            "Time", keys=["time_vs_vanilla"], notes=[_TIME, _NO_TIME] if is_untimed else [_TIME]
        ),
        Column("Tokens", keys=["tokens_vs_vanilla", "tokens"], notes=[_TOKENS]),
        Column("Stored", keys=["stored_bytes"], notes=[_STORED]),
        Column("Examples", keys=["kept_share"], notes=[kept]),
    ]
    if full:
        columns.append(Column("Memory", keys=["peak_memory_bytes"], notes=[_MEMORY]))
        columns += [Column(f"ACC {name}", keys=[f"ACC:{name}"]) for name in standings.gaps]
    sections = [
        [row for row in rows if row.contends],
        [row for row in rows if not row.contends and not row.breaches],
        [row for row in rows if row.breaches],
    ]
    cells = [[_cells(row, standings, digits) for row in part] for part in sections if part]
    told = [_SCORE, *(note for column in columns for note in column.notes)]
    table = Table(f"The suite {suite.title}", columns, cells, [*told, *standings_notes(standings)])
    return table.with_rows(lambda row: [*row, *[Cell()] * len(columns)][: len(columns)])


def standings_notes(standings: Standings) -> Iterator[str]:
    rows, suite = standings.rows, standings.suite
    yield (
        f"Each method had {plural(suite.tuning.trials, 'trial')} on dev and "
        f"{plural(len(suite.seeds), 'seed')} on each workload."
    )
    yield (
        "ACC of vanilla and of joint training: "
        + "; ".join(
            f"{name} " + ", ".join(f"{r.accuracy(name):.3f}" for r in rows if r.name in REFERENCES)
            for name in standings.gaps
        )
        + "."
    )
    if _marks_ties(standings):
        yield f"{TIED} The best, or not told from it by a paired test with Holm's correction."
    yield from gap_notes(standings)
    for row in rows:
        if row.diverged and not row.breaches:
            yield f"{row.name}: {plural(row.diverged, 'run')} diverged, with an ACC of 0."
    edges = [f"{row.name} ({', '.join(row.edges)})" for row in rows if row.edges]
    if edges:
        yield f"The best value is at the edge of those tried on most workloads: {'; '.join(edges)}."
    yield from breach_notes(standings)


def breach_notes(standings: Standings) -> Iterator[str]:
    for row in (row for row in standings.rows if row.breaches):
        more = f" (and {len(row.breaches) - 1} more)" if len(row.breaches) > 1 else ""
        yield f"{row.name} is not ranked. It breaks the rule on {row.breaches[0]}{more}."


def comparison_tables(standings: Standings, digits: int = DIGITS) -> list[Table]:
    """Each entry that was given, apart from the references, against every other."""
    rivals = [row for row in standings.rows if row.rank]
    columns = [Column("Against", numeric=False), *map(Column, ("Difference", "p (Holm)"))]
    columns.append(Column("Verdict", numeric=False))
    notes = ["Differences in score, paired by seed and by test item."]
    tables = []
    for row in (row for row in rivals if row.given and row.name != VANILLA):
        lines = []
        for other, lead, p_value, verdict in _against(row, standings):
            p_text = "-" if p_value is None else f"{p_value:.3f}".replace("0.000", "<0.001")
            p_cell = Cell(p_text, p_value)
            lead_cell = _share_cell(lead, digits, signed=True)
            lines.append([Cell(other.name), lead_cell, p_cell, Cell(verdict)])
        tables.append(Table(f"{row.name} minus each other method", columns, [lines], notes))
    return tables


def standings_lines(standings: Standings) -> list[Line]:
    return [standing_line(row, standings) for row in standings.rows]


def standing_line(row: Row, standings: Standings) -> Line:
    suite, sound = standings.suite, not row.breaches
    line = {"suite": suite.name, "version": suite.version, "rank": row.rank, "method": row.name}
    line |= _figures("score", row.score)
    line |= {"mean_rank": row.mean_rank, "tied_with_best": row.tied, "p_vs_best": row.p_vs_best}
    for name in standings.gaps:
        line |= _figures(f"score:{name}", row.shares.get(name))
        line[f"ACC:{name}"] = row.accuracy(name) if sound else None
    line |= asdict(row.cost) if row.cost else dict.fromkeys(field.name for field in fields(Cost))
    line |= {"keeps_examples": row.keeps_examples if sound else None, "diverged": row.diverged}
    line |= {"not_ranked": "; ".join(row.breaches) or None, "at_edge": list(row.edges)}
    against = [
        {"method": other.name, **_figures("difference", lead), "p_holm": p, "verdict": verdict}
        for other, lead, p, verdict in (_against(row, standings) if row.given and row.rank else ())
    ]
    results = row.entry.results if row.entry and sound else {}
    chosen = {name: row.entry.values(own.runs[0]) for name, own in results.items() if row.entry}
    return {**line, "chosen": chosen, "against": against}


def _against(row: Row, standings: Standings) -> Iterator[tuple[Row, Share, float | None, str]]:
    others = [other for other in standings.rows if other.rank and other is not row]
    leads = [standings.difference(row, other) for other in others]
    for other, lead, p in zip(others, leads, holm([d.p_value for d in leads]), strict=True):
        verdict = "better" if lead.value > 0 else "worse"
        yield other, lead, p, verdict if p is not None and p < ALPHA else "cannot tell"


def _figures(name: str, share: Share | None) -> Line:
    low, high = (share and share.interval) or (None, None)
    return dict(zip(_fields(name), (share and share.value, low, high), strict=True))


def _fields(name: str) -> tuple[str, ...]:
    return name, f"{name}_low", f"{name}_high"


def _marks_ties(standings: Standings) -> bool:
    return any(row.p_vs_best is not None for row in standings.rows)


def _cells(row: Row, standings: Standings, digits: int) -> list[Cell]:
    name = Cell(row.name, mark=TIED if row.tied and _marks_ties(standings) else "", key=row.name)
    if row.breaches:
        return [Cell(), name, Cell("not ranked")]
    score = _share_cell(row.score, digits)
    if row.name in REFERENCES:  # They are 0 and 1 by definition.
        score = replace(score, aside="")
    return [
        Cell(str(row.rank or ""), row.rank),
        name,
        replace(score, emphasis="best") if row.rank == 1 else score,
        MISSING if row.mean_rank is None else Cell(f"{row.mean_rank:.1f}", row.mean_rank),
        *(replace(_share_cell(row.shares.get(w), digits), aside="") for w in standings.gaps),
        *(_cost_cells(row.cost) if row.cost else [MISSING] * 5),
        *(Cell(number_text(row.accuracy(w), digits), row.accuracy(w)) for w in standings.gaps),
    ]


def _share_cell(share: Share | None, digits: int, *, signed: bool = False) -> Cell:
    if share is None:
        return MISSING
    ends = ", ".join(number_text(end, digits) for end in share.interval or ())
    text = number_text(share.value, digits, signed=signed)
    return Cell(text, share.value, aside=ends and f"[{ends}]")


def _cost_cells(cost: Cost) -> list[Cell]:
    kept = cost.kept_share
    return [
        *map(ratio_cell, (cost.time_vs_vanilla, cost.tokens_vs_vanilla)),
        *(bytes_cell(cost.stored_bytes), Cell(_KEPT.get(kept, f"{100 * kept:.2g}%"), kept)),
        bytes_cell(cost.peak_memory_bytes),
    ]
