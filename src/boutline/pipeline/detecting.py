"""Looking for animals in one leg of a recording."""

from collections.abc import Collection, Generator, Sequence
from contextlib import closing
from functools import partial

import numpy as np

from boutline.core import spans
from boutline.core.tracks import ROUNDING_S
from boutline.models.cores import check_in
from boutline.pipeline.footage import Part
from boutline.pipeline.reading import Block, ahead, read_blocks
from boutline.pipeline.saved import Piece
from boutline.pipeline.subjects import Subjects
from boutline.pipeline.sweep import Advance, Course
from boutline.tracking.detector import Detector
from boutline.video.frames import Picture
from boutline.video.sampling import every

LOOKS_IN_A_LEG = 100

Look = tuple[tuple[float, float, float], Picture, tuple[int, int]]


class Searcher:
    """Its arrays are `looks`, with each frame's time and the first and last that it stands for,
    `counts` of each look's boxes, and those `boxes` and their `scores`."""

    doing = "Tracking"
    # A detector is large, and takes all the cores itself.
    at_once = 1

    def __init__(self, detector: Detector, stride_s: float) -> None:
        self._detector, self._stride_s, self.runs_on = detector, stride_s, detector.runs_on
        self.made_from: object = detector.made_from, float(stride_s)

    def forecast_s(self, seconds: float, frames_per_s: float) -> float:
        """A detector's speed is not known beforehand."""
        return 0

    def course(self, subjects: Subjects) -> Course:
        """Looks do not depend on each other, so a leg may be of any length."""
        return Course(0, LOOKS_IN_A_LEG * self._stride_s, partial(self._read, subjects[""]))

    def _read(
        self, parts: list[Part], own_s: Sequence[float], without: Collection[int], advance: Advance
    ) -> Piece:
        piece, looks, found = Piece(own_s), [], []
        length_s = max(min(own_s[1], parts[-1].end_s) - own_s[0], self._stride_s)
        with closing(ahead(self._looks(parts, without, piece))) as stream:
            for times_s, picture, size in stream:
                check_in()
                looks.append(times_s)
                found.append(self._detector(picture, size))
                advance((times_s[2] - times_s[1]) / length_s)
        if looks:
            boxes, scores = map(np.concatenate, zip(*found, strict=True))
            counts = np.array([len(own) for _, own in found])
            piece.arrays[""] = {
                "looks": np.array(looks), "counts": counts, "boxes": boxes, "scores": scores
            }  # fmt: skip
        return piece

    def _looks(self, parts: list[Part], without: Collection[int], piece: Piece) -> Generator[Look]:
        for at, part in enumerate(parts):
            first_s, last_s = (edge_s - part.offset_s for edge_s in piece.own_s)
            if at in without or last_s <= 0 or first_s >= part.index.duration_s:
                continue
            readable, due = [], partial(every, stride_s=self._stride_s)
            for _, sample in read_blocks(due, [Block(part, 0, first_s, last_s)]):
                if sample:
                    readable.append((sample.start_s, sample.end_s))
                    times_s = sample.frame.time_s, sample.start_s, sample.end_s - 2 * ROUNDING_S
                    at_s, from_s, to_s = (part.offset_s + time_s for time_s in times_s)
                    picture = self._detector.picture(sample.frame)
                    yield (at_s, from_s, to_s), picture, sample.frame.size
            piece.readable.append(("", at, spans.merge(readable)))
