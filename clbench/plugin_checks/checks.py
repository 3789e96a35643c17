"""`clbench check`: small runs of a plugin on `tiny`, compared weight by weight."""

import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal

import torch

from clbench.core.errors import InputError, RunError
from clbench.extension import registry
from clbench.model.ranks import join_ranks
from clbench.plugin_checks import traced_runs as runs
from clbench.plugin_checks.interface import interface_problems
from clbench.plugin_checks.origin import Origin
from clbench.plugin_checks.traced_runs import Subject, Trace
from clbench.runs.planning.plan import DEFAULT_PLUGIN
from clbench.runs.rank_processes import on_ranks

CHECKS = ("interface", "runs", "finite", "effect", "deterministic", "micro-batch", "resume", "lora")
TWO_RANKS = "two-ranks"
# Longer than this, and a rank is waiting for a call that the other will never make.
PATIENCE = timedelta(seconds=120)

LORA: dict[str, Any] = {"lora_rank": 4}
LONGER: dict[str, Any] = {"epochs": 8}
# Rounding moves a gradient by about 1e-6 of its size, and the last weights by 1e-5 of their path.
TOLERANCE = 1e-4

Status = Literal["passed", "failed", "skipped"]
Judgement = tuple[Status, str]

BLURRED: Judgement = "skipped", "mend the failure above first"


@dataclass(frozen=True)
class CheckResult:
    check: str
    status: Status
    detail: str


def check(plugin: object, *, two_ranks: bool = False) -> None:
    """Run the checks of `clbench check`, and raise AssertionError if any of them fails.

    `plugin` is a string such as "mine:strength=2" or "mine.py:Mine", a class or an object.
    """
    __tracebackhide__ = True
    failures = [f for f in findings(plugin, two_ranks=two_ranks) if f.status == "failed"]
    if failures:
        raise AssertionError("\n".join(f"{f.check} failed: {f.detail}" for f in failures))


def findings(plugin: object, *, two_ranks: bool = False) -> Iterator[CheckResult]:
    """One finding for each check. A check whose result an earlier failure would blur is skipped."""
    component = registry.build("plugin", plugin)
    subject = _subject(plugin, component)
    if two_ranks and not isinstance(subject.source, Origin):
        raise InputError(f"other processes cannot import {subject.name}; move it to a module")
    names = [*CHECKS, TWO_RANKS] if two_ranks else CHECKS
    verdicts = _verdicts(component, subject)
    for name in names:
        yield CheckResult(name, *next(verdicts, BLURRED))


def _verdicts(component: registry.Component, subject: Subject) -> Iterator[Judgement]:
    """In the order of CHECKS, each computed only when it is asked for."""
    if problems := interface_problems(component):
        yield "failed", "\n".join(problems)
        return
    yield "passed", "hooks, declarations and options are valid"
    exam = Examination(subject, component.instance)
    first = exam.begin()
    if first.error and first.finite:
        yield "failed", first.error
        return
    yield "passed", exam.description()
    if not first.finite:
        yield "failed", _explain_not_finite(first)
        return
    yield "passed", "every gradient and weight stays finite"
    yield exam.effect()
    yield (repeats := exam.deterministic())

    def if_repeatable(test: Callable[[], Judgement]) -> Judgement:
        return test() if repeats[0] == "passed" else BLURRED

    yield (splits := if_repeatable(exam.micro_batch))
    yield (resumes := if_repeatable(exam.resume))
    yield exam.lora()
    if "failed" not in (repeats[0], splits[0], resumes[0]):
        yield exam.two_ranks()


