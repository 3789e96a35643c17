"""`python -m perf`."""

import json
import logging
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import replace
from typing import Any

import click
from tabulate import tabulate

from clbench import InputError
from clbench.model import devices
from perf import commands, crowding, curvature, decoding, reporting, rl, study, training
from perf.timing import Comparison
from perf.workload import Workload

CASES: dict[str, Callable[[Workload], Comparison]] = {
    "evaluate": decoding.beside_generate,
    "ctranslate2": decoding.beside_ctranslate2,
    "run": decoding.evaluate_run,
    "larger-run": lambda load: decoding.evaluate_run(load, train=24, test=16),
    "train": training.train,
    "grpo": rl.grpo,
    "influence": curvature.influence,
    "fisher": curvature.fisher,
    "penalty": training.penalty,
    "study-tiny": lambda load: study.study(
        replace(load, model="tiny", bench="math-levels", data=None), 640, 500, 100, "2.5x", epochs=1
    ),
    "study": lambda load: study.study(load, 4, 4, 2, "2x", lr=1e-7, max_new_tokens=64),
    "scaling": commands.scaling,
    "levels": commands.many_levels,
    "default-run": commands.default_run,
    "ivewc": commands.ivewc,
    "crowded": crowding.crowded,
    "table": reporting.table,
}
NEED_BASELINE = ("default-run", "ivewc")


@click.command()
@click.argument("cases", nargs=-1, type=click.Choice(list(CASES)))
@click.option("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", show_default=True)
@click.option("--bench", default="gsm8k", show_default=True)
@click.option("--data", help="A local copy of the benchmark's data; the Hub's if not given.")
@click.option("--device", default="auto", show_default=True)
@click.option("--repeats", default=3, type=click.IntRange(1), show_default=True)
@click.option("--baseline", help="The Python of an earlier clbench, for default-run and ivewc.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with every timing.")
def main(
    cases: tuple[str, ...],
    model: str,
    bench: str,
    data: str | None,
    device: str,
    repeats: int,
    baseline: str | None,
    as_json: bool,
) -> None:
    """Time clbench beside its peers, on an idle machine. Exits with 1 if any results disagree."""
    logging.getLogger("clbench").setLevel(logging.ERROR)
    rows = []
    try:
        load = Workload(model, bench, data, devices.choose_device(device), repeats, baseline)
        for name in cases or [name for name in CASES if baseline or name not in NEED_BASELINE]:
            with redirect_stdout(sys.stderr):  # The peers print.
                rows.append({"case": name, **CASES[name](load).summary()})
            click.echo(json.dumps(rows[-1]), err=True)
    except InputError as error:
        raise click.UsageError(str(error)) from None
    if as_json:
        hardware = devices.describe_hardware(load.device, 1)
        click.echo(json.dumps({"hardware": hardware, "comparisons": rows}, indent=1))
    else:
        click.echo(_table(rows))
    sys.exit(0 if all(row["agrees"] for row in rows) else 1)


def _table(rows: list[dict[str, Any]]) -> str:
    cells = [
        [
            row["case"],
            row["peer"],
            f"{sum(row['ours']):.1f}",
            f"{sum(row['theirs']):.1f}",
            f"{row['ratio']:.2f}x",
            f"{row['lowest']:.2f} to {row['highest']:.2f}",
            row["target"],
            "yes" if row["agrees"] else "NO",
        ]
        for row in rows
    ]
    headers = ["Case", "Peer", "Ours (s)", "Peer (s)", "Ratio", "Spread", "Target", "Agrees"]
    notes = [f"{row['case']}: {note}" for row in rows for note in row["notes"]]
    return "\n".join([tabulate(cells, headers, disable_numparse=True), "", *notes])


if __name__ == "__main__":
    main()
