"""Keeping two runs out of one folder. The system frees a lock when its process ends."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from boutline.core.errors import InputError
from boutline.core.machine import Machine

LOCK = ".in-use"
# Set for processes whose parent holds the lock for them.
HELD_FOR_US = "BOUTLINE_FOLDER_IS_HELD"
# Long enough for another run that only looks whether the lock is free.
WAIT_S = 1.0


@contextmanager
def holding(path: Path, wait_s: float = -1) -> Iterator[None]:
    """Wait for a lock, and leave no file behind."""
    with FileLock(path, timeout=wait_s):
        try:
            yield
        finally:
            with suppress(OSError):
                path.unlink()


@contextmanager
def in_use(folder: Path, machine: Machine | None = None) -> Iterator[None]:
    """Refuse at once if another run is at work there. Different shards may be."""
    if os.environ.get(HELD_FOR_US):
        yield
        return
    shard = machine.share if machine and machine.shard else None
    own = folder / (f"{LOCK}-{shard.number + 1}-of-{shard.count}" if shard else LOCK)
    made = [] if shard else [one for one in (folder, *folder.parents) if not one.exists()]
    with ExitStack() as stack:
        stack.callback(_remove_if_empty, made)
        try:
            stack.enter_context(holding(own, WAIT_S))
            for other in folder.glob(LOCK if shard else f"{LOCK}-*"):
                with holding(other, WAIT_S):
                    pass
        except Timeout as error:
            raise InputError(
                f"Another run is at work in {folder}, so this one did nothing. Wait for it to end, "
                "or give another folder with -o."
            ) from error
        yield


def _remove_if_empty(folders: list[Path]) -> None:
    with suppress(OSError):
        for folder in folders:
            folder.rmdir()