class Examination:
    def __init__(self, subject: Subject, declared: object) -> None:
        self.subject = subject
        self.observer = bool(getattr(declared, "observer", False))
        self.acts = not self.observer and subject.name != DEFAULT_PLUGIN
        partner = getattr(declared, "needs_plugin", None)
        self.reference = partner or DEFAULT_PLUGIN
        self.shared: dict[str, Any] = {"partner": partner} if partner else {}
        """What all runs share. `settings` adds what the plugin needs to have an effect."""
        self.settings: dict[str, Any] = {}
        self.first = Trace()

    def begin(self) -> Trace:
        """Make the run that the others are compared with."""
        needs = LORA if self._refusal({}) and not self._refusal(LORA) else {}
        trace = runs.run(self.subject, **self.shared | needs)
        if trace.samples:
            self.shared["open_ended"] = True
            trace = runs.run(self.subject, **self.shared | needs)
        self.first, self.settings = self._longer_if_no_effect(trace, self.shared | needs)
        return self.first

    def description(self) -> str:
        updates = sum("gradient" in place for place in self.first.points)
        adapters = ", under LoRA, which it needs" if "lora_rank" in self.settings else ""
        partner = f", with {self.reference}" if "partner" in self.shared else ""
        return f"{updates} updates over 3 levels of {runs.EXAMPLES} examples{partner}{adapters}"

    def effect(self) -> Judgement:
        if self.subject.name == DEFAULT_PLUGIN:
            return "skipped", "it is the reference"
        size = _effect_size(self.first, self.settings)
        if self.observer and size:
            return "failed", (
                "It declares `observer = True`, but it changes the weights, and tables would "
                f"count its runs as {DEFAULT_PLUGIN}'s. Remove the declaration or the change."
            )
        if self.observer:
            return "passed", f"an observer: the weights equal {self.reference}'s, bit for bit"
        if size > TOLERANCE:
            return (
                "passed",
                f"it differs from {self.reference} by {size:.2g} of the weights' change",
            )
        self.acts = False
        return "failed", (
            f"It has no effect: the weights end where {self.reference}'s do, within rounding. "
            "Is a penalty always zero? An anchor must be a copy, from learner.snapshot(), and a "
            "loss term must not be detached. If the plugin acts rarely or weakly, check it with "
            "stronger options; if it only watches, declare `observer = True`."
            + "".join(f"\nIt warned: {warning}" for warning in self._warnings(self.first))
        )

    def deterministic(self) -> Judgement:
        difference = _difference(runs.run(self.subject, **self.settings), self.first)
        if not difference:
            return "passed", "a second run is equal, bit for bit"
        if self.first.shared_state and not isinstance(self.subject.source, Origin):
            return "failed", (
                f"Two runs with one seed differ: {difference}. The first left state in "
                f"{', '.join(sorted(self.first.shared_state))}; keep it in attributes of self."
            )
        return "failed", (
            f"Two runs with one seed differ: {difference}. That points to unseeded randomness, "
            "such as random.Random(), numpy.random.default_rng(), the clock, or a draw before "
            "the first hook. Draw from learner.random or learner.sample instead."
        )

    def micro_batch(self) -> Judgement:
        # Rounding can tip a close choice, such as a ranking. It will not do so at two seeds.
        for seed in (0, 1):
            settings: dict[str, Any] = self.settings | {"seed": seed}
            whole = runs.run(self.subject, **settings) if seed else self.first
            split = runs.run(self.subject, guide=whole, micro_batch_size=2, **settings)
            if not (difference := _difference(split, whole, TOLERANCE)):
                return "passed", "micro-batches of 2 give the gradients of whole batches"
        return "failed", (
            f"Runs with micro-batches of 2 and of 6 differ: {difference}. task_loss and extra_loss "
            "are called for each micro-batch, so each must be a mean over the batch's tokens, or "
            "not depend on the batch: no sum, and no mean over examples. Count, draw and weight in "
            "prepare_examples or after_backward, which are called once per update."
        )

    def resume(self) -> Judgement:
        resumed = runs.run(self.subject, stops=runs.STOPS, **self.settings)
        warnings = self._warnings(self.first) + self._warnings(resumed)
        if unsaved := [w.partition(", so a killed")[0] for w in warnings if ", so a killed" in w]:
            return "failed", (
                f"Its state is not saved: {unsaved[0]}. Keep tensors, numbers, text, examples and "
                "plain containers of them, or convert it in __getstate__ and __setstate__."
            )
        if difference := _difference(resumed, self.first):
            shared = ", ".join(sorted(self.first.shared_state))
            return "failed", (
                "Its state is not saved. Checkpoints hold the attributes of self, or what "
                "__getstate__ returns, and an optimizer's state_dict, but no globals, class "
                "attributes or closures. "
                + (f"It changes {shared}. " if shared else "")
                + f"A resumed run differs from a straight one: {difference}"
            )
        if not isinstance(self.subject.source, Origin):
            return "passed", "equal, but state in globals shows only for a class in a module"
        return "passed", "stopped between levels and within one, it ends equal, bit for bit"

    def lora(self) -> Judgement:
        if "lora_rank" in self.settings:
            return "passed", "all of these runs use LoRA"
        if refusal := self._refusal(LORA):
            return "skipped", f"it refuses before the run: {refusal}"
        settings = self.shared | LORA
        trace, settings = self._longer_if_no_effect(runs.run(self.subject, **settings), settings)
        if not trace.finite:
            return (
                "failed",
                f"With --lora-rank 4, where B starts at 0: {_explain_not_finite(trace)}",
            )
        if trace.error:
            return "failed", f"With --lora-rank 4: {trace.error}"
        if self.acts and _effect_size(trace, settings) <= TOLERANCE:
            return "failed", (
                "With --lora-rank 4 it has no effect. Only the adapters are trainable then, with "
                "names that end in lora_A.default.weight and lora_B.default.weight. If the "
                "method cannot use them, raise InputError in configure."
            )
        return "passed", "it runs and stays finite" + (", with an effect" if self.acts else "")

    def two_ranks(self) -> Judgement:
        # Ranks run the model's own layers, and the C++ rounds otherwise.
        settings: dict[str, Any] = self.settings | {"training_version": 1}
        single = runs.run(self.subject, **settings)
        trace = _run_on_two_ranks(self.subject, single, settings)
        if difference := _difference(trace, single, TOLERANCE):
            return "failed", (
                "On several ranks, parameters, gradients and buffers are DTensors, and each rank "
                "has its own micro-batches. Reduce with learner.dot, norm and max, and call the "
                f"learner alike on every rank. Two ranks differ from one: {difference}"
            )
        return "passed", "two ranks, stopped and resumed, give the gradients of one"

    def _longer_if_no_effect(
        self, trace: Trace, settings: dict[str, Any]
    ) -> tuple[Trace, dict[str, Any]]:
        """Some methods act only now and then, so one that has not is given a longer run."""
        if self.acts and not trace.error and _effect_size(trace, settings) <= TOLERANCE:
            longer = runs.run(self.subject, **settings | LONGER)
            if longer.error or _effect_size(longer, settings | LONGER) > TOLERANCE:
                return longer, settings | LONGER
        return trace, settings

    def _refusal(self, settings: dict[str, Any]) -> str | None:
        """What the plugin's `configure` has against these settings."""
        try:
            with self.subject.made() as plugin:
                runs.plan(plugin, **self.shared | settings)
        except (InputError, RunError) as error:
            return str(error) if isinstance(error, InputError) else None  # A run will report it.
        return None

    def _warnings(self, trace: Trace) -> list[str]:
        return [w for w in trace.warnings if w.startswith(f"{self.subject.name}: ")]


