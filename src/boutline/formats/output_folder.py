"""A folder of results. boutline.json says what it holds, so only our own files are replaced.

A lock keeps two runs out of one folder. The system frees it when its process ends.
"""

import json
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock, Timeout

from boutline.core.files import Location, checksum, naming, replacing
from boutline.core.machine import Machine
from boutline.core.messages import InputError, raise_if_any
from boutline.formats.content import MISSHAPEN
from boutline.formats.output_file import check_not_inputs, check_writable, locked
from boutline.formats.table import write_table

RESULTS_FORMAT = 2
MANIFEST = "boutline.json"
WRITING = ".boutline-writing"
LOCK = ".in-use"
# Set for processes whose parent holds the lock for them.
LOCKED_BY_PARENT = "BOUTLINE_FOLDER_IS_HELD"
# Long enough for another run that only looks whether the lock is free.
WAIT_S = 1.0
# Figures, pages and tables, by file name.
Contents = Mapping[str, bytes | str | pd.DataFrame]


class OutputFolder:
    """Made before any slow work, so that a folder that cannot be used is refused at once.

    Files that `may_be_open` in another program, as a log is while it grows, do not stop the work.
    With `made_from`, which names each file's source, the files are independent of each other, and
    an earlier one stays unless it is written again.
    """

    def __init__(
        self,
        path: Path,
        holds: str,
        names: Sequence[str],
        *,
        may_be_open: bool = False,
        made_from: Mapping[str, str] | None = None,
    ) -> None:
        self.path, self.holds, self.names, self._made_from = path, holds, names, made_from or {}
        check_writable(path)
        raise_if_any(self._obstacles() or ([] if may_be_open else self.locked()))

    def check_not_inputs(self, inputs: Iterable[Location | None]) -> None:
        """Refuse if one of the files that will be replaced is being read."""
        check_not_inputs((self.path / name for name in self.names), inputs)

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Yield a scratch folder. If the block ends well, its files replace the earlier ones."""
        self.path.mkdir(parents=True, exist_ok=True)
        with holding(self.path / WRITING), naming(self.path), self._scratch() as scratch:
            yield scratch
            # On a drive that is not its own, macOS adds a ._NAME, which moves with its file.
            files = {path.name: _digest(path) for path in sorted(scratch.glob("[!.]*"))}
            earlier, sources = self._written()
            sources |= {name: self._made_from[name] for name in files if name in self._made_from}
            stale = set(self.names) - set(files) - set(self._made_from)
            remaining = {name: digest for name, digest in earlier.items() if name not in stale}
            # During a long run, someone may have edited a file or opened it in a spreadsheet.
            obstacles = self._obstacles() or self.locked()
            target = self._new_folder("new") if obstacles else self.path
            # Killed among the moves, the folder must still know both its old and its new files.
            self._describe(target, files=earlier, coming=files, made_from=sources)
            for file in files:
                # safetensors makes files that only their owner can read.
                shutil.copymode(target / MANIFEST, scratch / file)
                (scratch / file).replace(target / file)
            for name in stale:
                (target / name).unlink(missing_ok=True)
            self._describe(target, files=remaining | files, made_from=sources)
            if obstacles:
                raise InputError("\n".join([*obstacles, f"The new results are in {target}."]))

    def write(self, files: Contents) -> None:
        """Replace the earlier files with these."""
        with self.writing() as scratch:
            write_files(scratch, files)

    def locked(self) -> list[str]:
        """Say which of its files cannot be replaced just now, if any."""
        return locked(self.path / name for name in self.names)

    def _obstacles(self) -> list[str]:
        manifest = read_manifest(self.path)
        if manifest and manifest["holds"] != self.holds:
            return [f"{self.path} holds {manifest['holds']}. Give another folder."]
        listed = {*manifest["files"].items(), *manifest["coming"].items()} if manifest else set()
        return [
            f"{path} was edited, or is not boutline's, and would be overwritten. "
            "Move it, or give another folder."
            for name in self.names
            if (path := self.path / name).exists() and (name, _digest(path)) not in listed
        ]

    @contextmanager
    def _scratch(self) -> Iterator[Path]:
        for left_by_a_kill in self.path.glob(f"{WRITING}-*"):
            shutil.rmtree(left_by_a_kill, ignore_errors=True)
        scratch = self._new_folder(WRITING)
        try:
            yield scratch
        finally:
            shutil.rmtree(scratch, ignore_errors=True)

    def _new_folder(self, prefix: str) -> Path:
        # Only its owner may open a folder of tempfile's, and on Windows what was made in it.
        folder = self.path / f"{prefix}-{uuid.uuid4().hex[:8]}"
        folder.mkdir()
        return folder

    def _written(self) -> tuple[dict[str, str], dict[str, str]]:
        """Return each earlier file's checksum, and what it was made from where that was kept."""
        manifest = read_manifest(self.path) or {"files": {}, "coming": {}, "made_from": {}}
        pending = manifest["coming"].items()
        moved = {name: digest for name, digest in pending if digest == _digest(self.path / name)}
        return dict(manifest["files"]) | moved, manifest["made_from"]

    def _describe(self, folder: Path, made_from: dict[str, str], **listed: dict[str, str]) -> None:
        listed |= {"made_from": made_from} if made_from else {}
        about = {"format": RESULTS_FORMAT, "boutline": version("boutline"), "holds": self.holds}
        with replacing(folder / MANIFEST) as scratch:
            scratch.write_text(json.dumps(about | listed, indent=2), encoding="utf-8")


