"""What `clbench run` prints at its end."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich import box
from rich.table import Table
from rich.text import Text

from clbench.cli.console import printable, results
from clbench.core.record import Record
from clbench.core.values import value_text
from clbench.reporting.render.escaping import visible

if TYPE_CHECKING:
    from clbench.runs.memory_estimate import Needs

MEANINGS = {
    "FP": "mean over levels, at the end",
    "AP": "mean over levels, each just after its training",
    "Forget": "(AP - FP) / AP",
    "ACC": "over all items, at the end",
    "BWT": "backward transfer",
    "FWT": "forward transfer",
}


def print_record(record: Record, folder: Path) -> None:
    console = results()
    console.print(_matrix(record), "", _metrics(record), "", sep="\n")
    for line in _evidence(record):
        console.print(printable(line), soft_wrap=True)
    cost = record["cost"]
    spent = ", ".join(f"{name} {seconds:.1f} s" for name, seconds in cost["seconds"].items())
    reused = (
        f" ({cost['reused_seconds']:.1f} s of it cached)" if cost["reused_seconds"] >= 0.1 else ""
    )
    console.print(f"Cost: {spent}{reused}; peak memory {cost['peak_memory_bytes'] / 1e9:.1f} GB")
    if record["warnings"]:
        console.print(f"Warnings: {len(record['warnings'])}, listed in result.json", style="yellow")
    console.print(printable(f"Folder: {folder}"), soft_wrap=True)


def print_estimate(config: dict[str, Any], needs: "Needs", folder: Path) -> None:
    from clbench.runs.memory_estimate import gigabytes

    rows = {name: visible(value_text(value)) for name, value in config.items() if name != "plugins"}
    rows |= {f"plugin {p['name']}": value_text(p["options"]) for p in config["plugins"]}
    phases = ", ".join(f"{name} {gigabytes(size)}" for name, size in needs.memory_by_phase.items())
    totals = {
        "parameters": f"{needs.parameters:,} ({needs.trainable_parameters:,} trainable)",
        "updates": f"{needs.updates:,}, without examples that plugins add",
        "training tokens": f"{needs.train_tokens:,}",
        "generated tokens": f"at most {needs.most_generated_tokens:,}",
        "memory per device": f"{gigabytes(needs.memory_bytes)} ({phases})",
        "available": gigabytes(needs.available_memory_bytes),
        "disk": f"at most {gigabytes(needs.disk_bytes)}",
        "folder": str(folder),
    }
    for title, section in (("Settings", rows), ("\nNeeds", totals)):
        results().print(title, style="bold")
        for name, value in section.items():
            results().print(printable(f"  {name:<24}{value}"), soft_wrap=True)


def _table(first: str) -> Table:
    return Table(first, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)


def _matrix(record: Record) -> Table:
    config = record["config"]
    names = [printable(name) for name in config["levels"]]
    table = _table(f"Accuracy on {config['split']}")
    for name in names:
        table.add_column(Text(name), justify="right", overflow="fold")
    table.add_row("untrained", *(f"{value:.3f}" for value in record["accuracy_untrained"]))
    for t, row in enumerate(record["accuracy"]):
        styles = ["bold" if j == t and not config["joint"] else "" for j in range(len(row))]
        cells = (Text(f"{value:.3f}", style) for value, style in zip(row, styles, strict=True))
        table.add_row(Text(f"after stage {t}" if config["joint"] else f"after {names[t]}"), *cells)
    table.add_row("items", *map(str, record["test_sizes"]), style="dim")
    return table


def _metrics(record: Record) -> Table:
    metrics = record["metrics"]
    untrained = {name: metrics[f"{name}_untrained"] for name in ("FP", "ACC")}
    untrained["AP"] = untrained["FP"]
    table = _table("Metric")
    table.add_column("Trained", justify="right")
    table.add_column("Untrained", justify="right")
    table.add_column("", style="dim")
    for name, meaning in MEANINGS.items():
        value, before = metrics.get(name), untrained.get(name)
        shown = "n/a" if value is None else f"{value:.4f}"
        table.add_row(name, shown, "" if before is None else f"{before:.4f}", meaning)
    return table


def _evidence(record: Record) -> list[str]:
    """One line for each number that a plugin logged, with its value on each level."""
    lines = []
    for plugin in record["evidence"]:
        levels = plugin["levels"]
        for key in dict.fromkeys(key for level in levels for key in level):
            values = [level.get(key) for level in levels]
            if any(isinstance(value, int | float) for value in values):
                shown = (f"{v:.3g}" if isinstance(v, int | float) else "-" for v in values)
                lines.append(f"{plugin['name']} {key} by level: {'  '.join(shown)}")
    return lines
