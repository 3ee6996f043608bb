"""Keeping with a model what its training footage looks like."""

import numpy as np

from boutline.core.spans import Floats, Ints
from boutline.models.encoder import Stills
from boutline.models.familiarity import Familiar
from boutline.models.judge import Judge, thumbnails
from boutline.models.model import Scorer
from boutline.pipeline.learning import Material
from boutline.pipeline.reading import frames_of
from boutline.training.folds import inner_folds
from boutline.training.token_examples import TokenExamples
from boutline.video.sampling import Sample

# Tokens are at hand, and pictures must be decoded again.
FROM_TOKENS, FROM_PICTURES = 1000, 100


def fit_familiar(material: Material, scorer: Scorer) -> Familiar | None:
    """Take frames at random, about as many from each recording."""
    examples = material.learner.examples
    watched = np.flatnonzero(examples.watched)
    odds = 1 / np.bincount(examples.recording[watched])[examples.recording[watched]]
    count = min(FROM_PICTURES if isinstance(scorer, Judge) else FROM_TOKENS, len(watched))
    chosen = np.sort(np.random.default_rng(0).choice(watched, count, False, odds / odds.sum()))
    if isinstance(examples, TokenExamples):
        looks = scorer.appearance(examples.records(chosen))
    else:
        looks = _from_pictures(material, scorer, chosen)
    folds = [fold[chosen] for fold in inner_folds(examples, examples.watched)]
    return Familiar.fit(looks, examples.recording[chosen], folds)


def _from_pictures(material: Material, scorer: Scorer, samples: Ints) -> Floats:
    examples, looks = material.learner.examples, []
    for at, each in enumerate(material.study.labelled):
        times_s = examples.times_s[samples[examples.recording[samples] == at]]
        for part, frame in frames_of(each.parts, times_s):
            sample, stills = Sample(frame, frame.time_s, frame.end_s), Stills()
            scorer.encoder.prepare(stills, part, [sample], views=False)
            looks.append(thumbnails(stills.pictures))
    return np.concatenate(looks)
