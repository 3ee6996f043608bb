"""Cross-validation: each group is predicted by a model that learned nothing from it."""

from collections.abc import Callable

import numpy as np
import torch

from boutline.analysis.cutting import cut_bouts
from boutline.analysis.guessing import Guesser
from boutline.analysis.tally import HeldOut
from boutline.core.recipe import Recipe
from boutline.training.examples import Examples
from boutline.training.fit import fit
from boutline.training.folds import outer_folds
from boutline.training.heads import opinions_on


def cross_validate(
    examples: Examples, recipe: Recipe, advance: Callable[[float], None]
) -> list[HeldOut]:
    """Return every recording's held-out result. `advance` is told each share of the work."""
    folds, ethogram = outer_folds(examples), examples.ethogram
    values = torch.zeros(len(examples), len(ethogram.behaviors))
    results = {}
    for held_out in folds:
        training = examples.watched & ~held_out
        head, rule = fit(examples, training, recipe, lambda share: advance(share / len(folds)))
        values[torch.from_numpy(held_out)] = head.combine(opinions_on(head, examples, held_out))
        known = [examples.truth[at] for at in np.unique(examples.recording[training])]
        guesser = Guesser(known, ethogram)
        for at in np.unique(examples.recording[held_out]).tolist():
            recording, truth = examples.recordings[at], examples.truth[at]
            scores = examples.scores_of(at, values)
            found, guess = cut_bouts(scores, ethogram, rule), guesser.guess(truth.observed)
            results[at] = HeldOut(recording.name, recording.kin[0], truth, found, guess, scores)
    return [results[at] for at in sorted(results)]
