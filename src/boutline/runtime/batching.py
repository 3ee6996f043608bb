"""Putting pictures through a network from any number of threads, with every core kept busy.

A thread decodes its chunk of footage and runs the network on it in turn. So no decoder fights a
network for a core, whichever of the two is the slower.
"""

import queue
import threading
from bisect import bisect
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from itertools import accumulate
from typing import Generic

import torch
from torch import Tensor

from boutline.core.machine import Machine
from boutline.core.messages import InputError
from boutline.core.threads import Job, Result, check_cancelled, ordered_map
from boutline.runtime.device import choose_device, describe

CPU_BATCH = 8
GPU_BATCH = 64
LARGE_BYTES = 31 * 2**20


class BatchRunner:
    """Runs a network on batches of pictures, for any number of threads.

    On a CPU every thread runs its own batches. On a GPU they take turns: two at a time with CUDA,
    so that one's pictures travel while the other's are worked on, and one at a time on Apple's.
    """

    def __init__(self, machine: Machine) -> None:
        self.device, self.dtype = choose_device(machine)
        self.runs_on, self.threads = describe(self.device, self.dtype), machine.threads
        self.batch = CPU_BATCH if self.device.type == "cpu" else GPU_BATCH
        self._streams: queue.SimpleQueue[torch.cuda.Stream | None] = queue.SimpleQueue()
        for _ in range({"cuda": 2, "mps": 1}.get(self.device.type, 0)):
            self._streams.put(torch.cuda.Stream() if self.device.type == "cuda" else None)  # type: ignore[no-untyped-call]

    def batch_of(self, frames: int) -> int:
        """Return how many pictures go through at once, as whole clips of so many frames."""
        return max(self.batch // frames, 1) * frames

    @torch.no_grad()
    def map(self, run: Callable[[slice], Tensor], counts: Sequence[int], frames: int = 1) -> Tensor:
        """Join the results for all batches of some runs of pictures, which no batch spans.

        Batches shrink until they fit.
        """
        done, results, ends = 0, list[Tensor](), list(accumulate(counts))

        def run_next(size: int) -> int:
            stop = min(done + size // frames * frames, ends[bisect(ends, done)])
            with self._turn():
                results.append(run(slice(done, stop)).cpu())
            return stop

        remedy = "Close other programs that use it, or give --device cpu."
        while done < ends[-1]:
            check_cancelled()
            done, size = halving(run_next, tried := self.batch_of(frames), frames, remedy)
            if size < tried:
                self.batch = min(self.batch, size)
        return torch.cat(results)

    @contextmanager
    def _turn(self) -> Iterator[None]:
        if self.device.type == "cpu":
            yield
            return
        stream = self._streams.get()
        try:
            if stream is not None:
                stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream) if stream is not None else nullcontext():
                yield
        finally:
            self._streams.put(stream)


def halving(
    work: Callable[[int], Result], size: int, smallest: int, remedy: str
) -> tuple[Result, int]:
    """Halve a batch's size until the work on it fits the GPU. Return the result, and that size."""
    while True:
        try:
            return work(size), size
        except RuntimeError as error:
            # An Apple GPU says so only in the message.
            if not isinstance(error, torch.OutOfMemoryError) and "out of memory" not in str(error):
                raise
            if size <= smallest:
                raise InputError(
                    f"The graphics card has too little free memory for this network. {remedy}"
                ) from error
            size = max(size // 2, smallest)


def on_cores(
    work: Callable[[Job], Result], jobs: Iterable[Job], cores: int, at_once: int = 0
) -> Generator[Result]:
    """Map in order. Each job has a core, unless fewer may run `at_once`."""
    running, torch_threads = set[int](), torch.get_num_threads()
    # Once glibc has seen so large a block freed, it keeps smaller ones for reuse. It would
    # otherwise fetch and clear the pages of each layer's output anew.
    torch.empty(LARGE_BYTES, dtype=torch.uint8)

    def share_cores() -> None:
        if torch.get_num_threads() != (share := max(min(cores, torch_threads) // len(running), 1)):
            torch.set_num_threads(share)

    def run(job: Job) -> Result:
        running.add(threading.get_ident())
        try:
            check_cancelled()
            return work(job)
        finally:
            running.remove(threading.get_ident())

    try:
        yield from ordered_map(run, jobs, at_once or cores, on_check=share_cores)
    finally:
        torch.set_num_threads(torch_threads)


@contextmanager
def one_core() -> Iterator[None]:
    """Keep torch to a single core, so that no sum depends on the number of cores."""
    torch_threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(torch_threads)


def one_core_each(
    work: Callable[[Job], Result], jobs: Iterable[Job], cores: int
) -> Generator[Result]:
    """Map in order, with each job on a single core."""

    def run(job: Job) -> Result:
        torch.set_num_threads(1)
        return work(job)

    with one_core():
        yield from ordered_map(run, jobs, cores)


class Lazy(Generic[Result]):
    """Builds a network for the first thread that asks. The others wait for it."""

    def __init__(self, build: Callable[[], Result], device: torch.device) -> None:
        self._build, self._device, self._lock = build, device, threading.Lock()
        self._built: Result | None = None

    def __call__(self) -> Result:
        with self._lock:
            if self._built is None:
                self._built = self._build()
                if self._device.type == "cuda":
                    # Another stream must not read weights that are still on their way.
                    torch.cuda.synchronize()
            return self._built
