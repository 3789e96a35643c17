"""The model as a probe sees it."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from clbench.core.curriculum import Example
from clbench.core.errors import InputError, RunError
from clbench.generation.chunks import answer
from clbench.generation.request import Request
from clbench.model.loading import stop_tokens
from clbench.model.tokenization import Encoder, TokenRow
from clbench.probes.site import Site


class ProbedModel:
    """Every rank must make the same calls, and gets the same results."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._is_lent = False

    @property
    def tokenizer(self) -> Any:
        """A copy, which may be changed."""
        return copy.deepcopy(self._site.encoder.tokenizer)

    def log_probs(self, prompts: Sequence[str], continuations: Sequence[str]) -> list[float]:
        """The log-probability of each continuation after its prompt, as plain text, in fp32.

        The two are tokenised together, and a pair that is too long loses its beginning.
        """
        site = self._free_site()
        pairs = list(zip(prompts, continuations, strict=True))
        if not pairs:
            return []
        tokenizer, rows, longest = site.encoder.tokenizer, [], site.context + 1
        heads = tokenizer([prompt.rstrip() for prompt, _ in pairs], verbose=False).input_ids
        wholes = tokenizer(list(map("".join, pairs)), verbose=False).input_ids
        for head, ids, (_, text) in zip(heads, wholes, pairs, strict=True):
            count = len(ids) - len(head)
            if not 0 < count < longest:
                fault = "adds no token to its prompt" if count < 1 else "fills the model's context"
                raise InputError(f"the continuation {text[:60]!r} {fault}")
            ids = (ids if head else [site.encoder.stop, *ids])[-longest:]
            rows.append(TokenRow(ids, len(ids) - count))
        return site.log_probs(rows)

    def generate(self, messages: Sequence[str], max_new_tokens: int = 256) -> list[str]:
        """The greedy answer to each user message, which goes through the chat template."""
        site = self._free_site()
        if not messages:
            return []
        encoder = Encoder(
            site.encoder.tokenizer, thinking=site.encoder.form.thinking, system=site.settings.system
        )
        prompts = encoder.prompts([Example(problem=m, solution="", answer="") for m in messages])
        if (longest := max(map(len, prompts))) >= site.context:
            raise InputError(f"a message has {longest} tokens, and the model reads {site.context}")
        requests = [Request(p, min(max_new_tokens, site.context - len(p))) for p in prompts]
        stops = stop_tokens(site.network.model, encoder)
        site.progress.start(site.label, len(requests))
        outputs = answer(
            site.network,
            requests,
            stops,
            site.journal,
            site.progress,
            (site.place, prompts, max_new_tokens),
            precision=site.settings.eval_precision,
        )
        return [text for text, _ in encoder.read(outputs, stops)]

    @contextmanager
    def module(self) -> Iterator[Any]:
        """The transformers model, whole and in fp32, for the block. Its weights must not change."""
        site = self._free_site()
        with site.whole():
            self._is_lent = True
            try:
                yield site.network.model
            finally:
                self._is_lent = False
                site.network.model.eval()

    def _free_site(self) -> Site:
        if self._is_lent:
            raise RunError("within `with model.module()`, use the module, and not the model")
        return self._site
