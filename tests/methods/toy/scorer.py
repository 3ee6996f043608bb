import numpy as np
import torch

from boutline.models.encoder import TIME_FIELDS, Encoder
from boutline.models.scorer import SaliencyMap, Scorer
from boutline.runtime.batching import BatchRunner
from boutline.video.sampling import frames_at

SIDE = 4


class ColorEncoder(Encoder):
    record_type = np.dtype([*TIME_FIELDS, ("colors", "<f4", (3 * SIDE**2,))])

    def key_parts(self):
        return ["colors", *super().key_parts()]

    def prepare(self, batch, subject_view, samples, **options):
        super().prepare(batch, subject_view, samples, **options)
        batch.pictures += [sample.frame.picture(SIDE, SIDE) for sample in samples]

    def encode(self, batch):
        records = super().encode(batch)
        records["colors"] = np.reshape(batch.pictures, records["colors"].shape) / 255
        return records


class NearestMean(Scorer):
    """`means` has the colors of each behavior, and last those of none."""

    files = ("means.npy",)

    def __init__(self, means, recipe, machine):
        self.means, self.sharpness, self.behaviors = means, recipe.sharpness, len(means) - 1
        self.encoder, self.runner = ColorEncoder(recipe), BatchRunner(machine)

    @classmethod
    def load(cls, folder, card, machine, backbone):
        return cls(np.load(folder / "means.npy"), card.recipe, machine)

    def save(self, folder):
        np.save(folder / "means.npy", self.means)

    def score(self, records, rows):
        distances = np.square(records["colors"][rows, None] - self.means).sum(-1)
        return torch.from_numpy(-self.sharpness * distances).softmax(-1)[:, :-1].numpy()

    def saliency(self, subject_view, time_s, column):
        (frame,) = frames_at(subject_view.index, np.array([time_s]))
        weights = np.abs(self.means[column] - self.means[-1]).reshape(SIDE, SIDE, 3).sum(-1)
        return SaliencyMap.over(frame, None, torch.from_numpy(weights), "Where the means differ.")
