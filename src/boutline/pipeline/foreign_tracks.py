"""Bringing the boxes of other programs to seconds, pixels and subjects."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from boutline.core.errors import InputError
from boutline.core.spans import Floats
from boutline.formats.tracks_table import TrackRows
from boutline.pipeline.footage import Part, times_of_frames
from boutline.tracking.linking import Linker

# A stated rate that differs more from the video's is that of frames that were taken out of it.
SAME_RATE = 0.05


def as_ours(
    rows: TrackRows, parts: Sequence[Part], size: tuple[int, int] | None
) -> list[TrackRows]:
    """`parts` are the files that the rows name, and `size` their picture's, if they are at hand."""
    values = rows.values.copy()
    if rows.in_frames:
        values[:, 0] = _seconds(rows, parts)
    if rows.size and size:
        values[:, 1:] *= np.tile(np.divide(size, rows.size), 2)
    elif rows.size == (1, 1):
        raise InputError(
            f"{rows.place} has boxes as shares of the picture, whose size it does not say. Give "
            "the videos with --footage."
        )
    ours = TrackRows(rows.recording, rows.subject, values, rows.place)
    return [ours] if rows.subject else _linked(ours)


def _seconds(rows: TrackRows, parts: Sequence[Part]) -> Floats:
    if parts:
        rate = len(parts[0].index.shown_s) / parts[0].index.duration_s
        if not rows.rate or abs(rows.rate / rate - 1) < SAME_RATE:
            return times_of_frames(parts, rows.values[:, 0])
    if not rows.rate:
        raise InputError(
            f"{rows.place} counts frames, and nothing says how fast they follow each other. Give "
            "the videos with --footage, or the rate with --fps."
        )
    return rows.values[:, 0] / rows.rate


def _linked(rows: TrackRows) -> list[TrackRows]:
    values = rows.values[~np.isnan(rows.values[:, 1])]
    times_s, firsts = np.unique(values[:, 0], return_index=True)
    linker = Linker(float(np.diff(times_s).min()) if len(times_s) > 1 else 0)
    for time_s, own in zip(times_s.tolist(), np.split(values[:, 1:], firsts[1:]), strict=False):
        linker.add(time_s, own, np.ones(len(own)))
    return [
        replace(rows, subject=f"animal {number}", values=np.column_stack([one.times_s, one.boxes]))
        for number, one in enumerate(linker.trails, 1)
    ]
