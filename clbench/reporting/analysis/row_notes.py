"""What the records of a table's rows say about how far their figures can be trusted."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from clbench.core.tally import TROUBLES, is_trouble
from clbench.reporting.analysis.methods import declared_code
from clbench.reporting.analysis.runs import Run

if TYPE_CHECKING:
    from clbench.reporting.analysis.groups import MethodRow

MOST_NAMED = 4
MOST_WARNINGS = 8


def row_notes(rows: Sequence["MethodRow"]) -> Iterator[str]:
    for row in rows:
        if len({tuple(declared_code(run)) for run in row.runs}) > 1:
            yield (
                f"The runs of {row.label} declare one version, but their code differs. "
                "If it changes the results, raise the plugin's version and run them again."
            )
        if row.diverged:
            seeds = ", ".join(str(run.seed) for run in row.diverged)
            note = f"{row.label} diverged with {'seeds' if row.diverged[1:] else 'seed'} {seeds}."
            rest = " Its figures cover only the other seeds, which flatters it." if row.runs else ""
            yield note + rest
    finished = [row for row in rows if row.runs]
    made_by = [run.record["provenance"].get("clbench_sources") for r in finished for run in r.runs]
    if len({source for sources in made_by for source in sources or [None]}) > 1:
        yield "clbench's own source differed between these runs, under one training version."
    yield from _unscored_outputs(finished)
    yield from _recorded(finished)


def _unscored_outputs(rows: Sequence["MethodRow"]) -> Iterator[str]:
    """Any that were cut off or timed out. Outputs without an answer are told if they are many."""
    for kind, trouble in TROUBLES.items():
        shares = {row.name: _share(row.runs, kind) for row in rows}
        least = trouble.limit if kind == "no_answer" else 0
        worst = sorted((name for name in shares if shares[name] > least), key=lambda n: -shares[n])
        if worst:
            named = [
                f"{n} {shares[n]:.1%}" if shares[n] >= 0.001 else f"{n} under 0.1%" for n in worst
            ]
            yield f"Outputs that {trouble.meaning.partition(';')[0]}: {_listed(named)}."


def _share(runs: Sequence[Run], kind: str) -> float:
    counted = [run.record["grading"].get(kind) for run in runs]
    count = sum(sum(stage) for c in counted if c for stage in (c["untrained"], *c["trained"]))
    return count / sum(run.sample_count for run in runs)


def _recorded(rows: Sequence["MethodRow"]) -> Iterator[str]:
    """Notes on the data are all shown. Warnings can differ in every run, and so have a limit."""
    notes: dict[str, None] = {}
    warned: dict[str, dict[str, None]] = defaultdict(dict)
    for row in rows:
        for record in (run.record for run in row.runs):
            notes |= dict.fromkeys(f"Data: {note}" for note in record.get("notes", ()))
            for name, probe in record.get("probes", {}).items():
                notes |= dict.fromkeys(f"Probe {name}: {note}" for note in probe.get("notes", ()))
        for warning in _warnings(row):
            warned[warning][row.name] = None
    yield from (f"{note.removesuffix('.')}." for note in notes)
    common = sorted(warned, key=lambda warning: -len(warned[warning]))
    for warning in common[:MOST_WARNINGS]:
        owner = "All rows" if len(warned[warning]) == len(rows) else _listed(list(warned[warning]))
        yield f"{owner}: {warning.removeprefix(f'{owner}: ')}."
    if rest := {name: None for warning in common[MOST_WARNINGS:] for name in warned[warning]}:
        yield f"The records of {_listed(list(rest))} hold more warnings."


def _warnings(row: "MethodRow") -> Iterator[str]:
    """Of those that differ only in their figures, the first."""
    kinds: dict[str, dict[str, None]] = defaultdict(dict)
    for text in (text for run in row.runs for text in run.record["warnings"]):
        if not is_trouble(text):
            kinds[re.sub(r"\d[\d.,]*", "", text)][text.removesuffix(".")] = None
    for first, *others in kinds.values():
        yield first + (f" (and {len(others)} more with other figures)" if others else "")


def _listed(names: Sequence[str]) -> str:
    rest = len(names) - MOST_NAMED
    return "; ".join(names[:MOST_NAMED]) + (f"; and {rest} more" if rest > 0 else "")
