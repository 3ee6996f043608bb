"""What the page is told."""

from typing import Any

import numpy as np

from boutline.analysis.report.page import COLORS
from boutline.core import spans
from boutline.core.tracks import Key
from boutline.reviewing.clips import TILE_S
from boutline.reviewing.desk import Desk
from boutline.reviewing.estimates import counted_windows
from boutline.reviewing.sheet import MARGIN_S, Sheet
from boutline.video.proxy import PROXY_RATE

MOST_COLUMNS = 1500

View = dict[str, Any]


def study_view(desk: Desk) -> View:
    """What holds for the whole review."""
    return {
        "lines": len(desk.journal.lines),
        "revision": desk.revision,
        "predicted": bool(desk.predictions.scores),
        "watched_s": sum(spans.total(desk.sheet(key).watched) for key in desk.touched),
        "tile_s": TILE_S,
        "margin_s": MARGIN_S,
        "proxy_rate": PROXY_RATE,
    }


def sheet_view(desk: Desk, key: Key, sheet: Sheet) -> View:
    """One subject's lanes. A bout is its start, its end, and whether it waits to be checked."""
    lanes = [
        {
            "name": behavior.name,
            "point": behavior.kind == "point",
            "color": COLORS[at % len(COLORS)],
            "bouts": np.column_stack(sheet.lanes[behavior.name]).round(3).tolist(),
        }
        for at, behavior in enumerate(sheet.ethogram.behaviors)
    ]
    return {
        "track": key,
        "unfamiliar": key in desk.predictions.sources.unfamiliar,
        "observed": sheet.observed.tolist(),
        "watched": sheet.watched.round(3).tolist(),
        "lanes": lanes,
    }


def audit_view(desk: Desk) -> View:
    """The next window, with nothing of the predictions."""
    if not (audit := desk.audit):
        return {"begun": False}
    closed = desk.closed()
    view: View = {"begun": True, "scored": len(counted_windows(audit, closed)), "seed": audit.seed}
    left = [place for place in range(min(len(closed) + 4, len(audit.order))) if place not in closed]
    if left:
        key, span = audit.shown(left[0])
        view |= {
            "window": (audit.number, left[0]),
            "span": span,
            "sheet": sheet_view(desk, key, desk.draft(audit, left[0]))
            | {"unfamiliar": False, "watched": []},
            "coming": [audit.shown(place) for place in left],
        }
    return view


def scores_view(desk: Desk, key: Key, start_s: float, end_s: float) -> View:
    """The highest score in each of at most a screen's columns, so that no brief peak is lost."""
    if not (scores := desk.predictions.scores.get(key)):
        return {"times_s": [], "lanes": []}
    first, last = scores.times_s.searchsorted([start_s, end_s])
    own = slice(max(first - 1, 0), max(last, first) + 1)
    times_s, values = scores.times_s[own], scores.values[own]
    firsts = np.arange(0, len(times_s), len(times_s) // MOST_COLUMNS + 1)
    highest = np.maximum.reduceat(values, firsts).astype(float)
    return {"times_s": times_s[firsts].round(3).tolist(), "lanes": highest.T.round(2).tolist()}
