"""A trained head on a frozen backbone."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save

from boutline.core.scores import Values
from boutline.core.spans import Floats, Ints
from boutline.models.engine import Engine
from boutline.models.head import Head
from boutline.models.motion import measure_change
from boutline.models.token_encoder import TokenEncoder
from boutline.models.tokens import Records, neighbors, unpack

HEAD_FILE = "head.safetensors"


@dataclass(frozen=True)
class Probe:
    """The encoder makes tokens, and the head scores them."""

    encoder: TokenEncoder
    head: Head

    @property
    def engine(self) -> Engine:
        """What runs its backbone."""
        return self.encoder.backbone.engine

    @property
    def behaviors(self) -> int:
        """How many scores a record gets."""
        return self.head.classes.count - 1

    @property
    def reach(self) -> int:
        """How many records on each side a score depends on."""
        return self.head.reach

    @torch.no_grad()
    def score(self, records: Records, rows: Ints) -> Values:
        """Score some rows. Their neighbors must be among the records."""
        head, tokens = self.head, unpack(records)
        around = neighbors(records["span_s"], head.reach)
        change = measure_change(tokens, head.grid, around)
        return head.combine(head.opinions(head.look.pool(tokens), change, around[rows])).numpy()

    @torch.no_grad()
    def glance(self, records: Records) -> Values:
        """Guess each record's scores without its neighbors."""
        head = self.head
        return head.guess(head.classes.evidence(head.look(unpack(records)))).numpy()

    def appearance(self, records: Records) -> Floats:
        """Return the usual token of each quarter of the picture, which an animal hardly moves."""
        side = self.head.grid
        cells = _directions(records["tokens"][:, 1 : 1 + side**2].astype(np.float64))
        rows = np.array_split(cells.reshape(len(cells), side, side, -1), min(side, 2), axis=1)
        quarters = (one for row in rows for one in np.array_split(row, len(rows), axis=2))
        return _directions(np.hstack([np.median(one, axis=(1, 2)) for one in quarters]))

    def save(self, folder: Path) -> None:
        """Write the head's weights. The backbone is named in the model's card, not copied."""
        (folder / HEAD_FILE).write_bytes(save(self.head.state_dict()))


def _directions(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min=1e-9))
