"""The settings of a run. Each is a flag, a TOML key and a keyword of `clbench.run`."""

from dataclasses import dataclass, fields
from enum import Flag, auto
from typing import Literal

from clbench.core.options import option

Precision = Literal["fp32", "tf32", "bf16"]

TINY = "tiny"
TINY_SOURCE = f"the model {TINY}"
TINY_DEFAULTS = {"lr": 1e-3, "epochs": 1, "batch_size": 16}
LORA_DEFAULTS = {"lr": 1e-4}
SAVES_STATE = ("state", "all")
FROM = "from_run"
"""Python reserves `from`, which flags and files call it."""


class Role(Flag):
    """What else a setting takes part in. One without a role gives runs a table's row each."""

    TRAINING = auto()
    """`clbench eval` lacks it, and its records hold None."""
    TUNABLE = auto()
    """A study may tune it."""
    PROTOCOL = auto()
    """All runs of a table share it."""
    PROTOCOL_IF_SET = auto()
    """Likewise, but a protocol leaves out its default, so that stored boards keep theirs."""
    SAME_ROW = auto()
    """Runs pool whatever it is: it changes rounding at most, or counts by what it stands for."""
    RECOMMENDED = auto()
    """A benchmark or a model may bring its own default."""
    PROBES = auto()
    """A benchmark that serves as a probe takes it from the run."""
    EXPORT = auto()
    """It decides the training examples, so `clbench data export` has it."""


TRAINING, PROTOCOL, SAME_ROW = Role.TRAINING, Role.PROTOCOL, Role.SAME_ROW
RECOMMENDED, PROBES, EXPORT = Role.RECOMMENDED, Role.PROBES, Role.EXPORT
TUNABLE = Role.TUNABLE | TRAINING


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Everything that decides a run's result, apart from its benchmark and plugins."""

    model: str = option(
        TINY, "A Hub id, a folder, or the built-in tiny.", roles=SAME_ROW | PROBES | EXPORT
    )
    revision: str | None = option(
        None, "The model's Hub branch, tag or commit.", roles=SAME_ROW | PROBES | EXPORT
    )
    data: str | None = option(
        None, "The benchmark's data: a file, a folder or a Hub id.", roles=SAME_ROW | EXPORT
    )
    seed: int = option(
        0, "Seeds the data order and every method's choices.", ge=0, roles=SAME_ROW | EXPORT
    )

    lr: float = option(
        1e-5, "Peak learning rate; 1e-4 with LoRA.", ge=0, roles=TUNABLE | RECOMMENDED
    )
    epochs: int = option(
        1, "Passes over each level.", ge=1, roles=TRAINING | PROTOCOL | RECOMMENDED
    )
    batch_size: int = option(
        8, "Examples per update, over all devices.", ge=1, roles=TRAINING | PROTOCOL | RECOMMENDED
    )
    micro_batch_size: int | None = option(
        None, "Most examples per forward pass.", ge=1, roles=SAME_ROW
    )
    micro_batch_tokens: int = option(2048, "Most tokens per forward pass.", ge=1, roles=SAME_ROW)
    warmup: float = option(
        0.06, "Share of each level's updates spent warming up.", ge=0, le=1, roles=TUNABLE
    )
    beta1: float = option(0.9, "AdamW's first beta.", ge=0, lt=1, roles=TUNABLE)
    beta2: float = option(0.98, "AdamW's second beta.", ge=0, lt=1, roles=TUNABLE)
    epsilon: float = option(1e-8, "AdamW's epsilon.", gt=0, roles=TUNABLE)
    clip: float = option(1.0, "Largest gradient norm; 0 turns clipping off.", ge=0, roles=TUNABLE)
    precision: Literal["fp32", "tf32", "bf16"] = option(
        "fp32", "Of products in training and in plugins' gradients.", roles=TRAINING
    )
    eval_precision: Literal["fp32", "tf32", "bf16"] = option(
        "fp32", "Of generation.", roles=SAME_ROW | PROBES
    )
    packing: bool = option(
        True, "Lay sequences end to end. Turn off to read padded activations.", roles=SAME_ROW
    )
    gradient_checkpointing: bool = option(
        False, "Recompute activations to save memory.", roles=TRAINING | SAME_ROW
    )
    lora_rank: int = option(
        0, "Train LoRA adapters of this rank; 0 trains all weights.", ge=0, roles=TUNABLE
    )
    lora_alpha: float | None = option(
        None, "LoRA's alpha; twice the rank if not given.", gt=0, roles=TUNABLE
    )
    lora_targets: tuple[str, ...] = option(
        (), "Modules to adapt; all linear ones if not given.", roles=TRAINING
    )

    order: Literal["forward", "reversed", "shuffled"] = option(
        "forward", "The order of levels.", roles=EXPORT
    )
    joint: bool = option(
        False, "Control: mix all levels, for the same number of updates.", roles=EXPORT
    )
    split: Literal["test", "dev"] = option(
        "test", "The split to evaluate. Tune on dev.", roles=PROTOCOL | PROBES | EXPORT
    )
    limit_train: int | None = option(
        None, "Training examples per level.", ge=1, roles=TRAINING | PROTOCOL | EXPORT
    )
    limit_test: int | None = option(
        None, "Evaluated examples per level.", ge=1, roles=PROTOCOL | PROBES
    )
    prompt: str = option(
        "{problem}",
        "The user message, with {problem} in it.",
        roles=PROTOCOL | RECOMMENDED | EXPORT,
    )
    system: str | None = option(
        None,
        "The system prompt of examples that have none of their own.",
        roles=Role.PROTOCOL_IF_SET | PROBES | EXPORT,
    )
    thinking: Literal["auto", "on", "off"] = option(
        "auto",
        "Whether the model thinks before it answers; auto is as the solutions do.",
        roles=SAME_ROW | EXPORT,
    )
    max_length: int = option(
        2048,
        "Leave out training examples of more tokens.",
        ge=2,
        roles=TRAINING | PROTOCOL | RECOMMENDED,
    )
    max_new_tokens: int = option(
        512, "Longest answer, in tokens.", ge=1, roles=PROTOCOL | RECOMMENDED
    )
    device: str = option("auto", "cpu, cuda, cuda:N or mps.", roles=SAME_ROW)


