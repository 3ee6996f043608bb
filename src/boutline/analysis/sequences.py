"""Every bout of a study and every pause between bouts, with which of their ends were seen."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from boutline.core import spans
from boutline.core.bouts import SubjectBouts
from boutline.core.ethogram import Ethogram
from boutline.core.spans import EPSILON_S, Flags

# A state this near the edge of observed time touches it. BORIS ends a state a millisecond before
# "out of sight" begins, and programs differ by a frame in the length of a video.
EDGE_S = 0.05


def sort_keys(numbers: ArrayLike, times_s: ArrayLike) -> NDArray[np.complex128]:
    """Return keys that NumPy orders by a number, such as the record's, and then by time."""
    keys = np.array(numbers, np.complex128)
    keys.imag = times_s
    return keys


@dataclass(frozen=True)
class Sequences:
    """The tables name records and behaviors by their numbers.

    A stretch is unbroken observed time. A bout or a pause lies in one stretch, and `start_seen` and
    `end_seen` say whether it began and ended there. A bout is `resumed` if it was going on both
    before and after some unobserved time. `pause_s` is the pause before it, if all of that was
    seen. Bouts with different modifiers may overlap.
    """

    records: Sequence[SubjectBouts]
    ethogram: Ethogram
    stretches: pd.DataFrame
    bouts: pd.DataFrame
    pauses: pd.DataFrame

    @classmethod
    def of(cls, records: Sequence[SubjectBouts], ethogram: Ethogram) -> "Sequences":
        """Work it out for all the records at once."""
        observed = [record.bouts.observed for record in records]
        stretches = _table(observed, record=np.arange(len(records)))
        bouts = _bouts(records, ethogram, stretches)
        # Where nothing says when watching ended, it lasted at least until the last mark.
        last_s = bouts.groupby("stretch")["end_s"].max().reindex(stretches.index)
        endless = np.isinf(stretches["end_s"])
        stretches["known_to_s"] = stretches["end_s"].mask(
            endless, last_s.fillna(stretches["start_s"])
        )
        return cls(records, ethogram, stretches, bouts, _pauses(bouts, stretches, ethogram))

    @cached_property
    def applies(self) -> Flags:
        """For each record and behavior, whether its absence would count as a zero."""
        kinds = {record.inapplicable for record in self.records}
        rows = {kind: [name not in kind for name in self.ethogram.names] for kind in kinds}
        return np.array([rows[record.inapplicable] for record in self.records], bool)

    @cached_property
    def time_taken(self) -> pd.DataFrame:
        """The time that counts in each behavior's budget, which has none of it twice."""
        if not any(record.bouts.by_modifiers for record in self.records):
            return self.bouts
        pieces = [record.bouts.of(name) for record in self.records for name in self.ethogram.names]
        record, behavior = np.divmod(np.arange(len(pieces)), len(self.ethogram.names))
        return _table(pieces, record=record, behavior=behavior)

    @cached_property
    def is_state(self) -> Flags:
        """Which behaviors last for a time."""
        return np.array([behavior.kind == "state" for behavior in self.ethogram.behaviors])


def _table(pieces: Sequence[spans.Spans], **columns: ArrayLike) -> pd.DataFrame:
    """Return a row for each span. Each column has one value for each array of spans."""
    counts, times_s = list(map(len, pieces)), np.concatenate([spans.as_spans(), *pieces])
    repeated = {name: np.repeat(values, counts) for name, values in columns.items()}
    return pd.DataFrame(repeated | {"start_s": times_s[:, 0], "end_s": times_s[:, 1]})


def _bouts(
    records: Sequence[SubjectBouts], ethogram: Ethogram, stretches: pd.DataFrame
) -> pd.DataFrame:
    columns, codes = {name: column for column, name in enumerate(ethogram.names)}, {"": 0}
    pieces, keys = [], []
    for number, record in enumerate(records):
        for name in columns.keys() & record.bouts.by_behavior.keys():
            for modifiers, times_s in record.bouts.modified(name).items():
                pieces.append(times_s)
                keys.append((number, columns[name], codes.setdefault(modifiers, len(codes))))
    numbers, behaviors, modifier_codes = np.array(keys, np.int64).reshape(-1, 3).T
    bouts = _table(pieces, record=numbers, behavior=behaviors, modifiers=modifier_codes)
    bouts = bouts.sort_values(["record", "behavior", "start_s", "end_s"], ignore_index=True)
    record_of, behavior, code, starts_s, ends_s = (bouts[name].to_numpy() for name in bouts)
    beginnings = sort_keys(stretches["record"], stretches["start_s"])
    stretch = beginnings.searchsorted(sort_keys(record_of, starts_s + EPSILON_S), "right") - 1
    first_s, last_s = stretches[["start_s", "end_s"]].to_numpy()[stretch].T
    point = np.array([kind.kind == "point" for kind in ethogram.behaviors], bool)[behavior]
    start_seen, end_seen = point | (starts_s - first_s > EDGE_S), point | (last_s - ends_s > EDGE_S)

    series = stretch * len(columns) + behavior
    follows = np.diff(series, prepend=-1) == 0
    before_s = np.where(follows, np.roll(bouts["end_s"].groupby(series).cummax(), 1), first_s)
    alike = series * len(codes) + code
    resumed = np.isin(alike - len(columns) * len(codes), alike[~end_seen])
    resumed &= ~start_seen & (stretches["record"].to_numpy()[stretch - 1] == record_of)
    # A point event at the first moment ends a pause that has no length.
    paused = start_seen & ((starts_s > before_s + EPSILON_S) | ~follows)
    return bouts.assign(
        modifiers=pd.Categorical.from_codes(code, pd.Index(list(codes))),
        stretch=stretch,
        start_seen=start_seen,
        end_seen=end_seen,
        resumed=resumed,
        follows=follows,
        paused_from_s=np.where(paused, before_s, np.nan),
        pause_s=np.where(paused & follows, starts_s - before_s, np.nan),
    )


def _pauses(bouts: pd.DataFrame, stretches: pd.DataFrame, ethogram: Ethogram) -> pd.DataFrame:
    ending = bouts.dropna(subset="paused_from_s")
    ended = ending[["record", "behavior"]].assign(
        start_s=ending["paused_from_s"],
        end_s=ending["start_s"],
        start_seen=ending["follows"],
        end_seen=True,
    )
    shape = len(stretches), len(ethogram.names)
    last_s, going_on = np.full(shape, -np.inf), np.zeros(shape, bool)
    where = bouts["stretch"].to_numpy(), bouts["behavior"].to_numpy()
    np.maximum.at(last_s, where, bouts["end_s"].to_numpy())
    np.logical_or.at(going_on, where, ~bouts["end_seen"].to_numpy())
    stretch, behavior = np.nonzero(~going_on)
    cut_off = {
        "record": stretches["record"].to_numpy()[stretch],
        "behavior": behavior,
        "start_s": np.maximum(last_s[~going_on], stretches["start_s"].to_numpy()[stretch]),
        "end_s": stretches["known_to_s"].to_numpy()[stretch],
        "start_seen": np.isfinite(last_s[~going_on]),
        "end_seen": False,
    }
    pauses = pd.concat([ended, pd.DataFrame(cut_off)])
    return pauses.sort_values(["record", "behavior", "start_s"], ignore_index=True)
