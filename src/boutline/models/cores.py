"""Keeping every core busy, each with a piece of footage of its own.

A thread decodes its piece and runs the network on it in turn. So no decoder fights a network for
a core, whichever of the two is the slower.
"""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait
from contextvars import ContextVar
from typing import TypeVar

import torch

Job = TypeVar("Job")
Result = TypeVar("Result")

LARGE_BYTES = 31 * 2**20

_CHECK: ContextVar[Callable[[], None]] = ContextVar("check", default=lambda: None)


def check_in() -> None:
    """Let a job be stopped, or be given the cores that others have left. Call it often."""
    _CHECK.get()()


def on_cores(
    work: Callable[[Job], Result], jobs: Iterable[Job], cores: int, at_once: int = 0
) -> Generator[Result]:
    """Map in order. A job is drawn only when it is next to start. Closing this stops them all.

    Each job has a core, unless fewer may run `at_once`.
    """
    at_once = at_once or cores
    ordered: deque[Future[Result]] = deque()
    running: set[int] = set()
    stop, usual = threading.Event(), torch.get_num_threads()

    # Once glibc has seen so large a block freed, it keeps smaller ones for reuse. It would
    # otherwise fetch and clear the pages of each layer's output anew.
    torch.empty(LARGE_BYTES, dtype=torch.uint8)

    def check() -> None:
        if stop.is_set():
            raise CancelledError
        if torch.get_num_threads() != (share := max(min(cores, usual) // len(running), 1)):
            torch.set_num_threads(share)

    def run(job: Job) -> Result:
        _CHECK.set(check)
        running.add(threading.get_ident())
        try:
            check()
            return work(job)
        finally:
            running.remove(threading.get_ident())

    pool, unfinished = ThreadPoolExecutor(at_once), set[Future[Result]]()
    try:
        for job in jobs:
            ordered.append(future := pool.submit(run, job))
            unfinished.add(future)
            while len(unfinished) > at_once:
                unfinished = _after_one(unfinished)
            while ordered and ordered[0].done():
                yield ordered.popleft().result()
        while unfinished:
            unfinished = _after_one(unfinished)
        while ordered:
            yield ordered.popleft().result()
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(usual)


def _after_one(futures: set[Future[Result]]) -> set[Future[Result]]:
    """Wait a moment for any to end, and raise its error. On Windows, only then is Ctrl-C heard."""
    done, left = wait(futures, 1, FIRST_COMPLETED)
    for future in done:
        future.result()
    return left
