"""Turning one subject's samples into scores as they are decoded, with or without a coarse pass."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from boutline.analysis.segmentation.segment import Grid
from boutline.core import spans
from boutline.core.scores import Scores, Values, joined
from boutline.core.spans import Ints
from boutline.footage.recordings import PlacedChapter
from boutline.inference.coarse_pass import CoarseSampler, interpolate
from boutline.inference.store import Arrays, Span
from boutline.models.encoder import FrameBatch, TokenArray, neighbors, shifted
from boutline.models.scorer import Model
from boutline.runtime.batching import CPU_BATCH
from boutline.video.frames import Picture
from boutline.video.sampling import Sample

BATCHES_AT_ONCE = 3
# Frames wait undecided as they were decoded, up to 64 of 1080p. Older ones are scaled down.
WAITING_PIXELS = 64 * 1920 * 1080


@dataclass
class _PendingSample:
    """A sample, on its way from a frame to a picture to tokens. Few need to go all the way."""

    times: tuple[float, float, float]
    source: tuple[PlacedChapter, Sample] | None = None
    picture: Picture | None = None
    tokens: TokenArray | None = None
    estimate: Values | None = None


class StreamingScorer:
    """Scores the samples that start in `span_s`. Those around them are only context.

    When `checking`, it also keeps the single-frame estimate of each, as a coarse pass would use it.
    """

    def __init__(
        self, model: Model, sampler: CoarseSampler | None, span_s: Span, *, checking: bool
    ) -> None:
        self._scorer, self._sampler, self._span_s = model.scorer, sampler, span_s
        self._checking, self._estimated = checking, [np.zeros((0, model.scorer.behaviors), "f4")]
        self._pending: list[_PendingSample] = []
        self._waiting: deque[_PendingSample] = deque()
        self._scored: list[Scores] = []
        self._done = self._new = 0

    def add(self, part: PlacedChapter, sample: Sample) -> None:
        """Take the next sample of a network that sees single frames."""
        time_s, start_s, end_s = (time + part.offset_s for time in sample.times)
        self._waiting.append(pending := _PendingSample((time_s, start_s, end_s), (part, sample)))
        width, height = sample.frame.size
        self.release_frames(WAITING_PIXELS // (width * height))
        self._append(pending)

    def add_records(self, part: PlacedChapter, tokens: TokenArray) -> None:
        """Take the next samples, which have been through the network."""
        for row in shifted(tokens, part.offset_s)[:, None]:
            start_s, end_s = row["span_s"][0]
            self._append(_PendingSample((row["time_s"][0], start_s, end_s), tokens=row))

    def release_frames(self, keep: int = 0) -> None:
        """Free all but the newest few of the decoder's frames."""
        while len(self._waiting) > keep:
            self._convert(self._waiting.popleft())

    def finish(self) -> Arrays:
        """Return the fields of the scores, if there are any, and the `estimates` of a check."""
        if self._pending:
            self._score_settled(last=True)
        if not self._scored:
            return {}
        return vars(joined(self._scored)) | {"estimates": np.concatenate(self._estimated)}

    def _append(self, pending: _PendingSample) -> None:
        self._pending.append(pending)
        self._new += 1
        if self._new >= BATCHES_AT_ONCE * max(self._scorer.runner.batch, CPU_BATCH):
            self._score_settled(last=False)

    def _score_settled(self, *, last: bool) -> None:
        """Score the rows that no later sample can bear on, and forget what they alone needed."""
        table, reach = np.array([pending.times for pending in self._pending]), self._scorer.reach
        times_s, spans_s, count = table[:, 0], table[:, 1:], len(table)
        values = np.zeros((count, self._scorer.behaviors), np.float32)
        computed, end = np.ones(count, bool), count if last else max(count - reach, 0)
        first_kept = max(end - reach, 0)
        if sampler := self._sampler:
            grid = Grid(Scores(times_s, values, spans.merge(spans_s)))
            coarse_rows = sampler.coarse_rows(grid)
            coarse_rows = coarse_rows if last else coarse_rows[:-1]
            estimated = self._estimates(coarse_rows)
            values = interpolate(grid, coarse_rows, estimated)
            computed = sampler.to_refine(grid, coarse_rows, estimated)
            computed[coarse_rows] |= not reach
            around_s = sampler.pad_s + sampler.stride_s
            if not last:
                decided = int(times_s.searchsorted(times_s[coarse_rows[-1]] - around_s))
                end = max(min(end, decided), self._done)
                needed = min(end - reach, int(times_s.searchsorted(times_s[end] - around_s)))
                first_kept = int(coarse_rows[coarse_rows <= max(needed, 0)][-1])

        rows = np.arange(self._done, end)
        rows = rows[(self._span_s[0] <= spans_s[rows, 0]) & (spans_s[rows, 0] < self._span_s[1])]
        if len(rows):
            self._compute(rows[computed[rows]], neighbors(spans_s, reach), values)
            observed = spans.merge(spans_s[rows])
            self._scored.append(Scores(times_s[rows], values[rows], observed, computed[rows]))
            if self._checking:
                self._estimated.append(self._estimates(rows))
        for pending in self._pending[: max(end - reach, 0)]:
            pending.source = pending.picture = None
        self._waiting = deque(pending for pending in self._waiting if pending.source)
        self._pending, self._done, self._new = self._pending[first_kept:], end - first_kept, 0

    def _compute(self, rows: Ints, around: Ints, values: Values) -> None:
        if len(rows):
            needed = np.unique(around[rows])
            values[rows] = self._scorer.score(self._tokens(needed), needed.searchsorted(rows))

    def _estimates(self, rows: Ints) -> Values:
        if new := [row for row in rows if self._pending[row].estimate is None]:
            for row, estimate in zip(new, self._scorer.estimate(self._tokens(new)), strict=True):
                self._pending[row].estimate = estimate
        return np.array([self._pending[row].estimate for row in rows])

    def _tokens(self, rows: Ints | list[int]) -> TokenArray:
        samples, encoder = [self._pending[row] for row in rows], self._scorer.encoder
        pictures = [picture for picture in map(self._convert, samples) if picture is not None]
        if new := [sample for sample in samples if sample.picture is not None]:
            batch = FrameBatch([sample.times for sample in new], pictures, [*range(len(new))])
            for sample, tokens in zip(new, encoder.encode(batch)[:, None], strict=True):
                sample.tokens, sample.picture = tokens, None
        arrays = [sample.tokens for sample in samples if sample.tokens is not None]
        return np.concatenate(arrays, dtype=arrays[0].dtype)

    def _convert(self, pending: _PendingSample) -> Picture | None:
        if pending.source:
            (part, sample), batch = pending.source, FrameBatch()
            self._scorer.encoder.prepare(batch, part, [sample], views=False)
            pending.source, pending.picture = None, batch.pictures[0]
        return pending.picture
