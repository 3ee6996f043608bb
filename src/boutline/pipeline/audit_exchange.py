"""An audit's windows as clips to score in BORIS or any other tool, and their labels read back."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from math import inf
from pathlib import Path

import numpy as np

from boutline.core import spans
from boutline.core.bouts import Bouts, Label
from boutline.core.errors import InputError, refuse_all
from boutline.core.ethogram import OBSERVED, Behavior, behavior_key
from boutline.core.labelling import PAST_END_S, merge_rows
from boutline.core.wording import counted, some
from boutline.formats.labels.boris_writing import write_boris_project
from boutline.formats.labels.media import Media
from boutline.formats.output_file import check_writable
from boutline.pipeline.footage import Problems, part_at
from boutline.pipeline.label_files import read_labels
from boutline.pipeline.review_footage import Footage
from boutline.reviewing.actions import closing_edit
from boutline.reviewing.audit import Audit
from boutline.reviewing.desk import Desk
from boutline.reviewing.sheet import TICK_S, Sheet
from boutline.video.drawing import Mark, marked
from boutline.video.frames import Picture
from boutline.video.proxy import box_in, frames_between, small_size
from boutline.video.write import write_timed_video

PROJECT = "audit.boris"
# A window without any event may be one that nobody opened, so it must be said to be empty.
NOTHING, NOT_JUDGED = "nothing happens", "cannot be judged"
CLIP = re.compile(r"audit-(\d+)-window-(\d+)", re.IGNORECASE)
BOX_COLOR = "#d55e00"


def check_empty(folder: Path) -> None:
    """Refuse a folder to export to, before anything is drawn."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is not empty, and may hold scoring. Give a new folder.")
    check_writable(folder)


def export_audit(
    desk: Desk, audit: Audit, footage: Footage, folder: Path, count: int, problems: Problems
) -> None:
    """Write the next windows that are not done, and a project without any event."""
    with desk.open():
        closed = desk.closed()
    if not (places := [at for at in range(len(audit.order)) if at not in closed][:count]):
        raise InputError("Every window of the audit is done.")
    folder.mkdir(parents=True, exist_ok=True)
    playlists = {}
    with problems.progress.task("Writing clips", len(places)) as advance, ExitStack() as unfinished:
        for place in places:
            path, (key, (start_s, end_s)) = folder / _clip_name(audit, place), audit.shown(place)
            # Clips that were left without their project would bar the folder to the next try.
            unfinished.callback(path.unlink, missing_ok=True)
            write_timed_video(path, _pictures(footage, audit, place))
            whole = Label(path.name, OBSERVED, 0, length_s := end_s - start_s, "")
            rate = 1 / part_at(footage.parts(key), start_s).index.frame_s
            playlists[path.stem] = [Media(path.name, [whole], length_s, path, rate=rate)]
            advance(1)
        unfinished.pop_all()
    points = [*audit.ethogram.names_of("point"), NOTHING, NOT_JUDGED]
    write_boris_project(playlists, points, folder / PROJECT, also=[*audit.ethogram.names, *points])
    problems.progress.say(
        f"Score the {counted(len(places), 'clip')} of {folder / PROJECT} in their order. Mark "
        f'"{NOTHING}" in each that is empty. Then give the project with --import-audit.'
    )


def _clip_name(audit: Audit, place: int) -> str:
    return f"audit-{audit.seed}-window-{place + 1:04}.mp4"


def _pictures(footage: Footage, audit: Audit, place: int) -> Iterator[tuple[float, Picture]]:
    (key, (start_s, end_s)), size = audit.shown(place), None
    for feed, offset_s, frame in frames_between(footage.files(key), start_s, end_s):
        time_s, size = frame.time_s + offset_s - start_s if size else 0, size or small_size(frame)
        picture, box = frame.picture(*size), box_in(feed, frame)
        yield (
            time_s,
            marked(picture, [Mark(key[1], BOX_COLOR, np.tile(size, 2) * box)] if box else []),
        )
    if not size:
        yield 0, marked(np.zeros((360, 640, 3), np.uint8), [Mark("No readable video", BOX_COLOR)])


def import_audit(
    desk: Desk, audit: Audit, footage: Footage, paths: Sequence[Path], problems: Problems
) -> None:
    """Take the windows that have any row. One that is already done stays as it is."""
    rows, refusals = defaultdict(list), list[str]()
    known = {behavior_key(name): name for name in (*audit.ethogram.names, NOTHING, NOT_JUDGED)}
    for label in read_labels(paths, None, problems):
        named = CLIP.findall(label.recording)
        seed, number = map(int, named[-1]) if named else (-1, 0)
        if seed != audit.seed or not 0 < number <= len(audit.order):
            refusals.append(
                f'{label.place}: "{label.recording}" is no clip of this audit. Its clips have '
                f"names like {_clip_name(audit, 0)}."
            )
        elif (name := behavior_key(label.behavior)) in known:
            start_s, end_s = audit.shown(number - 1)[1]
            if end_s - start_s + PAST_END_S < max(
                label.start_s, label.end_s if label.end_s < inf else 0
            ):
                refusals.append(f"{label.place}: it is past the clip's end. Count from its start.")
            rows[number - 1].append(Label("", known[name], label.start_s, label.end_s, label.place))
        elif name != OBSERVED:
            refusals.append(
                f'{label.place}: "{label.behavior}" is none of '
                f"{some(known.values(), 20)}. Correct it."
            )
    refuse_all(list(dict.fromkeys(refusals)))
    for key in {audit.shown(place)[0] for place in rows}:
        # Results of boutline 0.1 have no mark of a video until it is opened, and it may be away.
        if not desk.footage.mark(key[0]):
            with suppress(InputError):
                footage.parts(key)
    with desk.open():
        closed = desk.closed()
        new = [place for place in sorted(rows) if place not in closed]
        desk.record(*(closing_edit(desk, audit, at, _scored(audit, at, rows[at])) for at in new))
    earlier = f" {len(rows) - len(new):,} others were done before, and stay as they were."
    problems.progress.say(f"{counted(len(new), 'window')} read.{earlier * (len(rows) > len(new))}")


def _scored(audit: Audit, place: int, rows: Sequence[Label]) -> Sheet | None:
    behaviors = [*audit.ethogram.behaviors, Behavior(NOT_JUDGED)]
    if NOT_JUDGED in (found := merge_rows(rows, behaviors)):
        return None
    start_s, end_s = span = audit.shown(place)[1]
    own = {
        name: (bouts + start_s).clip(max=[end_s - TICK_S, end_s]) for name, bouts in found.items()
    }
    return Sheet.of(audit.ethogram, Bouts(spans.as_spans(span), own))