def _subject(given: object, component: registry.Component) -> Subject:
    cls = type(component.instance)
    options = component.options if given is component.instance else {}
    if isinstance(given, str | Mapping):
        options = registry.split_spec("plugin", given)[1]
    return Subject(registry.name_of("plugin", cls), Origin.of(cls) or cls, options)


def _effect_size(trace: Trace, settings: dict[str, Any]) -> float:
    """How far its last weights are from the reference's, over the distance that those went."""
    start, end = runs.reference_weights(**settings)
    return runs.distance(trace.points[runs.LAST], end) / runs.distance(start, end)


def _run_on_two_ranks(subject: Subject, guide: Trace, settings: dict[str, Any]) -> Trace:
    def work() -> Trace:
        join_ranks(torch.device("cpu"), PATIENCE)
        trace = runs.run(subject, guide=guide, stops=runs.STOPS, folder=Path(scratch), **settings)
        if trace.error:
            raise RunError(trace.error)
        return trace

    with tempfile.TemporaryDirectory(prefix="clbench-check-") as scratch:
        try:
            return on_ranks(work, 2)
        except RunError as error:
            return Trace(error=str(error))


def _difference(trace: Trace, reference: Trace, tolerance: float = 0.0) -> str | None:
    if error := trace.error or reference.error:
        return f"one run fails: {error}"
    return trace.first_difference(reference, tolerance)


def _explain_not_finite(trace: Trace) -> str:
    return (
        f"{trace.error[0].upper()}{trace.error[1:]}. Look for a NaN from 0 / 0, log(0) or the "
        "gradient of sqrt(0): on a level's first update the weights still equal their anchor."
    )
