"""A trained head on a frozen backbone."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from safetensors.torch import save

from boutline.core.scores import Scores
from boutline.models.head import Head
from boutline.models.token_encoder import TokenEncoder
from boutline.models.tokens import Records

HEAD_FILE = "head.safetensors"


@dataclass(frozen=True)
class Probe:
    """The encoder makes tokens, and the head scores them."""

    encoder: TokenEncoder
    head: Head

    def score(self, blocks: Iterable[Records]) -> Scores:
        """Score one recording."""
        return self.head.score(blocks)

    def save(self, folder: Path) -> None:
        """Write the head's weights. The backbone is named in the model's card, not copied."""
        (folder / HEAD_FILE).write_bytes(save(self.head.state_dict()))
