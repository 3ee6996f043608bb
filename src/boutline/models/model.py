"""A model folder: model.json says everything but the head's weights."""

import json
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ConfigDict, ValidationError
from safetensors import SafetensorError
from safetensors.torch import load, save

from boutline.core.errors import InputError
from boutline.core.ethogram import Ethogram
from boutline.core.recipe import Recipe
from boutline.core.rule import BoutRule
from boutline.core.verdict import Verdict
from boutline.models.classes import Classes
from boutline.models.head import Head
from boutline.models.weights import Source

MODEL_FORMAT = 1
FINGERPRINT_LENGTH = 16
CARD, WEIGHTS = MODEL_FILES = ("model.json", "head.safetensors")


class Card(BaseModel):
    """What a model predicts, what it needs, and how it was made.

    `trained_on` holds the start of each training file's SHA-256, so that a report can tell
    footage that the model has seen under any name.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    format: int = MODEL_FORMAT
    ethogram: Ethogram
    recipe: Recipe
    backbone: Source
    width: int
    rule: BoutRule
    verdicts: dict[str, Verdict]
    made: dict[str, str]
    trained_on: list[str]


@dataclass(frozen=True)
class Model:
    """With its backbone, all that prediction needs."""

    card: Card
    head: Head


def save_model(model: Model, folder: Path) -> None:
    """Write the model's two files."""
    (folder / CARD).write_text(model.card.model_dump_json(indent=2), encoding="utf-8")
    (folder / WEIGHTS).write_bytes(save(model.head.state_dict()))


def load_model(folder: Path) -> Model:
    """Read a model folder, or the one inside a folder that `run` wrote."""
    if not (folder / CARD).is_file() and (folder / "model" / CARD).is_file():
        folder = folder / "model"
    if not (folder / CARD).is_file():
        raise InputError(f"{folder} holds no {CARD}. Give a folder that `train` or `run` wrote.")
    try:
        values = dict(json.loads((folder / CARD).read_bytes()))
        if values["format"] > MODEL_FORMAT:
            raise InputError(f"{folder} was made by a newer boutline. Upgrade boutline to use it.")
        card = Card.model_validate(values)
        if len(card.rule.cuts) != len(card.ethogram.behaviors):
            raise ValueError("its bout rule does not fit its behaviors")
        head = Head(
            card.width, Classes(card.ethogram, exhaustive=card.rule.exhaustive), card.recipe
        )
        head.load_state_dict(load((folder / WEIGHTS).read_bytes()))
    except (OSError, ValueError, TypeError, KeyError, RuntimeError, SafetensorError) as error:
        cause = error.errors()[0]["loc"] if isinstance(error, ValidationError) else error
        raise InputError(
            f"The model in {folder} is damaged or incomplete ({cause}). Copy the whole folder "
            "again, or train again."
        ) from error
    return Model(card, head.eval())
