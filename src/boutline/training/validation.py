"""Cross-validation: each group is predicted by a model that learned nothing from it."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from boutline.analysis.cutting import cut_bouts
from boutline.analysis.guessing import Guesser
from boutline.analysis.survey_fitting import SurveyFitter
from boutline.analysis.tally import HeldOut
from boutline.core.rule import BoutRule
from boutline.core.spans import Flags
from boutline.core.survey import Survey
from boutline.training.examples import Examples


def gather_folds(
    examples: Examples, folds: Sequence[Flags], tested: Iterable[tuple[Tensor, BoutRule]]
) -> list[HeldOut]:
    """Return every recording's result, given each fold's held-out scores and its rule."""
    ethogram = examples.ethogram
    values = torch.zeros(len(examples), len(ethogram.behaviors))
    results = {}
    for held_out, (own, rule) in zip(folds, tested, strict=True):
        values[torch.from_numpy(held_out)] = own
        training = np.unique(examples.recording[examples.watched & ~held_out])
        guesser = Guesser([examples.truth[at] for at in training], ethogram)
        for at in np.unique(examples.recording[held_out]).tolist():
            recording, truth = examples.recordings[at], examples.truth[at]
            name, subject = recording.key
            scores = examples.scores_of(at, values)
            found, guess = cut_bouts(scores, ethogram, rule), guesser.guess(truth.observed)
            results[at] = HeldOut(
                name,
                recording.kin[0],
                truth,
                found,
                guess,
                scores,
                subject=subject,
                still=recording.still,
            )
    return [results[at] for at in sorted(results)]


def fit_survey(
    fitter: SurveyFitter, examples: Examples, held_out: Flags, scores: Tensor, guesses: Tensor
) -> Survey | None:
    """Choose by the samples that were `held_out`. The scores have a row for every sample."""
    trials = [
        [examples.scores_of(at, values, held_out) for at in np.unique(examples.recording[held_out])]
        for values in (scores, guesses)
    ]
    return fitter.fit(trials[0], trials[1], examples.truth)
