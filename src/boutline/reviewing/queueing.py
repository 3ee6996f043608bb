"""The order in which predicted bouts are offered: unfamiliar footage first, then by doubt."""

import numpy as np

from boutline.core.scores import Scores
from boutline.core.spans import Floats
from boutline.core.tracks import Key
from boutline.reviewing.desk import Desk
from boutline.reviewing.sheet import Bout, Sheet


class Queue:
    """It works out again only the subjects whose sheets have changed."""

    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._known: dict[Key, tuple[Sheet, Floats]] = {}

    def waiting(self, first: int, count: int) -> tuple[int, list[tuple[Key, Bout]]]:
        """Return how many bouts nobody has checked, and some of them, going round at the end."""
        desk = self._desk
        keys, unfamiliar = list(desk.predictions.scores), set(desk.predictions.sources.unfamiliar)
        own = [self._rows(key) for key in keys]
        owner = np.repeat(np.arange(len(keys)), list(map(len, own)))
        table = np.concatenate([np.zeros((0, 4)), *own])
        familiar = np.array([key not in unfamiliar for key in keys], bool)
        order = np.lexsort((table[:, 0], familiar[owner]))
        chosen = np.roll(order, -first)[:count]
        return len(order), [
            (keys[at], (desk.ethogram.names[int(column)], start_s, end_s))
            for at, (_, column, start_s, end_s) in zip(
                owner[chosen], table[chosen].tolist(), strict=True
            )
        ]

    def _rows(self, key: Key) -> Floats:
        sheet = self._desk.sheet(key)
        if key not in self._known or self._known[key][0] is not sheet:
            self._known[key] = sheet, _scored(sheet, self._desk.predictions.scores[key])
        return self._known[key][1]


def _scored(sheet: Sheet, scores: Scores) -> Floats:
    """Return the mean score, column, start and end of each bout that waits."""
    rows = [np.zeros((0, 4))]
    for column, (shown, waiting) in enumerate(sheet.lanes.values()):
        if len(bouts := shown[waiting]):
            first, last = scores.times_s.searchsorted(bouts).T
            # A bout between two samples takes the score of both.
            first, last = first - (first == last), last + (first == last)
            first, last = np.clip([first, last], 0, len(scores.times_s))
            passed = np.r_[0, scores.values[:, column].cumsum(dtype=float)]
            means = (passed[last] - passed[first]) / (last - first)
            rows.append(np.column_stack([means, np.full(len(bouts), column), bouts]))
    return np.concatenate(rows)
