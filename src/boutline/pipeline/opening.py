"""From a MODEL argument to a model: boutline's own, or a classifier that was trained elsewhere."""

from pathlib import Path

from boutline.core.errors import InputError
from boutline.core.ethogram import OBSERVED
from boutline.core.files import Location
from boutline.core.machine import Machine
from boutline.core.recipe import CLASSIFIER_RECIPE, TuningRecipe
from boutline.core.recording import name_key
from boutline.core.rule import fixed_rule
from boutline.core.wording import some
from boutline.formats.settings import read_recipe
from boutline.models.classifier import Classifier, ethogram_of
from boutline.models.model import CARD, Card, Model, find_model, load_model
from boutline.models.weights import HUB_NAME, find_weights
from boutline.pipeline.placing import COLUMN_NAMES, MOST_BEHAVIORS


def open_model(
    model: Location, backbone: Location | None, recipe: Location | None, machine: Machine
) -> Model:
    """`recipe` gives the stride and bout rule of a classifier that has none of its own."""
    path = Path(model)
    if folder := find_model(path):
        if recipe:
            raise InputError(f"{model} has a recipe of its own. Leave out --recipe.")
        return load_model(folder, machine, str(backbone) if backbone else None)
    # A mistyped path such as results/modle must not be sent to the hub as a name.
    on_hub = HUB_NAME.fullmatch(path.as_posix()) and not path.parent.exists()
    if not (path / "config.json").is_file() and not on_hub:
        raise InputError(
            f"{model} holds no {CARD}. Give a folder that `train` or `run` wrote, or an image "
            "classifier in transformers' format."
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
        rule=rule,
        verdicts={},
        made={"Trained": "Elsewhere. The recipe gave only the stride and the bout rule."},
        trained_on=None,
    )
    return Model(card, Classifier(weights, ethogram, settings, machine, exhaustive=rule.exhaustive))
