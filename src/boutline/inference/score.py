"""Running a model over footage, one chunk of a recording at a time."""

from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from boutline.core import spans
from boutline.core.diagnostics import Advance, Diagnostics
from boutline.core.machine import Machine
from boutline.core.recording import Recording
from boutline.core.scores import Scores
from boutline.core.spans import Floats, Spans
from boutline.core.threads import check_cancelled
from boutline.core.tracks import Key
from boutline.footage.recordings import PlacedChapter
from boutline.footage.tracks import Subjects, Tracks
from boutline.inference.coarse_pass import CoarsePassFitter, CoarseSampler
from boutline.inference.decode import SampleBlock, blocks_of, read_blocks
from boutline.inference.runner import ChunkPlan, ChunkRunner
from boutline.inference.store import Arrays, ChunkResult, FileInfoCache, Span
from boutline.inference.stream import StreamingScorer
from boutline.models.cache import TokenCache, has_block, read_block
from boutline.models.encoder import TOKEN_VERSION, FrameBatch
from boutline.models.scorer import Model
from boutline.video.sampling import Sample

# A chunk is at least this many times as long as what it must read of its neighbors.
OVERLAPS_IN_A_CHUNK = 10
# A run that is killed loses the chunks that it was in.
SAMPLES_IN_A_CHUNK = 3000

# Blocks of one file, each with its subject.
Blocks = dict[SampleBlock, str]


@dataclass(slots=True)
class ScoredSubject:
    """One subject's scores, and the files that they are of."""

    scores: Scores
    duration_s: float
    fingerprints: list[str]


def score_footage(
    recordings: Sequence[Recording],
    tracks: Tracks | None,
    model: Model,
    file_info: FileInfoCache,
    machine: Machine,
    diagnostics: Diagnostics,
    *,
    dense: bool = False,
) -> dict[Key, ScoredSubject]:
    """Score every recording that can be read, or each animal in it. A shard only saves its share.

    The cache is read but not written: a season of footage would only push the labelled part out.
    """
    processor = ChunkScorer(model, machine, dense)
    runner = ChunkRunner(recordings, tracks, processor, file_info, diagnostics)
    runner.run(machine, processor.check if processor.checking else None)
    scored = {}
    for result in () if machine.shard else runner.results():
        for subject, arrays in result.arrays.items():
            info = result.info
            scored[result.name, subject] = ScoredSubject(
                scores_in(arrays), info.duration_s, info.fingerprints[subject]
            )
    return scored


