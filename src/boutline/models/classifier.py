"""A whole image classifier in transformers' format, fine-tuned here or elsewhere."""

import copy
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from boutline.core.errors import InputError
from boutline.core.ethogram import Behavior, Ethogram
from boutline.core.machine import Machine
from boutline.core.recipe import Recipe
from boutline.models.backbone import KINDS
from boutline.models.encoder import Stills, as_pixels
from boutline.models.engine import Engine, Once
from boutline.models.fast_layers import hasten_transformer
from boutline.models.judge import Judge
from boutline.models.network import COLOR_KEYS, load_network, normalize, with_usual_colors
from boutline.models.storing import storing
from boutline.models.weights import Weights
from boutline.video.frames import Frame, Picture
from boutline.video.sampling import Feed, Sample

CLASSIFIER_FILES = ("config.json", "preprocessor_config.json", "model.safetensors")
USUAL_SIDE = 224


class Classifier(Judge):
    """Judges each frame alone, squashed to a square.

    With a `seed`, it gets a new, untrained last layer for the ethogram's behaviors.
    """

    def __init__(
        self,
        weights: Weights,
        ethogram: Ethogram,
        recipe: Recipe,
        machine: Machine,
        *,
        exhaustive: bool,
        seed: int | None = None,
    ) -> None:
        super().__init__(ethogram, recipe, exhaustive=exhaustive)
        self.size, labels = picture_size(weights), self.labels
        self.engine = Engine(machine)
        self.device, self.dtype = self.engine.device, self.engine.dtype
        self._fast = Once(self._hastened, self.device)
        head: dict[str, Any] = {
            "id2label": dict(enumerate(labels)),
            "label2id": {name: at for at, name in enumerate(labels)},
            "problem_type": f"{'multi' if self.classes.free else 'single'}_label_classification",
        }
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed or 0)
            self.network = load_network(
                "AutoModelForImageClassification",
                weights,
                new_head=seed is not None,
                dtype=torch.float32,
                **({} if seed is None else head),
            ).to(self.device)
            if seed is not None and len(weights.config.get("id2label") or "01") == len(labels):
                self._forget_classes()
        self.weights = with_usual_colors(weights, self.network.config)
        if self.network.config.num_labels != len(labels):
            raise InputError(f"{weights.source.name} has other classes than its model.json says.")
        try:
            with torch.no_grad():
                self.run(torch.zeros(1, 3, *self.size[::-1]))
        except (ValueError, RuntimeError) as error:
            raise InputError(
                f"{weights.source.name} cannot take color pictures of {self.size[0]} by "
                f"{self.size[1]} pixels ({error}). Correct the size in its "
                "preprocessor_config.json, or give another model."
            ) from error

    def _forget_classes(self) -> None:
        """transformers keeps a last layer of the right size, whatever its classes were."""
        for name, layer in self.network.named_modules():
            if "classifier" in name and isinstance(layer, torch.nn.Linear):
                torch.nn.init.trunc_normal_(layer.weight, std=0.02)
                torch.nn.init.zeros_(layer.bias)

    def run(self, pixels: Tensor, **options: bool) -> Any:
        """Return the network's output for (n, 3, h, w) in 0 to 1."""
        # float16 gradients vanish unless the loss is scaled.
        usable = torch.bfloat16 if torch.is_grad_enabled() else torch.float16
        with torch.autocast(
            self.device.type, self.dtype, enabled=self.dtype in (torch.bfloat16, usable)
        ):
            scaled = normalize(pixels.to(self.device), self.weights)
            return self.network(pixel_values=scaled, **options)

    def logits(self, pixels: Tensor) -> Tensor:
        """Return a column for each of `classes`, on the CPU."""
        return self.padded(self.run(pixels).logits)

    def judge(self, pictures: Sequence[Picture]) -> Tensor:
        """Return (pictures, behaviors). Training must be over."""

        def logits(part: slice) -> Tensor:
            pixels = as_pixels(pictures[part], self.device).to(self.device)
            if self.network.config.model_type not in KINDS:
                return self.logits(pixels)
            return self.padded(self._fast()(pixel_values=normalize(pixels, self.weights)).logits)

        return self.probabilities(self.engine.map(logits, [len(pictures)]))

    def _hastened(self) -> Any:
        """Return a copy, since the network itself may yet be saved or explained."""
        twin = copy.deepcopy(self.network, {id(one): one for one in self.network.parameters()})
        hasten_transformer(twin.base_model, self.dtype)
        return twin.eval()

    def picture(self, feed: Feed, frame: Frame) -> Picture:
        """Return what it is shown of a frame."""
        return frame.picture(*self.size, self.region(feed, [frame]))

    def prepare(
        self, stills: Stills, feed: Feed, samples: Sequence[Sample], *, views: bool
    ) -> None:
        super().prepare(stills, feed, samples, views=views)
        stills.pictures += [self.picture(feed, sample.frame) for sample in samples]

    def save(self, folder: Path) -> None:
        """Write it so that transformers can load it too."""
        with storing(folder):
            self.network.save_pretrained(folder)
        colors = {key: self.weights.preprocessor.get(key) for key in COLOR_KEYS}
        # These two squash a picture, as was done in training. Many others would crop it.
        kind = "MobileViT" if colors["do_flip_channel_order"] else "ViT"
        settings = {key: one for key, one in colors.items() if one is not None} | {
            "image_processor_type": f"{kind}ImageProcessor",
            "size": {"width": self.size[0], "height": self.size[1]},
            "do_center_crop": False,
        }
        text = json.dumps(settings, indent=2)
        (folder / CLASSIFIER_FILES[1]).write_text(text, encoding="utf-8")


def picture_size(weights: Weights) -> tuple[int, int]:
    """Return the width and height that a network was trained at."""
    known = weights.preprocessor
    size = known.get("crop_size") if known.get("do_center_crop") else None
    size = size or known.get("size") or weights.config.get("image_size") or USUAL_SIDE
    if isinstance(size, dict):
        side = size.get("shortest_edge") or USUAL_SIDE
        return size.get("width") or side, size.get("height") or side
    return (size, size) if isinstance(size, int) else (size[-1], size[-2])


def ethogram_of(weights: Weights) -> Ethogram:
    """Take each label of a classifier that was made elsewhere for a state."""
    config = weights.config
    if not any("ForImageClassification" in name for name in config.get("architectures") or ()):
        raise InputError(
            f"{weights.source.name} is no image classifier: nothing was trained to name "
            "behaviors. Give it to `boutline train` with --backbone."
        )
    # transformers leaves out the names of two classes that were never given any.
    labels = config.get("id2label") or {"0": "LABEL_0", "1": "LABEL_1"}
    try:
        names = [str(labels[str(number)]) for number in range(len(labels))]
    except (KeyError, TypeError) as error:
        raise InputError(
            f"{weights.source.name}: id2label in config.json must name the classes 0, 1, 2 and on."
        ) from error
    single = len(names) > 1 and config.get("problem_type") != "multi_label_classification"
    return Ethogram(tuple(map(Behavior, names)), exclusive=single)
