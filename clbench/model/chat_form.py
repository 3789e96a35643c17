"""A model's own form of a question and its answer, as its chat template writes them."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from functools import cached_property
from typing import Any, Literal

from jinja2 import TemplateError

from clbench.core.curriculum import Example, Message

Thinking = Literal["on", "off"]
Tools = Sequence[Mapping[str, Any]]

OPEN, CLOSE = "<think>", "</think>"
# Some chat templates print today's date. This one is Llama 3's own fallback.
TEMPLATE_DATE = date(2024, 7, 26)

_REPLY = "clbench-reply"
_NO_SYSTEM = {"role": "system", "content": ""}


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

    def prompt(self, turns: Sequence[Message], tools: Tools = ()) -> str:
        turns, tools = self.fitted(turns, tools)
        if not self._template:
            return "".join(f"{turn['content']}\n" for turn in turns if turn != _NO_SYSTEM)
        return self._render(turns, tools, add_generation_prompt=True) + self._closing

    def fitted(self, turns: Sequence[Message], tools: Tools) -> tuple[list[Message], Tools]:
        """The chat with what the template would drop or refuse written out as text."""
        turns = list(turns)
        if tools and "tools" not in (self._template or ""):
            system = turns.pop(0)["content"] if turns[0]["role"] == "system" else ""
            turns.insert(0, {"role": "system", "content": _joined(system, _as_json(tools))})
            tools = ()
        if "tool_calls" not in (self._template or ""):
            turns = list(map(_with_calls_as_text, turns))
            if any(turn["role"] == "tool" for turn in turns) and not self._has_tool_role:
                turns = [{**t, "role": "user"} if t["role"] == "tool" else t for t in turns]
        if turns[0]["role"] == "system" and not self.has_system_role:
            system, first, *rest = turns
            turns = [{**first, "content": _joined(system["content"], first["content"])}, *rest]
        return turns, tools

    @cached_property
    def has_system_role(self) -> bool:
        """Gemma 2's template refuses a system prompt, and some pass over it."""
        return self._shows_reply([{"role": "system", "content": _REPLY}, *_chat("1")])

    @cached_property
    def _has_tool_role(self) -> bool:
        return self._shows_reply([*_chat("1", "2"), {"role": "tool", "content": _REPLY}])

    def _shows_reply(self, turns: Sequence[Message]) -> bool:
        try:
            return not self._template or _REPLY in self._render(turns, add_generation_prompt=True)
        except TemplateError:
            return False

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
        asked = self._render(_chat("1"), add_generation_prompt=True)
        before, _, self.ending = self._render(_chat("1", _REPLY)).rpartition(_REPLY)
        self._trims = f" {_REPLY} " not in self._render(_chat("1", f" {_REPLY} "))
        if before.startswith(asked) and not before.removeprefix(asked).strip():
            self._lead = before.removeprefix(asked)  # Such as Mistral's space.
        if not self.can_think:
            return
        opened = re.search(rf"{OPEN}\s*\Z", asked)
        if self.thinking == "on":
            self.opening = opened[0] if opened else ""
        elif not re.search(rf"{CLOSE}\s*\Z", asked):  # The template has no switch for it.
            self._closing = ("" if opened else f"{OPEN}\n") + f"\n{CLOSE}\n\n"

    def _render(self, turns: Sequence[Message], tools: Tools = (), **options: Any) -> str:
        options["enable_thinking"] = self.thinking == "on"
        if tools:
            options["tools"] = list(tools)
        return str(
            self.tokenizer.apply_chat_template(
                list(turns), tokenize=False, chat_template=self._template, **options
            )
        )


def _chat(*texts: str) -> list[Message]:
    roles = zip(("user", "assistant"), texts, strict=False)
    return [{"role": role, "content": text} for role, text in roles]


def _with_calls_as_text(turn: Message) -> Message:
    if not turn.get("tool_calls"):
        return turn
    return {"role": turn["role"], "content": _joined(turn["content"], _as_json(turn["tool_calls"]))}


def _as_json(items: Tools) -> str:
    return "\n".join(json.dumps(item.get("function", item), ensure_ascii=False) for item in items)


def _joined(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))


def _with_fixed_date(tokenizer: Any) -> str | None:
    if not tokenizer.chat_template:
        return None
    call = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")
    return call.sub(lambda m: repr(TEMPLATE_DATE.strftime(m[2])), tokenizer.get_chat_template())
