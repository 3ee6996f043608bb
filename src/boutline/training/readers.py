"""Decoding clips in threads, beside the network."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

MOST_READERS = 16

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_threads(
    work: Callable[[Item], Result], items: Iterable[Item], readers: int, ahead: int = 0
) -> Generator[Result]:
    """Map in order. At most `ahead` results wait, or one for each thread if that is more."""
    readers = min(readers, MOST_READERS)
    waiting: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(readers)
    try:
        for item in items:
            waiting.append(pool.submit(work, item))
            if len(waiting) > max(ahead, readers):
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
