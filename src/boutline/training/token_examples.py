"""The samples with their cached tokens at hand."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch

from boutline.core.ethogram import Ethogram
from boutline.core.recipe import TokenRecipe
from boutline.core.spans import Flags, Ints
from boutline.models.cache import read_block
from boutline.models.motion import measure_change
from boutline.models.tokens import Records, neighbors, shifted, unpack, with_margins
from boutline.training.examples import Encoded, Examples

# More tokens than this are read from the cache each time they are needed.
IN_MEMORY_BYTES = 1e9


class TokenExamples(Examples):
    """Views are numbered after all the samples. `view_of` says which sample each was made from."""

    def __init__(
        self, recordings: Sequence[Encoded], ethogram: Ethogram, recipe: TokenRecipe
    ) -> None:
        super().__init__(recordings, ethogram, recipe.frames.stride_s)
        self._paths = [path for recording in recordings for path, _ in recording.blocks]
        self._sample_of: list[Ints] = []
        self._is_view: list[Flags] = []
        around, change = [], []
        for recording, first, spans_s in zip(recordings, self.starts, self.spans_s, strict=False):
            around.append(first + neighbors(spans_s, recipe.head.neighbors))
            for window, middle in with_margins(self._frames(recording, first), 1):
                near = neighbors(window["span_s"], 1)[middle]
                change.append(measure_change(unpack(window), recipe.backbone.grid, near))
        self.around: Ints = np.concatenate(around)
        self.change = torch.cat(change) if change else torch.zeros(0)
        self._index_records()

    def _frames(self, recording: Encoded, first: int) -> Iterator[Records]:
        for path, offset_s in recording.blocks:
            records = shifted(read_block(path), offset_s)
            own = records[~records["is_view"]]
            self._sample_of.append(first + own["time_s"].searchsorted(records["time_s"]))
            self._is_view.append(records["is_view"].copy())
            first += len(own)
            yield own

    def _index_records(self) -> None:
        is_view = np.concatenate(self._is_view)
        self._block_starts = np.cumsum([0, *map(len, self._is_view)])
        self._record_of = np.argsort(is_view, kind="stable")
        self.view_of: Ints = np.concatenate(self._sample_of)[is_view]
        self.record_type = read_block(self._paths[0]).dtype
        self._all: Records | None = None
        if len(is_view) * self.record_type.itemsize <= IN_MEMORY_BYTES:
            self._all = self.records(np.arange(len(is_view)))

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