def read_manifest(folder: Path) -> dict[str, Any] | None:
    """Return what a folder says of itself, or None if boutline did not write it.

    "files" has each file's checksum, "coming" those of the pending files, which were being moved
    in, and "made_from" what identifies the source of each file.
    """
    path = folder / MANIFEST
    if not path.is_file():
        return None
    try:
        values = json.loads(path.read_bytes())
        if values["format"] > RESULTS_FORMAT:
            raise InputError(f"{folder} was written by a newer boutline. Upgrade boutline.")
        listed = {key: dict(values.get(key, {})) for key in ("coming", "made_from")}
        return {"holds": values["holds"], "files": dict(values["files"]), **listed}
    except MISSHAPEN as error:
        raise InputError(f"{path} is damaged. Remove it, or use another folder.") from error


def write_files(folder: Path, files: Contents) -> None:
    """Write each file under its name."""
    for name, content in files.items():
        if isinstance(content, pd.DataFrame):
            write_table(content, folder / name)
        else:
            (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)


def _digest(path: Path) -> str:
    return checksum(path) if path.is_file() else ""


@contextmanager
def in_use(folder: Path, machine: Machine | None = None) -> Iterator[None]:
    """Refuse at once if another run is at work there. Different shards may be."""
    if os.environ.get(LOCKED_BY_PARENT):
        yield
        return
    shard = machine.parsed_shard if machine and machine.shard else None
    lock = folder / (f"{LOCK}-{shard.number + 1}-of-{shard.count}" if shard else LOCK)
    created = [] if shard else [path for path in (folder, *folder.parents) if not path.exists()]
    with ExitStack() as stack:
        stack.callback(_remove_if_empty, created)
        try:
            stack.enter_context(holding(lock, WAIT_S))
            for other in folder.glob(LOCK if shard else f"{LOCK}-*"):
                with holding(other, WAIT_S):
                    pass
        except Timeout as error:
            raise InputError(
                f"Another run is at work in {folder}, so this one did nothing. Wait for it to end, "
                "or give another folder with -o."
            ) from error
        yield


@contextmanager
def holding(path: Path, wait_s: float = -1) -> Iterator[None]:
    """Wait for a lock, and leave no file behind."""
    with FileLock(path, timeout=wait_s):
        try:
            yield
        finally:
            with suppress(OSError):
                path.unlink()


def _remove_if_empty(folders: list[Path]) -> None:
    with suppress(OSError):
        for folder in folders:
            folder.rmdir()
