"""From a file's frames to records, block by block. Training and prediction both come this way."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from boutline.core import spans
from boutline.core.files import cache_key
from boutline.core.recipe import Recipe
from boutline.core.spans import Flags, Floats, Ints, Spans
from boutline.core.tracks import Boxes, around, squared
from boutline.video.frames import Frame, Picture
from boutline.video.index import VideoIndex
from boutline.video.sampling import Sample, SubjectView, frames_on_grid

# Raise this with any change that alters tokens, so that cached ones are not mistaken for new.
TOKEN_VERSION = 4
BLOCK_STRIDES = 50
# One record for each sampled frame, or view (augmentation) of it. All start with `TIME_FIELDS`.
TokenArray = NDArray[np.void]
TIME_FIELDS: list[tuple[str, str] | tuple[str, str, tuple[int, ...]]] = [
    ("time_s", "<f8"),
    ("span_s", "<f8", (2,)),
    ("is_view", "?"),
]


@dataclass
class FrameBatch:
    """One block's pictures, which wait for the network. Views come larger, each with a seed.

    `times` has a row for each record, and `view_of` for each view's. For clips, `rows` says
    which step that the network puts out is each record's.
    """

    times: list[tuple[float, float, float]] = field(default_factory=list)
    pictures: list[Picture] = field(default_factory=list)
    rows: list[int] = field(default_factory=list)
    view_of: list[int] = field(default_factory=list)
    view_sources: list[Picture] = field(default_factory=list)
    view_seeds: list[tuple[int, int]] = field(default_factory=list)
    view_rows: list[int] = field(default_factory=list)


class Encoder:
    """Records when each readable sample is. Its subclasses add what a network makes of it."""

    record_type: np.dtype[np.void] = np.dtype(TIME_FIELDS, align=True)
    # How many strides on each side a score depends on.
    margin = 0
    # Whether a sample's record is made from its own frame alone.
    framewise = True

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe

    @property
    def doing(self) -> str:
        """Say what is done to each frame, for people."""
        return "Checking"

    def key_parts(self) -> list[object]:
        """List all that the records depend on, besides the file and the track."""
        return [self.recipe.frames.model_dump(exclude={"auto"})]

    def key(self, subject_view: SubjectView) -> str:
        """Name a file's records by all that they depend on, which its path is not."""
        track = subject_view.track
        crop = [track.fingerprint, self.recipe.tracks.grow] if track else []
        return cache_key(TOKEN_VERSION, subject_view.index.fingerprint, *self.key_parts(), *crop)

    def coarser(self) -> Self | None:
        """Return an encoder whose records are smaller, if there is any."""
        return None

    def overlapping(self) -> list["Encoder"]:
        """List the encoders that make the same record of any frame that both look at."""
        return []

    def view_count(self, index: VideoIndex, time_s: float) -> int:
        """Say how many views (augmentations) the sample at some time gets."""
        return 0

    def forecast_s(self, records: float) -> float:
        """Say how long some records will take, if that is known and may be long, or else 0."""
        return 0.0

    def records_in(self, seconds: float, frames_per_s: float) -> float:
        """Say about how many records some footage gives."""
        return seconds * min(frames_per_s, 1 / self.recipe.frames.stride_s)

    def stride_in(self, index: VideoIndex) -> float:
        """Return the time between a file's samples, which is never less than between its frames."""
        return max(self.recipe.frames.stride_s, index.duration_s / len(index.starts_s))

    def block_edges(self, index: VideoIndex) -> Floats:
        """Blocks are cut by time alone, so the same ones serve whatever the labels say."""
        length_s = BLOCK_STRIDES * self.recipe.frames.stride_s
        return np.arange(index.duration_s // length_s + 2) * length_s

    def max_records(self, index: VideoIndex, start_s: float, end_s: float) -> int:
        """Say how many records a block can hold, views included."""
        frames = int(np.diff(index.shown_s.searchsorted([start_s, end_s]))[0])
        return min(frames, int((end_s - start_s) / self.recipe.frames.stride_s)) + 1

    def selected_frames(self, index: VideoIndex) -> Flags:
        """Say which of a file's frames to look at, by number."""
        return frames_on_grid(index, self.recipe.frames.stride_s)

    def region(self, subject_view: SubjectView, frames: Sequence[Frame]) -> Boxes | None:
        """Return the square that holds the animal in all of some frames, if there is a track."""
        if not subject_view.track:
            return None
        box = around(subject_view.track.box_at([frame.time_s for frame in frames]))
        return squared(box, self.recipe.tracks.grow, frames[0].size)

    def prepare(
        self, batch: FrameBatch, subject_view: SubjectView, samples: list[Sample], *, views: bool
    ) -> None:
        """Add what is needed of a block's samples: all at once, or if `framewise` any few."""
        batch.times += [sample.times for sample in samples]

    def encode(self, batch: FrameBatch) -> TokenArray:
        """Return the records of the frames in time order, and then those of their views."""
        count = len(batch.times)
        times = np.reshape(batch.times, (-1, 3))[[*range(count), *batch.view_of]]
        records = np.zeros(len(times), self.record_type)
        records["time_s"], records["span_s"] = times[:, 0], times[:, 1:]
        records["is_view"][count:] = True
        return records


def as_pixels(pictures: Sequence[Picture] | Picture, device: torch.device | None = None) -> Tensor:
    """Return (n, 3, h, w), from 0 to 1. They travel to a GPU as bytes, without waiting."""
    pixels = torch.from_numpy(np.array(pictures))
    if device and device.type == "cuda":
        pixels = pixels.pin_memory().to(device, non_blocking=True)
    return pixels.permute(0, 3, 1, 2).float().div_(255)


def shifted(records: TokenArray, offset_s: float) -> TokenArray:
    """Return a copy whose times count from the start of the recording, not of the file."""
    moved = np.array(records)
    moved["time_s"] += offset_s
    moved["span_s"] += offset_s
    return moved


def runs_of(spans_s: Spans) -> Ints:
    """Return the first and last row of the unbroken run that each sample is in."""
    return runs_from(spans_s[:, 0] > np.r_[-np.inf, spans_s[:-1, 1]] + spans.EPSILON_S)


def runs_from(begins: Flags) -> Ints:
    """Return the same, given the rows at which a run begins."""
    run = np.cumsum(begins)
    return np.column_stack([run.searchsorted(run, "left"), run.searchsorted(run, "right") - 1])


def neighbors_within(runs: Ints, offsets: Sequence[int]) -> Ints:
    """Index the rows at some offsets from each row. Past its run's end, that end is repeated."""
    around: Ints = np.arange(len(runs))[:, None] + np.array(offsets)
    return around.clip(runs[:, :1], runs[:, 1:])


def neighbors(spans_s: Spans, reach: int) -> Ints:
    """Index the samples around each sample. At a gap or an end, the nearest one is repeated."""
    return neighbors_within(runs_of(spans_s), range(-reach, reach + 1))
