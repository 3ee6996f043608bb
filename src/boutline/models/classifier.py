"""A whole image classifier in transformers' format, fine-tuned here or elsewhere."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from boutline.core import spans
from boutline.core.errors import InputError
from boutline.core.ethogram import NOTHING, Behavior, Ethogram
from boutline.core.machine import Machine
from boutline.core.recipe import Recipe
from boutline.core.scores import Scores
from boutline.models.classes import Classes
from boutline.models.device import choose_device
from boutline.models.encoder import Encoder, Stills, as_pixels, batches
from boutline.models.network import load_network, normalize
from boutline.models.tokens import TIME_FIELDS, Records
from boutline.models.weights import Weights
from boutline.video.frames import Picture
from boutline.video.index import VideoIndex
from boutline.video.sampling import Sample

CLASSIFIER_FILES = ("config.json", "preprocessor_config.json", "model.safetensors")
USUAL_SIDE = 224


class Classifier(Encoder):
    """Judges each frame alone, squashed to a square. Its records hold the scores themselves.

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
        super().__init__(recipe)
        self.weights, self.size = weights, picture_size(weights)
        self.classes = Classes(ethogram, exhaustive=exhaustive, lone_rival=True)
        self.device, self.dtype = choose_device(machine)
        self.record_type = np.dtype([*TIME_FIELDS, ("scores", "<f4", (len(ethogram.names),))])
        labels = ethogram.names + [NOTHING] * (self.classes.count - 1 in self.classes.rivals)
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
        if self.network.config.num_labels != len(labels):
            raise InputError(f"{weights.source.name} has other classes than its model.json says.")

    @property
    def encoder(self) -> Encoder:
        """It is its own."""
        return self

    def made_from(self) -> list[object]:
        return [*super().made_from(), "scores", self.weights.source.fingerprint]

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
        logits = self.run(pixels).logits.float().cpu()
        return functional.pad(logits, (0, self.classes.count - logits.shape[1]))

    @torch.no_grad()
    def judge(self, pictures: list[Picture]) -> Tensor:
        """Return (pictures, behaviors)."""
        parts = (pictures[part] for part in batches(len(pictures), self.device))
        logits = torch.cat([self.logits(as_pixels(part)) for part in parts])
        if not logits.isfinite().all():
            raise InputError("The classifier gave no finite numbers. Try --precision float32.")
        return self.classes.probabilities(logits)

    def take(self, stills: Stills, sample: Sample, views_from: VideoIndex | None) -> None:
        super().take(stills, sample, views_from)
        stills.pictures.append(sample.frame.picture(*self.size))

    def encode(self, stills: Stills) -> Records:
        records = super().encode(stills)
        if len(records):
            records["scores"] = self.judge(stills.pictures).numpy()
        return records

    def score(self, blocks: Iterable[Records]) -> Scores:
        """Join one recording's blocks."""
        records = np.concatenate([np.zeros(0, self.record_type), *blocks])
        times_s, values = (records[name].copy() for name in ("time_s", "scores"))
        return Scores.over(times_s, values, spans.merge(records["span_s"]))

    def save(self, folder: Path) -> None:
        """Write it so that transformers can load it too."""
        self.network.save_pretrained(folder)
        text = json.dumps(self.weights.preprocessor, indent=2)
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
