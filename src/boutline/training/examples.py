"""All labelled footage as one table of samples, with their tokens at hand."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from boutline.core import spans
from boutline.core.bouts import Bouts
from boutline.core.ethogram import Ethogram
from boutline.core.recipe import Recipe
from boutline.core.scores import Scores
from boutline.core.spans import Flags, Floats, Ints
from boutline.models.cache import read_block
from boutline.models.motion import measure_change
from boutline.models.tokens import Records, neighbors, shifted, unpack, with_margins

# More tokens than this are read from the cache each time they are needed.
IN_MEMORY_BYTES = 1e9


@dataclass(frozen=True)
class Encoded:
    """A labelled recording's cached blocks, each with the time at which its file starts.

    `kin` names what it shares footage with, from the widest grouping to the narrowest.
    """

    name: str
    kin: tuple[str, ...]
    labels: Bouts
    blocks: Sequence[tuple[Path, float]]


class Examples:
    """Samples are numbered in time order, recording after recording, and their views after them.

    Some samples lie just outside the watched time. They serve as neighbors and have no target.
    """

    def __init__(self, recordings: Sequence[Encoded], ethogram: Ethogram, recipe: Recipe) -> None:
        self.recordings, self.ethogram = recordings, ethogram
        self._paths = [path for recording in recordings for path, _ in recording.blocks]
        self.truth: list[Bouts] = []
        self._sample_of: list[Ints] = []
        self._is_view: list[Flags] = []
        self._count = 0
        times, around, change, targets, watched = [], [], [], [], []
        for recording in recordings:
            first = self._count
            times_s, spans_s, changes = self._read(recording, recipe)
            seen = spans.intersect(recording.labels.observed, spans.merge(spans_s))
            # Watched time that holds no sample cannot be predicted, so it is not judged either.
            held = spans.locate(seen, times_s)
            truth = recording.labels.within(seen[np.unique(held[held >= 0])])
            self.truth.append(truth)
            times.append(times_s)
            around.append(first + neighbors(spans_s, recipe.head.neighbors))
            change += changes
            targets.append(mark_targets(truth, ethogram, times_s, recipe.frames.stride_s))
            watched.append(held >= 0)
        self.starts = np.cumsum([0, *map(len, times)])
        self.recording = np.repeat(np.arange(len(recordings)), np.diff(self.starts))
        self.times_s: Floats = np.concatenate(times)
        self.around: Ints = np.concatenate(around)
        self.watched: Flags = np.concatenate(watched)
        self.targets = torch.from_numpy(np.concatenate(targets)).float()
        self.change = torch.cat(change) if change else torch.zeros(0)
        self._index_records()

    def _read(self, recording: Encoded, recipe: Recipe) -> tuple[Floats, Floats, list[Tensor]]:
        def frames() -> Iterator[Records]:
            for path, offset_s in recording.blocks:
                records = shifted(read_block(path), offset_s)
                own = records[~records["is_view"]]
                self._sample_of.append(self._count + own["time_s"].searchsorted(records["time_s"]))
                self._is_view.append(records["is_view"].copy())
                self._count += len(own)
                yield own

        times, covered, change = [np.zeros(0)], [spans.as_spans()], []
        for window, middle in with_margins(frames(), 1):
            around = neighbors(window["span_s"], 1)[middle]
            change.append(measure_change(unpack(window), recipe.backbone.grid, around))
            times.append(window["time_s"][middle].copy())
            covered.append(window["span_s"][middle].copy())
        return np.concatenate(times), np.concatenate(covered), change

    def _index_records(self) -> None:
        is_view = np.concatenate(self._is_view)
        self._block_starts = np.cumsum([0, *map(len, self._is_view)])
        self._record_of = np.argsort(is_view, kind="stable")
        self.view_of: Ints = np.concatenate(self._sample_of)[is_view]
        self.record_type = read_block(self._paths[0]).dtype
        self._all: Records | None = None
        if len(is_view) * self.record_type.itemsize <= IN_MEMORY_BYTES:
            self._all = self.records(np.arange(len(is_view)))

    def __len__(self) -> int:
        return self._count

    def records(self, numbers: Ints) -> Records:
        """Fetch the tokens of some samples or views, opening each block once."""
        if self._all is not None:
            return self._all[numbers]
        wanted = self._record_of[numbers]
        order = np.argsort(wanted)
        edges = wanted[order].searchsorted(self._block_starts)
        found = np.empty(len(numbers), self.record_type)
        for block in np.flatnonzero(np.diff(edges)):
            own = order[edges[block] : edges[block + 1]]
            found[own] = read_block(self._paths[block])[wanted[own] - self._block_starts[block]]
        return found

    def scores_of(self, recording: int, values: Tensor) -> Scores:
        """Pick one recording's watched rows out of scores for all the samples."""
        own = slice(self.starts[recording], self.starts[recording + 1])
        return Scores.over(self.times_s[own], values[own].numpy(), self.truth[recording].observed)


def mark_targets(truth: Bouts, ethogram: Ethogram, times_s: Floats, stride_s: float) -> Flags:
    """Return (samples, behaviors + 1). The last column says that no exclusive state is on."""
    marks = np.zeros((len(times_s), len(ethogram.behaviors) + 1), dtype=bool)
    watched = np.flatnonzero(spans.contains(truth.observed, times_s))
    watched_s = times_s[watched]
    for column, behavior in enumerate(ethogram.behaviors):
        bouts = truth.of(behavior.name)
        if behavior.kind == "point":
            bouts = bouts + np.array([-stride_s, stride_s])
        marks[watched, column] = spans.contains(spans.merge(bouts), watched_s)
        # A bout that falls between two samples goes to the nearer one.
        missed = bouts[np.diff(watched_s.searchsorted(bouts)).ravel() == 0]
        nearest = ((watched_s[1:] + watched_s[:-1]) / 2).searchsorted(missed.mean(axis=1))
        marks[watched[nearest], column] = True
    marks[watched, -1] = ~marks[watched][:, ethogram.rivals].any(axis=1)
    return marks
