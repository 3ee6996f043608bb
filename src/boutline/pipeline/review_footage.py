"""Opening the footage behind a review, each recording when it is first wanted."""

import threading
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from boutline.core.errors import InputError
from boutline.core.recording import Recording
from boutline.core.tracks import Key
from boutline.pipeline.footage import Part, Problems, index_parts
from boutline.pipeline.progress import Progress
from boutline.pipeline.subjects import Subjects, Tracks, subjects_of
from boutline.reviewing.desk import Desk
from boutline.video.container import claims
from boutline.video.proxy import Files

OPEN_AT_ONCE = 64


class _Silent(Progress):
    """The page says what is wrong with a file. The terminal would say so for every clip."""

    def warn(self, text: str, heading: str = "Note") -> None:
        pass


class Footage:
    """Any thread may ask. What is remembered is forgotten when there are new predictions."""

    def __init__(self, desk: Desk) -> None:
        self._desk, self._sources = desk, desk.predictions.sources
        self._locks: dict[str, threading.Lock] = defaultdict(threading.Lock)
        self._tracks, self._subjects = lru_cache(1)(self._read), lru_cache(OPEN_AT_ONCE)(self._open)

    def parts(self, key: Key) -> list[Part]:
        """Return one subject's files."""
        if self._sources is not self._desk.predictions.sources:
            self._sources = self._desk.predictions.sources
            self._tracks.cache_clear()
            self._subjects.cache_clear()
        with self._locks[key[0]]:
            if key[1] not in (subjects := self._subjects(key[0])):
                raise InputError(f'"{key[0]}" has no track of "{key[1]}" any more. Predict again.')
        return subjects[key[1]]

    def files(self, key: Key) -> Files:
        """Return them with the times at which they start."""
        return [(part, part.offset_s) for part in self.parts(key)]

    def _read(self) -> Tracks | None:
        path, problems = self._sources.tracks, Problems(_Silent())
        return Tracks(Path(path), self._sources.recordings, problems) if path else None

    def _open(self, name: str) -> Subjects:
        recording, problems = self._desk.recordings.get(name), Problems(_Silent())
        if not recording or not (parts := index_parts(recording, problems)):
            raise InputError(
                f"{' '.join(problems.failures) or f'{name} is no longer listed.'} If the footage "
                "has moved, start again with: boutline review FOOTAGE -o OUT"
            )
        return subjects_of(recording, parts, self._tracks())


def with_lengths(recordings: Sequence[Recording], problems: Problems) -> list[Recording]:
    """Take each file's length from its header, and read through it only if that has none."""
    found = []
    with problems.progress.task("Listing footage", len(recordings)) as advance:
        for each in recordings:
            lengths_s = [one.duration_s or claims(one.path).duration_s for one in each.chapters]
            if not all(lengths_s):
                lengths_s = [part.end_s - part.offset_s for part in index_parts(each, problems)]
            pairs = zip(each.chapters, [*lengths_s, *[0.0] * len(each.chapters)], strict=False)
            found.append(replace(each, chapters=tuple(replace(c, duration_s=s) for c, s in pairs)))
            advance(1)
    return found
