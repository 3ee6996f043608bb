"""A review's rows among other labels of the same recording."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from boutline.core import spans
from boutline.core.bouts import Label
from boutline.core.ethogram import OBSERVED
from boutline.core.recording import name_key
from boutline.core.spans import Spans


def overruled(labels: Sequence[Label], review: Sequence[Label]) -> list[Label]:
    """Within the time that the review watched, only its bouts count. Elsewhere, only the others.

    `labels` must say which time they watched.
    """
    named = {name_key(row.subject) for row in labels} - {""}
    with_own = {name_key(row.subject) for row in labels if row.behavior == OBSERVED}
    subjects = {name_key(row.subject): row.subject for row in review}
    watched = {
        key: spans.merge(
            [
                (r.start_s, r.end_s)
                for r in review
                if r.behavior == OBSERVED and name_key(r.subject) == key
            ]
        )
        for key in subjects
    }
    kept = []
    for row in labels:
        key = name_key(row.subject)
        if row.behavior != OBSERVED:
            theirs = (own for one, own in watched.items() if one == key or not one or not key)
            kept += _cut(row, spans.union(*theirs), inside=False)
            continue
        kept.append(row)
        if not key:
            # An animal's own `observed` rows take the place of the recording's.
            scored = (one for one in subjects.keys() - with_own if one in named or not named)
            kept += [replace(row, subject=subjects[one]) for one in sorted(scored)]
    for row in review:
        own = watched[name_key(row.subject)]
        kept += [row] if row.behavior == OBSERVED else _cut(row, own, inside=True)
    return kept


def _cut(row: Label, time: Spans, *, inside: bool) -> list[Label]:
    if row.start_s == row.end_s:
        return [row] * (bool(spans.contains(time, np.array([row.start_s]))[0]) == inside)
    keep = spans.intersect if inside else spans.subtract
    pieces = keep(spans.as_spans([row.start_s, row.end_s]), time).tolist()
    return [replace(row, start_s=start_s, end_s=end_s) for start_s, end_s in pieces]
