"""Networks whose records hold the scores themselves, and no tokens."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np
from torch import Tensor
from torch.nn import functional

from boutline.core.ethogram import NOTHING, Ethogram
from boutline.core.messages import InputError
from boutline.core.recipe import Recipe
from boutline.core.scores import Values
from boutline.core.spans import Ints
from boutline.models.encoder import TIME_FIELDS, Encoder, FrameBatch, TokenArray
from boutline.models.heads import Classes
from boutline.models.scorer import Scorer
from boutline.video.frames import Picture


class EndToEndClassifier(Encoder, Scorer):
    """It has an output for each of `labels`: the behaviors, and "none" if that can be."""

    def __init__(self, ethogram: Ethogram, recipe: Recipe, *, exhaustive: bool) -> None:
        super().__init__(recipe)
        self.classes = Classes(ethogram, exhaustive=exhaustive, force_softmax=True)
        self.encoder, self.behaviors = self, len(ethogram.names)
        has_none = self.classes.count - 1 in self.classes.softmax_columns
        self.labels = ethogram.names + [NOTHING] * has_none
        self.record_type = np.dtype([*TIME_FIELDS, ("scores", "<f4", (self.behaviors,))])

    def key_parts(self) -> list[object]:
        """Scores are never cached, and this keeps other records from passing for them."""
        return ["scores"]

    @abstractmethod
    def classify(self, pictures: Sequence[Picture]) -> Tensor:
        """Return a row of scores for each picture or clip."""

    def encode(self, batch: FrameBatch) -> TokenArray:
        records = super().encode(batch)
        if len(records):
            records["scores"] = self.classify(batch.pictures).numpy()
        return records

    def padded(self, outputs: Tensor) -> Tensor:
        """Return logits with a column for each of `classes`, on the CPU."""
        return functional.pad(outputs.float().cpu(), (0, self.classes.count - len(self.labels)))

    def probabilities(self, logits: Tensor) -> Tensor:
        """Return a score for each behavior."""
        if not logits.isfinite().all():
            raise InputError("The network gave no finite numbers. Try --precision float32.")
        return self.classes.probabilities(logits)

    def score(self, records: TokenArray, rows: Ints) -> Values:
        return np.asarray(records["scores"][rows])
