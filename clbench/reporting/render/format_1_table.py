"""A board's table as format 1 laid it out, so that stored boards verify. Its text is frozen."""

from clbench.reporting.analysis.groups import Group
from clbench.reporting.analysis.measures import FORGET, USUAL
from clbench.reporting.analysis.ranking import standings
from clbench.reporting.render.cells import DIGITS, cost_cells, measure_column, seeds_cell
from clbench.reporting.render.notes import budget
from clbench.reporting.render.tables import Cell, Column, Table


def format_1_table(group: Group) -> Table:
    entries = standings(group)
    figures = [measure_column(entries, measure, DIGITS, fewest_seeds=1) for measure in USUAL]
    rows = [
        [
            Cell(str(entry.rank or "")),
            Cell(entry.row.label, mark="†" * bool(entry.tied)),
            seeds_cell(entry.row),
            *cells,
            *cost_cells(entry.cost),
        ]
        for entry, *cells in zip(entries, *figures, strict=True)
    ]
    columns = [Column("Rank"), Column("Method", numeric=False)]
    columns += map(Column, ("Seeds", "FP", "AP", "Forget", "ACC", "Time", "Stored"))
    notes = [
        budget(group.protocol),
        "± is a 95% interval over both seeds and test items. Bold is best, underlined second.",
        "† The best ACC, or not told from it by a paired test (5%, Holm-corrected).",
        "Time is training and plugin time against vanilla's. Stored is the method's own state.",
    ]
    if any(len(row.seeds) == 1 for row in group.rows):
        notes.append("One seed gives no interval and no test; run at least 4.")
    if any(row.method and not row.method.joint and not row.estimate(FORGET) for row in group.rows):
        notes.append("Forget is missing where a run has an AP of 0.")
    warned = sorted(r.label for r in group.rows if any(run.record["warnings"] for run in r.runs))
    if warned:
        notes.append(f"These have warnings in their records: {'; '.join(warned)}.")
    notes += group.notes
    if not any(entry.cost and entry.cost.time_vs_vanilla for entry in entries):
        notes.append("Time is missing: there is no vanilla run on the same hardware.")
    return Table(group.title, columns, [rows], notes)
