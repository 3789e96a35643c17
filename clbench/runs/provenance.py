"""What a run was made of: versions, and hashes of its model, data and code."""

import platform
from functools import cache
from importlib.metadata import version
from typing import Any

from clbench.core.cache import Cache
from clbench.core.curriculum import content_digest
from clbench.core.record import Provenance
from clbench.core.version import __version__
from clbench.grading import GRADER_VERSION
from clbench.model import devices, vectors
from clbench.model.loading import ModelSource
from clbench.model.network import Network
from clbench.runs.planning.plan import Plan
from clbench.runs.reuse.file_hashes import hash_model_folder
from clbench.runs.reuse.identity import StoredRun

LIBRARIES = ("torch", "transformers", "tokenizers", "peft", "math-verify", "sympy")


@cache
def versions() -> dict[str, str]:
    own = {"clbench": __version__, "python": platform.python_version()}
    return own | {name: version(name) for name in LIBRARIES}


def provenance_of(
    plan: Plan,
    started: StoredRun,
    network: Network,
    revision: str | None,
    fingerprint: str,
    thinking: str | None,
) -> Provenance:
    """`revision` and `fingerprint` are the untrained model's."""
    provenance = Provenance(
        versions=dict(versions()),
        clbench_sources=started.sources,
        model_revision=revision,
        model_fingerprint=fingerprint,
        data_version=str(plan.benchmark.version),
        data_source=dict(plan.benchmark.source),
        data_fingerprint=plan.benchmark.fingerprint,
        test_fingerprints=[content_digest(level.test)[:16] for level in plan.curriculum.levels],
        training_version=started.content.training_version,
        form_version=started.content.form_version,
        grader_version=GRADER_VERSION,
        plugin_fingerprints=[plugin.fingerprint for plugin in plan.plugins],
        scorer_code=started.content.scorer_code,
        defaults=plan.defaults,
        thinking=thinking,
        precision=plan.settings.precision,
        eval_precision=plan.settings.eval_precision,
        decoder=network.path,
        hardware=devices.describe_hardware(network.device, network.ranks.count),
    )
    if plan.checkpoints:
        provenance["checkpoint_fingerprints"] = list(started.content.checkpoints.values())
    return provenance


def model_files(source: ModelSource, cache: Cache) -> str:
    """The Hub's commit, or a hash of the folder."""
    return source.commit() or hash_model_folder(source.folder, cache)


def model_fingerprint(model: Any, cache: Cache) -> str:
    """A hash of the untrained weights. `cache` is within the model's files."""
    found = cache.get("model fingerprint")
    if found is None:
        cache.put("model fingerprint", found := vectors.fingerprint(dict(model.named_parameters())))
    return str(found)
