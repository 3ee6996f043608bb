"""The labelled footage, and a sample of the unlabelled, as cached tokens."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from boutline.core.ethogram import Ethogram
from boutline.core.spans import Flags, Ints
from boutline.methods.probe.encoder import unpack, with_margins
from boutline.methods.probe.head import context_of
from boutline.methods.probe.movement import measure_movement, movement_reach
from boutline.methods.probe.recipe import ProbeRecipe
from boutline.models.cache import read_block
from boutline.models.encoder import TokenArray, runs_of, shifted
from boutline.training.examples import Encoded, Examples

# More tokens than this are read from the cache each time they are needed.
IN_MEMORY_BYTES = 1e9
UNPACKED_AT_ONCE = 64


class TokenExamples(Examples):
    """Views (augmentations) are numbered after all the samples. `view_of` gives their samples."""

    def __init__(
        self, recordings: Sequence[Encoded], ethogram: Ethogram, recipe: ProbeRecipe
    ) -> None:
        super().__init__(recordings, ethogram, recipe.frames.stride_s)
        self.recipe = recipe
        self._paths = [path for recording in recordings for path, _ in recording.blocks]
        self._sample_of: list[Ints] = []
        self._is_view: list[Flags] = []
        window, runs, foregrounds, movements = context_of(recipe) + 1, [], [], []
        for recording, first, spans_s in zip(recordings, self.starts, self.spans_s, strict=False):
            runs.append(first + runs_of(spans_s))
            blocks = self._frames(recording, first)
            for records, middle in with_margins(blocks, movement_reach(window)):
                foreground, movement = measure_movement(
                    unpack(records), recipe.backbone.grid, records["span_s"], window
                )
                foregrounds.append(foreground[middle].clone())
                movements.append(movement[middle])
        self.runs: Ints = np.concatenate(runs)
        self.foreground, self.movement = torch.cat(foregrounds), torch.cat(movements)
        self._index_records()

    @property
    def moving(self) -> Flags:
        """Which samples have a neighbor, as a still picture has not."""
        return np.asarray(self.runs[:, 0] < self.runs[:, 1])

    def _frames(self, recording: Encoded, first: int) -> Iterator[TokenArray]:
        for path, offset_s in recording.blocks:
            records = shifted(read_block(path), offset_s)
            frames = records[~records["is_view"]]
            self._sample_of.append(first + frames["time_s"].searchsorted(records["time_s"]))
            self._is_view.append(records["is_view"].copy())
            first += len(frames)
            yield frames

    def _index_records(self) -> None:
        is_view = np.concatenate(self._is_view)
        self._block_starts = np.cumsum([0, *map(len, self._is_view)])
        self._record_of = np.argsort(is_view, kind="stable")
        self.view_of: Ints = np.concatenate(self._sample_of)[is_view]
        # The sample of every record, whether it is a view or the sample itself.
        self.sample_of: Ints = np.r_[np.arange(len(self)), self.view_of]
        self.record_type = read_block(self._paths[0]).dtype
        self._all: TokenArray | None = None
        if len(is_view) * self.record_type.itemsize <= IN_MEMORY_BYTES:
            self._all = self.records(np.arange(len(is_view)))

    def records(self, numbers: Ints) -> TokenArray:
        """Fetch the tokens of some samples or views, opening each block once."""
        if self._all is not None:
            return self._all[numbers]
        wanted = self._record_of[numbers]
        order = np.argsort(wanted)
        edges = wanted[order].searchsorted(self._block_starts)
        records = np.empty(len(numbers), self.record_type)
        for block in np.flatnonzero(np.diff(edges)):
            rows = order[edges[block] : edges[block + 1]]
            records[rows] = read_block(self._paths[block])[wanted[rows] - self._block_starts[block]]
        return records

    def tokens(self, numbers: Ints) -> Iterator[Tensor]:
        """Yield the same unpacked, a few at a time."""
        for first in range(0, len(numbers), UNPACKED_AT_ONCE):
            yield unpack(self.records(numbers[first : first + UNPACKED_AT_ONCE]))
