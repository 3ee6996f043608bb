"""Class folders: labels given by sorting clips or stills into a folder for each behavior."""

import math
import os
import string
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from boutline.core.bouts import Label
from boutline.core.diagnostics import Diagnostics
from boutline.core.ethogram import OBSERVED, Ethogram, behavior_key
from boutline.core.messages import InputError, as_text, raise_if_any
from boutline.core.recording import Recording, name_key
from boutline.footage.folders import find_videos
from boutline.footage.groups import join_copies
from boutline.footage.match_names import Names
from boutline.footage.recordings import file_key, find_recordings
from boutline.video.container import is_still

UNKNOWN_SOURCE = "(stills from unknown videos)"
OTHER = {"other", "others", "none", "nothing", "background", "negative", "empty", "blank"}
NEGATIONS = ("no", "not", "non")


def read_class_folders(root: Path, videos: Iterable[Path]) -> list[Label]:
    """Label each file throughout with the name of the folder directly under `root`."""
    labels, errors = [], []
    for video in videos:
        behavior, *rest = video.relative_to(root).parts
        if not rest:
            errors.append(f"{video} is in no behavior's folder. Move it into one, or elsewhere.")
        name = as_text(str(video.absolute()))
        labels.append(Label(name, as_text(behavior), 0.0, math.inf, str(video)))
    raise_if_any(errors)
    if len({label.behavior for label in labels}) < 2:
        raise InputError(
            f"{root} is a folder, so it is read as clips sorted into one folder for each behavior, "
            "but it has fewer than two folders with video or pictures. Give the folder that holds "
            "the behaviors' folders, or a bout table."
        )
    return labels


def others_as_watched(labels: Sequence[Label], declared: Ethogram | None) -> list[Label]:
    """Beside scored video, a folder such as "other" or "not feeding" is time without a behavior.

    As a state, it would compete with the unlabelled time between bouts, which means the same.
    """
    scored = {label.behavior for label in labels if not _is_sorted(label)}
    kept = scored | set(declared.names if declared else ())
    keys = {behavior_key(label.behavior) for label in labels}
    negated = {
        f"{word}{joint}{key}" for word in NEGATIONS for joint in ("", "-", "_") for key in keys
    }

    def is_other(name: str) -> bool:
        return bool(scored) and name not in kept and behavior_key(name) in OTHER | negated

    return [replace(row, behavior=OBSERVED) if is_other(row.behavior) else row for row in labels]


def _is_sorted(label: Label) -> bool:
    return label.end_s == math.inf and as_text(str(Path(label.place).absolute())) == label.recording


def footage_and_clips(
    footage: Path, label_paths: Sequence[Path], diagnostics: Diagnostics
) -> tuple[list[Recording], list[Recording]]:
    """Return the footage, and then that with the clips of class folders that lie outside it.

    Those train but are not predicted. Pictures are footage only where they are the labels too.
    """
    roots = [path for path in label_paths if path.is_dir()]
    stills = os.path.realpath(footage) in map(os.path.realpath, roots)
    recordings = find_recordings(footage, diagnostics, stills=stills)
    count = len(recordings)
    file_keys = {file_key(file.path) for recording in recordings for file in recording.chapters}
    for root in roots:
        if all(file_key(video) in file_keys for video in find_videos(root, stills=True)):
            continue
        for clip in find_recordings(root, diagnostics, stills=True):
            if file_key(clip.chapters[0].path) in file_keys:
                continue
            file_keys.update(file_key(file.path) for file in clip.chapters)
            name = as_text((root / clip.name).as_posix())
            group = name if clip.group == clip.name else clip.group
            files = (replace(file, name=as_text(file.path.as_posix())) for file in clip.chapters)
            recordings.append(replace(clip, name=name, group=group, chapters=tuple(files)))
    grouped = _regrouped(recordings, roots)
    return grouped[:count], grouped


def _regrouped(recordings: list[Recording], roots: Sequence[Path]) -> list[Recording]:
    """Put each sorted file that no table gave a group with the video that it was cut from.

    Frames of one video are near copies, so a still is never a group of its own.
    """
    places = [_place(recording, roots) for recording in recordings]
    videos = [video for video, place in zip(recordings, places, strict=True) if not place]
    groups = {name_key(video.group): video for video in videos}
    names = Names(videos, "the footage has")

    @cache
    def video_named(name: str) -> Recording | None:
        matches = {videos[number].group: videos[number] for number, _ in names.fitting(name)}
        return matches.popitem()[1] if len(matches) == 1 else groups.get(name_key(name))

    result, unmatched = list(recordings), {}
    for number, (recording, place) in enumerate(zip(recordings, places, strict=True)):
        if not place or recording.group != recording.name:
            continue
        folders, stem = place[1:-1], Path(place[-1]).stem
        clues = ["/".join([*folders, prefix]) for prefix in _prefixes(stem)]
        clues.append("/".join(folders))
        clues += [prefix for name in (stem, *folders) for prefix in _prefixes(name)]
        if video := next(filter(None, map(video_named, filter(None, clues))), None):
            columns = {**video.columns, **recording.columns}
            result[number] = replace(recording, group=video.group, columns=columns)
        else:
            unmatched[number] = place
    for number, group in _by_folder(unmatched).items():
        result[number] = replace(result[number], group=group)
    return result


def _place(recording: Recording, roots: Sequence[Path]) -> tuple[str, ...]:
    """Return a sorted file's behavior, folders and name, or nothing for other footage."""
    path = recording.chapters[0].path.absolute()
    root = next((root for root in roots if path.is_relative_to(root.absolute())), None)
    return path.relative_to(root.absolute()).parts if root else ()


def _prefixes(name: str) -> list[str]:
    """Return its prefixes. A cut piece is usually named as its video, a separator, and more."""
    return [name, *(name[:end] for end in range(len(name) - 1, 0, -1) if name[end] in "_-. ")]


def _by_folder(places: Mapping[int, tuple[str, ...]]) -> dict[int, str]:
    """Group stills by folder, with any clips in the same. Folders that share a series are one."""
    folders, series, telling = {}, {}, {}
    for number, place in places.items():
        folders[number] = place[1] if len(place) > 2 else UNKNOWN_SOURCE
        if is_still(file := Path(place[-1])):
            series[number] = file.stem.rstrip(string.digits)
            # One name for all, such as frame_, tells nothing. Nor does the behavior's.
            if name_key(place[0]) not in name_key(series[number]):
                telling[number] = series[number]
    if len(set(telling.values())) < 2:
        telling.clear()
    used = {folders[number] for number in series} - {UNKNOWN_SOURCE}
    chosen = [number for number in places if number in series or folders[number] in used]
    shared = [[telling[number]] if number in telling else [] for number in chosen]
    joined = join_copies([folders[number] for number in chosen], shared)
    return {
        number: group if folders[number] != UNKNOWN_SOURCE else UNKNOWN_SOURCE
        for number, group in zip(chosen, joined, strict=True)
    }
