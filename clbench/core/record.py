"""`result.json` and `samples.jsonl`: what a finished run leaves behind."""

import base64
import json
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NotRequired, cast

import pydantic
from typing_extensions import TypedDict

from clbench.core.errors import InputError
from clbench.core.files import pack_json, replacing, unpack_json, write_json
from clbench.core.metrics import Metrics
from clbench.core.values import plural, value_text

FORMAT = 3
RESULT_FILE = "result.json"
SAMPLES_FILE = "samples.jsonl"
STARTED_FILE = "run.json"
"""Written first. A folder that has it and no result holds an unfinished run."""
DIVERGED_FILE = "diverged.json"
PROBE_ITEMS_FILE = "probe-items.json.xz"
"""On a board: each probe's `items` and `weights`, which would be most of the record's bytes."""
STEPS_FILE = "steps.jsonl"
CHECKPOINTS = "checkpoints"
FINAL_MODEL = "model"
LEVEL_MODELS = "models"
RELEASED = "released"
"""The fingerprint of a built-in plugin that has not been edited."""

_LARGE_PARTS = ("items", "weights")


class Provenance(TypedDict):
    versions: dict[str, str]
    """Of clbench, Python and the libraries that compute or grade."""
    model_revision: str | None
    model_fingerprint: str
    """A hash of the untrained weights."""
    data_version: str
    data_source: dict[str, str]
    data_fingerprint: str
    """Of the whole benchmark, before limits and reordering, as `clbench data show` prints it."""
    test_fingerprints: list[str]
    """Of each level's evaluated items, in order. Equal hashes mean that items can be paired."""
    checkpoint_fingerprints: NotRequired[list[str]]
    """Of each checkpoint that was trained elsewhere."""
    training_version: NotRequired[str]
    grader_version: str
    """Of the rules behind `config.scoring`."""
    plugin_fingerprints: list[str]
    """A hash of each plugin's code as it was loaded, or RELEASED."""
    option_files: NotRequired[dict[str, str]]
    """A hash of what an option names, by "plugin NAME:OPTION" or "scorer LEVEL:OPTION"."""
    scorer_code: NotRequired[dict[str, str]]
    """By level: a hash of its scorer's code, unless that is built in."""
    clbench_sources: NotRequired[list[str | None]]
    """A hash of each source of clbench that worked on the run; None if it is not known."""
    form_version: NotRequired[str]
    """Of how prompts and replies are written in this model's chat template."""
    defaults: dict[str, str]
    """Where each default that is not clbench's own came from."""
    thinking: NotRequired[str | None]
    """`on` or `off`; None where that makes no difference."""
    precision: NotRequired[str]
    eval_precision: NotRequired[str]
    decoder: str
    """`packed` or `generate`."""
    hardware: dict[str, Any]


LevelItems = str | list[float]
"""Which items were right, as a `pack_bits` string; or their scores, if one is a fraction."""


class Items(TypedDict):
    """Laid out like the accuracies."""

    untrained: list[LevelItems]
    trained: list[list[LevelItems | None]]


class Probe(TypedDict):
    """`values[t]` is the mean of `items[t]` under `weights`, or its exp if `exponential`."""

    values: list[float | None]
    """One for each stage, the untrained one first. None where an accuracy is."""
    items: list[list[float] | None]
    """By stage and item."""
    weights: list[float] | None
    exponential: bool
    higher_is_better: bool
    fingerprint: str
    """Of the probe's version, options and data. Equal hashes mean that items can be paired."""
    seconds: float
    spec: NotRequired[dict[str, Any]]
    """Its `name`, `version` and `options`, as it was asked for."""
    notes: NotRequired[list[str]]
    """On its data. Only its first column has them."""
    part: NotRequired[str]
    """The level, layer or pair that it is of, if its probe has a column for each."""
    unanswered: NotRequired[str]
    """As `pack_bits`: the items whose last output was cut off or had no answer."""


class Counts(TypedDict):
    """Per level, laid out like the accuracies."""

    untrained: list[int]
    trained: list[list[int]]


class Seconds(TypedDict):
    train: float
    evaluate: float
    plugins: float


class PluginCost(TypedDict):
    name: str
    seconds: float
    tokens: int
    generated_tokens: NotRequired[int]
    """Those that the model wrote for it, which `tokens` leaves out."""
    state_bytes: int


class Cost(TypedDict):
    seconds: Seconds
    """Work taken from the cache is charged at what it first cost."""
    reused_seconds: float
    """The part of `seconds` that came from the cache."""
    tokens: dict[str, int]
    """`train`, `generated` in evaluations, `plugins`, and `sampled` by plugins."""
    peak_memory_bytes: int
    plugin_state_bytes: int
    plugins: list[PluginCost]
    """Observers are listed here, and left out of the totals."""


class Branch(TypedDict):
    levels: int
    was: dict[str, Any]
    """What those first levels were trained with in place of what followed, such as `lr`."""


class Ancestry(TypedDict):
    """A config's `from`."""

    run: str
    state: str
    """That run's `saved_state`."""
    levels: int
    """How many it had trained."""
    branches: list[Branch]
    """Empty if all levels were trained alike, as by one run."""


class Setup(TypedDict):
    format: int
    config: dict[str, Any]
    provenance: Provenance


class Outcomes(TypedDict):
    accuracy: list[list[float | None]]
    """None for a level that the run of `--from` did not have, at a stage whose model is gone."""
    accuracy_untrained: list[float]
    test_sizes: list[int]
    metrics: Metrics
    items: Items
    grading: dict[str, Counts]
    """`truncated`, `no_answer` and `timed_out`."""
    unanswered: NotRequired[list[str]]
    """Per level, as `pack_bits`: the items whose last output was cut off or had no answer."""


