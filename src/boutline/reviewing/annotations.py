"""One subject's bouts: a model's, with what a person decided laid over them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from boutline.core import spans
from boutline.core.bouts import Bouts
from boutline.core.ethogram import Ethogram
from boutline.core.spans import Flags, Spans
from boutline.reviewing.journal import Edit, Paint, Span

# Times are kept to the millisecond, and a point event is a bout that lasts one.
TICK_S = 0.001
# The page plays this much on each side of a bout, so a decision vouches for it too.
MARGIN_S = 1.0
POINT_REACH_S = 0.25

Bout = tuple[str, float, float]
# An edit, and the behaviors that were being scored when it was made.
EditInContext = tuple[Edit, Sequence[str]]


class StaleError(Exception):
    """The page acted on something that has since changed. The message is for the person."""


@dataclass(frozen=True)
class Annotations:
    """Immutable: an edit makes a new one.

    `marked` is a person's bouts, and `decided` is the time in which the model's no longer count.
    The predicted bouts in the time that was `scored` are a person's labels, and wait for no check.
    """

    ethogram: Ethogram
    observed: Spans
    predicted: Mapping[str, Spans]
    marked: Mapping[str, Spans]
    decided: Mapping[str, Spans]
    watched: Spans
    scored: Spans

    @classmethod
    def of(cls, ethogram: Ethogram, predicted: Bouts, scored: Spans | None = None) -> "Annotations":
        """Return one that nobody has touched."""
        wide = {name: _widened(bouts) for name, bouts in predicted.by_behavior.items()}
        return cls(
            ethogram,
            predicted.observed.round(3),
            wide,
            {},
            {},
            spans.as_spans(),
            spans.as_spans(() if scored is None else scored),
        )

    def edited(self, edits: Iterable[EditInContext]) -> "Annotations":
        """Apply some edits in order."""
        marked, watched = dict(self.marked), list[Span]()
        decided: dict[str, list[Span]] = defaultdict(list)
        for edit, behaviors in edits:
            _paint(marked, edit.paints)
            watched += edit.watched
            for name, start_s, end_s, _ in edit.paints:
                decided[name].append((start_s, end_s))
            for name in behaviors:
                decided[name] += edit.watched
        all_decided = dict(self.decided)
        for name, times in decided.items():
            all_decided[name] = spans.union(_of(self.decided, name), spans.as_spans(times))
        all_watched = spans.union(self.watched, spans.as_spans(watched))
        return replace(self, marked=marked, decided=all_decided, watched=all_watched)

    @cached_property
    def by_behavior(self) -> dict[str, tuple[Spans, Flags]]:
        """Each behavior's bouts as they now stand, and which hold time that nobody has checked."""
        by_behavior = {}
        for name in self.ethogram.names:
            unchecked = _of(self.predicted, name)
            if name in self.decided:
                unchecked = spans.subtract(unchecked, self.decided[name])
            bouts = spans.union(unchecked, self.marked[name]) if name in self.marked else unchecked
            if len(self.scored):
                unchecked = spans.subtract(unchecked, spans.widen(self.scored, TICK_S))
            waiting = np.zeros(len(bouts), bool)
            waiting[spans.locate(bouts, unchecked.mean(axis=1))] = True
            by_behavior[name] = bouts, waiting
        return by_behavior

    @cached_property
    def vouched_for(self) -> Spans:
        """The time that a person watched, in the review or before it."""
        return spans.union(self.watched, self.scored) if len(self.scored) else self.watched

    @staticmethod
    def as_bouts(by_behavior: Mapping[str, Spans], observed: Spans) -> Bouts:
        """Make point events instants again."""
        return Bouts(observed, {name: _narrowed(bouts) for name, bouts in by_behavior.items()})

    @cached_property
    def corrected(self) -> Bouts:
        """All its bouts, checked or not."""
        within = spans.as_spans(self.observed + np.array([0, TICK_S]))
        inside = {name: spans.intersect(self._bouts(name), within) for name in self.by_behavior}
        return self.as_bouts(inside, self.observed).within(self.observed)

    def replacing(self, old: Bout | None, new: Sequence[Bout]) -> tuple[list[Paint], list[Span]]:
        """Return the paints and the watched time of putting some bouts in the place of one.

        That is every action on a bout: to accept it is to put itself in its place.
        """
        if old and not (np.abs(self._bouts(old[0]) - old[1:]) < TICK_S / 2).all(axis=1).any():
            raise StaleError("That bout has changed, perhaps in another tab. Here it is as it is.")
        new = [(name, *span) for name, *edges in new for span in self._fitted(name, *edges)]
        touched = [*new, *([old] if old else [])]
        paints = [(*old, False), *self._handed_over(old, new)] if old else []
        competing = [self.ethogram.names[column] for column in self.ethogram.competing_columns]
        for name, start_s, end_s in new:
            if name in competing:
                paints += [(other, start_s, end_s, False) for other in competing if other != name]
            paints.append((name, start_s, end_s, True))
        around = spans.widen(spans.as_spans([bout[1:] for bout in touched]), MARGIN_S)
        around = spans.intersect(around, self.observed)
        after = self.edited([(_unsaved(paints), ())])
        for name in dict.fromkeys(bout[0] for bout in touched):
            # A later model may put the same bout a little to one side.
            bare = _listed(spans.subtract(around, after.by_behavior[name][0]))
            paints += [(name, start_s, end_s, False) for start_s, end_s in bare]
        return paints, _listed(spans.subtract(around, after._unchecked()))

    def confirming(self, start_s: float, end_s: float) -> tuple[list[Paint], list[Span]]:
        """Return the paints and the watched time of saying that a span is right as it stands."""
        span = spans.intersect(spans.as_spans([start_s, max(start_s, end_s)]), self.observed)
        paints = [(name, *edges, False) for name in self.by_behavior for edges in _listed(span)]
        for name, (bouts, _) in self.by_behavior.items():
            paints += [(name, *edges, True) for edges in _listed(spans.intersect(bouts, span))]
        return paints, _listed(span)

    def _bouts(self, name: str) -> Spans:
        if name not in self.by_behavior:
            raise StaleError(f'There is no behavior "{name}".')
        return self.by_behavior[name][0]

    def _fitted(self, name: str, start_s: float, end_s: float) -> list[Span]:
        self._bouts(name)
        point = name in self.ethogram.names_of("point")
        span = spans.as_spans([start_s, start_s + TICK_S if point else max(start_s, end_s)])
        within = spans.as_spans(self.observed + np.array([0, TICK_S * point]))
        if not (inside := _listed(spans.intersect(span.round(3), within))):
            raise StaleError("A bout must end after it starts, and lie in time that can be seen.")
        return inside

    def _handed_over(self, old: Bout, new: Sequence[Bout]) -> list[Paint]:
        """Where two exclusive states meet, moving the edge of one moves that of the other."""
        competing = [self.ethogram.names[column] for column in self.ethogram.competing_columns]
        if len(new) != 1 or new[0][0] != old[0] or old[0] not in competing:
            return []
        freed = (old[1], new[0][1], old[1], 1), (new[0][2], old[2], old[2], 0)
        return [
            (name, start_s, end_s, True)
            for start_s, end_s, edge_s, side in freed
            for name in competing
            if start_s < end_s
            and (np.abs(self.by_behavior[name][0][:, side] - edge_s) < TICK_S / 2).any()
        ]

    def _unchecked(self) -> Spans:
        points = self.ethogram.names_of("point")
        waiting_bouts = [
            spans.widen(bouts[waiting], POINT_REACH_S * (name in points))
            for name, (bouts, waiting) in self.by_behavior.items()
        ]
        return spans.union(*waiting_bouts)


def _of(by_behavior: Mapping[str, Spans], name: str) -> Spans:
    return by_behavior.get(name, spans.as_spans())


def _widened(bouts: Spans) -> Spans:
    starts_s, ends_s = bouts.round(3).T
    return spans.merge(np.column_stack([starts_s, np.maximum(ends_s, starts_s + TICK_S).round(3)]))


def _narrowed(bouts: Spans) -> Spans:
    return np.where(np.diff(bouts) < 1.5 * TICK_S, bouts[:, :1], bouts)


def _paint(marked: dict[str, Spans], paints: Iterable[Paint]) -> None:
    for name, start_s, end_s, on in paints:
        if on or name in marked:
            change = spans.union if on else spans.subtract
            marked[name] = change(_of(marked, name), spans.as_spans([start_s, end_s]))


def _listed(times: Spans) -> list[Span]:
    return [(start_s, end_s) for start_s, end_s in times.round(3).tolist() if start_s < end_s]


def _unsaved(paints: list[Paint]) -> Edit:
    return Edit(did="", track=("", ""), footage="", at_s=(0, 0), paints=paints, watched=[])
