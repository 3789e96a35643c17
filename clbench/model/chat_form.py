"""A model's own form of a question and its answer, as its chat template writes them."""

import re
from collections.abc import Iterable
from datetime import date
from typing import Any, Literal

from clbench.core.curriculum import Example

Thinking = Literal["on", "off"]

OPEN, CLOSE = "<think>", "</think>"
# Some chat templates print today's date. This one is Llama 3's own fallback.
TEMPLATE_DATE = date(2024, 7, 26)

_REPLY = "clbench-reply"


def thinking_of(examples: Iterable[Example]) -> Thinking:
    """What `--thinking auto` stands for."""
    return "on" if any(CLOSE in example.solution for example in examples) else "off"


class ChatForm:
    """Training text is `prompt` and then `turn`, never the template's rendering of both.

    That one may drop the reasoning, as R1's does, or differ from the prompt that generation gets.
    """

    def __init__(self, tokenizer: Any, thinking: Thinking) -> None:
        self.tokenizer, self.thinking = tokenizer, thinking
        self._template = _with_fixed_date(tokenizer)
        self.can_think = any(
            sign in (self._template or "") for sign in (OPEN, CLOSE, "enable_thinking")
        )
        self._closing = self.opening = self._lead = self.ending = ""
        """`opening` is the start of a think block that the prompt has written for the model."""
        self._trims = False
        if self._template:
            self._study_template()

    def prompt(self, message: str) -> str:
        if not self._template:
            return f"{message}\n"
        return self._render([message], add_generation_prompt=True) + self._closing

    def turn(self, solution: str) -> str:
        """What the model is to write after the prompt, without its stop token."""
        reasoning, closed, answer = solution.partition(CLOSE)
        if not closed:
            reasoning, answer = "", solution
        if self.thinking == "off":
            solution = answer.lstrip() if closed else solution
        elif self.can_think:
            reasoning = reasoning.strip().removeprefix(OPEN).strip("\n")
            solution = f"{reasoning}\n{CLOSE}\n\n{answer.lstrip()}"
            solution = solution if self.opening else f"{OPEN}\n{solution}"
        if self._trims and not self.can_think:
            solution = solution.strip()
        return self._lead + solution

    def _study_template(self) -> None:
        asked = self._render(["1"], add_generation_prompt=True)
        before, _, self.ending = self._render(["1", _REPLY]).rpartition(_REPLY)
        self._trims = f" {_REPLY} " not in self._render(["1", f" {_REPLY} "])
        if before.startswith(asked) and not before.removeprefix(asked).strip():
            self._lead = before.removeprefix(asked)  # Such as Mistral's space.
        if not self.can_think:
            return
        opened = re.search(rf"{OPEN}\s*\Z", asked)
        if self.thinking == "on":
            self.opening = opened[0] if opened else ""
        elif not re.search(rf"{CLOSE}\s*\Z", asked):  # The template has no switch for it.
            self._closing = ("" if opened else f"{OPEN}\n") + f"\n{CLOSE}\n\n"

    def _render(self, texts: list[str], **options: bool) -> str:
        roles = zip(("user", "assistant"), texts, strict=False)
        messages = [{"role": role, "content": text} for role, text in roles]
        options["enable_thinking"] = self.thinking == "on"
        return str(
            self.tokenizer.apply_chat_template(
                messages, tokenize=False, chat_template=self._template, **options
            )
        )


def _with_fixed_date(tokenizer: Any) -> str | None:
    if not tokenizer.chat_template:
        return None
    call = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")
    return call.sub(lambda m: repr(TEMPLATE_DATE.strftime(m[2])), tokenizer.get_chat_template())