class ChunkScorer:
    """Applies a model. With `dense` it decodes every frame, and computes every score.

    A model's coarse pass is not used until `check` has been given chunks that were scored in full.
    """

    def __init__(self, model: Model, machine: Machine, dense: bool) -> None:
        card, self._scorer, self._encoder = model.card, model.scorer, model.scorer.encoder
        self._cache, self._dense, self.max_parallel = TokenCache(machine), dense, machine.threads
        self._model, self.checking = model, bool(card.survey) and not dense
        self._fitter = CoarsePassFitter(card.ethogram, card.rule, card.recipe, model.scorer.reach)
        self._sampler: CoarseSampler | None = None
        self.runs_on = model.scorer.runner.runs_on
        # Not the precision that "auto" comes to, since a cluster's computers differ in that.
        self.key_parts: object = model.fingerprint, TOKEN_VERSION, dense, machine.precision

    @property
    def task_name(self) -> str:
        """Name the task at hand."""
        return "Predicting a tenth in full" if self.checking else "Predicting"

    def check(self, results: Iterable[ChunkResult]) -> None:
        """Choose the coarse pass for the rest of the footage."""
        self.checking, coarse_pass = False, self._model.card.survey
        subjects = (arrays for result in results for arrays in result.arrays.values())
        full = [arrays for arrays in subjects if len(arrays["estimates"])]
        dense = [scores_in(arrays) for arrays in full]
        estimated = [replace(scores_in(arrays), values=arrays["estimates"]) for arrays in full]
        if coarse_pass and full and (passed := self._fitter.check(coarse_pass, dense, estimated)):
            self._sampler = self._fitter.sampler(passed)

    def forecast_s(self, seconds: float, frames_per_s: float) -> float:
        """Say how long some footage will take without the cache, if that may be long."""
        return self._encoder.forecast_s(self._encoder.records_in(seconds, frames_per_s))

    def plan(self, subjects: Subjects) -> ChunkPlan:
        """Each chunk reads some of its neighbors' time too, so it scores as the whole would."""
        encoder, sampler, parts = self._encoder, self._sampler, next(iter(subjects.values()))
        indexes = [part.index for part in parts]
        step_s = max(max(encoder.stride_in(index), index.longest_frame_s) for index in indexes)
        coarse_s = sampler.coarse_pass.every_s + sampler.pad_s if sampler else 0
        overlap_s = max(coarse_s, encoder.margin * step_s) + 2 * step_s
        # A video network's tokens depend on where its clips begin, so its blocks stay whole.
        whole = bool(self._scorer.reach) and not encoder.framewise
        min_s = OVERLAPS_IN_A_CHUNK * (overlap_s + whole * encoder.block_edges(parts[0].index)[1])
        chapters: list[Blocks] = [{} for _ in parts]
        for subject, views in subjects.items():
            for blocks, view in zip(chapters, views, strict=True):
                blocks |= dict.fromkeys(blocks_of(encoder, view), subject)

        def read(span_s: Span, without: Collection[int], advance: Advance) -> ChunkResult:
            reach_s = np.add(span_s, [-overlap_s, overlap_s])
            near = {
                number: _within(blocks, reach_s - part.offset_s, whole=whole)
                for number, (part, blocks) in enumerate(zip(parts, chapters, strict=True))
                if number not in without
            }
            result = self._read(subjects, span_s, near, sampler, advance)
            if sampler and any(
                self._fitter.may_have_missed(sampler.coarse_pass, scores_in(arrays))
                for arrays in result.arrays.values()
            ):
                return self._read(subjects, span_s, near, None, lambda share: None)
            return result

        return ChunkPlan(min_s, SAMPLES_IN_A_CHUNK * encoder.stride_in(parts[0].index), read)

    def _read(
        self,
        subjects: Subjects,
        span_s: Span,
        chapters: dict[int, Blocks],
        sampler: CoarseSampler | None,
        advance: Advance,
    ) -> ChunkResult:
        """Decode a chunk once, for all its subjects."""
        result, left = ChunkResult(span_s), defaultdict[str, deque[SampleBlock]](deque)
        for blocks in chapters.values():
            for block, subject in blocks.items():
                left[subject].append(block)
        streams = {
            subject: StreamingScorer(self._model, sampler, span_s, checking=self.checking)
            for subject in left
        }
        share = 1 / max(sum(map(len, chapters.values())), 1)
        for chapter, blocks in chapters.items():
            parts = {subject: subjects[subject][chapter] for subject in blocks.values()}
            read: dict[str, list[Spans]] = defaultdict(list)
            for block, readable in self._feed(blocks, parts, streams):
                read[subject := blocks[block]].append(readable)
                left[subject].remove(block)
                if not left[subject]:
                    if arrays := streams.pop(subject).finish():
                        result.arrays[subject] = arrays
                elif left[subject][0].start_s > block.end_s:
                    streams[subject].release_frames()
                advance(share)
            result.readable += [(subject, chapter, spans.union(*read[subject])) for subject in read]
        return result

    def _feed(
        self, blocks: Blocks, parts: dict[str, PlacedChapter], streams: dict[str, StreamingScorer]
    ) -> Iterator[tuple[SampleBlock, Spans]]:
        """Give each subject's samples to its stream. Yield each block with its readable time."""
        encoder, queues = self._encoder, {subject: deque[SampleBlock]() for subject in parts}
        keys = {subject: encoder.key(part) for subject, part in parts.items()}
        cached: dict[SampleBlock, Path] = {}
        for block, subject in blocks.items():
            queues[subject].append(block)
            if has_block(path := self._cache.path(keys[subject], block.number)):
                cached[block] = path

        def from_cache(subject: str) -> Iterator[tuple[SampleBlock, Spans]]:
            while queues[subject] and (block := queues[subject][0]) in cached:
                check_cancelled()
                tokens = read_block(cached[queues[subject].popleft()])
                tokens = tokens[~tokens["is_view"]]
                streams[subject].add_records(parts[subject], tokens)
                yield block, spans.merge(tokens["span_s"])

        for subject in parts:
            yield from from_cache(subject)
        readable: dict[SampleBlock, list[tuple[float, float]]] = defaultdict(list)
        clips: dict[SampleBlock, list[Sample]] = defaultdict(list)
        decoded = [block for block in blocks if block not in cached]
        for block, sample in read_blocks(
            encoder.selected_frames, decoded, skip_nonreference=not self._dense
        ):
            subject = blocks[block]
            stream, part = streams[subject], parts[subject]
            if sample is None:
                if block in clips:
                    encoder.prepare(batch := FrameBatch(), part, clips.pop(block), views=False)
                    stream.add_records(part, encoder.encode(batch))
                yield queues[subject].popleft(), spans.merge(readable.pop(block, []))
                yield from from_cache(subject)
                continue
            readable[block].append((sample.start_s, sample.end_s))
            if encoder.framewise:
                stream.add(part, sample)
            else:
                clips[block].append(sample)


def _within(blocks: Blocks, span_s: Floats, *, whole: bool) -> Blocks:
    """Return the blocks that overlap some time, cut to it unless they must stay `whole`."""
    first_s, last_s = span_s
    near = {}
    for block, subject in blocks.items():
        if block.start_s < last_s and block.end_s > first_s:
            start_s, end_s = max(block.start_s, first_s), min(block.end_s, last_s)
            near[block if whole else replace(block, start_s=start_s, end_s=end_s)] = subject
    return near


def scores_in(arrays: Arrays) -> Scores:
    """Return the scores among what a `StreamingScorer` gave, for one chunk or for several."""
    observed = spans.merge(arrays["observed"])
    return Scores(arrays["times_s"], arrays["values"], observed, arrays["computed"])
