"""Finding a backbone's files, in a folder or on the Hugging Face hub."""

import hashlib
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from boutline.core.errors import InputError
from boutline.core.files import checksum

FILES = ["config.json", "preprocessor_config.json", "model*.safetensors*"]
HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")


@dataclass(frozen=True)
class Source:
    """Where a backbone came from. The fingerprint covers its weights and its configuration."""

    name: str
    revision: str | None
    fingerprint: str


@dataclass(frozen=True)
class Weights:
    """A backbone's folder on this computer."""

    source: Source
    folder: Path
    config: dict[str, Any]
    preprocessor: dict[str, Any]


def find_weights(name: str, revision: str | None = None) -> Weights:
    """Use a folder of that name, or else the hub's copy, which is downloaded once."""
    folder = Path(name).expanduser()
    if folder.is_dir():
        name, revision = str(folder.resolve()), None
    elif HUB_NAME.fullmatch(name):
        folder = _from_hub(name, revision)
        revision = folder.name
    else:
        raise InputError(f"{name}: there is no such folder. Give its place with --backbone.")
    if not _is_whole(folder):
        raise InputError(
            f"{name} lacks config.json or model.safetensors. Give a backbone in transformers' "
            "format with safetensors weights."
        )
    digest = hashlib.sha256()
    for path in sorted(path for pattern in FILES for path in folder.glob(pattern)):
        digest.update(bytes.fromhex(checksum(path)))
    config, preprocessor = (_read_json(folder / file) for file in FILES[:2])
    return Weights(Source(name, revision, digest.hexdigest()), folder, config, preprocessor)


def _is_whole(folder: Path) -> bool:
    return (folder / "config.json").is_file() and any(folder.glob("model*.safetensors"))


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes())) if path.exists() else {}
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} is damaged ({error}). Download the backbone again.") from error


def _from_hub(name: str, revision: str | None) -> Path:
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    try:
        # A copy on disk is used without asking the network, so all works in the field.
        config = try_to_load_from_cache(name, "config.json", revision=revision)
        if isinstance(config, str) and _is_whole(Path(config).parent):
            return Path(config).parent
        return Path(snapshot_download(name, revision=revision, allow_patterns=FILES))
    except Exception as error:
        # The hub's errors share no base class, and which HTTP library raises them has changed.
        raise InputError(
            f'"{name}" is no folder here, and could not be downloaded from the Hugging Face hub '
            f"({type(error).__name__}). Check the name and the connection, which is needed only "
            "once, or give a folder that holds the backbone with --backbone."
        ) from error
