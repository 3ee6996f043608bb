"""ChimpACT: videos_full/CLIP.mp4, and labels/CLIP.json in COCO's style for every tenth frame."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from boutline.core.boxes import Boxes
from boutline.core.errors import InputError
from boutline.core.ethogram import Behavior, Ethogram
from boutline.formats.data_set import (
    SPLITS,
    TEST,
    TRAIN,
    VALIDATION,
    Annotated,
    DataSet,
    annotations,
    as_box,
    find_root,
)

GROUPS = {
    "L": ("moving", "climbing", "resting", "sleeping"),
    "O": ("solitary object playing", "eating", "manipulating object"),
    "S": (
        *("grooming", "being groomed", "aggressing", "embracing", "begging", "being begged from"),
        *("taking object", "losing object", "carrying", "being carried", "nursing"),
        *("being nursed", "playing", "touching"),
    ),
}
CLASSES = (*(name for names in GROUPS.values() for name in names), "erection", "displaying")
KEY_EVERY = 10
LAST_WITH_EARLIER_LABELS = 5
NAME = re.compile(r"Azibo_Obs[A-Za-z]+_(.+)_clip_(\d+)_\d+")
# For each recording, the clips for validation and for testing, by their start in thousands.
HELD_OUT: dict[str, tuple[tuple[int, ...], tuple[int, ...]]] = {
    "2015_11_25_d": ((23,), (1,)),
    "2015_11_26_a": ((1,), (0, 2)),
    "2016_08_02_c": ((32,), (33,)),
    "2016_08_15_b": ((), (2,)),
    "2016_10_27_c": ((), (0,)),
    "2017_02_27_a": ((13,), (14,)),
    "2017_06_22_c": ((46, 67), (44, 68)),
    "2017_11_10": ((7, 8), (6,)),
    "2018_06_29_a": ((15, 16), (14, 17)),
    "2018_07_06_d": ((), (0,)),
    "2018_07_11_c": ((0, 1, 3, 6, 17, 18), (2, 8, 16, 19)),
    "2018_08_06_a": ((7,), (6, 8)),
}

KeyFrame = dict[str, tuple[Boxes, tuple[int, ...]]]


def read_chimpact(folder: Path) -> DataSet:
    """Read the official splits: key frames to train and validate on, and every frame to test."""
    root = find_root(folder, "videos_full", "labels")
    samples: dict[str, list[Annotated]] = {split: [] for split in SPLITS}
    videos = dict.fromkeys(SPLITS, 0)
    for path in sorted((root / "labels").glob("[!.]*.json")):
        video, split = root / "videos_full" / f"{path.stem}.mp4", _split(path)
        with annotations(path, video) as stored:
            keys = _key_frames(stored)
        samples[split] += _samples(video, keys, KEY_EVERY if split == TEST else 1)
        videos[split] += 1
    return DataSet(Ethogram(tuple(map(Behavior, CLASSES)), exclusive=False), samples, videos, {})


def _split(path: Path) -> str:
    if not (name := NAME.fullmatch(path.stem)):
        raise InputError(f"{path} is not named as ChimpACT's clips are. Move it elsewhere.")
    validation, test = HELD_OUT.get(name[1], ((), ()))
    start = int(name[2]) / 1000
    return VALIDATION if start in validation else TEST if start in test else TRAIN


def _key_frames(stored: Any) -> dict[int, KeyFrame]:
    numbers = {one["id"]: int(PurePosixPath(one["file_name"]).stem) for one in stored["images"]}
    keys: dict[int, KeyFrame] = {number: {} for number in sorted(numbers.values())}
    for one in stored["annotations"]:
        if not one.get("iscrowd"):
            box, classes = as_box(one["bbox"]), tuple(sorted({*map(int, one["behaviors"])}))
            if not set(classes) <= set(range(len(CLASSES))):
                raise ValueError(f"{classes} are not among its classes, 0 to {len(CLASSES) - 1}")
            corners = np.concatenate([box[:2], box[:2] + box[2:]])
            keys[numbers[one["image_id"]]][str(one["bbox_id"])] = corners, classes
    return keys


def _samples(video: Path, keys: Mapping[int, KeyFrame], offsets: int) -> Iterator[Annotated]:
    """Frames keep their true numbers after a missing key frame. Unlabelled boxes are left out."""
    for number, animals in keys.items():
        for offset in range(offsets):
            for animal, (box, classes) in animals.items():
                later_box, later = keys.get(number + 1, {}).get(animal, (box, classes))
                if own := classes if offset <= LAST_WITH_EARLIER_LABELS else later:
                    between = box + (later_box - box) * offset / KEY_EVERY
                    yield Annotated(video, KEY_EVERY * number + offset, animal, between, own)
