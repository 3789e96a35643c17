"""What is checked of checkpoints from another trainer before any weights load."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from clbench.core.errors import InputError
from clbench.evaluation.outside_models import OutsideModel, shapes_of, weight_files
from clbench.model.loading import ModelSource
from clbench.model.tokenization import Encoder
from clbench.runs import preflight, provenance
from clbench.runs.plan import Plan


def check_models(
    plan: Plan, models: Sequence[OutsideModel], base: ModelSource, encoder: Encoder
) -> list[str]:
    """Refuse those that cannot have been trained from `base`. Returns warnings."""
    items, shapes = [e for level in plan.curriculum.levels for e in level.test], shapes_of(base)

    def ask(source: ModelSource) -> list[list[int]]:
        return preflight.make_encoder(plan, source).prompts(items)

    for model in models:
        model.check_tokenizer(base, encoder.tokenizer, encoder.prompts(items), ask)
        model.check_shapes(base, shapes)
    doubts = [doubt for model in models for doubt in _base_doubts(plan, model, base)]
    return [*_order_doubts(plan), *doubts]


def _order_doubts(plan: Plan) -> Iterator[str]:
    """A shell sorts `out/*` by the alphabet."""
    given, levels = list(plan.checkpoints), [level.name for level in plan.curriculum.levels]
    names = [Path(name).name for name in given]
    if sorted(names) != sorted(levels):  # `data export` numbers its files.
        names = [re.sub(r"^\d+-", "", name) for name in names]
    if names != levels and sorted(names) == sorted(levels):
        raise InputError(
            f"the checkpoints are named after the levels, whose order is {', '.join(levels)}; "
            "give them in that order, or set the order in which they were trained"
        )
    by_number = sorted(given, key=lambda name: re.sub(r"\d+", lambda n: n[0].zfill(20), name))
    if given == sorted(given) != by_number:
        yield (
            "the checkpoints are in the order of the alphabet, and not of their numbers, "
            f"which is {', '.join(by_number)}; is that how they were trained?"
        )


def _base_doubts(plan: Plan, model: OutsideModel, base: ModelSource) -> Iterator[str]:
    """An adapter fits any model of the right shape, such as one with an earlier level merged in."""
    named = model.adapted_model
    if not named or os.path.normpath(named) == os.path.normpath(base.name):
        return
    folders, cache = (Path(named).expanduser(), base.folder), provenance.file_cache(plan)
    problem = f"the adapter {model.name} was trained over {named}, and --model is {base.name}"
    if not all(folder.is_dir() for folder in folders):
        yield f"{problem}; its results mean nothing unless these are the same model"
    elif len({provenance.hash_files(weight_files(folder), cache) for folder in folders}) > 1:
        raise InputError(
            f"{problem}, whose weight files differ; give that as --model, or merge the adapter "
            "into it and give the whole model"
        )