class Divergence(Setup):
    """What a run leaves in place of a record if its numbers blow up."""

    test_sizes: list[int]
    items: Items
    """Of the untrained stage alone."""
    diverged: str


class Trial(TypedDict):
    settings: dict[str, Any]
    """By `lr` or `ewc:gamma`."""
    metrics: list[Metrics | None]
    """On dev, for each seed; None where it diverged."""


class TuningReport(TypedDict):
    """The part of a study's report that tables and figures read."""

    chosen: dict[str, Any] | None
    trials: list[Trial]


class CurvePoint(TypedDict):
    update: int
    """The updates so far. `training` has each level's, which places the switches."""
    accuracy: list[float]
    """One a level."""


class Record(Setup, Outcomes):
    training: list[dict[str, Any]]
    """Per level: examples used, cut and stored, updates, loss, and the share of weights changed."""
    evidence: list[dict[str, Any]]
    """Per plugin: its `name`, and under `levels` what it logged on each."""
    warnings: list[str]
    notes: NotRequired[list[str]]
    """On the data, such as rows left out, test problems that are trained on, and doubtful golds."""
    cost: Cost
    probes: NotRequired[dict[str, Probe]]
    curve: NotRequired[list[CurvePoint]]
    curve_every: NotRequired[int]
    """The updates between two points."""
    curve_sizes: NotRequired[list[int]]
    """How many of each level's evaluated items a point scores: those of `--limit-test`."""
    saved_state: NotRequired[str]
    """The fingerprint of what `--save state` kept."""
    tuning: NotRequired[TuningReport]
    trained_ahead: NotRequired[bool]
    """Whether a method trained on a level before its turn. Such a run has no AP or Forget."""


class Sample(TypedDict):
    after: int | None
    level: int
    id: str
    prompt: str
    output: str
    answer: str | None
    gold: str
    alternatives: list[str]
    correct: bool | float
    truncated: bool
    timed_out: bool


def describe_branches(branches: Sequence[Branch]) -> str:
    """Such as "first 3 levels: lr=0.001"."""
    return "; ".join(
        f"first {plural(branch['levels'], 'level')}: "
        + " ".join(f"{name}={value_text(value)}" for name, value in branch["was"].items())
        for branch in branches
    )


def pack_bits(flags: Sequence[bool]) -> str:
    """Base64 of a bit set: item i is bit i % 8 of byte i // 8."""
    number = int("0" + "".join("01"[flag] for flag in reversed(flags)), 2)
    return base64.b64encode(number.to_bytes((len(flags) + 7) // 8, "little")).decode()


def pack_items(scores: Sequence[float]) -> LevelItems:
    is_binary = all(score in (0, 1) for score in scores)
    return pack_bits(list(map(bool, scores))) if is_binary else list(map(float, scores))


def read_record(path: Path) -> Record:
    """A record as it is stored, from its file or its run's folder. See also migration.py."""
    file = path / RESULT_FILE if path.is_dir() else path
    if not file.exists() and (path / DIVERGED_FILE).exists():
        raise InputError(f"{path} holds a run that diverged, and so has no results")
    if not file.exists() and (path / STARTED_FILE).exists():
        raise InputError(f"{path} holds an unfinished run; repeat its command to finish it")
    record: Record = _read(file, Record)
    return record


def read_divergence(file: Path) -> Divergence:
    divergence: Divergence = _read(file, Divergence)
    return divergence


def write_results(folder: Path, record: Record, samples: Iterable[Sample]) -> None:
    """The record goes last: its presence marks the run as finished."""
    with (
        replacing(folder / SAMPLES_FILE) as scratch,
        scratch.open("w", encoding="utf-8", newline="\n") as file,
    ):
        file.writelines(json.dumps(sample) + "\n" for sample in samples)
    write_json(folder / RESULT_FILE, record)


def compact_files(record: Record, name: str) -> dict[str, bytes]:
    """The record as a board keeps it, under `name`. `read_record` joins the files again."""
    files, probes = {}, cast(dict[str, dict[str, Any]], record.get("probes"))
    shown: dict[str, Any] = dict(record)
    if probes:
        large = {n: {part: probe[part] for part in _LARGE_PARTS} for n, probe in probes.items()}
        files[PROBE_ITEMS_FILE] = pack_json(large)
        shown["probes"] = {
            n: {part: value for part, value in probe.items() if part not in _LARGE_PARTS}
            for n, probe in probes.items()
        }
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in shown.items())
    return files | {name: ("{\n" + ",\n".join(lines) + "\n}\n").encode()}


def _add_probe_items(record: dict[str, Any], file: Path) -> None:
    try:
        for name, parts in unpack_json(file).items():
            record["probes"][name] |= parts
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        raise InputError(f"{file} is damaged, too large, or not this record's") from None


def _read(file: Path, kind: type) -> Any:
    try:
        record = json.loads(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file} is damaged: {error}") from None
    version = record.get("format") if isinstance(record, dict) else None
    if not isinstance(version, int):
        raise InputError(f"{file} is not a clbench record: it has no format number")
    if version > FORMAT:
        raise InputError(f"{file} has format {version}, newer than {FORMAT}; upgrade clbench")
    if file.name == RESULT_FILE and file.with_name(PROBE_ITEMS_FILE).exists():
        _add_probe_items(record, file.with_name(PROBE_ITEMS_FILE))
    try:
        _schema(kind).validate_python(record, strict=True)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise InputError(f"{file} is damaged at {place}: {first['msg']}") from None
    return record


@cache
def _schema(kind: type) -> pydantic.TypeAdapter[Any]:
    return pydantic.TypeAdapter(kind)
