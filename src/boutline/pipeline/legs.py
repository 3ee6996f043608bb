"""Dividing a recording into legs, and scoring one of them from end to end."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from boutline.analysis.surveying import Surveyor
from boutline.core import spans
from boutline.core.machine import Machine
from boutline.core.scores import Scores
from boutline.core.spans import Floats, Spans
from boutline.models.cache import TokenCache, read_block, try_block
from boutline.models.cores import check_in
from boutline.models.encoder import Stills
from boutline.models.model import Model
from boutline.pipeline.footage import Part
from boutline.pipeline.reading import Block, blocks_of, count_legs, read_blocks
from boutline.pipeline.subjects import Subjects
from boutline.pipeline.watching import Watcher
from boutline.video.container import UnreadableVideoError
from boutline.video.sampling import Sample

# A leg is at least this many times as long as what it must read of its neighbors.
OVERLAPS_IN_A_LEG = 10


@dataclass(frozen=True)
class Leg:
    """Some of a recording's time. Each chapter's blocks, with their subjects, reach past it."""

    name: str
    subjects: Subjects
    own_s: tuple[float, float]
    chapters: list[dict[Block, str]]
    work: float


@dataclass
class Found:
    """What a leg gave, by subject. `readable` is by subject and chapter."""

    name: str
    subjects: Subjects
    scores: dict[str, list[Scores]] = field(default_factory=dict)
    distances: dict[str, list[float]] = field(default_factory=dict)
    readable: dict[tuple[str, int], list[Spans]] = field(default_factory=lambda: defaultdict(list))
    failures: list[str] = field(default_factory=list)


class LegReader:
    """Applies a model. With `dense` it decodes every frame, and computes every score."""

    def __init__(self, model: Model, machine: Machine, dense: bool) -> None:
        card, self._scorer, self._encoder = model.card, model.scorer, model.scorer.encoder
        self._cache, self._cores, self._dense = TokenCache(machine), machine.threads, dense
        self._model, self._surveyor = model, None
        if card.survey and not dense:
            stride_s = card.recipe.frames.stride_s
            self._surveyor = Surveyor(card.survey, card.ethogram, card.rule, stride_s)

    def legs(self, name: str, subjects: Subjects, work: float, later_s: float) -> Iterator[Leg]:
        """Divide a recording, given how much footage comes after it."""
        encoder, surveyor, parts = self._encoder, self._surveyor, next(iter(subjects.values()))
        step_s = max(max(encoder.stride_in(p.index), p.index.longest_frame_s) for p in parts)
        surveyed_s = surveyor.survey.every_s + surveyor.pad_s if surveyor else 0
        overlap_s = max(surveyed_s, encoder.margin * step_s) + 2 * step_s
        # A video network's tokens depend on where its clips begin, so its blocks stay whole.
        whole = bool(self._scorer.reach) and not encoder.framewise
        least_s = OVERLAPS_IN_A_LEG * (overlap_s + whole * encoder.block_edges(parts[0].index)[1])
        indexes, length_s = [part.index for part in parts], parts[-1].end_s
        count = count_legs(indexes, length_s, later_s, least_s, self._cores)
        edges_s = [-np.inf, *(length_s * at / count for at in range(1, count)), np.inf]
        chapters = [
            {block: s for s, own in subjects.items() for block in blocks_of(encoder, own[at])}
            for at in range(len(parts))
        ]
        for own_s in pairwise(edges_s):
            reach_s = np.add(own_s, [-overlap_s, overlap_s])
            near = [
                _within(blocks, reach_s - part.offset_s, whole=whole)
                for part, blocks in zip(parts, chapters, strict=True)
            ]
            yield Leg(name, subjects, own_s, near, work / count)

    def read(self, advance: Callable[[float], None], leg: Leg) -> Found:
        """Decode a leg once, for all its subjects."""
        found = Found(leg.name, leg.subjects)
        left: dict[str, deque[Block]] = defaultdict(deque)
        for blocks in leg.chapters:
            for block, subject in blocks.items():
                left[subject].append(block)
        watchers = {s: Watcher(self._model, self._surveyor, leg.own_s) for s in left}
        found.distances = {subject: watcher.distances for subject, watcher in watchers.items()}
        share = leg.work / max(sum(map(len, leg.chapters)), 1)
        for chapter, blocks in enumerate(leg.chapters):
            parts = {subject: leg.subjects[subject][chapter] for subject in blocks.values()}
            try:
                for block, readable in self._watch(blocks, parts, watchers):
                    found.readable[subject := blocks[block], chapter].append(readable)
                    left[subject].remove(block)
                    if not left[subject]:
                        found.scores[subject] = watchers.pop(subject).finish()
                    elif left[subject][0].start_s > block.end_s:
                        watchers[subject].let_go()
                    advance(share)
            except UnreadableVideoError as error:
                name = next(iter(parts.values())).chapter.name
                found.failures.append(f"{name}: {error.reason}")
        found.scores |= {subject: watcher.finish() for subject, watcher in watchers.items()}
        return found

    def _watch(
        self, blocks: dict[Block, str], parts: dict[str, Part], watchers: dict[str, Watcher]
    ) -> Iterator[tuple[Block, Spans]]:
        """Give each subject's samples to its watcher. Yield each block with its readable time."""
        encoder, queues = self._encoder, {subject: deque[Block]() for subject in parts}
        keys = {subject: encoder.key(part) for subject, part in parts.items()}
        cached: dict[Block, Path] = {}
        for block, subject in blocks.items():
            queues[subject].append(block)
            if try_block(path := self._cache.path(keys[subject], block.number)) is not None:
                cached[block] = path

        def from_cache(subject: str) -> Iterator[tuple[Block, Spans]]:
            while queues[subject] and (block := queues[subject][0]) in cached:
                check_in()
                records = read_block(cached[queues[subject].popleft()])
                records = records[~records["is_view"]]
                watchers[subject].add_records(parts[subject], records)
                yield block, spans.merge(records["span_s"])

        for subject in parts:
            yield from from_cache(subject)
        seen: dict[Block, list[tuple[float, float]]] = defaultdict(list)
        clips: dict[Block, list[Sample]] = defaultdict(list)
        decoded = [block for block in blocks if block not in cached]
        for block, sample in read_blocks(encoder, decoded, sparing=not self._dense):
            subject = blocks[block]
            watcher, part = watchers[subject], parts[subject]
            if sample is None:
                if block in clips:
                    encoder.prepare(stills := Stills(), part, clips.pop(block), views=False)
                    watcher.add_records(part, encoder.encode(stills))
                yield queues[subject].popleft(), spans.merge(seen.pop(block, []))
                yield from from_cache(subject)
                continue
            seen[block].append((sample.start_s, sample.end_s))
            if encoder.framewise:
                watcher.add(part, sample)
            else:
                clips[block].append(sample)


def _within(blocks: dict[Block, str], span_s: Floats, *, whole: bool) -> dict[Block, str]:
    first_s, last_s = span_s
    near = {b: subject for b, subject in blocks.items() if b.start_s < last_s and b.end_s > first_s}
    if whole:
        return near
    return {
        replace(b, start_s=max(b.start_s, first_s), end_s=min(b.end_s, last_s)): subject
        for b, subject in near.items()
    }
