"""What an unfinished adaptation was made from, so that no other one takes its place."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from boutline.core.adaptation import AdaptRecipe
from boutline.core.errors import InputError
from boutline.core.files import replacing
from boutline.training.adaptation.snippets import Snippet
from boutline.training.checkpoints import Checkpoint

ABOUT = "unfinished.json"


def take_up(
    folder: Path, recipe: AdaptRecipe, backbone: str, snippets: Sequence[Snippet]
) -> tuple[Checkpoint, list[Snippet]]:
    """Return the checkpoint in a folder, and the snippets in the order that they had for it.

    If one is there, anything but the files' names and places must be as it was.
    """
    earlier: dict[str, Any] = {}
    with suppress(OSError, ValueError, KeyError, RecursionError):
        stored = json.loads((folder / ABOUT).read_bytes())
        earlier = stored if (folder / stored["checkpoint"]).is_file() else {}
    files = list(dict.fromkeys(one.index.fingerprint for one in snippets))
    if sorted(files) == sorted(earlier.get("files", ())):
        files = earlier["files"]
    places = {file: at for at, file in enumerate(files)}
    ordered = sorted(snippets, key=lambda one: places[one.index.fingerprint])
    drawn = [(s.index.fingerprint, s.frames, s.boxes is None or s.boxes.tolist()) for s in ordered]
    sections = json.loads(recipe.model_dump_json(include={"snippets", "masks", "training"}))
    parts = {f"{s}.{name}": value for s, own in sections.items() for name, value in own.items()}
    parts["backbone"] = backbone
    parts["footage or tracks"] = hashlib.sha256(repr(drawn).encode()).hexdigest()
    if earlier and (
        changed := [name for name in parts if earlier["parts"].get(name) != parts[name]]
    ):
        was = [f"{n} = {earlier['parts'].get(n)}" if "." in n else f"other {n}" for n in changed]
        raise InputError(
            f"{folder} holds an unfinished adaptation with {', '.join(was)}. Give the command as "
            "it was to go on with it, or another folder with -o, or delete that one to start anew."
        )
    checkpoint = Checkpoint.of(folder, [repr(parts).encode()])
    with replacing(folder / ABOUT) as scratch:
        about = {"checkpoint": checkpoint.path.name, "parts": parts, "files": files}
        scratch.write_text(json.dumps(about), encoding="utf-8")
    return checkpoint, ordered
