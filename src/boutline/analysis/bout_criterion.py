"""Joining the bouts that brief pauses divide, and dropping brief bouts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from boutline.analysis.sequences import EDGE_S
from boutline.core import spans
from boutline.core.bouts import Bouts, SubjectBouts
from boutline.core.ethogram import Behavior, Ethogram
from boutline.core.spans import EPSILON_S, Spans


def apply_criterion(
    records: Sequence[SubjectBouts],
    ethogram: Ethogram,
    gaps_s: Mapping[str, float],
    least_s: Mapping[str, float],
) -> tuple[list[SubjectBouts], Ethogram]:
    """Both are given by behavior. Point events that were joined have become bouts of a state."""
    joined = [_changed(record.bouts, gaps_s, _joined) for record in records]
    lasting = {name for bouts in joined for name in gaps_s if spans.total(bouts.of(name))}
    behaviors = tuple(Behavior(b.name) if b.name in lasting else b for b in ethogram.behaviors)
    states = {b.name: least_s[b.name] for b in behaviors if b.kind == "state" and b.name in least_s}
    competing = [ethogram.names[column] for column in ethogram.competing_columns]
    changed = []
    for record, bouts in zip(records, joined, strict=True):
        bouts = _changed(bouts, states, _long_enough)
        changed.append(replace(record, bouts=_in_one_state(bouts, record.bouts, competing)))
    return changed, Ethogram(behaviors, ethogram.exclusive and behaviors == ethogram.behaviors)


def _in_one_state(joined: Bouts, before: Bouts, competing: Sequence[str]) -> Bouts:
    """A bout may now span a brief other state, whose time stays in that state's budget."""
    taken = {name: spans.intersect(joined.of(name), before.of(name)) for name in competing}
    for name in competing:
        others = spans.union(*(taken[other] for other in competing if other != name))
        taken[name] = spans.union(taken[name], spans.subtract(joined.of(name), others))
    return replace(joined, by_behavior={**joined.by_behavior, **taken})


def _changed(
    bouts: Bouts, limits_s: Mapping[str, float], change: Callable[[Spans, Spans, float], Spans]
) -> Bouts:
    by_modifiers = {
        name: {
            modifiers: change(times_s, bouts.observed, limits_s[name])
            for modifiers, times_s in bouts.modified(name).items()
        }
        for name in limits_s
        if len(bouts.of(name))
    }
    merged = {name: spans.union(*modified.values()) for name, modified in by_modifiers.items()}
    return Bouts(
        bouts.observed, {**bouts.by_behavior, **merged}, {**bouts.by_modifiers, **by_modifiers}
    )


def _joined(bouts: Spans, observed: Spans, gap_s: float) -> Spans:
    pauses = spans.as_spans(bouts.ravel()[1:-1])
    brief = (np.diff(pauses)[:, 0] < gap_s - EPSILON_S) & spans.inside(pauses, observed)
    return spans.union(bouts, pauses[brief])


def _long_enough(bouts: Spans, observed: Spans, least_s: float) -> Spans:
    """One that an edge cut off may have been long enough."""
    edges = observed[spans.locate(observed, bouts[:, 0] + EPSILON_S / 2, closed=True)]
    cut_off = (abs(bouts - edges) <= EDGE_S).any(axis=1)
    return spans.as_spans(bouts[cut_off | (np.diff(bouts)[:, 0] > least_s - EPSILON_S)])
