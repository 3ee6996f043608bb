"""Putting pictures through a network, from any number of threads."""

import queue
import threading
from bisect import bisect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from itertools import accumulate
from typing import Generic, TypeVar

import torch
from torch import Tensor

from boutline.core.errors import InputError
from boutline.core.machine import Machine
from boutline.models.cores import check_in
from boutline.models.device import choose_device, describe, is_out_of_memory

CPU_BATCH = 8
GPU_BATCH = 64

Built = TypeVar("Built")


class Engine:
    """On a CPU every thread runs its own batches. On a GPU they take turns: two at a time with
    CUDA, so that one's pictures travel while the other's are worked on, and one on Apple's."""

    def __init__(self, machine: Machine) -> None:
        self.device, self.dtype = choose_device(machine)
        self.runs_on, self.threads = describe(self.device, self.dtype), machine.threads
        self.batch = CPU_BATCH if self.device.type == "cpu" else GPU_BATCH
        self._lanes: queue.SimpleQueue[torch.cuda.Stream | None] = queue.SimpleQueue()
        for _ in range({"cuda": 2, "mps": 1}.get(self.device.type, 0)):
            self._lanes.put(torch.cuda.Stream() if self.device.type == "cuda" else None)  # type: ignore[no-untyped-call]

    def batch_of(self, frames: int) -> int:
        """Return how many pictures go through at once, as whole clips of so many frames."""
        return max(self.batch // frames, 1) * frames

    @torch.no_grad()
    def map(self, run: Callable[[slice], Tensor], counts: Sequence[int], frames: int = 1) -> Tensor:
        """Join the results for all batches of some runs of pictures, which no batch spans.

        Batches shrink until they fit.
        """
        done, results, ends = 0, [], list(accumulate(counts))
        while done < ends[-1]:
            check_in()
            size = self.batch_of(frames)
            stop = min(done + size, ends[bisect(ends, done)])
            try:
                with self._turn():
                    results.append(run(slice(done, stop)).cpu())
                done = stop
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                if size == frames:
                    raise InputError(
                        "The graphics card has too little free memory for this network. Close "
                        "other programs that use it, or give --device cpu."
                    ) from error
                self.batch = min(self.batch, size // 2)
        return torch.cat(results)

    @contextmanager
    def _turn(self) -> Iterator[None]:
        if self.device.type == "cpu":
            yield
            return
        lane = self._lanes.get()
        try:
            if lane is not None:
                lane.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(lane) if lane is not None else nullcontext():
                yield
        finally:
            self._lanes.put(lane)


class Once(Generic[Built]):
    """Builds a network for the first thread that asks. The others wait for it."""

    def __init__(self, build: Callable[[], Built], device: torch.device) -> None:
        self._build, self._device, self._lock = build, device, threading.Lock()
        self._built: Built | None = None

    def __call__(self) -> Built:
        with self._lock:
            if self._built is None:
                self._built = self._build()
                if self._device.type == "cuda":
                    # Another stream must not read weights that are still on their way.
                    torch.cuda.synchronize()
            return self._built
