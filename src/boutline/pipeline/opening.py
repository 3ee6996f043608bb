"""From a MODEL argument to a model: boutline's own, or a classifier that was trained elsewhere."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from boutline.analysis.survey_fitting import SurveyFitter
from boutline.core.errors import InputError
from boutline.core.ethogram import MOST_BEHAVIORS, OBSERVED
from boutline.core.files import Location
from boutline.core.machine import Machine
from boutline.core.recipe import CLASSIFIER_RECIPE, TuningRecipe
from boutline.core.recording import name_key
from boutline.core.rule import fixed_rule
from boutline.core.scores import COLUMN_NAMES, Scores
from boutline.core.wording import some
from boutline.formats.settings import read_recipe
from boutline.models.classifier import Classifier, ethogram_of
from boutline.models.model import (
    CARD,
    Card,
    Model,
    find_model,
    fingerprint_of,
    load_model,
    read_card,
)
from boutline.models.weights import CONFIG, find_weights, hub_name, if_hub


def open_model(
    model: Location,
    backbone: Location | None,
    recipe: Location | None,
    machine: Machine,
    *,
    tracked: bool,
) -> Model:
    """`recipe` gives the stride and bout rule of a classifier that has none of its own."""
    path = Path(model)
    if folder := find_model(path):
        if recipe:
            raise InputError(f"{model} has a recipe of its own. Leave out --recipe.")
        if read_card(folder).tracked != tracked:
            raise InputError(
                f"{model} was trained on whole pictures, so it cannot judge one animal. Leave out "
                "--tracks, or train with it."
                if tracked
                else f"{model} was trained on single animals, so it cannot judge a whole picture. "
                "Give --tracks; `boutline track` makes them."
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
    if not isinstance(settings, TuningRecipe):
        raise InputError(
            f'{model} is a whole classifier, so its recipe needs base = "{CLASSIFIER_RECIPE}".'
        )
    weights = find_weights(path.as_posix())
    ethogram = ethogram_of(weights)
    keys = {name_key(name) for name in ethogram.names} - {"", OBSERVED, *COLUMN_NAMES}
    if len(ethogram.names) > MOST_BEHAVIORS:
        raise InputError(
            f"{model} has {len(ethogram.names):,} classes, such as {some(ethogram.names[:2])}, and "
            f"at most {MOST_BEHAVIORS} can be behaviors. Give one that was fine-tuned on yours, or "
            "give this one to `boutline train` with --backbone."
        )
    if len(keys) < len(ethogram.names):
        raise InputError(
            f"{model} has the classes {some(ethogram.names, 12)}. In id2label in its config.json, "
            f"give each a name of its own, and none of {some([OBSERVED, *COLUMN_NAMES])}."
        )
    rule = fixed_rule(settings.bouts.fixed, ethogram, ethogram.exclusive)
    card = Card(
        ethogram=ethogram,
        recipe=settings,
        backbone=weights.source,
        tracked=tracked,
        rule=rule,
        survey=SurveyFitter(ethogram, rule, settings, Classifier.reach).unchecked(),
        verdicts={},
        made={"Trained": "Elsewhere. The recipe gave only the stride and the bout rule."},
        trained_on=None,
    )
    classifier = Classifier(weights, ethogram, settings, machine, exhaustive=rule.exhaustive)
    return Model(card, classifier, None, fingerprint_of(card))


def with_background(card: Card, scores: Iterable[Scores]) -> Card:
    """A classifier from elsewhere has no labels to say which state is the background. Unless a
    name does, it is the one that it sees most of the time."""
    values = [one.values for one in scores]
    if card.trained_on is not None or not values or not (fixed := card.recipe.bouts.fixed):
        return card
    shares = (np.sum([own.sum(axis=0) for own in values], 0) / sum(map(len, values))).tolist()
    rule = fixed_rule(fixed, card.ethogram, card.rule.exhaustive, shares)
    return card.model_copy(update={"rule": rule})
