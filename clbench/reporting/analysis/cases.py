"""Problems that a run solved right after learning their level, and got wrong at the end."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from clbench.core.errors import InputError, unknown_name
from clbench.core.record import Sample
from clbench.reporting.analysis.methods import full_labels, methods_of
from clbench.reporting.analysis.runs import Run
from clbench.reporting.analysis.samples import read_samples, stage_of

_Item = tuple[str, int]


@dataclass(frozen=True)
class Answer:
    stage: str
    output: str
    answer: str | None
    correct: bool
    truncated: bool


@dataclass(frozen=True)
class Case:
    level: str
    id: str
    prompt: str
    gold: str
    correct_untrained: bool
    answers: Sequence[Answer]
    """Just after its level, and at the end."""
    other_answers: Sequence[Answer]


@dataclass(frozen=True)
class Cases:
    run: str
    other: str | None
    learned: int
    lost: int
    kept_by_other: int | None
    cases: Sequence[Case]

    @property
    def summary(self) -> str:
        text = (
            f"{self.run} solved {self.learned:,} problems just after training their level, "
            f"and had lost {self.lost:,} of them by the end."
        )
        if self.other and self.lost:
            text += f" {self.other} ends with {self.kept_by_other:,} of those right."
        return text


def find_cases(run: Run, other: Run | None, limit: int | None, level: str | None = None) -> Cases:
    """First come problems that `other` kept, and among them those that training had taught."""
    if run.config["joint"]:
        raise InputError(f"{run.file} is a joint run, which learns no level before another")
    if level is not None and level not in run.levels:
        raise unknown_name("level", level, run.levels)
    names = run.levels if level is None else [level]
    if other and other.test_fingerprints != run.test_fingerprints:
        raise InputError(f"{run.file} and {other.file} were not evaluated on the same items")
    learned = {name: run.correct[name][run.levels.index(name) + 1] for name in names}
    lost = [
        (name, int(index))
        for name in names
        for index in np.flatnonzero(learned[name] & ~run.correct[name][-1])
    ]
    kept = {item for item in lost if other and other.correct[item[0]][-1, item[1]]}
    lost.sort(key=lambda item: (item not in kept, bool(run.correct[item[0]][0, item[1]]), item[1]))
    ours = _samples(run, lost[:limit])
    theirs = _samples(other, lost[:limit]) if other else {}
    runs = [run, other] if other else [run]
    labels = full_labels(list(methods_of(runs).values()))
    titles = [f"{label} (seed {each.seed})" for label, each in zip(labels, runs, strict=True)]
    return Cases(
        run=titles[0],
        other=titles[1] if other else None,
        learned=sum(int(flags.sum()) for flags in learned.values()),
        lost=len(lost),
        kept_by_other=len(kept) if other else None,
        cases=[
            Case(
                level=name,
                id=samples[0]["id"],
                prompt=samples[0]["prompt"],
                gold=samples[0]["gold"],
                correct_untrained=bool(run.correct[name][0, index]),
                answers=_answers(run, samples),
                other_answers=_answers(other, theirs[name, index]) if other else [],
            )
            for (name, index), samples in ours.items()
        ],
    )


def _samples(run: Run, items: Iterable[_Item]) -> dict[_Item, list[Sample]]:
    found: dict[_Item, list[Sample]] = {item: [] for item in items}
    names = run.levels
    for index, sample in read_samples(run):
        item = (names[sample["level"]], index)
        if item in found and sample["after"] in (sample["level"], len(names) - 1):
            found[item].append(sample)
    return {item: sorted(samples, key=stage_of) for item, samples in found.items()}


def _answers(run: Run, samples: Sequence[Sample]) -> list[Answer]:
    earlier = "part of the way" if run.config["joint"] else "just after its level"
    return [
        Answer(
            "at the end" if stage_of(sample) == len(run.levels) else earlier,
            sample["output"],
            sample["answer"],
            sample["correct"],
            sample["truncated"],
        )
        for sample in samples
    ]
