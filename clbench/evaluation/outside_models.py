"""A checkpoint that another trainer saved: finding it, holding it against its base, loading it."""

import json
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch

from clbench.core.errors import InputError
from clbench.core.settings import TINY
from clbench.data.hub import HUB_ID
from clbench.model.devices import is_out_of_memory
from clbench.model.loading import TINY_FOLDER, ModelSource, quiet_transformers

ADAPTER_CONFIG = "adapter_config.json"
TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json", "tokenizer.model", "vocab.json")
SMALL_FILES = ["*.jinja", "*.json", "*.model", "*.py", "*.txt"]
WEIGHT_FILES = ("*.safetensors", "*model*.bin")


@dataclass(frozen=True)
class OutsideModel:
    """A whole model or a LoRA adapter, on this machine."""

    name: str
    """As the user gave it."""
    folder: Path

    @classmethod
    def find(cls, name: str) -> Self:
        """A folder, or `owner/name` or `owner/name@revision` on the Hub, which is downloaded."""
        path, (repository, _, revision) = Path(name).expanduser(), name.partition("@")
        if path.is_file():
            raise InputError(f"the checkpoint {name} is a file; give the folder that holds it")
        if name and path.is_dir():
            found = cls(name, path)
        elif name == TINY:
            found = cls(name, TINY_FOLDER)
        elif HUB_ID.fullmatch(repository) and (revision or not path.parent.is_dir()):
            found = cls(name, _download(name, repository, revision or None))
        else:
            raise InputError(
                f"the checkpoint {name!r} is not a folder; one on the Hub is owner/name@revision"
            )
        found._check_files()
        return found

    @property
    def is_adapter(self) -> bool:
        return (self.folder / ADAPTER_CONFIG).exists()

    @property
    def adapted_model(self) -> str | None:
        """The name of the model that an adapter says it was trained over."""
        return self._adapter_config().get("base_model_name_or_path") if self.is_adapter else None

    def source(self, base: ModelSource) -> ModelSource:
        # The dot keeps a folder that is named like the built-in model apart from it.
        name = str(self.folder) if self.folder != Path(TINY) else f"./{TINY}"
        return ModelSource(name, trust_remote_code=base.trust_remote_code)

    def check_tokenizer(
        self,
        base: ModelSource,
        tokenizer: Any,
        prompts: list[list[int]],
        ask: Callable[[ModelSource], list[list[int]]],
    ) -> None:
        """`tokenizer` and `prompts` are the base's, and `ask` gives another model's prompts."""
        if not any((self.folder / name).exists() for name in TOKENIZER_FILES):
            return
        own = self.source(base).tokenizer()
        ours, theirs = own.get_vocab(), tokenizer.get_vocab()
        if ours != theirs:
            token = min(token for token, _ in ours.items() ^ theirs.items())
            cause = f"they have {len(ours):,} and {len(theirs):,} tokens, and differ on {token!r}"
        elif ask(self.source(base)) != prompts:
            is_template = own.chat_template != tokenizer.chat_template
            cause = f"its {'chat template writes' if is_template else 'rules split'} other prompts"
        else:
            return
        raise InputError(
            f"the tokenizer of {self.name} differs from that of the base model {base.name}: "
            f"{cause}. Give as --model the model and tokenizer that training started from"
        )

    def check_shapes(self, base: ModelSource, shapes: dict[str, list[int]]) -> None:
        """`shapes` are the base's. An adapter shows its own only as it loads."""
        if not self.is_adapter and (own := shapes_of(self.source(base))) != shapes:
            name = next(n for n in (*shapes, *own) if own.get(n) != shapes.get(n))
            raise InputError(
                f"{self.name} was not trained from the base model {base.name}: its {name} is "
                f"{own.get(name, 'missing')}, and the base's is {shapes.get(name, 'missing')}. "
                "Give as --model the model that training started from"
            )

    def load(self, base: ModelSource, device: torch.device) -> Any:
        """In fp32, with an adapter folded in."""
        model = self._merged(base, device) if self.is_adapter else self.source(base).model(device)
        for name, weight in model.named_parameters():
            if not weight.isfinite().all():
                raise InputError(
                    f"{self.name} holds weights that are not finite, as in {name}; "
                    "its training diverged, and it has no score"
                )
        return model

    def _merged(self, base: ModelSource, device: torch.device) -> Any:
        import peft  # Slow to import.

        model = base.model(device)
        with self._explained(base), warnings.catch_warnings(), quiet_transformers():
            warnings.simplefilter("ignore")
            adapted = peft.PeftModel(model, peft.LoraConfig.from_pretrained(str(self.folder)))
            report = adapted.load_adapter(str(self.folder), "default", torch_device=str(device))
            if unmatched := [*report.unexpected_keys, *report.missing_keys]:
                raise ValueError(f"only one of the two has {unmatched[0]}")
            _untie_adapted(model)
            return adapted.merge_and_unload().requires_grad_().eval()

    def _check_files(self) -> None:
        if self.is_adapter:
            if (kind := self._adapter_config().get("peft_type")) != "LORA":
                raise InputError(
                    f"{self.name} is an adapter of the kind {kind}, not LoRA; merge it into its "
                    "base, and give the whole model"
                )
        elif not (self.folder / "config.json").exists():
            inner = [f for n in ("config.json", ADAPTER_CONFIG) for f in self.folder.glob(f"*/{n}")]
            mend = f"did you mean {max(inner).parent}?" if inner else "save it with save_pretrained"
            raise InputError(
                f"the checkpoint {self.name} has neither config.json nor {ADAPTER_CONFIG}; {mend}"
            )
        if not weight_files(self.folder):
            raise InputError(
                f"the checkpoint {self.name} has no weights in Hugging Face's format; if its "
                "trainer saved shards, merge them with that trainer's tool"
            )

    def _adapter_config(self) -> dict[str, Any]:
        file = self.folder / ADAPTER_CONFIG
        try:
            return dict(json.loads(file.read_bytes()))
        except (OSError, ValueError, TypeError) as error:
            raise InputError(f"cannot read {file}: {error}") from None

    @contextmanager
    def _explained(self, base: ModelSource) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # peft, torch and safetensors each raise their own.
            if is_out_of_memory(error):
                raise
            cause = " ".join(" ".join(str(error).splitlines()[:2]).split()).rstrip(". ")
            raise InputError(
                f"cannot put the adapter {self.name} on the base model {base.name}: {cause}"
            ) from error


