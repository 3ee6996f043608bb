"""How long each subject took to begin each behavior, or how long it is known to have waited."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import inf, nan

import numpy as np

from boutline.analysis.sequences import Sequences, sort_keys
from boutline.core.bouts import SubjectBouts
from boutline.core.spans import EPSILON_S, Floats, Ints

STATUSES = ("seen", "never seen", "after unwatched time", "already under way", "no start", "")
SEEN, NEVER, AFTER_A_GAP, UNDER_WAY, NO_START, UNDEFINED = range(len(STATUSES))


@dataclass(frozen=True)
class Latencies:
    """For each record and behavior, the number of its status and a time.

    Unless the status is `SEEN`, the latency is at least that long. It is NaN if nothing is known.
    """

    status: Ints
    time_s: Floats

    @classmethod
    def of(cls, sequences: Sequences, event: str | None = None) -> "Latencies":
        """Only unbroken observed time counts, since the first bout may lie in any gap."""
        records, stretches, bouts = sequences.records, sequences.stretches, sequences.bouts
        watched = np.array([len(record.bouts.observed) > 0 for record in records])
        origins_s = np.array([_origin_s(record) for record in records], float)
        beginnings = sort_keys(stretches["record"], stretches["start_s"])
        keys = sort_keys(np.arange(len(records)), np.nan_to_num(origins_s) + EPSILON_S)
        stretch = beginnings.searchsorted(keys, "right") - 1
        ends_s = np.r_[stretches["known_to_s"], nan][stretch]
        in_view = np.r_[stretches["record"], -1][stretch] == np.arange(len(records))
        in_view &= origins_s <= np.r_[stretches["end_s"], nan][stretch]
        shape = len(records), len(sequences.is_state)
        status = np.full(shape, NEVER)
        time_s = np.repeat(np.maximum(ends_s - origins_s, 0)[:, None], shape[1], axis=1)

        since_s = origins_s[bouts["record"]]
        later = (bouts["start_s"] > since_s - EPSILON_S) | (bouts["end_s"] > since_s + EPSILON_S)
        first = bouts[later].drop_duplicates(["record", "behavior"])
        record, behavior = first["record"].to_numpy(), first["behavior"].to_numpy()
        waited_s = first["start_s"].to_numpy() - origins_s[record]
        seen = first["start_seen"].to_numpy() & (waited_s > -EPSILON_S)
        apart = first["stretch"].to_numpy() != stretch[record]
        status[record, behavior] = np.select([apart, seen], [AFTER_A_GAP, SEEN], UNDER_WAY)
        time_s[record[~apart], behavior[~apart]] = waited_s[~apart].clip(min=0)
        status[~in_view] = NO_START
        status[~watched] = UNDEFINED
        status[:, [name == event for name in sequences.ethogram.names]] = UNDEFINED
        return cls(status, np.where(status <= AFTER_A_GAP, time_s, nan))


def _origin_s(record: SubjectBouts) -> float:
    if record.origin_s is not None:
        return record.origin_s
    return float(record.bouts.observed[0, 0]) if len(record.bouts.observed) else nan


def with_origins(records: Sequence[SubjectBouts], event: str) -> list[SubjectBouts]:
    """Count latencies from a subject's first such event, or else from its recording's first."""
    firsts_s = [record.bouts.of(event).min(initial=inf) for record in records]
    of_recording: dict[str, float] = defaultdict(lambda: inf)
    for record, first_s in zip(records, firsts_s, strict=True):
        of_recording[record.recording.name] = min(of_recording[record.recording.name], first_s)
    origins_s = [
        first_s if first_s < inf else of_recording[record.recording.name]
        for record, first_s in zip(records, firsts_s, strict=True)
    ]
    return [
        replace(record, origin_s=origin_s if origin_s < inf else nan)
        for record, origin_s in zip(records, origins_s, strict=True)
    ]
