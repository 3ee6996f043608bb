"""A frozen image transformer."""

import math
from functools import cached_property
from typing import Any

import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from boutline.core.errors import InputError
from boutline.core.machine import Machine
from boutline.core.wording import some
from boutline.models.device import choose_device
from boutline.models.weights import Weights

# A saved configuration may name an output stage among the blocks that are skipped.
NO_STAGES = {"out_features": None, "out_indices": None}
# For each kind of network: what its constructor needs, and what its forward pass needs.
KINDS: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "dinov2": (NO_STAGES, {}),
    "dinov2_with_registers": (NO_STAGES, {}),
    "vit": ({"add_pooling_layer": False}, {"interpolate_pos_encoding": True}),
}
IMAGENET = {"image_mean": (0.485, 0.456, 0.406), "image_std": (0.229, 0.224, 0.225)}


class Backbone:
    """Maps pictures to tokens. The network is loaded only when a picture first needs it."""

    def __init__(self, weights: Weights, skip_last_blocks: int, machine: Machine) -> None:
        config = weights.config
        if config.get("model_type") not in KINDS:
            raise InputError(
                f'{weights.source.name} is a "{config.get("model_type")}" model. '
                f"Give a backbone of one of the kinds {some(KINDS)}."
            )
        self.weights = weights
        self.width: int = config["hidden_size"]
        self.patch: int = config["patch_size"]
        self.blocks: int = max(config["num_hidden_layers"] - skip_last_blocks, 1)
        self.device, self.dtype = choose_device(machine)
        self.runs_on = f"{self.device.type} in {str(self.dtype).removeprefix('torch.')}"
        self.frames_run = 0

    def picture_size(self, shown: tuple[int, int], patches: int) -> tuple[int, int]:
        """Return the width and height of about so many patches in the shape of a frame."""
        rows = min(max(round(math.sqrt(patches * shown[1] / shown[0])), 2), patches // 2)
        return round(patches / rows) * self.patch, rows * self.patch

    @torch.inference_mode()
    def __call__(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """From (n, 3, h, w) in 0 to 1, return class tokens and (n, rows, columns, width)."""
        mean, std = (
            pixels.new_tensor(self.weights.preprocessor.get(key, usual)).view(-1, 1, 1)
            for key, usual in IMAGENET.items()
        )
        options = KINDS[self.weights.config["model_type"]][1]
        output = self._network(pixel_values=((pixels - mean) / std).to(self.dtype), **options)
        tokens = output.last_hidden_state.float()
        rows, columns = (side // self.patch for side in pixels.shape[2:])
        self.frames_run += len(pixels)
        return tokens[:, 0], tokens[:, -rows * columns :].unflatten(1, (rows, columns))

    @cached_property
    def _network(self) -> nn.Module:
        from transformers import AutoModel
        from transformers.utils import logging

        # It would report the skipped blocks as unexpected weights.
        logging.set_verbosity_error()  # type: ignore[no-untyped-call]
        logging.disable_progress_bar()  # type: ignore[no-untyped-call]
        name = self.weights.source.name
        try:
            network, found = AutoModel.from_pretrained(
                self.weights.folder,
                num_hidden_layers=self.blocks,
                dtype=self.dtype,
                use_safetensors=True,
                trust_remote_code=False,
                output_loading_info=True,
                **KINDS[self.weights.config["model_type"]][0],
            )
        except (OSError, RuntimeError, SafetensorError) as error:
            raise InputError(f"{name} cannot be loaded ({error}). Download it again.") from error
        if missing := sorted(key for key in found["missing_keys"] if "mask_token" not in key):
            raise InputError(f"{name} lacks the weights {some(missing, 2)}. Download it again.")
        frozen: nn.Module = network.eval().to(self.device)
        return frozen
