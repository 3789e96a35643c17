"""Cutting a benchmark down to what one run uses: the split, the limits, the order of levels."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from clbench.core.curriculum import Curriculum, Example, Level
from clbench.core.errors import InputError
from clbench.core.hashing import shuffled
from clbench.core.settings import Settings

DEV_SHARE = 0.1


def select_examples(
    benchmark: Curriculum, settings: Settings, given: Collection[str] = ()
) -> Curriculum:
    """The curriculum to run. Its `test` is the evaluated split, and it has no `dev`.

    `given` names the settings that the user chose.
    """
    levels = [_select(level, settings) for level in benchmark.levels]
    if settings.order == "reversed":
        levels.reverse()
    elif settings.order == "shuffled":
        levels = shuffled(levels, settings.seed, "levels")
    if settings.joint:
        # Dealt back out in the same sizes, so that the schedule and number of updates stay.
        pool = [example for level in levels for example in level.train]
        mixed = iter(shuffled(pool, settings.seed, "joint"))
        levels = [replace(level, train=list(islice(mixed, len(level.train)))) for level in levels]
    return replace(benchmark, levels=levels)


def describe_tasks(curriculum: Curriculum) -> dict[str, Any]:
    """The part of a record's config that says how the levels are asked and scored."""
    return {"scoring": curriculum.scoring}


def _select(level: Level, settings: Settings) -> Level:
    train, evaluated = level.train, level.test if settings.split == "test" else level.dev
    if not evaluated:
        train, evaluated = _set_dev_aside(level)
    evaluated = _subset(evaluated, settings.limit_test)
    for example in evaluated:
        if not example.answer.strip():
            raise InputError(
                f"level {level.name!r} has an evaluated problem without an answer: "
                f"{example.problem[:60]!r}"
            )
    return Level(name=level.name, train=_subset(train, settings.limit_train), test=evaluated)


def _set_dev_aside(level: Level) -> tuple[Sequence[Example], Sequence[Example]]:
    gradable = [example for example in level.train if example.answer.strip()]
    dev = _subset(gradable, max(int(DEV_SHARE * len(level.train)), 1), "dev")
    problems = {example.problem for example in dev}
    train = [example for example in level.train if example.problem not in problems]
    if not dev or not train:
        raise InputError(f"level {level.name!r} has too few training examples to set dev aside")
    return train, dev


def _subset(examples: Sequence[Example], size: int | None, purpose: str = "limit") -> list[Example]:
    """The same for every seed, so that runs can be paired. Not the first rows: files are sorted."""
    chosen = shuffled(range(len(examples)), purpose)[:size]
    return [examples[index] for index in sorted(chosen)]
