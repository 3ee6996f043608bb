"""A frozen image transformer."""

import math
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from boutline.core.errors import InputError
from boutline.core.machine import Machine
from boutline.core.wording import some
from boutline.models.device import choose_device, describe_device
from boutline.models.network import load_network, normalize
from boutline.models.weights import Weights

# A saved configuration may name an output stage among the blocks that are skipped.
NO_STAGES = {"out_features": None, "out_indices": None}
# For each kind of network: what its constructor needs, and what its forward pass needs.
KINDS: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "dinov2": (NO_STAGES, {}),
    "dinov2_with_registers": (NO_STAGES, {}),
    "vit": ({"add_pooling_layer": False}, {"interpolate_pos_encoding": True}),
}


class Backbone:
    """Maps pictures to tokens. The network is loaded only when a picture first needs it."""

    def __init__(self, weights: Weights, skip_last_blocks: int, machine: Machine) -> None:
        config = weights.config
        if config.get("model_type") not in KINDS:
            raise InputError(
                f'{weights.source.name} is a "{config.get("model_type")}" model. '
                f"Give a backbone of one of the kinds {some(KINDS)}, or a recipe that fine-tunes."
            )
        self.weights = weights
        self.width: int = config["hidden_size"]
        self.patch: int = config["patch_size"]
        self.blocks: int = max(config["num_hidden_layers"] - skip_last_blocks, 1)
        self.device, self.dtype = choose_device(machine)
        self.runs_on = describe_device(machine)
        self.frames_run = 0

    def picture_size(self, shown: tuple[int, int], patches: int) -> tuple[int, int]:
        """Return the width and height of about so many patches in the shape of a frame."""
        rows = min(max(round(math.sqrt(patches * shown[1] / shown[0])), 2), patches // 2)
        return round(patches / rows) * self.patch, rows * self.patch

    @torch.inference_mode()
    def __call__(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """From (n, 3, h, w) in 0 to 1, return class tokens and (n, rows, columns, width)."""
        options = KINDS[self.weights.config["model_type"]][1]
        output = self._network(
            pixel_values=normalize(pixels, self.weights).to(self.dtype), **options
        )
        tokens = output.last_hidden_state.float()
        rows, columns = (side // self.patch for side in pixels.shape[2:])
        self.frames_run += len(pixels)
        return tokens[:, 0], tokens[:, -rows * columns :].unflatten(1, (rows, columns))

    @cached_property
    def _network(self) -> nn.Module:
        frozen: nn.Module = load_network(
            "AutoModel",
            self.weights,
            num_hidden_layers=self.blocks,
            dtype=self.dtype,
            **KINDS[self.weights.config["model_type"]][0],
        )
        return frozen.to(self.device)