@dataclass(frozen=True, kw_only=True)
class Operation:
    """How a run is carried out. On resuming, `devices`, `from_run` and the version must be kept."""

    out: str | None = option(None, "The run's folder; one under ./runs if not given.")
    label: str | None = option(None, "The run's name in tables and figures.")
    cache: bool = option(True, "Reuse work that earlier runs did.")
    devices: int | None = option(None, "Shard the run over this many GPUs, or CPU processes.", ge=1)
    gpu_memory: float | None = option(
        None, "For a dry run: assume CUDA cards of so many GB.", gt=0, roles=TRAINING
    )
    checkpoint_seconds: float | None = option(
        None, "Time between checkpoints; if not given, 600, or more if they are costly.", ge=0
    )
    save: Literal["final", "levels", "state", "all", "none"] = option(
        "final",
        "Which models to keep; state adds what --from needs, and all is levels and state.",
        roles=TRAINING,
    )
    from_run: str | None = option(
        None, "Go on from this run's saved state, with further levels.", roles=TRAINING
    )
    eval_every: int | None = option(
        None, "Also score every level after each N updates.", ge=1, roles=TRAINING
    )
    eval_items: int | None = option(
        None, "Items of each level that --eval-every scores; 64 if not given.", ge=1, roles=TRAINING
    )
    diagnose: bool = option(
        False, "Add the probes that say why a level was forgotten, and a curve."
    )
    training_version: int | None = option(
        None,
        "1 leaves small models to PyTorch, as before 0.3; if not given, the folder's, or else 2.",
        ge=1,
        le=2,
    )
    offload_buffers: bool = option(False, "Keep plugin buffers in host memory.", roles=TRAINING)
    memory_check: bool = option(True, "Refuse a run that is estimated not to fit.", roles=TRAINING)
    trust_remote_code: bool = option(
        False, "Allow a model to run code from its repository.", roles=EXPORT
    )

    @property
    def level_models(self) -> bool:
        return self.save in ("levels", "all")

    @property
    def keeps_state(self) -> bool:
        return self.save in SAVES_STATE


def flag_name(name: str) -> str:
    return "from" if name == FROM else name.replace("_", "-")


def settings_with(roles: Role) -> list[str]:
    """The names of the settings that have all of these roles."""
    declared = (*fields(Settings), *fields(Operation))
    return [field.name for field in declared if roles in (field.metadata["roles"] or Role(0))]
