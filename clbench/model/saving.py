"""Saving the model so that `from_pretrained` opens it."""

import shutil
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from clbench.core.files import PARTIAL_SUFFIX
from clbench.model import lora
from clbench.model.loading import quiet_transformers
from clbench.model.network import Network


def save_model(network: Network, tokenizer: Any, folder: Path) -> None:
    """Every rank calls this. LoRA adapters are folded in, so the folder needs no base model."""
    weights = lora.merged_weights(network)
    if not network.ranks.leads:
        return
    model = network.model
    saved = model.state_dict().keys()
    weights |= {name: buffer.cpu() for name, buffer in model.named_buffers() if name in saved}
    scratch = folder.with_name(f".{folder.name}{PARTIAL_SUFFIX}")
    shutil.rmtree(scratch, ignore_errors=True)
    try:
        with quiet_transformers():
            model.save_pretrained(scratch, state_dict=weights)
            tokenizer.save_pretrained(scratch)
    except SafetensorError as error:
        raise OSError(str(error)) from None
    shutil.rmtree(folder, ignore_errors=True)  # A run that was killed may have got this far.
    scratch.rename(folder)
