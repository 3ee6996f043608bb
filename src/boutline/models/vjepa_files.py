"""Reading V-JEPA weights: version 2 in transformers' format, and version 1 as Meta saved it."""

import math
import pickle
import re
from collections.abc import Mapping
from zipfile import is_zipfile

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from boutline.core.errors import InputError
from boutline.models.vjepa import Shape
from boutline.models.weights import Weights

State = dict[str, Tensor]

# V-JEPA 1 was trained on 16 frames, and its files do not say how many heads it has.
TABLE_STEPS = 8
HEADS = {384: 6, 768: 12}
USUAL_HEADS = 16
RENAMED = {
    r"^(module\.)?(backbone\.)?": "",
    r"^(embeddings\.patch_embeddings|patch_embed)\.proj": "embed",
    r"^layernorm": "norm",
    r"^layer\.": "blocks.",
    r"\.(attn|attention|mlp)\.": ".",
}


def read_vjepa(weights: Weights) -> tuple[Shape, State]:
    """Return the encoder's shape, and its tensors by our names, mapped from the disk."""
    try:
        state = _from_checkpoint(weights) if weights.folder.is_file() else _from_folder(weights)
        width, _, tubelet, patch, _ = state["embed.weight"].shape
        state["embed.weight"] = state["embed.weight"].flatten(1)
        table, heads = None, weights.config.get("num_attention_heads")
        if weights.folder.is_file():
            side = math.isqrt(state["pos_embed"].shape[1] // TABLE_STEPS)
            table, heads = (TABLE_STEPS, side, side), HEADS.get(width, USUAL_HEADS)
            state["table"] = state.pop("pos_embed").view(*table, width)
        blocks = sum(name.endswith("fc1.weight") for name in state)
        hidden = len(state["blocks.0.fc1.weight"])
        return Shape(width, hidden, blocks, int(heads or USUAL_HEADS), patch, tubelet, table), state
    except pickle.UnpicklingError as error:
        raise InputError(
            f"{weights.source.name} is damaged, or holds code besides weights, so it was not "
            "loaded. Download it again, or ask its authors for the weights alone."
        ) from error
    except (OSError, EOFError, RuntimeError, SafetensorError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"{weights.source.name} cannot be loaded ({cause}). Download it again."
        ) from error
    except (KeyError, ValueError, TypeError, IndexError, AttributeError) as error:
        raise InputError(
            f"{weights.source.name} is not a whole V-JEPA encoder ({error}). Give a V-JEPA 1 "
            "checkpoint, or V-JEPA 2 as a folder or a name on the Hugging Face hub."
        ) from error


def _from_checkpoint(weights: Weights) -> State:
    path = weights.folder
    stored = torch.load(path, "cpu", weights_only=True, mmap=is_zipfile(path))
    # The target encoder is the one that is used downstream. Adapted snapshots keep no other.
    return _renamed(stored.get("target_encoder") or stored.get("encoder") or stored)


def _from_folder(weights: Weights) -> State:
    stored = {}
    for path in sorted(weights.folder.glob("model*.safetensors")):
        for name, tensor in load_file(path).items():
            if (own := name.removeprefix("vjepa2.")).startswith("encoder."):
                stored[own.removeprefix("encoder.")] = tensor
    state = _renamed(stored)
    for name in [name for name in state if ".query." in name]:
        parts = [state.pop(name.replace("query", part)) for part in ("query", "key", "value")]
        state[name.replace("query", "qkv")] = torch.cat(parts)
    return state


def _renamed(stored: Mapping[str, Tensor]) -> State:
    def ours(name: str) -> str:
        for pattern, new in RENAMED.items():
            name = re.sub(pattern, new, name)
        return name

    return {ours(name): tensor for name, tensor in stored.items()}
