"""What a benchmark provides: examples, grouped into levels, in training order."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

from clbench.core.errors import InputError
from clbench.core.hashing import digest

PROBLEM_SLOT = "{problem}"

Scoring = Literal["math", "exact"]


@dataclass(frozen=True, kw_only=True)
class Example:
    """One problem. The model trains on `solution` and is graded against `answer`."""

    problem: str
    solution: str
    answer: str
    alternatives: tuple[str, ...] = ()
    """Further answers that count as right."""
    id: str = ""
    """Defaults to a hash of the problem."""
    origin: str = field(default="", compare=False, repr=False)
    """Where it was read, such as "sums.csv, row 7". It serves messages, and no fingerprint."""

    def __post_init__(self) -> None:
        for name in ("problem", "solution", "answer", "id", "origin"):
            value = getattr(self, name)
            if not isinstance(value, str):
                raise InputError(f"an example's {name} must be text, not {value!r}")
        object.__setattr__(self, "alternatives", tuple(self.alternatives))
        if not self.id:
            object.__setattr__(self, "id", digest(self.problem)[:12])


@dataclass(frozen=True, kw_only=True)
class Level:
    """The splits of one level. Examples of a split that share an id get a numbered suffix."""

    name: str
    train: Sequence[Example]
    test: Sequence[Example]
    dev: Sequence[Example] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", str(self.name))
        for split in ("train", "dev", "test"):
            object.__setattr__(self, split, _with_unique_ids(getattr(self, split)))


@dataclass(frozen=True, kw_only=True)
class Experience:
    """One level of one stream, with Avalanche's names."""

    current_experience: int
    name: str
    dataset: Sequence[Example]
    is_last: bool = False
    """No level follows, so a method need not prepare for one."""


@dataclass(frozen=True, kw_only=True)
class Curriculum:
    """Levels in training order, and how to ask and score their problems."""

    levels: Sequence[Level]
    version: str = "1"
    prompt: str = PROBLEM_SLOT
    """The user's message; `{problem}` stands for the problem, and other braces stay as they are."""
    max_new_tokens: int = 512
    max_length: int = 2048
    """Training examples are cut at this many tokens."""
    scoring: Scoring = "math"
    source: Mapping[str, str] = field(default_factory=dict)
    """Where the data came from, such as a Hub id and revision. It goes into the record."""
    notes: Sequence[str] = ()
    """What the user should hear about the data, such as the rows that were dropped."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "levels", tuple(self.levels))
        if not self.levels:
            raise InputError("the benchmark has no levels")
        for name, count in Counter(level.name for level in self.levels).items():
            if count > 1:
                raise InputError(f"{count} levels are named {name!r}; give each its own name")
        for level in self.levels:
            for split in ("train", "test"):
                if not getattr(level, split):
                    raise InputError(f"level {level.name!r} has no {split} examples")

    @property
    def train_stream(self) -> tuple[Experience, ...]:
        return self._stream("train")

    @property
    def dev_stream(self) -> tuple[Experience, ...]:
        return self._stream("dev")

    @property
    def test_stream(self) -> tuple[Experience, ...]:
        return self._stream("test")

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the levels' names and texts, whatever file they were read from."""
        return digest(
            [
                [level.name, *map(content_digest, (level.train, level.dev, level.test))]
                for level in self.levels
            ]
        )[:32]

    def _stream(self, split: str) -> tuple[Experience, ...]:
        return tuple(
            Experience(
                current_experience=index,
                name=level.name,
                dataset=getattr(level, split),
                is_last=index == len(self.levels) - 1,
            )
            for index, level in enumerate(self.levels)
        )


@dataclass(frozen=True, kw_only=True)
class Defaults:
    """Values that a benchmark recommends for one model. Whatever the user gives wins."""

    source: str
    """Shown to the user, such as "the paper's Appendix C"."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    plugins: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """Options, by plugin name."""


def content_digest(examples: Iterable[Example]) -> str:
    return digest([(e.problem, e.solution, e.answer, e.alternatives) for e in examples])


def _with_unique_ids(examples: Iterable[Example]) -> tuple[Example, ...]:
    seen: Counter[str] = Counter()
    unique = []
    for example in examples:
        if not isinstance(example, Example):
            raise InputError(f"a level holds clbench.Example objects, not {type(example).__name__}")
        seen[example.id] += 1
        count = seen[example.id]
        unique.append(example if count == 1 else replace(example, id=f"{example.id}~{count}"))
    return tuple(unique)
