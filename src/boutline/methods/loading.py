"""From a recipe to its learner, and from a MODEL argument to a model."""

import json
from pathlib import Path
from pkgutil import resolve_name
from typing import cast

import numpy as np

from boutline.core.files import Location
from boutline.core.machine import Machine
from boutline.core.messages import InputError
from boutline.core.recipe import Recipe
from boutline.formats.output_folder import OutputFolder
from boutline.methods.finetune.pretrained import open_classifier
from boutline.methods.finetune.recipe import CLASSIFIER_RECIPE, FineTuneRecipe
from boutline.methods.table import METHODS, any_recipe, read_recipe
from boutline.models.card import CARD, MODEL_FORMAT, Card, blaming, find_model
from boutline.models.scorer import Model, Scorer
from boutline.models.weights import CONFIG, hub_name, if_hub
from boutline.report.figures import LOSS_FILES
from boutline.training.learner import Learner


def learner_of(recipe: Recipe) -> type[Learner]:
    """Return the class that learns by a recipe's method."""
    return cast(type[Learner], resolve_name(METHODS[recipe.method].learner))


def scorer_of(method: str) -> type[Scorer]:
    """Return the class that applies what a method learned."""
    return cast(type[Scorer], resolve_name(METHODS[method].scorer))


def model_folder(path: Path) -> OutputFolder:
    """Check that a model can be written there. It replaces one of any method."""
    weights = dict.fromkeys(name for method in METHODS for name in scorer_of(method).files)
    # A model of format 1 has an appearance.npy, which must go with it.
    return OutputFolder(path, "a model", (CARD, *weights, "appearance.npy", *LOSS_FILES))


def read_card(folder: Path) -> Card:
    """Read a model folder's card."""
    with blaming(folder):
        values = dict(json.loads((folder / CARD).read_bytes()))
        if values["format"] > MODEL_FORMAT:
            raise InputError(f"{folder} was made by a newer boutline. Upgrade boutline to use it.")
        if values["format"] == 1:
            # A threshold for flagging unfamiliar footage, which bears on no score.
            values.pop("familiar_within", None)
        values["recipe"] = any_recipe().validate_python(values["recipe"])
        card = Card.model_validate(values)
        count = len(card.ethogram.behaviors)
        if len(card.rule.cuts) != count or any(
            np.shape(chain.rates) != (len(chain.columns) + 1,) * 2 for chain in card.rule.chains
        ):
            raise ValueError("its bout rule does not fit its behaviors")
    return card


def load_model(folder: Path, machine: Machine, backbone: str | None = None) -> Model:
    """Read a model folder. `backbone` says where its frozen backbone is now."""
    card = read_card(folder)
    scorer = scorer_of(card.recipe.method).load(folder, card, machine, backbone)
    return Model(card, scorer).fingerprinted(folder)


def open_model(
    model: Location,
    backbone: Location | None,
    recipe: Location | None,
    machine: Machine,
    *,
    tracked: bool,
) -> Model:
    """Open a model's folder, or an image classifier that was trained elsewhere.

    Such a classifier has no stride or bout rule, so `recipe` gives them.
    """
    path = Path(model)
    if folder := find_model(path):
        if recipe:
            raise InputError(f"{model} has a recipe of its own. Leave out --recipe.")
        if read_card(folder).tracked != tracked:
            raise InputError(
                f"{model} was trained on whole pictures, so it cannot classify one animal. Leave "
                "out --tracks, or train with it."
                if tracked
                else f"{model} was trained on single animals, so it cannot classify a whole "
                "picture. Give --tracks; `boutline track` makes them."
            )
        return load_model(folder, machine, str(backbone) if backbone else None)
    if not (path / CONFIG).is_file() and (path.exists() or not hub_name(path.as_posix())):
        raise InputError(
            f"{model} holds no {CARD}. Give a folder that `train` or `run` wrote, or an image "
            f"classifier in transformers' format.{'' if path.exists() else if_hub(path.as_posix())}"
        )
    if backbone:
        raise InputError(f"{model} holds its whole network. Leave out --backbone.")
    settings = read_recipe(recipe or CLASSIFIER_RECIPE)
    if not isinstance(settings, FineTuneRecipe):
        raise InputError(
            f'{model} is a whole classifier, so its recipe needs base = "{CLASSIFIER_RECIPE}".'
        )
    return open_classifier(path, settings, machine, tracked=tracked)
