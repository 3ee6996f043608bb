"""Getting a file's tokens block by block: from the cache, or by decoding ahead of the backbone."""

import queue
import threading
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from itertools import groupby
from typing import TypeVar

import numpy as np

from boutline.core import spans
from boutline.core.spans import EPSILON_S, Floats, Ints, Spans
from boutline.models.encoder import Encoder, Stills
from boutline.pipeline.footage import Part
from boutline.video.frames import Frame
from boutline.video.sampling import Feed, frames_at

BLOCKS_AHEAD = 3

Item = TypeVar("Item")


def block_numbers(encoder: Encoder, feed: Feed, wanted: Spans | None = None) -> list[int]:
    """Return the blocks that show the subject, or show it in or next to the wanted time."""
    index, shown = feed.index, feed.shown
    if wanted is not None:
        near = spans.widen(wanted, encoder.margin * encoder.stride_in(index))
        shown &= near[:, 0].searchsorted(index.ends_s) > near[:, 1].searchsorted(index.starts_s)
    return [int(n) for n in np.unique(_block_at(encoder.block_edges(index), index.starts_s[shown]))]


def _block_at(edges_s: Floats, times_s: Floats | float) -> Ints:
    return np.asarray(edges_s.searchsorted(times_s + EPSILON_S, "right") - 1)


def decode_blocks(
    encoder: Encoder, feed: Feed, numbers: Sequence[int], *, views: bool
) -> Iterator[Stills]:
    """Yield the pictures of each block in turn."""
    if not numbers:
        return
    edges_s = encoder.block_edges(feed.index)
    blocks = spans.merge(edges_s[np.array(numbers)[:, None] + [0, 1]])
    # The samples on either side fix where the time of the first and last one ends.
    frames = feed.frames(spans.widen(blocks, 2 * encoder.stride_in(feed.index)))
    samples = encoder.sample(feed.index, frames)
    by_block = groupby(samples, lambda sample: int(_block_at(edges_s, sample.frame.time_s)))
    current = next(by_block, None)
    for number in numbers:
        while current and current[0] < number:
            current = next(by_block, None)
        own = current[1] if current and current[0] == number else ()
        yield encoder.prepare(feed, own, views=views)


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
