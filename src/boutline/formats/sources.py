"""sources.json: where the footage and the model behind some results are, for a review."""

import json
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from pathlib import Path, PurePath, PureWindowsPath

from pydantic import BaseModel, ConfigDict, ValidationError

from boutline.core.errors import InputError
from boutline.core.recording import Recording
from boutline.formats.recordings_table import located, relative_name

SOURCES_FILE = "sources.json"


class Sources(BaseModel):
    """`model`, `backbone` and `recipe` are paths if they were found on disk, or else names.

    `unfamiliar` has the recordings and subjects that look unlike the training footage.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    recordings: list[Recording]
    tracks: str | None = None
    model: str | None = None
    backbone: str | None = None
    recipe: str | None = None
    unfamiliar: list[tuple[str, str]] = []


def write_sources(sources: Sources, path: Path, home: Path) -> None:
    """Paths count from the results' folder, so that a study can move as a whole."""

    def relative(name: str) -> str:
        return f"./{relative_name(Path(name), home)}" if Path(name).exists() else name

    def as_json(value: PurePath | datetime) -> str:
        return value.isoformat() if isinstance(value, datetime) else value.as_posix()

    moved = _moved(sources, relative, lambda file: Path(relative_name(file, home)))
    # On Windows, pydantic would write backslashes.
    path.write_text(json.dumps(moved.model_dump(), default=as_json), encoding="utf-8")


def read_sources(path: Path, home: Path) -> Sources:
    """Return what `write_sources` was given."""

    def whole(name: str) -> str:
        return str(located(name[2:], home)) if name[:2] == "./" else name

    def found(file: Path) -> Path:
        # boutline 0.1 wrote backslashes on Windows. Elsewhere, one may be part of a name.
        if "\\" in (name := str(file)) and not located(name, home).exists():
            name = PureWindowsPath(name).as_posix()
        return located(name, home)

    try:
        return _moved(Sources.model_validate_json(path.read_bytes()), whole, found)
    except ValidationError as error:
        raise InputError(f"{path} is damaged. Predict into that folder again.") from error


def _moved(sources: Sources, name: Callable[[str], str], file: Callable[[Path], Path]) -> Sources:
    recordings = [
        replace(each, chapters=tuple(replace(one, path=file(one.path)) for one in each.chapters))
        for each in sources.recordings
    ]
    fields = ("tracks", "model", "backbone", "recipe")
    named = {field: name(given) for field in fields if (given := getattr(sources, field))}
    return sources.model_copy(update=named | {"recordings": recordings})
