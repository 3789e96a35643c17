"""Another benchmark's evaluated items, asked and graded as a run on it would."""

import json
import logging
from dataclasses import replace
from itertools import chain

from clbench.core.curriculum import Curriculum, content_digest, question_of
from clbench.core.errors import InputError
from clbench.core.settings import Settings
from clbench.core.tally import troubles
from clbench.evaluation.evaluator import Evaluation
from clbench.grading import GRADER_VERSION
from clbench.model.tokenization import Encoder
from clbench.probes.data import tell
from clbench.probes.measurement import Measurement
from clbench.probes.probed_model import ProbedModel

log = logging.getLogger("clbench")


class HeldOut:
    """It is decoded apart from the run's own items, whose batches it would otherwise change."""

    version = 1

    def __init__(self, name: str, own: Curriculum, settings: Settings, tasks: object) -> None:
        """`tasks` says how its levels are asked and scored."""
        self._name, self._own, self._settings, self._tasks = name, own, settings, tasks

    def load(self, curriculum: Curriculum) -> object:
        own, settings = self._own, self._settings
        trained = {question_of(example) for level in curriculum.levels for example in level.train}
        tell(self._name, own.notes)
        if count := sum(question_of(e) in trained for level in own.levels for e in level.test):
            log.warning(
                "probe %s: %d of its problems are among those trained on", self._name, count
            )
        items = [content_digest(level.test) for level in own.levels]
        asking = [self._tasks, settings.prompt, settings.max_new_tokens]
        return [own.version, GRADER_VERSION, asking, items]

    def measure(self, model: ProbedModel) -> Measurement:
        site, settings = model._site, self._settings
        tokenizer, thinking = site.encoder.tokenizer, site.encoder.form.thinking
        encoder = Encoder(
            tokenizer,
            settings.prompt,
            thinking=thinking,
            system=settings.system,
            tasks=self._own.tasks,
        )
        evaluator = replace(site, encoder=encoder, settings=settings).evaluator(self._own)
        for example, prompt in zip(evaluator.items, evaluator.prompts, strict=True):
            if len(prompt) >= site.context:
                raise InputError(
                    f"{example.origin or f'problem {example.id}'} has {len(prompt)} tokens, and "
                    f"the model reads at most {site.context}"
                )
        with evaluator.grader:
            previous = None
            if kept := site.kept:
                graded = evaluator.from_json(kept["graded"])
                previous = Evaluation(graded, json.loads(kept["drafts"]), "")
            found = evaluator.evaluate(previous, label=site.label, place=site.place)
        kept.update(graded=evaluator.to_json(found.graded), drafts=json.dumps(found.tokens))
        for trouble in troubles([list(found.graded.values())]):
            log.warning("%s: %s", site.label, trouble.partition(";")[0])
        outcomes = list(chain(*found.graded.values()))
        return Measurement(
            [outcome.correct for outcome in outcomes],
            unanswered=[outcome.truncated or outcome.answer is None for outcome in outcomes],
        )
