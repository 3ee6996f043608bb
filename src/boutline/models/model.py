"""A model folder: model.json says everything but the weights."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError
from safetensors import SafetensorError
from safetensors.torch import load

from boutline.core.errors import InputError
from boutline.core.ethogram import Ethogram
from boutline.core.files import checksum
from boutline.core.machine import Machine
from boutline.core.recipe import AnyRecipe, ClipRecipe, TuningRecipe
from boutline.core.rule import BoutRule
from boutline.core.survey import Survey
from boutline.core.verdict import Verdict
from boutline.models.backbone import open_backbone
from boutline.models.classes import Classes
from boutline.models.classifier import CLASSIFIER_FILES, Classifier
from boutline.models.clip_classifier import ClipClassifier, video_backbone
from boutline.models.clip_encoder import encoder_for
from boutline.models.familiarity import APPEARANCE_FILE, Familiar
from boutline.models.head import Head
from boutline.models.probe import HEAD_FILE, Probe
from boutline.models.weights import Source, find_trained_on, find_weights

MODEL_FORMAT = 1
FINGERPRINT_LENGTH = 16
CARD = "model.json"
MODEL_FILES = (CARD, HEAD_FILE, APPEARANCE_FILE, *CLASSIFIER_FILES)

Scorer = Probe | Classifier | ClipClassifier


class Card(BaseModel):
    """What a model predicts, what it needs, and how it was made.

    `trained_on` holds the start of each training file's SHA-256, so that a report can tell
    footage that the model has seen under any name. It is None for a model made elsewhere.
    A `tracked` model was trained on single animals, not on whole pictures. Without a `survey`,
    every score is computed.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    format: int = MODEL_FORMAT
    ethogram: Ethogram
    recipe: AnyRecipe
    backbone: Source
    tracked: bool
    rule: BoutRule
    survey: Survey | None
    verdicts: dict[str, Verdict]
    made: dict[str, str]
    trained_on: list[str] | None
    familiar_within: float | None = None


@dataclass(frozen=True)
class Model:
    """All that prediction needs. One that was read from files has a `fingerprint` of them."""

    card: Card
    scorer: Scorer
    familiar: Familiar | None = None
    fingerprint: str = ""


def save_model(model: Model, folder: Path) -> None:
    """Write the card and the weights."""
    (folder / CARD).write_text(model.card.model_dump_json(indent=2), encoding="utf-8")
    model.scorer.save(folder)
    if model.familiar:
        np.save(folder / APPEARANCE_FILE, model.familiar.looks.astype(np.float16))


def find_model(folder: Path) -> Path | None:
    """Return a model's folder, given that or the folder that `run` wrote around it."""
    return next((one for one in (folder, folder / "model") if (one / CARD).is_file()), None)


def read_card(folder: Path) -> Card:
    """Read a model folder's card."""
    with _blaming(folder):
        values = dict(json.loads((folder / CARD).read_bytes()))
        if values["format"] > MODEL_FORMAT:
            raise InputError(f"{folder} was made by a newer boutline. Upgrade boutline to use it.")
        card = Card.model_validate(values)
        if len(card.rule.cuts) != len(card.ethogram.behaviors):
            raise ValueError("its bout rule does not fit its behaviors")
    return card


def load_model(folder: Path, machine: Machine, backbone: str | None = None) -> Model:
    """Read a model folder. `backbone` says where its frozen backbone is now."""
    card, familiar = read_card(folder), None
    if card.familiar_within is not None:
        with _blaming(folder):
            familiar = Familiar(
                np.load(folder / APPEARANCE_FILE).astype(float), card.familiar_within
            )
    scorer = _load_scorer(folder, card, machine, backbone)
    return Model(card, scorer, familiar, fingerprint_of(card, folder))


def fingerprint_of(card: Card, folder: Path | None = None) -> str:
    """Return what changes with anything that bears on a model's scores."""
    files = [folder / name for name in MODEL_FILES if name != CARD] if folder else []
    stated = card.model_dump_json(exclude={"made", "verdicts"})
    weights = [checksum(path) for path in files if path.is_file()]
    return hashlib.sha256(repr((stated, weights)).encode()).hexdigest()


def _load_scorer(folder: Path, card: Card, machine: Machine, backbone: str | None) -> Scorer:
    recipe, source, exhaustive = card.recipe, card.backbone, card.rule.exhaustive
    if isinstance(recipe, TuningRecipe):
        if backbone:
            raise InputError(f"{folder} holds its whole network. Leave out --backbone.")
        with _blaming(folder):
            for name in CLASSIFIER_FILES:
                (folder / name).stat()
        own = find_weights(str(folder))
        return Classifier(own, card.ethogram, recipe, machine, exhaustive=exhaustive)

    if not (weights := find_trained_on(source, backbone)):
        raise InputError(
            f"{backbone or source.name} is not the backbone that {folder} was trained on, so its "
            f"predictions would mean nothing. Give a true copy of {source.name} with --backbone."
        )
    if isinstance(recipe, ClipRecipe):
        frozen = video_backbone(weights, recipe, machine)
        judge = ClipClassifier(frozen, card.ethogram, recipe, exhaustive=exhaustive)
        with _blaming(folder):
            judge.head.load_state_dict(load((folder / HEAD_FILE).read_bytes()))
        return judge
    network = open_backbone(weights, recipe.backbone.skip_last_blocks, machine)
    with _blaming(folder):
        head = Head(network.width, Classes(card.ethogram, exhaustive=exhaustive), recipe)
        head.load_state_dict(load((folder / HEAD_FILE).read_bytes()))
    return Probe(encoder_for(network, recipe), head.eval())


@contextmanager
def _blaming(folder: Path) -> Iterator[None]:
    try:
        yield
    except (
        OSError,
        EOFError,
        ValueError,
        TypeError,
        KeyError,
        RuntimeError,
        SafetensorError,
    ) as error:
        cause = error.errors()[0]["loc"] if isinstance(error, ValidationError) else error
        raise InputError(
            f"The model in {folder} is damaged or incomplete ({cause}). Copy the whole folder "
            "again, or train again."
        ) from error
