"""A model's card: model.json says everything but the weights."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import BaseModel, ConfigDict, SerializeAsAny, ValidationError
from safetensors import SafetensorError

from boutline.analysis.evaluation.grades import Verdict
from boutline.core.ethogram import Ethogram
from boutline.core.messages import InputError, format_duration
from boutline.core.recipe import Recipe
from boutline.core.rule import BoutRule
from boutline.core.scores import CoarsePass
from boutline.models.weights import Source, Weights, find_trained_on

MODEL_FORMAT = 2
FINGERPRINT_LENGTH = 16
CARD, HEAD_FILE = "model.json", "head.safetensors"
DAMAGE = OSError, EOFError, ValueError, TypeError, KeyError, RuntimeError, SafetensorError


class Card(BaseModel):
    """What a model predicts, what it needs, and how it was made.

    `trained_on` holds the start of each training file's SHA-256, so that a report can tell footage
    that the model has seen under any name. It is None for a model made elsewhere. A `tracked` model
    was trained on single animals, not on whole pictures. `survey` is its coarse pass, without which
    every score is computed. `verdicts` are the behaviors' grades, and `made` is its provenance.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    format: int = MODEL_FORMAT
    ethogram: Ethogram
    recipe: SerializeAsAny[Recipe]
    backbone: Source
    tracked: bool
    rule: BoutRule
    survey: CoarsePass | None
    verdicts: dict[str, Verdict]
    made: dict[str, str]
    trained_on: list[str] | None


def describe_recipe(recipe: Recipe, backbone: Source) -> dict[str, str]:
    """Return the report's lines on the method."""
    stride, fingerprint = format_duration(recipe.frames.stride_s), backbone.fingerprint[:12]
    return {
        "Recipe": f"{recipe.name}: a frame every {stride}, {recipe.input_description}",
        "Backbone": f"{backbone.title} (fingerprint {fingerprint}), {recipe.backbone_state}",
    }


def frozen_weights(folder: Path, card: Card, elsewhere: str | None) -> Weights:
    """Find the backbone that a model was trained on, which may now be `elsewhere`."""
    name = card.backbone.name
    if not (weights := find_trained_on(card.backbone, elsewhere)):
        raise InputError(
            f"{elsewhere or name} is not the backbone that {folder} was trained on, so its "
            f"predictions would mean nothing. Give a true copy of {name} with --backbone."
        )
    return weights


def find_model(folder: Path) -> Path | None:
    """Return a model's folder, given that or the folder that `run` wrote around it."""
    return next((path for path in (folder, folder / "model") if (path / CARD).is_file()), None)


@contextmanager
def blaming(folder: Path) -> Iterator[None]:
    """Report any fault in reading a model's files as damage to its folder."""
    try:
        yield
    except DAMAGE as error:
        cause = error.errors()[0]["loc"] if isinstance(error, ValidationError) else error
        raise InputError(
            f"The model in {folder} is damaged or incomplete ({cause}). Copy the whole folder "
            "again, or train again."
        ) from error
