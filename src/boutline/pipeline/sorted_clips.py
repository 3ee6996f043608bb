"""The recordings that folders of sorted clips and still frames bring to a study."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from boutline.core.recording import Recording, name_key
from boutline.pipeline.footage import file_key, find_recordings
from boutline.pipeline.naming import Names
from boutline.pipeline.progress import Progress
from boutline.video.container import find_videos, is_still

UNKNOWN_SOURCE = "(stills from unknown videos)"


def footage_and_clips(
    footage: Path, label_paths: Sequence[Path], progress: Progress
) -> tuple[list[Recording], list[Recording]]:
    """Return the footage, and then that with the sorted clips that lie outside it.

    Those train but are not predicted. Pictures are footage only where they are the labels too.
    """
    roots = [path for path in label_paths if path.is_dir()]
    stills = footage.resolve() in [root.resolve() for root in roots]
    recordings = find_recordings(footage, progress, stills=stills)
    count, known = len(recordings), {file_key(c.path) for r in recordings for c in r.chapters}
    for root in roots:
        if all(file_key(video) in known for video in find_videos(root, stills=True)):
            continue
        for clip in find_recordings(root, progress, stills=True):
            if file_key(clip.chapters[0].path) not in known:
                known.update(file_key(chapter.path) for chapter in clip.chapters)
                name = (root / clip.name).as_posix()
                group = name if clip.group == clip.name else clip.group
                chapters = tuple(replace(c, name=c.path.as_posix()) for c in clip.chapters)
                recordings.append(replace(clip, name=name, group=group, chapters=chapters))
    grouped = _group_stills(recordings, roots)
    return grouped[:count], grouped


def _group_stills(recordings: list[Recording], roots: Sequence[Path]) -> list[Recording]:
    """Frames of one video are near copies, so a still is never a group of its own.

    Unless a table gave it one, it takes that of the video that its folder or its name points to.
    """
    videos = [each for each in recordings if not is_still(each.chapters[0].path)]
    groups = {name_key(each.group): each.group for each in videos}
    names = Names(videos, "the footage has")

    @cache
    def group_of(source: str) -> str | None:
        found = {videos[at].group for at, _ in names.fitting(source)}
        return groups.get(name_key(source)) or (found.pop() if len(found) == 1 else None)

    def regrouped(still: Recording) -> Recording:
        path = still.chapters[0].path
        if not is_still(path) or still.group != still.name:
            return still
        root = next((r for r in roots if path.absolute().is_relative_to(r.absolute())), path.parent)
        if folders := path.absolute().relative_to(root.absolute()).parts[1:-1]:
            source = "/".join(folders)
            return replace(still, group=group_of(source) or group_of(folders[0]) or folders[0])
        # Frames are usually saved as the video's name, a separator and a number.
        stem = path.stem
        starts = (stem[:at] for at in range(len(stem) - 1, 0, -1) if stem[at] in "_-. ")
        return replace(still, group=next(filter(None, map(group_of, starts)), UNKNOWN_SOURCE))

    return [regrouped(each) for each in recordings]
