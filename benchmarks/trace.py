r"""TRACE (Wang et al., 2023): eight tasks of different skills, one after another.

Each task is a folder with train.json, eval.json and test.json. A row, in outline:

    prompt  "Choose an answer and give your reasons.\nQuestion:\n...\nAnswer:\n"
    answer  "B\nWater boils when it is heated."
"""

import re
from dataclasses import dataclass
from pathlib import Path

from clbench import Curriculum, Example, InputError, Level, option
from clbench.data import Row, read_rows

# In TRACE's order: the scorer, and the longest output in tokens.
TASKS = {
    "C-STANCE": ("choice", 32),
    "FOMC": ("choice", 32),
    "MeetingBank": ("rouge-l", 512),
    "Py150": ("similarity:literals=true", 128),
    "ScienceQA": ("choice", 512),
    "NumGLUE-cm": ("exact", 32),
    "NumGLUE-ds": ("exact", 32),
    "20Minuten": ("rouge-l", 512),
}
FILES = {"train": "train.json", "dev": "eval.json", "test": "test.json"}

_LETTER = re.compile(r"(?:Answer: )?([A-Z])(?:\s*\n|\.? *$|\. )")


@dataclass(frozen=True, kw_only=True)
class Trace:
    """TRACE's eight tasks, each with its own metric, from their folders in --data."""

    tasks: tuple[str, ...] = option((), "The tasks, in order; all that are there if not given.")
    prompt_characters: int = option(4000, "Longer prompts lose their middle.", ge=100)

    def load(self, data: str | None) -> Curriculum:
        if data is None or not Path(data).expanduser().is_dir():
            raise InputError(
                "the benchmark trace needs --data: the folder that holds TRACE's task folders, "
                "such as LLM-CL-Benchmark_5000. github.com/BeyonderXX/TRACE links to the download"
            )
        folders, notes = self._folders(Path(data).expanduser()), []
        if not self.tasks and (missing := [name for name in TASKS if name not in folders]):
            notes.append(f"This is part of TRACE: there is no folder for {', '.join(missing)}.")
        if "20Minuten" in folders:
            notes.append("20Minuten is scored by ROUGE-L. TRACE's own figure for it is SARI.")
        levels = [self._level(name, folder, notes) for name, folder in folders.items()]
        return Curriculum(levels=levels, source={"folders": ", ".join(folders)}, notes=notes)

    def _folders(self, root: Path) -> dict[str, Path]:
        present = {path.name.casefold(): path for path in root.iterdir() if path.is_dir()}
        found = {name: present[name.casefold()] for name in TASKS if name.casefold() in present}
        if not found:
            inner = sorted(
                {f.parent.parent for f in root.rglob("train.json") if f.parent.name in TASKS}
            )
            mend = f"; give one such as {inner[0]}" if inner else ""
            raise InputError(f"{root} has none of TRACE's task folders, as FOMC or Py150{mend}")
        names = {name.casefold(): name for name in found}
        chosen = [names.get(task.casefold(), "") for task in self.tasks]
        for task, name in zip(self.tasks, chosen, strict=True):
            if not name or chosen.count(name) > 1:
                raise InputError(f"tasks has {task!r}; name each once, from: {', '.join(found)}")
        return {name: found[name] for name in chosen or found}

    def _level(self, name: str, folder: Path, notes: list[str]) -> Level:
        scoring, cap = TASKS[name]
        splits: dict[str, list[Example]] = {split: [] for split in FILES}
        for split, file in FILES.items():
            if split == "dev" and not (folder / file).exists():
                continue
            rows = read_rows(folder / file)
            for row in rows:
                if row.has("answer") and not row.text("answer", required=False):
                    rows.note("left out for an empty answer", row)
                    continue
                splits[split].append(self._example(name, row))
                if len(row.text("prompt")) > self.prompt_characters:
                    rows.note(f"with a prompt cut to {self.prompt_characters:,} characters", row)
            notes += [f"{name}: {note}" for note in rows.notes]
        if scoring == "choice" and any(len(e.answer) > 1 for e in splits["test"]):
            scoring = "exact"  # An early copy has the classes' names for letters.
        train, dev, test = splits.values()
        return Level(
            name=name, train=train, dev=dev, test=test, scoring=scoring, max_new_tokens=cap
        )

    def _example(self, task: str, row: Row) -> Example:
        solution = answer = row.text("answer")
        if TASKS[task][0] == "choice" and (letter := _LETTER.match(solution)):
            answer = letter[1]
        elif task == "ScienceQA":
            raise row.error("the answer does not open with an option's letter, as ScienceQA's do")
        problem = _shortened(row.text("prompt"), self.prompt_characters)
        origin = f"{task}/{row.origin}"
        return Example(problem=problem, solution=solution, answer=answer, origin=origin)


def _shortened(prompt: str, limit: int) -> str:
    """The instruction on its first line, and the end, to which the answer belongs."""
    if len(prompt) <= limit:
        return prompt
    instruction = prompt[: prompt.find("\n", 0, limit // 4) + 1]
    return instruction + prompt[len(instruction) - limit :]
