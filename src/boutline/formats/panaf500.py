"""PanAf500: videos/ID.mp4, and annotations/SPLIT/ID.json with each ape in each frame."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import groupby
from pathlib import Path

import numpy as np

from boutline.core.boxes import Boxes, around
from boutline.core.ethogram import Behavior, Ethogram
from boutline.formats.data_set import (
    SPLITS,
    TEST,
    Annotated,
    DataSet,
    annotations,
    as_box,
    find_root,
)

CLASSES = (
    *("walking", "standing", "sitting", "climbing_up", "hanging", "climbing_down", "running"),
    *("camera_interaction", "sitting_on_back"),
)
UNUSED = "no_action"
SNIPPET_FRAMES = 16


def read_panaf500(folder: Path) -> DataSet:
    """Read the official splits as snippets of 16 frames."""
    root = find_root(folder, "annotations", "videos")
    samples: dict[str, list[Annotated]] = {split: [] for split in SPLITS}
    videos, test_boxes = dict.fromkeys(SPLITS, 0), {}
    for split in SPLITS:
        for path in sorted((root / "annotations" / split).glob("[!.]*.json")):
            video = root / "videos" / f"{path.stem}.mp4"
            apes: dict[str, dict[int, tuple[str, Boxes]]] = defaultdict(dict)
            boxes = {}
            with annotations(path, video) as stored:
                for entry in stored["annotations"]:
                    frame, found = int(entry["frame_id"]) - 1, entry["detections"]
                    boxes[frame] = np.reshape([as_box(one["bbox"]) for one in found], (-1, 4))
                    for one, box in zip(found, boxes[frame], strict=True):
                        if one["behaviour"] not in (*CLASSES, UNUSED):
                            raise ValueError(f'"{one["behaviour"]}" is not one of its classes')
                        apes[str(one["ape_id"])][frame] = one["behaviour"], box
            own = [one for ape, track in apes.items() for one in _snippets(video, ape, track)]
            samples[split] += sorted(own, key=lambda one: one.frame)
            videos[split] += 1
            if split == TEST:
                test_boxes[video] = boxes
    ethogram = Ethogram(tuple(map(Behavior, CLASSES)), exclusive=True)
    return DataSet(ethogram, samples, videos, test_boxes)


def _snippets(video: Path, ape: str, track: Mapping[int, tuple[str, Boxes]]) -> Iterator[Annotated]:
    """A run ends at a missing frame or a change of label. One of exactly 16 frames is dropped."""
    runs = groupby(enumerate(sorted(track)), lambda pair: (pair[1] - pair[0], track[pair[1]][0]))
    for (_, behavior), run in runs:
        frames = [frame for _, frame in run]
        if behavior != UNUSED and len(frames) > SNIPPET_FRAMES:
            for first in frames[: 1 - SNIPPET_FRAMES : SNIPPET_FRAMES]:
                box = around(np.array([track[first + at][1] for at in range(SNIPPET_FRAMES)]))
                yield Annotated(
                    video, first + SNIPPET_FRAMES // 2, ape, box, (CLASSES.index(behavior),)
                )
