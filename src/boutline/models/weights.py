"""Finding a backbone's files, on this computer, on the Hugging Face hub or at an address."""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.request import urlretrieve

from boutline.core.errors import InputError
from boutline.core.files import checksum, replacing

FILES = ["config.json", "preprocessor_config.json", "model*.safetensors*"]
# The kind of model that is one file, not a folder.
CHECKPOINT = "V-JEPA 1 checkpoint"
CHECKPOINT_FILE = "checkpoint.pth"
ADAPTATION_CARD, ADAPTATION_FORMAT = "adaptation.json", 1
HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")


@dataclass(frozen=True)
class Source:
    """Where a backbone came from. The fingerprint covers its weights and its configuration."""

    name: str
    revision: str | None
    fingerprint: str

    @property
    def title(self) -> str:
        """Its name in a report, which gives away no path."""
        return self.name if self.revision else Path(self.name).name


@dataclass(frozen=True)
class Weights:
    """A backbone's folder on this computer, or for a checkpoint its file.

    `seen` has the SHA-256 of each video that `adapt` trained it on.
    """

    source: Source
    folder: Path
    config: dict[str, Any]
    preprocessor: dict[str, Any]
    seen: frozenset[str] = frozenset()


def find_weights(
    name: str, revision: str | None = None, *, also: Sequence[str] = (), option: str = "--backbone"
) -> Weights:
    """Use a folder or file of that name, or else download it once, with the files `also`."""
    remote = name.startswith(("https://", "http://"))
    folder = _download(name) if remote else Path(name).expanduser()
    file = folder / CHECKPOINT_FILE if folder.is_dir() and not _is_whole(folder) else folder
    if file.is_file():
        source = Source(name if remote else str(folder.resolve()), None, checksum(file))
        seen = _seen(file.parent) if file.name == CHECKPOINT_FILE else frozenset()
        return Weights(source, file, {"model_type": CHECKPOINT}, {}, seen)
    if folder.is_dir():
        name, revision = str(folder.resolve()), None
    elif HUB_NAME.fullmatch(name):
        folder = _from_hub(name, revision, also, option)
        revision = folder.name
    else:
        raise InputError(f"{name}: there is no such folder or file. Give its place with {option}.")
    if not _is_whole(folder) and (folder / "log.csv").is_file():
        raise InputError(f"{name} is an unfinished adaptation. Give `adapt` again to finish it.")
    if not _is_whole(folder):
        raise InputError(
            f"{name} lacks config.json or model.safetensors. Give a model in transformers' format. "
            "One with only .bin weights can be converted by loading it there and calling "
            "save_pretrained."
        )
    digest = hashlib.sha256()
    for path in sorted(path for pattern in FILES for path in folder.glob(pattern)):
        digest.update(bytes.fromhex(checksum(path)))
    config, preprocessor = (_read_json(folder / file) for file in FILES[:2])
    return Weights(
        Source(name, revision, digest.hexdigest()), folder, config, preprocessor, _seen(folder)
    )


def _seen(folder: Path) -> frozenset[str]:
    card = _read_json(folder / ADAPTATION_CARD)
    if card.get("format", 0) > ADAPTATION_FORMAT:
        raise InputError(f"{folder} was made by a newer boutline. Upgrade boutline to use it.")
    return frozenset(card.get("seen", ()))


def _is_whole(folder: Path) -> bool:
    return (folder / "config.json").is_file() and any(folder.glob("model*.safetensors"))


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes())) if path.exists() else {}
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} is damaged ({error}). Download the backbone again.") from error


def _download(address: str) -> Path:
    from torch import hub

    name = hashlib.sha256(address.encode()).hexdigest()[:32]
    path = Path(hub.get_dir(), "checkpoints", f"boutline-{name}.pth")
    if not path.is_file():
        try:
            with replacing(path) as scratch:
                # Unlike a plain copy of the stream, this notices a download that was cut short.
                urlretrieve(address, scratch)
        except (OSError, HTTPException, ValueError) as error:
            raise InputError(
                f"{address} could not be downloaded ({error}). Check the address and the "
                "connection, or download it yourself and give the file with --backbone."
            ) from error
    return path


def _from_hub(name: str, revision: str | None, also: Sequence[str], option: str) -> Path:
    from huggingface_hub import constants, snapshot_download, try_to_load_from_cache

    # A copy on disk is used without asking the network, so all works in the field.
    config = try_to_load_from_cache(name, "config.json", revision=revision)
    if isinstance(config, str) and _is_whole(Path(config).parent):
        return Path(config).parent
    if Path(name).parent.exists():
        # A mistyped path must not be sent to the hub as a name.
        raise InputError(f"{name}: there is no such folder or file. Give its place with {option}.")
    constants.HF_HUB_DISABLE_TELEMETRY = True
    try:
        return Path(
            snapshot_download(
                name, revision=revision, allow_patterns=[*FILES, ADAPTATION_CARD, *also]
            )
        )
    except Exception as error:
        # The hub's errors share no base class, and which HTTP library raises them has changed.
        raise InputError(
            f'"{name}" is no folder here, and could not be downloaded from the Hugging Face hub '
            f"({type(error).__name__}). Check the name and the connection, which is needed only "
            f"once, or give a folder that holds it with {option}."
        ) from error
