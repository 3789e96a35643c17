"""From a study to its jobs, each checked and with its folder. Writes nothing."""

from collections.abc import Sequence
from contextlib import chdir, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from clbench.core.errors import InputError
from clbench.core.hashing import digest
from clbench.core.metrics import Metrics
from clbench.core.migration import divergence_message, has_diverged
from clbench.core.privacy import public
from clbench.core.record import RESULT_FILE, STARTED_FILE, read_record
from clbench.core.search import values_at
from clbench.core.settings import Settings
from clbench.core.values import json_value, value_text
from clbench.model.loading import ModelSource
from clbench.reporting.analysis.runs import load_run
from clbench.runs.planning.plan import Plan
from clbench.runs.reuse.identity import Command
from clbench.studies.axes import SETTINGS, Mistakes
from clbench.studies.equal_memory import with_memory
from clbench.studies.folder_names import FolderNames, label_of
from clbench.studies.job import Job, Variant, forget_benchmarks, plan_for_checks
from clbench.studies.preflight import Preflight
from clbench.studies.study_file import TRIALS, Study, read_study


@dataclass(frozen=True)
class Search:
    """The trials of one method so far: the values of each, and its job for each tuning seed."""

    variant: Variant
    label: str
    trials: list[tuple[dict[str, Any], list[Job]]] = field(default_factory=list)
    points: list[dict[str, Any]] = field(default_factory=list)
    """The candidates that each trial's values come from."""
    finals: list[Job] = field(default_factory=list)
    """On test, once a trial is chosen."""

    @property
    def jobs(self) -> list[Job]:
        return [job for _, jobs in self.trials for job in jobs]


class ExpandedStudy:
    """A study has `jobs` or, if it is tuned, `searches`, from which its jobs follow."""

    def __init__(
        self, file: Path, out: Path | None, *, dry: bool, local: bool, study: Study | None = None
    ) -> None:
        """`study` is for a file of another kind, which has been read already."""
        self.study = study = study or read_study(file, out)
        self.given_out = study.out
        self.out = self.given_out.absolute()
        self.runs, self._trials = FolderNames(self.out), FolderNames(self.out / TRIALS)
        self._mistakes, self._preflight = Mistakes(file), Preflight(dry=dry, local=local)
        self._varying = _varying(study.variants)
        self._unloadable: list[object] = []
        self.jobs: list[Job] = []
        self.searches: list[Search] = []
        self._check_out()
        forget_benchmarks()  # The data may have changed since this process's last sweep.
        with chdir(study.home):
            for source in dict.fromkeys(map(_model_source, study.variants)):
                with self._mistakes.noted():
                    self._preflight.check_model(source)
            for variant in study.variants:
                with self._mistakes.noted():
                    self._add(variant)
        self._mistakes.check()
        self.jobs = distinct(self.jobs)

    def add_second_round(self, search: Search, lr: float) -> None:
        assert self.study.tuning is not None  # Only a tuned study has searches.
        with chdir(self.study.home):
            self._add_trials(search, self.study.tuning.second_round(search.variant.space, lr))
        self._mistakes.check()

    def final_jobs(self, search: Search, chosen: dict[str, Any]) -> list[Job]:
        with chdir(self.study.home):
            search.finals[:] = self._jobs(search.variant.given(chosen), self.runs)
        self._mistakes.check()
        return search.finals

    def _check_out(self) -> None:
        nearest = next(path for path in (self.out, *self.out.parents) if path.exists())
        if not nearest.is_dir():
            raise InputError(f"cannot write to {self.given_out}: {nearest} is a file")
        if (self.out / STARTED_FILE).exists():
            raise InputError(f"{self.given_out} holds a single run; give another --out")

    def _add(self, variant: Variant) -> None:
        tuning, memory = self.study.tuning, self.study.memory
        if memory and (plan := self._plan(variant)):
            variant = with_memory(variant, plan, memory)
        if tuning is None:
            self.jobs += self._jobs(variant, self.runs)
            return
        with self._mistakes.noted("tuning"):
            tuning.check(variant)
            with self._mistakes.noted():
                self._add_search(variant, tuning.first_round(variant.space))

    def _add_search(self, variant: Variant, points: list[dict[str, Any]]) -> None:
        settings, bench = public(variant.settings), public(variant.bench["name"])
        names = [name for name in settings if name in self._varying and name != "model"]
        method = " ".join([variant.method, *(f"{n}={value_text(settings[n])}" for n in names)])
        search = Search(variant, f"{method} on {bench}, {settings['model']}")
        self._add_trials(search, points)
        if all(jobs for _, jobs in search.trials):
            # Whichever trial wins, its final runs differ from these in the tuned values alone.
            final = variant.given(search.trials[0][0])
            self._preflight.check_needs(plan_for_checks(final.request(0)))
            self.searches.append(search)

    def _add_trials(self, search: Search, points: list[dict[str, Any]]) -> None:
        assert self.study.tuning is not None
        for point in points:
            values = values_at(point, search.variant.over_lr)
            tried = self.study.tuning.trial(search.variant, values)
            search.trials.append((values, self._jobs(tried, self._trials)))
            search.points.append(point)

    def _plan(self, variant: Variant) -> Plan | None:
        """None if its benchmark has failed to load before."""
        benchmark = variant.bench, variant.settings.get("data")
        if benchmark in self._unloadable:
            return None
        try:
            return plan_for_checks(variant.request(0))
        except InputError:
            self._unloadable.append(benchmark)  # Asking the Hub again could take long.
            with suppress(InputError):
                plan_for_checks({"bench": benchmark[0], "data": benchmark[1]})
                self._unloadable.pop()
            raise

    def _jobs(self, variant: Variant, names: FolderNames) -> list[Job]:
        if not (plan := self._plan(variant)):
            return []
        command = Command.of(plan)
        label = label_of(variant, plan, command, self._varying)
        shared = {name: command.values[name] for name in SETTINGS if name in command.values}
        begun = self.runs.training_versions() | self._trials.training_versions()
        # The runs of a study share a table.
        version = plan.continuing(max(begun, default="")).operation.training_version
        jobs = []
        for seed in variant.seeds:
            folder, request = names.place(label, command.with_seed(seed)), variant.request(seed)
            request |= {"training_version": version} if version else {}
            family = digest(json_value(variant.bench), shared, seed)
            jobs.append(Job(request, folder, self.study.home, self.study.threads, family))
            with self._mistakes.noted():
                if folder.exists():
                    self._preflight.check_folder(plan_for_checks(request), folder)
        if not all(is_settled(job) for job in jobs):
            self._preflight.check_needs(plan)
        return jobs


