"""Entering a method in a suite: check it, tune it, run its seeds, and write its entry.

OUT/runs/METHOD       a study's folder, with samples and logs
OUT/entries/METHOD    the entry, and likewise any reference that had to be run
"""

import logging
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, chdir, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import psutil
import torch

from clbench.core.errors import InputError, RunError
from clbench.core.options import spec_list, validate
from clbench.core.privacy import public
from clbench.core.progress import Progress
from clbench.core.record import DIVERGED_FILE, RESULT_FILE
from clbench.core.values import plural
from clbench.core.version import TRAINING_VERSION
from clbench.grading import GRADER_VERSION
from clbench.plugin_checks.checks import findings
from clbench.reporting.analysis.methods import VANILLA
from clbench.reporting.analysis.runs import load_run
from clbench.studies.entrant import Entrant, portable
from clbench.studies.entry_cost import WorkloadCost, workload_costs
from clbench.studies.expand import ExpandedStudy, Search
from clbench.studies.job import Variant, forget_benchmarks, plan_job
from clbench.studies.machine import on_machine
from clbench.studies.slurm import Slurm
from clbench.studies.study_file import TRIALS, Study
from clbench.studies.sweep import Sweep, check_jobs
from clbench.studies.tuning import SuiteTuning
from clbench.suites import entry as entries
from clbench.suites.entry import ENTRY_FILE, REFERENCES, Entry, Results, folder_name
from clbench.suites.standings import Row, Standings, load_standings, references
from clbench.suites.suite import Suite, load_suite
from clbench.suites.tables import standing_line

MOST_WORKERS = 8
NEEDED_CHECKS = ("interface", "runs", "deterministic", "resume")
"""Without these an entry could not be repeated. The others depend on options yet to be tuned."""

log = logging.getLogger("clbench")


def enter(
    suite: str | Path,
    plugin: object,
    out: str | Path | None = None,
    *,
    lora_rank: int | None = None,
    config: str | Path | None = None,
    diagnose: bool = False,
    probe: object = (),
    jobs: int | None = None,
    slurm: bool = False,
    dry_run: bool = False,
) -> dict[str, Any]:
    """Enter a method in a suite, or continue that, and return its row of the standings.

    `suite` is "core", "paper" or a file. `plugin` is a string such as "ewc:samples=200" or a
    class, or a list of those to combine. The row is as `clbench table --suite --format json`
    prints it, with the entry's `folder`. A dry run returns the cost of each of the `workloads`.
    """
    entering = Entering(suite, plugin, out, lora_rank=lora_rank, config=config)
    if dry_run:
        return {"workloads": [vars(cost) for cost in entering.costs()]}
    standings, row = entering.run(jobs, slurm=slurm, diagnose=diagnose, probe=probe)
    entering.check_ranked(row)
    return standing_line(row, standings) | {"folder": str(entering.folder)}


