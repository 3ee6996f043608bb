from pathlib import Path

import numpy as np
import torch

from boutline.models.cache import read_block
from boutline.models.weights import Source, Weights
from boutline.training.cross_validation import Tested
from boutline.training.examples import Examples
from boutline.training.fill_cache import encode_study
from boutline.training.learner import Learner, Trained
from methods.toy.scorer import ColorEncoder, NearestMean


class ToyLearner(Learner):
    runs_on = "cpu in float32"
    weights = Weights(Source("no backbone", None, "0"), Path(), {}, {})

    def __init__(self, context, recipe):
        self.context, self.recipe = context, recipe
        encoded, _ = encode_study(context, ColorEncoder(recipe))
        self.examples = Examples(encoded, context.study.ethogram, recipe.frames.stride_s)
        blocks = [read_block(path) for subject in encoded for path, _ in subject.blocks]
        self.records = np.concatenate(blocks)

    def test(self, folds):
        for held_out in folds:
            trained = self.fit(self.examples.watched & ~held_out)
            scores = trained.scorer.score(self.records, np.flatnonzero(held_out))
            yield Tested(
                self.examples.by_recording(held_out, torch.from_numpy(scores)), trained.rule
            )

    def train(self):
        return self.fit(self.examples.watched)

    def fit(self, training):
        targets = self.examples.targets.numpy()[training]
        means = targets.T @ self.records["colors"][training] / targets.sum(0)[:, None]
        rule = self.examples.stated_rule(self.recipe.bouts.fixed, training)
        return Trained(NearestMean(means, self.recipe, self.context.machine), rule)
