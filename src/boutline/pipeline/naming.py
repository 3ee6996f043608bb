"""Finding the recording that a label means."""

import difflib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath

from boutline.core.errors import refuse_all
from boutline.core.recording import Recording, name_key
from boutline.core.wording import some
from boutline.pipeline.footage import file_key
from boutline.video.container import SUFFIXES

# A recording's number, and its chapter's if times count from the start of that file.
Target = tuple[int, int | None]


class Names:
    """Exact names come first. Then letter case, a missing extension and extra or missing leading
    folders are forgiven, as long as only one file fits."""

    def __init__(self, recordings: Sequence[Recording], holder: str) -> None:
        self.recordings, self.holder = recordings, holder
        self.exact: dict[str, Target] = {}
        self.foreign: dict[frozenset[Target], str] = {}
        self.whole: dict[str, set[Target]] = defaultdict(set)
        self.tails: dict[str, set[Target]] = defaultdict(set)
        for at, recording in enumerate(recordings):
            for number, chapter in enumerate(recording.chapters):
                target = at, number if len(recording.chapters) > 1 else None
                self.exact[chapter.name] = self.exact[file_key(chapter.path)] = target
                for form in _forms(chapter.name):
                    self.whole[form].add(target)
                for form in _forms(chapter.path.absolute().as_posix()):
                    for tail in _tails(form):
                        self.tails[tail].add(target)
        for at, recording in enumerate(recordings):
            self.exact[recording.name] = at, None
            if recording.name != recording.chapters[0].name:
                self.whole[_forms(recording.name)[0]].add((at, None))

    def fitting(self, name: str) -> set[Target]:
        """Return all that a name could mean."""
        typed = _forms(name)[0]
        return self.whole.get(typed) or self.tails.get(typed) or set()

    def among_others(self, places: Mapping[str, str]) -> dict[str, Target]:
        """Find the names of a table that may cover other footage too, given where each first is."""
        targets, refusals, first = {}, [], dict[Target, str]()
        for name, place in places.items():
            typed = _forms(name)[0]
            foreign = _is_full_path(typed) and any(tail in self.whole for tail in _tails(typed))
            if name not in self.exact and not self.fitting(name) and not foreign:
                continue
            try:
                targets[name] = self.find(name)
            except ValueError as error:
                refusals.append(f"{place}: {error}.")
                continue
            other = first.setdefault(targets[name], name)
            if _forms(other)[0].count("/") != typed.count("/"):
                refusals.append(
                    f'{place}: "{name}" and "{other}" both fit one video. As the footage, give the '
                    "folder from which these names count, or write them alike if they are one."
                )
        refuse_all(refusals)
        return targets

    def find(self, name: str) -> Target:
        """Raise ValueError, with a remedy, unless exactly one recording or file fits."""
        if name in self.exact:
            return self.exact[name]
        if Path(name).is_absolute() and (key := file_key(Path(name))) in self.exact:
            return self.exact[key]
        typed, fits = _forms(name)[0], self.fitting(name)
        # A full path from another computer ends as our name does. A relative one is meant as is.
        if not fits and _is_full_path(typed):
            fits = next((self.whole[tail] for tail in _tails(typed) if tail in self.whole), fits)
            if fits and (other := self.foreign.setdefault(frozenset(fits), name)) != name:
                raise ValueError(
                    f'"{name}" and "{other}" are not on this computer, and both end like one file '
                    "of the footage. Write each as its path within the footage's folder"
                )
        if not fits:
            near = difflib.get_close_matches(name, [each.name for each in self.recordings], 1, 0.5)
            hint = f'Did you mean "{near[0]}"?' if near else f'One is "{self.recordings[0].name}".'
            raise ValueError(
                f'{self.holder} no recording "{name}". {hint} Correct the name, add the '
                "video, or delete its rows"
            )
        if len(fits) > 1:
            names = sorted(self.recordings[at].chapters[n or 0].name for at, n in fits)
            raise ValueError(f'"{name}" could be {some(names, 3)}. Write the name in full')
        return next(iter(fits))


def _is_full_path(typed: str) -> bool:
    return typed.startswith("/") or typed[1:3] == ":/"


def _forms(name: str) -> list[str]:
    path = PurePosixPath(name_key(name.replace("\\", "/")))
    return [str(path), str(path.with_suffix(""))] if path.suffix in SUFFIXES else [str(path)]


def _tails(path: str) -> Iterator[str]:
    parts = path.split("/")
    return ("/".join(parts[first:]) for first in range(len(parts)))
