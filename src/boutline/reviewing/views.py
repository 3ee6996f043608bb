"""What the page is told, and the order in which it offers bouts."""

from typing import Any

import numpy as np

from boutline.core import spans
from boutline.core.scores import Scores
from boutline.core.spans import Floats
from boutline.core.tracks import Key
from boutline.report.colors import color_of
from boutline.reviewing.annotations import MARGIN_S, Annotations, Bout
from boutline.reviewing.clips import TILE_S
from boutline.reviewing.estimates import counted_windows
from boutline.reviewing.session import ReviewSession
from boutline.video.proxy import PROXY_RATE

MAX_COLUMNS = 1500

View = dict[str, Any]


def study_view(session: ReviewSession) -> View:
    """What holds for the whole review."""
    return {
        "lines": len(session.journal.lines),
        "revision": session.revision,
        "predicted": bool(session.predictions.scores),
        "watched_s": sum(spans.total(session.annotations(key).watched) for key in session.touched),
        "tile_s": TILE_S,
        "margin_s": MARGIN_S,
        "proxy_rate": PROXY_RATE,
    }


def annotations_view(session: ReviewSession, key: Key, draft: Annotations | None = None) -> View:
    """One subject's lanes, or those of an audit's `draft`.

    A bout is its start, its end, and whether it waits to be checked.
    """
    annotations = draft or session.annotations(key)
    lanes = [
        {
            "name": behavior.name,
            "point": behavior.kind == "point",
            "color": color_of(column),
            "bouts": np.column_stack(annotations.by_behavior[behavior.name]).round(3).tolist(),
        }
        for column, behavior in enumerate(annotations.ethogram.behaviors)
    ]
    return {
        "track": key,
        "observed": annotations.observed.tolist(),
        "watched": annotations.vouched_for.round(3).tolist(),
        "lanes": lanes,
    }


def audit_view(session: ReviewSession) -> View:
    """The next window, with nothing of the predictions."""
    if not (audit := session.audit):
        return {"begun": False}
    closed = session.closed()
    view: View = {"begun": True, "scored": len(counted_windows(audit, closed)), "seed": audit.seed}
    places = range(min(len(closed) + 4, len(audit.order)))
    if remaining := [place for place in places if place not in closed]:
        key, span = audit.shown(remaining[0])
        draft = annotations_view(session, key, session.draft(audit, remaining[0]))
        view |= {
            "window": (audit.number, remaining[0]),
            "span": span,
            "sheet": draft | {"watched": []},
            "coming": [audit.shown(place) for place in remaining],
        }
    return view


def scores_view(session: ReviewSession, key: Key, start_s: float, end_s: float) -> View:
    """The highest score in each of at most a screen's columns, so that no brief peak is lost."""
    if not (scores := session.predictions.scores.get(key)):
        return {"times_s": [], "lanes": []}
    first, last = scores.times_s.searchsorted([start_s, end_s])
    rows = slice(max(first - 1, 0), max(last, first) + 1)
    times_s, values = scores.times_s[rows], scores.values[rows]
    firsts = np.arange(0, len(times_s), len(times_s) // MAX_COLUMNS + 1)
    highest = np.maximum.reduceat(values, firsts).astype(float)
    return {"times_s": times_s[firsts].round(3).tolist(), "lanes": highest.T.round(2).tolist()}


class Queue:
    """The unchecked bouts, with the lowest scores first.

    It works out again only the subjects whose annotations have changed.
    """

    def __init__(self, session: ReviewSession) -> None:
        self._session = session
        self._cache: dict[Key, tuple[Annotations, Floats]] = {}

    def waiting(self, first: int, count: int) -> tuple[int, list[tuple[Key, Bout]]]:
        """Return how many bouts nobody has checked, and some of them, going round at the end."""
        session = self._session
        keys = list(session.predictions.scores)
        by_subject = [self._rows(key) for key in keys]
        owner = np.repeat(np.arange(len(keys)), list(map(len, by_subject)))
        table = np.concatenate([np.zeros((0, 4)), *by_subject])
        order = table[:, 0].argsort(kind="stable")
        names, bouts = session.ethogram.names, []
        for row in np.roll(order, -first)[:count]:
            _, column, start_s, end_s = table[row].tolist()
            bouts.append((keys[owner[row]], (names[int(column)], start_s, end_s)))
        return len(order), bouts

    def _rows(self, key: Key) -> Floats:
        annotations = self._session.annotations(key)
        if key not in self._cache or self._cache[key][0] is not annotations:
            scores = self._session.predictions.scores[key]
            self._cache[key] = annotations, _waiting_rows(annotations, scores)
        return self._cache[key][1]


def _waiting_rows(annotations: Annotations, scores: Scores) -> Floats:
    """Return the mean score, column, start and end of each bout that waits."""
    rows = [np.zeros((0, 4))]
    for column, (shown, waiting) in enumerate(annotations.by_behavior.values()):
        if len(bouts := shown[waiting]):
            first, last = scores.times_s.searchsorted(bouts).T
            # A bout between two samples takes the score of both.
            first, last = first - (first == last), last + (first == last)
            first, last = np.clip([first, last], 0, len(scores.times_s))
            passed = np.r_[0, scores.values[:, column].cumsum(dtype=float)]
            means = (passed[last] - passed[first]) / (last - first)
            rows.append(np.column_stack([means, np.full(len(bouts), column), bouts]))
    return np.concatenate(rows)
