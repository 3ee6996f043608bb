"""What the readers of published data sets share."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from boutline.core.boxes import Boxes
from boutline.core.errors import InputError
from boutline.core.ethogram import Ethogram
from boutline.formats.content import MISSHAPEN

TRAIN, VALIDATION, TEST = SPLITS = ("train", "validation", "test")


@dataclass(frozen=True, eq=False)
class Annotated:
    """One animal in the clip around a frame, counted from 0, and the numbers of its classes."""

    video: Path
    frame: int
    animal: str
    box: Boxes
    classes: tuple[int, ...]


@dataclass(frozen=True)
class DataSet:
    """`test_boxes` has every animal in each annotated frame of the test videos, where known."""

    ethogram: Ethogram
    samples: Mapping[str, list[Annotated]]
    videos: Mapping[str, int]
    test_boxes: Mapping[Path, Mapping[int, Boxes]]


def find_root(folder: Path, *names: str) -> Path:
    """Return the folder that holds all of `names`. An archive unpacks a level or two down."""
    for pattern in ("", "*/", "*/*/"):
        for found in sorted(folder.glob(f"{pattern}{names[0]}")):
            if all((found.parent / name).is_dir() for name in names):
                return found.parent
    raise InputError(
        f"{folder} does not hold the folders {' and '.join(names)}. Give the data set as it was "
        "downloaded and unpacked."
    )


@contextmanager
def annotations(path: Path, video: Path) -> Iterator[Any]:
    """Yield a JSON file's content, and blame the file for whatever is missing from it."""
    if not video.is_file():
        raise InputError(f"{path} has no video: {video} is missing. Download the data set again.")
    try:
        yield json.loads(path.read_bytes())
    except MISSHAPEN as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path} is not as published ({cause}). Download it again.") from error


def as_box(values: Any) -> Boxes:
    """Raise ValueError unless these are four numbers."""
    box = np.array(values, dtype=np.float64)
    if box.shape != (4,) or not np.isfinite(box).all():
        raise ValueError(f"{values} is no box")
    return box
