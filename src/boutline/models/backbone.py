"""Frozen networks that map frames to tokens: image transformers, and V-JEPA."""

import math
import threading
from abc import ABC, abstractmethod
from dataclasses import replace
from time import perf_counter
from typing import Any

import torch
from torch import Tensor, nn

from boutline.core.machine import Machine
from boutline.core.messages import InputError, format_names
from boutline.models.hf_loading import load_network, normalize
from boutline.models.vjepa import Block, VideoTransformer
from boutline.models.vjepa_files import load_encoder, read_encoder
from boutline.models.weights import CHECKPOINT, Weights
from boutline.runtime.batching import BatchRunner, Lazy
from boutline.runtime.fast_layers import attend, optimize_for_inference, optimize_transformer

# A saved configuration may name an output stage among the blocks that are skipped.
NO_STAGES = {"out_features": None, "out_indices": None}
# For each kind of image network: what its constructor needs, and what its forward pass needs.
KINDS: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "dinov2": (NO_STAGES, {}),
    "dinov2_with_registers": (NO_STAGES, {}),
    "vit": ({"add_pooling_layer": False}, {"interpolate_pos_encoding": True}),
}
VIDEO_KINDS = ("vjepa2", CHECKPOINT)


class Backbone(ABC):
    """Takes clips of `frames` frames, and gives tokens for each step of `step` frames.

    An image is a clip of one frame. The network is built only when a picture first needs it.
    """

    frames = step = 1
    width: int
    patch: int

    def __init__(self, weights: Weights, machine: Machine) -> None:
        self.weights = weights
        self.runner = BatchRunner(machine)
        self.device, self.dtype = self.runner.device, self.runner.dtype
        self._network = Lazy(self._build, self.device)
        self.frames_run = 0
        self._counting = threading.Lock()

    @abstractmethod
    def picture_size(self, shown: tuple[int, int], patches: int) -> tuple[int, int]:
        """Return the width and height at which to show it a frame, as about so many patches."""

    @torch.no_grad()
    def __call__(self, pixels: Tensor, *, counted: bool = True) -> tuple[Tensor, Tensor]:
        """From clips laid end to end as (frames, 3, h, w) in 0 to 1, return a token for each step
        as a whole, and (steps, rows, columns, width)."""
        with self._counting:
            self.frames_run += counted * len(pixels)
        return self._tokens(normalize(pixels.to(self.device), self.weights))

    @abstractmethod
    def _tokens(self, pixels: Tensor) -> tuple[Tensor, Tensor]: ...

    @abstractmethod
    def _build(self) -> nn.Module: ...


class ImageBackbone(Backbone):
    """A ViT or DINOv2, through transformers."""

    def __init__(self, weights: Weights, skip_last_blocks: int, machine: Machine) -> None:
        super().__init__(weights, machine)
        config = weights.config
        self.width, self.patch = config["hidden_size"], config["patch_size"]
        self.blocks: int = max(config["num_hidden_layers"] - skip_last_blocks, 1)

    def picture_size(self, shown: tuple[int, int], patches: int) -> tuple[int, int]:
        rows = min(max(round(math.sqrt(patches * shown[1] / shown[0])), 2), patches // 2)
        return round(patches / rows) * self.patch, rows * self.patch

    def _tokens(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        options = KINDS[self.weights.config["model_type"]][1]
        tokens = self._network()(pixel_values=pixels, **options).last_hidden_state.float()
        rows, columns = (side // self.patch for side in pixels.shape[2:])
        return tokens[:, 0], tokens[:, -rows * columns :].unflatten(1, (rows, columns))

    def _build(self) -> nn.Module:
        frozen: nn.Module = load_network(
            "AutoModel",
            self.weights,
            num_hidden_layers=self.blocks,
            dtype=torch.float32,
            **KINDS[self.weights.config["model_type"]][0],
        )
        optimize_transformer(frozen.to(self.device), self.dtype)
        return frozen


class VideoBackbone(Backbone):
    """V-JEPA 1 or 2. It has no class token, so a step as a whole is the mean of its patches.

    Its blocks amplify any small difference about a hundredfold, so half precision would make the
    tokens depend on the computer. It runs in float32 unless another precision is asked for.
    """

    frames = 16

    def __init__(self, weights: Weights, skip_last_blocks: int, machine: Machine) -> None:
        exact = replace(machine, precision="float32") if machine.precision == "auto" else machine
        super().__init__(weights, exact)
        shape, _ = read_encoder(weights)
        self.shape = replace(shape, blocks=max(shape.blocks - skip_last_blocks, 1))
        self.width, self.patch, self.step = shape.width, shape.patch, shape.tubelet

    def picture_size(self, shown: tuple[int, int], patches: int) -> tuple[int, int]:
        side = round(math.sqrt(patches)) * self.patch
        return side, side

    @torch.no_grad()
    def seconds_for(self, clips: float, side: int) -> float:
        """Forecast the time that some clips take on a CPU, by timing one block on one clip."""
        if self.device.type != "cpu":
            return 0.0
        count = self.frames // self.step * (side // self.patch) ** 2
        with torch.random.fork_rng(devices=[]):
            block = self._optimized(Block(self.shape))
        tokens = torch.ones(1, count, self.width)
        ones = tokens[0, :, : self.width // self.shape.heads]
        for _ in range(2):
            began = perf_counter()
            block(tokens, (ones, ones))
        return clips * self.shape.blocks * (perf_counter() - began)

    def _tokens(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        tokens = self._network()(pixels.view(-1, self.frames, *pixels.shape[1:])).float()
        return tokens.mean((2, 3)).flatten(0, 1), tokens.flatten(0, 1)

    def _build(self) -> VideoTransformer:
        network = load_encoder(self.weights)
        del network.blocks[self.shape.blocks :]
        # Block by block, so that a graphics card never holds all the float32 weights.
        for block in list(network.modules()):
            if isinstance(block, Block):
                self._optimized(block)
        return network.to(self.device, torch.float32).eval()

    def _optimized(self, block: Block) -> Block:
        optimize_for_inference(block.to(self.device, torch.float32), self.dtype)
        block.attend = attend
        return block


def check_side(weights: Weights, patch: int, side: int, section: str) -> None:
    """Refuse a recipe whose clips cannot be cut into whole patches."""
    if side % patch:
        raise InputError(
            f"{weights.source.name} takes patches of {patch} pixels. Make side, under [{section}] "
            "in the recipe, a multiple of that."
        )


def open_backbone(weights: Weights, skip_last_blocks: int, machine: Machine) -> Backbone:
    """Choose by what the weights say that they are."""
    kind = weights.config.get("model_type")
    if kind in VIDEO_KINDS:
        return VideoBackbone(weights, skip_last_blocks, machine)
    if kind in KINDS:
        return ImageBackbone(weights, skip_last_blocks, machine)
    raise InputError(
        f'{weights.source.name} is a "{kind}" model. Give a V-JEPA, a backbone of one of the '
        f"kinds {format_names(KINDS)}, or a recipe that fine-tunes."
    )
