"""An answer that the model wrote itself."""

from dataclasses import dataclass, fields
from typing import Any, Self

from clbench.core.curriculum import Example


@dataclass(frozen=True, kw_only=True)
class Rollout(Example):
    """Its `example`, with the model's `text` as the solution, so it can stand for any example.

    It is trained on as the tokens that were sampled, unless its solution has been replaced.
    """

    example: Example
    text: str
    tokens: tuple[int, ...]
    """They end with a stop token, unless it is `truncated`."""
    reward: float
    truncated: bool
    group: int = 0
    """The place of its example among those that were answered together."""

    @classmethod
    def of(cls, example: Example, text: str, **outcome: Any) -> Self:
        asked = {field.name: getattr(example, field.name) for field in fields(Example)}
        example = Example(**asked) if isinstance(example, Rollout) else example
        asked["solution"] = text
        return cls(**asked, example=example, text=text, **outcome)


def sampled_tokens(example: Example) -> tuple[int, ...] | None:
    is_sampled = isinstance(example, Rollout) and example.solution == example.text
    return example.tokens if isinstance(example, Rollout) and is_sampled else None
