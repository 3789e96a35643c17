"""A run's training data as files for other trainers, in TRL's layout of prompt and completion."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from clbench.core.curriculum import Example
from clbench.core.errors import InputError
from clbench.data.writing import write_rows
from clbench.model.chat_form import CLOSE
from clbench.model.tokenization import Encoder
from clbench.runs.plan import Plan
from clbench.runs.preflight import system_warnings

_EXPORTED = re.compile(r"\d+-.*\.jsonl")
_LONGEST_NAME = 60


def export_levels(plan: Plan, encoder: Encoder, out: Path, *, overwrite: bool) -> list[Path]:
    """One file a level. Their names sort in the order of training."""
    levels = plan.curriculum.levels
    tables = [[_row(example, encoder) for example in level.train] for level in levels]
    _make_room(out, plan.settings.data, overwrite=overwrite)
    files = []
    for index, (level, table) in enumerate(zip(levels, tables, strict=True)):
        name = re.sub(r"[^\w.]+", "-", level.name)[:_LONGEST_NAME].strip("-.") or "level"
        files.append(out / f"{index:0{len(str(len(levels) - 1))}}-{name}.jsonl")
        write_rows(files[-1], table)
    return files


def export_notes(plan: Plan, encoder: Encoder) -> Iterator[str]:
    """Where another trainer would not do with the files what a run does."""
    model, tokenizer = plan.settings.model, encoder.tokenizer
    examples = [example for level in plan.curriculum.levels for example in level.train]
    yield from (f"warning: {warning}" for warning in system_warnings(examples, encoder))
    if not tokenizer.chat_template:
        yield f"The files are plain text for {model}, which has no chat template; see --model."
        return
    example = examples[0]
    row = _row(example, encoder)
    chat = [*row["prompt"], *row["completion"]]
    options = {"tools": row.get("tools"), **row.get("chat_template_kwargs", {})}
    whole = tokenizer.apply_chat_template(chat, tokenize=False, **options)
    if not whole.startswith(encoder.prompt_text(example) + encoder.form.turn(example.solution)):
        yield (
            f"warning: the template of {model} writes a finished chat otherwise than clbench "
            "trains on it, as when it drops the reasoning or prints today's date."
        )


def _row(example: Example, encoder: Encoder) -> dict[str, Any]:
    form, solution = encoder.form, example.solution
    if not encoder.tokenizer.chat_template:
        texts = {"prompt": encoder.prompt_text(example), "completion": form.turn(solution)}
        return texts | {"answer": example.answer}
    if form.thinking == "off" and CLOSE in solution:
        solution = solution.partition(CLOSE)[2].lstrip()
    turns, tools = form.fitted(encoder.messages(example), example.tools)
    row = {"prompt": turns, "completion": [{"role": "assistant", "content": solution}]}
    extras = {
        "answer": example.answer,
        **({"tools": tools} if tools else {}),
        **(
            {"chat_template_kwargs": {"enable_thinking": form.thinking == "on"}}
            if form.can_think
            else {}
        ),
    }
    return {**row, **extras}


def _make_room(out: Path, data: str | None, *, overwrite: bool) -> None:
    """A file of an earlier export must not stay, where it would pass for a level."""
    try:
        earlier = [file for file in out.glob("*") if _EXPORTED.fullmatch(file.name)]
        source = Path(data).expanduser().resolve() if data else None
        if source in (out.resolve(), *out.resolve().parents, *(f.resolve() for f in earlier)):
            raise InputError(f"{out} holds the input, or lies in it; choose another --out")
        if earlier and not overwrite:
            raise InputError(f"{earlier[0]} exists; choose another --out, or add --overwrite")
        out.mkdir(parents=True, exist_ok=True)
        for file in earlier:
            file.unlink()
    except OSError as error:
        raise InputError(f"cannot write to the folder {out}: {error.strerror}") from None
