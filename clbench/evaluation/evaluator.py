"""Evaluating a model on named sets of items: generate, grade, and do neither twice."""

import json
from collections.abc import Mapping, Sequence
from itertools import chain, islice
from typing import NamedTuple

from clbench.core.cache import Cache
from clbench.core.curriculum import Example
from clbench.core.hashing import derive_seed, digest
from clbench.core.journal import Journal
from clbench.core.progress import Progress
from clbench.core.settings import Precision
from clbench.core.tally import Graded
from clbench.extension.scoring import Scorers
from clbench.generation.chunks import answer
from clbench.generation.request import Request
from clbench.grading import GRADER_VERSION
from clbench.model.cost_meter import UNCHARGED, Meter
from clbench.model.loading import context_length, embedding_rows, stop_tokens
from clbench.model.network import Network
from clbench.model.tokenization import Encoder

GradedSets = dict[str, list[Graded]]


class Evaluation(NamedTuple):
    graded: GradedSets
    tokens: list[list[int]]
    """Of the outputs, one set after another. They are the next evaluation's drafts."""
    weights: str
    """The checksum of the weights that wrote them."""


class Evaluator:
    """The sets are decoded together, so they decide each other's batches, and so the rounding.

    The encoder's tasks give a level its own cap and scorer, in place of those given here.
    `grader` has a worker process: close it, or use it in a `with` block.
    """

    def __init__(
        self,
        network: Network,
        encoder: Encoder,
        sets: Mapping[str, Sequence[Example]],
        *,
        max_new_tokens: int,
        scoring: object = "math",
        precision: Precision = "fp32",
        cache: Cache | None = None,
        journal: Journal | None = None,
        progress: Progress | None = None,
        meter: Meter | None = None,
    ) -> None:
        self.network, self.encoder, self.sets = network, encoder, sets
        self.cache, self.journal = cache or Cache(), journal or Journal()
        self.progress, self.meter = progress or Progress(), meter or Meter(network)
        self.grader = Scorers.of((n, task.scoring or scoring) for n, task in encoder.tasks.items())
        self.precision = precision
        self.items = list(chain(*sets.values()))
        self.stops = stop_tokens(network.model, encoder)
        self.max_new_tokens = max_new_tokens
        requests = self.requests(self.items)
        self.prompts, self.budgets = [r.prompt for r in requests], [r.budget for r in requests]

    def requests(self, examples: Sequence[Example]) -> list[Request]:
        """How any examples of the run are asked. A prompt that fills the context has no budget."""
        context = context_length(self.network.model.config) or float("inf")
        caps = (self.encoder.tasks[e.task].max_new_tokens or self.max_new_tokens for e in examples)
        asked = zip(self.encoder.prompts(examples), caps, strict=True)
        return [Request(prompt, int(min(cap, context - len(prompt)))) for prompt, cap in asked]

    def judge(self, example: Example, text: str, truncated: bool, tokens: int) -> Graded:
        """Grade one output for any example of the run."""
        verdict = self.grader[example.task].grade(
            example.answer, text, truncated=truncated, alternatives=example.alternatives
        )
        return Graded(text, truncated, tokens, verdict.answer, verdict.correct, verdict.timed_out)

    def evaluate(
        self, previous: Evaluation | None = None, *, label: str = "model", place: object = None
    ) -> Evaluation:
        """Decode greedily with the present weights. `place` names this work in the journal."""
        weights = digest(self.network.ranks.gather(self.network.checksum()))
        with self.meter.charging("evaluate"):
            if previous and previous.weights == weights:
                return previous
            tokens = self._generate(weights, previous.tokens if previous else None, label, place)
            known = list(chain(*previous.graded.values())) if previous else []
            return Evaluation(self._grade(self._read(tokens), known, label), tokens, weights)

    def sample(self, temperature: float, seed: int) -> GradedSets:
        """One answer to each item, each from a random stream of its own."""
        asked = enumerate(zip(self.prompts, self.budgets, strict=True))
        requests = [Request(*both, seed=derive_seed(seed, index)) for index, both in asked]
        tokens = answer(
            self.network, requests, self.stops, temperature=temperature, precision=self.precision
        )
        return self._grade(self._read(tokens), [], "samples")

    def to_json(self, graded: GradedSets) -> str:
        return json.dumps({"grader": GRADER_VERSION, "outcomes": list(chain(*graded.values()))})

    def from_json(self, text: str) -> GradedSets:
        """Grades the outputs again if the grader's rules have changed since."""
        stored = json.loads(text)
        if stored["grader"] != GRADER_VERSION:
            return self._grade([tuple(row[:3]) for row in stored["outcomes"]], [], "earlier stage")
        return self._by_set([Graded(*row) for row in stored["outcomes"]])

    def _generate(
        self, weights: str, drafts: list[list[int]] | None, label: str, place: object
    ) -> list[list[int]]:
        ranks = self.network.ranks
        # Drafts are part of the key because they decide the batches, and so the rounding.
        key = (
            "answers",
            weights,
            self.prompts,
            self.budgets,
            sorted(self.stops),
            drafts,
            self.precision,
            self.network.path,
        )
        if place is None:
            place = weights
        # A resumed run may have paid for this evaluation already, and must not be charged again.
        timing = self.journal.entry("evaluation", place)
        with self.meter.charging(UNCHARGED):
            wanted = ranks.leads and "began" not in timing
            stored = ranks.gather(self.cache.get(key) if wanted else None)[0]
        if stored is not None:
            self.meter.reuse(0.0 if timing else stored["seconds"])
            timing["reused"] = True
            return list(stored["outputs"])
        # Another trainer may have dropped spare rows that the stage before wrote.
        rows = embedding_rows(self.network.model)
        guesses = [
            d if max(d, default=0) < rows else [] for d in drafts or [[]] * len(self.prompts)
        ]
        requests = list(map(Request, self.prompts, self.budgets, guesses))
        self.progress.start(f"{label}: evaluating", len(requests))
        began = timing.setdefault("began", self.meter.spent("evaluate"))
        outputs = answer(
            self.network,
            requests,
            self.stops,
            self.journal,
            self.progress,
            place,
            precision=self.precision,
        )
        seconds = timing.setdefault("took", self.meter.spent("evaluate") - began)
        if ranks.leads:
            with self.meter.charging(UNCHARGED):
                self.cache.put(key, {"outputs": outputs, "seconds": seconds})
        return outputs

    def _read(self, tokens: Sequence[list[int]]) -> list[tuple[str, bool, int]]:
        read = zip(self.encoder.read(tokens, self.stops), tokens, strict=True)
        return [(text, truncated, len(ids)) for (text, truncated), ids in read]

    def _grade(
        self, outputs: Sequence[tuple[str, bool, int]], known: Sequence[Graded], label: str
    ) -> GradedSets:
        """An output that is the same as in `known` keeps its verdict."""
        ranks, graded = self.network.ranks, []
        self.progress.start(f"{label}: grading", len(outputs))
        for index in ranks.share(range(len(outputs))):
            is_known = known and known[index][:3] == outputs[index]
            graded.append(
                known[index] if is_known else self.judge(self.items[index], *outputs[index])
            )
            self.progress.advance(ranks.count)
            if not self.network.sharded:
                self.journal.tick()
        return self._by_set(ranks.merge(graded))

    def _by_set(self, graded: Sequence[Graded]) -> GradedSets:
        remaining = iter(graded)
        return {name: list(islice(remaining, len(items))) for name, items in self.sets.items()}