class Entering:
    def __init__(
        self,
        suite: str | Path,
        plugin: object,
        out: str | Path | None,
        *,
        lora_rank: int | None,
        config: str | Path | None,
    ) -> None:
        self.suite = load_suite(suite)
        self.local = on_machine(self.suite, Path(config)) if config else self.suite
        """The suite as this machine runs it."""
        self.slurm = Slurm(**validate(Slurm, self.local.slurm or {}, "slurm"))
        self.out = Path(out or Path("runs", self.suite.name)).expanduser()
        assert self.suite.file is not None
        self.home = (Path() if self.suite.is_shipped else self.suite.file.parent).absolute()
        own = Entrant.of(self.suite, plugin, lora_rank)
        self.folder = self._folder(own)
        self.references = references(self.suite, self._others())
        lacking = [n for n, found in zip(REFERENCES, self.references, strict=True) if not found]
        self.entrants = [own, *(Entrant.of(self.suite, n) for n in lacking if n != own.name)]
        """The method, and the references that are not at hand."""
        for entrant in self.entrants:
            _check_folder(self._folder(entrant), self.suite)

    def costs(self) -> list[WorkloadCost]:
        forget_benchmarks()
        with chdir(self.home):
            return workload_costs(self.local, self.entrants, self.references[0])

    def run(
        self,
        jobs: int | None,
        *,
        slurm: bool,
        diagnose: bool,
        probe: object,
        showing: Callable[[], AbstractContextManager[Progress]] = lambda: nullcontext(Progress()),
    ) -> tuple[Standings, Row]:
        check_jobs(jobs)
        own, *lacking = self.entrants
        measures = {
            "diagnose": diagnose,
            "probe": [portable("probe", s) for s in spec_list("probe", probe)],
        }
        expanded = self._expanded({name: m for name, m in measures.items() if m}, slurm=slurm)
        total = len(expanded.searches) * self.suite.runs
        log.info("%s enters %s: %s", own.name, self.suite.title, plural(total, "run"))
        if lacking:
            names = " and ".join(entrant.name for entrant in lacking)
            log.info("they include %s, which the score needs and the suite lacks", names)
        if not (done := _settled(expanded.out)) and own.name not in REFERENCES:
            _check_plugins(own)
        with showing() as progress:
            progress.start("runs", total, min(done, total))
            count = jobs or (None if slurm else _workers(self.local))
            Sweep(expanded, count, slurm=slurm, progress=progress).run()
        searches = iter(expanded.searches)
        for entrant in self.entrants:
            results = {workload.name: _results(next(searches)) for workload in self.suite.workloads}
            try:
                entries.write_entry(self._folder(entrant), self.suite, entrant.method, results)
            except OSError as error:
                raise RunError(f"cannot write {self._folder(entrant)}: {error.strerror}") from None
        standings = load_standings(self.suite, [self.folder.parent])
        row = standings.row_of(entries.read_entry(self.folder))
        for other in standings.rows:
            other.given = other is row
        return standings, row

    def check_ranked(self, row: Row) -> None:
        if row.breaches:
            raise RunError("\n  ".join([f"{self.folder} breaks the suite's rules:", *row.breaches]))

    def _folder(self, entrant: Entrant) -> Path:
        return self.out / "entries" / folder_name(entrant.name)

    def _others(self) -> list[Entry]:
        """The entry that is being made again may be damaged."""
        found = map(entries.find_entries, (self.suite.entries_folder, self.folder.parent))
        return [entries.read_entry(f) for folders in found for f in folders if f != self.folder]

    def _expanded(self, measures: dict[str, Any], *, slurm: bool) -> ExpandedStudy:
        suite, variants = self.local, list[Variant]()
        forget_benchmarks()
        with chdir(self.home):
            for entrant in self.entrants:
                variants += [entrant.variant(suite, workload) for workload in suite.workloads]
            for reference in filter(None, self.references):
                _check_current(reference, variants)
        variants = [replace(v, settings=v.settings | measures) for v in variants]
        rules = suite.tuning
        tuning = SuiteTuning(trials=rules.trials, seeds=rules.seeds, limit_test=rules.limit_test)
        out = self.out / "runs" / self.folder.name
        study = Study(self.home, out, variants, suite.threads, tuning, self.slurm, None)
        return ExpandedStudy(Path(suite.argument), out, dry=False, local=not slurm, study=study)


def _check_folder(folder: Path, suite: Suite) -> None:
    """An entry takes the place only of an earlier one to the same suite."""
    ours = {ENTRY_FILE, "README.md", *(workload.name for workload in suite.workloads)}
    is_other = folder.is_file() or any(place.name not in ours for place in folder.glob("[!.]*"))
    with suppress(InputError):
        is_other = is_other or entries.read_entry(folder).suite.title != suite.title
    if is_other:
        raise InputError(f"{folder} exists, and is no entry to {suite.title}; give another --out")


def _check_current(reference: Entry, variants: Sequence[Variant]) -> None:
    """Found only after the runs, this would waste them all."""
    for (name, results), variant in zip(reference.results.items(), variants, strict=False):
        then: dict[str, Any] = dict(results.runs[0].record["provenance"])
        now = {"training_version": TRAINING_VERSION, "grader_version": GRADER_VERSION}
        now["data_fingerprint"] = plan_job(variant.request(0)).benchmark.fingerprint
        for key in (key for key, value in now.items() if then.get(key) != value):
            raise InputError(
                f"{reference.folder} has another {key} on {name} than runs made now, so they "
                "cannot be compared; use its data and its clbench, or remove that entry"
            )


def _check_plugins(entrant: Entrant) -> None:
    for spec in (spec for spec in entrant.specs if spec["name"] != VANILLA):
        name = public(spec["name"])
        log.info("checking %s", name)
        for finding in (finding for finding in findings(spec) if finding.status == "failed"):
            text = f"{name} fails the check {finding.check}: {finding.detail}"
            if finding.check in NEEDED_CHECKS:
                raise InputError(text)
            log.warning("%s", text)


def _settled(out: Path) -> int:
    """How many runs have a result already."""
    patterns = (
        f"{above}*/{f}" for above in ("", f"{TRIALS}/") for f in (RESULT_FILE, DIVERGED_FILE)
    )
    return sum(len(list(out.glob(pattern))) for pattern in patterns)


def _workers(suite: Suite) -> int:
    """One for each GPU, or else as many as the cores allow."""
    on_cpu = all(workload.settings.get("device") == "cpu" for workload in suite.workloads)
    if not on_cpu and (gpus := torch.cuda.device_count()):
        return gpus
    process = psutil.Process()
    cores = len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count()
    return min(max((cores or 1) // suite.threads, 1), MOST_WORKERS)


def _results(search: Search) -> Results:
    trials, runs = ([load_run(job.folder) for job in jobs] for jobs in (search.jobs, search.finals))
    return Results(trials, runs)
