"""Decoding a file once for all the blocks that are wanted of it, whichever subject's they are."""

import math
import queue
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from boutline.core import spans
from boutline.core.spans import EPSILON_S, Flags, Floats, Spans
from boutline.models.cores import check_in
from boutline.models.encoder import Encoder
from boutline.pipeline.footage import Part
from boutline.video.frames import Frame, read_frames
from boutline.video.index import VideoIndex
from boutline.video.sampling import Feed, Sample, Sampler, frames_at

BLOCKS_AHEAD = 3
# A leg begins by decoding up to two groups of pictures that the one before it decoded too.
SHORTEST_LEG_S = 20.0
LONGEST_LEG_S = 600.0

Item = TypeVar("Item")


@dataclass(frozen=True, eq=False)
class Block:
    """The samples of one subject whose frames start in some time of a file."""

    feed: Feed
    number: int
    start_s: float
    end_s: float

    def holds(self, sample: Sample) -> bool:
        """Say whether a sample is its own."""
        return self.start_s <= sample.frame.time_s + EPSILON_S < self.end_s


def blocks_of(encoder: Encoder, feed: Feed, wanted: Spans | None = None) -> list[Block]:
    """Return the blocks that show the subject, or show it in or next to the wanted time."""
    index, shown = feed.index, feed.shown
    if wanted is not None:
        near = spans.widen(wanted, encoder.margin * encoder.stride_in(index))
        shown &= near[:, 0].searchsorted(index.ends_s) > near[:, 1].searchsorted(index.starts_s)
    edges_s = encoder.block_edges(index)
    numbers = np.unique(edges_s.searchsorted(index.starts_s[shown] + EPSILON_S, "right") - 1)
    return [Block(feed, n, float(edges_s[n]), float(edges_s[n + 1])) for n in numbers.tolist()]


def count_legs(
    own_s: float,
    later_s: float,
    cores: int,
    least_s: float = 0,
    longest_s: float = LONGEST_LEG_S,
) -> int:
    """Say into how many legs to cut some footage, so that all cores finish at about one time."""
    length_s = min((own_s + later_s) / cores, longest_s, LONGEST_LEG_S)
    most = int(own_s // max(least_s, SHORTEST_LEG_S))
    return max(min(math.ceil(own_s / max(length_s, EPSILON_S) - 0.01), most), 1)


def read_blocks(
    due_in: Callable[[VideoIndex], Flags], blocks: Sequence[Block], *, sparing: bool = False
) -> Iterator[tuple[Block, Sample | None]]:
    """Yield the samples of some blocks of one file, and None once a block has no more.

    One subject's blocks come one after another. With `sparing`, frames are not decoded if neither
    a sample nor another frame needs them.
    """
    if not blocks:
        return
    index, blocks = blocks[0].feed.index, sorted(blocks, key=lambda block: block.start_s)
    due = due_in(index)
    # The due frames on either side fix where the time of the first and last sample ends.
    due_s = np.r_[0, index.shown_s[due], index.duration_s]
    edges = due_s[1:-1].searchsorted([(b.start_s - EPSILON_S, b.end_s - EPSILON_S) for b in blocks])
    reaches_s = due_s[edges + np.array([0, 1])]
    used = due.copy()
    for feed in {id(block.feed): block.feed for block in blocks}.values():
        used[index.shown_s.searchsorted(feed.in_view[:, 0])] = True

    coming = deque(zip(blocks, reaches_s.tolist(), strict=True))
    going: dict[Block, tuple[Sampler, float]] = {}

    def finish(block: Block) -> Iterator[tuple[Block, Sample | None]]:
        if (last := going.pop(block)[0].held) and block.holds(last):
            yield block, last
        yield block, None

    for frame in read_frames(index, spans.merge(reaches_s), used if sparing else None):
        check_in()
        while coming and coming[0][1][0] <= frame.time_s:
            block, (_, last_s) = coming.popleft()
            going[block] = Sampler(due), last_s
        for block, (sampler, last_s) in list(going.items()):
            track = block.feed.track
            shown = not track or track.shows(frame.time_s, frame.end_s)
            if shown and (sample := sampler.add(frame)) and block.holds(sample):
                yield block, sample
            held_s = sampler.held.frame.time_s if sampler.held else 0
            if frame.time_s >= last_s or held_s + EPSILON_S >= block.end_s:
                yield from finish(block)
        if not going and not coming:
            return
    for block in list(going):
        yield from finish(block)
    yield from ((block, None) for block, _ in coming)


def frames_of(parts: Sequence[Part], times_s: Floats) -> Iterator[tuple[Part, Frame]]:
    """Yield the frames of some of a recording's samples. The times must be in order."""
    joins = times_s.searchsorted([part.offset_s for part in parts[1:]])
    for part, own_s in zip(parts, np.split(times_s, joins), strict=True):
        yield from ((part, frame) for frame in frames_at(part.index, own_s - part.offset_s))


def ahead(items: Generator[Item]) -> Generator[Item]:
    """Run a generator in another thread, a few items ahead. Closing the result stops it."""
    ready: queue.Queue[tuple[Item] | Exception | None] = queue.Queue(BLOCKS_AHEAD)
    stop = threading.Event()

    def produce() -> None:
        try:
            with closing(items):
                for item in items:
                    ready.put((item,))
                    if stop.is_set():
                        return
            ready.put(None)
        except Exception as error:
            ready.put(error)

    thread = threading.Thread(target=produce, daemon=True)
    thread.start()
    try:
        while (entry := ready.get()) is not None:
            if isinstance(entry, Exception):
                raise entry
            yield entry[0]
    finally:
        stop.set()
        while not ready.empty():
            ready.get()
        thread.join()