def weight_files(folder: Path) -> list[Path]:
    return sorted(file for pattern in WEIGHT_FILES for file in folder.glob(pattern))


def shapes_of(source: ModelSource) -> dict[str, list[int]]:
    weights = source.skeleton(source.config()).state_dict()
    return {name: list(weight.shape) for name, weight in weights.items()}


def _untie_adapted(model: Any) -> None:
    """Else an adapter of the embeddings would be folded into the output layer too, or back."""
    ends = model.get_input_embeddings(), model.get_output_embeddings()
    if any(hasattr(layer, "base_layer") for layer in ends):
        head = getattr(ends[1], "base_layer", ends[1])
        head.weight = torch.nn.Parameter(head.weight.detach().clone())
        model.config.tie_word_embeddings = False


def _download(name: str, repository: str, revision: str | None) -> Path:
    from huggingface_hub import snapshot_download

    try:  # The Hub's client raises errors of several unrelated families.
        for weights in WEIGHT_FILES:  # Many repositories hold the same weights in both formats.
            wanted = {"allow_patterns": [*SMALL_FILES, weights], "ignore_patterns": ["*/*"]}
            folder = Path(snapshot_download(repository, revision=revision, **wanted))  # type: ignore[call-overload]
            if weight_files(folder):
                break
    except Exception as error:
        cause = next(iter(str(error).strip().splitlines()), type(error).__name__).rstrip(". ")
        raise InputError(
            f"the checkpoint {name} is not a folder, and cannot be fetched from the Hub: {cause}"
        ) from error
    return folder