def state_of(job: Job) -> str:
    if (job.folder / RESULT_FILE).exists():
        return "finished"
    if has_diverged(job.folder):
        return "diverged"
    return "started" if (job.folder / STARTED_FILE).exists() else "new"


def result_of(job: Job, metric: str) -> Metrics | str:
    """A settled job's metrics, or the message of its divergence."""
    if state_of(job) == "finished":
        stored = read_record(job.folder)["metrics"]  # Its release may not have known `metric`.
        return stored if metric in stored else load_run(job.folder).record["metrics"]
    return divergence_message(job.folder)


def is_settled(job: Job) -> bool:
    return state_of(job) in ("finished", "diverged")


def distinct(jobs: Sequence[Job]) -> list[Job]:
    """Two spellings of one run are one run."""
    return list({job.folder: job for job in jobs}.values())


def in_cache_order(jobs: Sequence[Job], width: int) -> list[Job]:
    """`width` families at a time, in turns.

    Runs that start together are then of different families, and the later runs of a family come
    soon enough to find its work in the cache.
    """
    families: dict[str, list[Job]] = {}
    for job in jobs:
        families.setdefault(job.family, []).append(job)
    turns = [
        ((number // width, turn, number), job)
        for number, family in enumerate(families.values())
        for turn, job in enumerate(family)
    ]
    return [job for _, job in sorted(turns, key=lambda pair: pair[0])]


def _model_source(variant: Variant) -> ModelSource:
    settings = variant.settings
    trusted = settings.get("trust_remote_code", False)
    return ModelSource(settings["model"], settings.get("revision"), trusted)


def _varying(variants: Sequence[Variant]) -> set[str]:
    def values(name: str) -> set[str]:
        return {repr(v.settings.get(name, getattr(Settings, name))) for v in variants}

    tuned = {knob for variant in variants for knob in variant.space}
    return tuned | {name for name in SETTINGS if len(values(name)) > 1}
