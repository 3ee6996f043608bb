"""What a long training keeps on disk, so that the same command can go on where it stopped."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from boutline.core.files import replacing

OURS = re.compile(r"[0-9a-f]{32}\.safetensors|\.[0-9a-f]{32}\.part")


@dataclass(frozen=True)
class Checkpoint:
    """Tensors in a file that is named by all that they depend on, so none is ever stale."""

    path: Path

    @classmethod
    def of(cls, folder: Path, made_from: Iterable[bytes]) -> "Checkpoint":
        """Name one."""
        digest = hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in made_from))
        return cls(folder / f"{digest.hexdigest()[:32]}.safetensors")

    def read(self) -> dict[str, Tensor]:
        """Return nothing if it is absent or damaged."""
        try:
            return load_file(self.path)
        except (OSError, SafetensorError):
            return {}

    def write(self, tensors: Mapping[str, Tensor]) -> None:
        """Store it whole or not at all."""
        with replacing(self.path) as scratch:
            save_file({name: one.contiguous() for name, one in tensors.items()}, scratch)

    def save(
        self, network: nn.Module, optimizer: torch.optim.Optimizer, losses: list[float]
    ) -> None:
        """Store the state of a training after `len(losses)` steps."""
        tensors = {f"network/{name}": one for name, one in network.state_dict().items()}
        for number, moments in optimizer.state_dict()["state"].items():
            tensors |= {f"{number}/{name}": one for name, one in moments.items()}
        self.write(tensors | {"log/losses": torch.tensor(losses, dtype=torch.float64)})

    def restore(self, network: nn.Module, optimizer: torch.optim.Optimizer) -> list[float]:
        """Load what `save` stored, if anything, and return the losses so far."""
        parts: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for key, one in self.read().items():
            part, name = key.split("/", 1)
            # A mapped file could not be replaced on Windows.
            parts[part][name] = one.clone()
        if not parts:
            return []
        network.load_state_dict(parts.pop("network"))
        losses = parts.pop("log")["losses"].tolist()
        state = {int(number): moments for number, moments in parts.items()}
        optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
        return losses


def clear_checkpoints(folder: Path) -> None:
    """Remove our own files, and the folder if it holds no others."""
    for path in folder.glob("*"):
        if OURS.fullmatch(path.name):
            path.unlink()
    with suppress(OSError):
        folder.rmdir()
