"""A model: what prediction asks of its network, whichever method trained it, and what it keeps."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar, Protocol, Self

import numpy as np
from torch import Tensor

from boutline.core.files import cache_key, checksum
from boutline.core.machine import Machine
from boutline.core.scores import Values
from boutline.core.spans import Ints
from boutline.core.tracks import Boxes
from boutline.models.card import CARD, Card
from boutline.models.encoder import Encoder, TokenArray
from boutline.runtime.batching import BatchRunner
from boutline.video.decoding import Picture
from boutline.video.frames import Frame
from boutline.video.sampling import SubjectView

SHOWN_SIDE = 320


@dataclass(frozen=True)
class SaliencyMap:
    """What a model was shown, a weight for each cell of a grid over it, and how it was made.

    `box` marks a close view, as shares x1, y1, x2, y2 of the picture.
    """

    picture: Picture
    weights: Tensor
    method: str
    box: Sequence[float] | None = None

    @classmethod
    def over(cls, frame: Frame, region: Boxes | None, weights: Tensor, method: str) -> Self:
        """Lay weights over the part of a frame that the model saw."""
        return cls(frame.fitted(SHOWN_SIDE, region), weights, method)


class Scorer(Protocol):
    """Its `encoder` turns frames into records, and it turns records into scores.

    It gives a record `behaviors` scores, which depend on `reach` records on either side. `files`
    names those that `save` may write. `runner` runs its network.
    """

    files: ClassVar[tuple[str, ...]]
    encoder: Encoder
    runner: BatchRunner
    behaviors: int
    reach: int = 0

    @classmethod
    @abstractmethod
    def load(cls, folder: Path, card: Card, machine: Machine, backbone: str | None) -> Self:
        """Undo `save`. `backbone` says where a frozen backbone is now, if it has moved."""

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Write what was trained. A frozen backbone is named in the model's card, not copied."""

    @abstractmethod
    def score(self, records: TokenArray, rows: Ints) -> Values:
        """Return (rows, behaviors), from 0 to 1. The rows' neighbors must be among the records."""

    def estimate(self, records: TokenArray) -> Values:
        """Estimate each record's scores without its neighbors, for a coarse pass."""
        return self.score(records, np.arange(len(records)))

    @abstractmethod
    def saliency(self, subject_view: SubjectView, time_s: float, column: int) -> SaliencyMap:
        """Show where it looks at one moment, for the behavior in some column."""


@dataclass(frozen=True)
class Model:
    """All that prediction needs. One that was read from files has a `fingerprint` of them."""

    card: Card
    scorer: Scorer
    fingerprint: str = ""

    def save(self, folder: Path) -> None:
        """Write the card and the weights."""
        (folder / CARD).write_text(self.card.model_dump_json(indent=2), encoding="utf-8")
        self.scorer.save(folder)

    def fingerprinted(self, folder: Path | None = None) -> Self:
        """Return it with a fingerprint of all that bears on its scores, as stored in a folder."""
        paths = [folder / name for name in self.scorer.files] if folder else []
        stated = self.card.model_dump_json(exclude={"made", "verdicts"})
        weights = [checksum(path) for path in paths if path.is_file()]
        return replace(self, fingerprint=cache_key(stated, weights))
