"""The sums behind a summary's figures, for whole records or for windows of time."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from boutline.analysis.bootstrap import ratio
from boutline.analysis.sequences import Sequences, sort_keys
from boutline.core import spans
from boutline.core.spans import EPSILON_S, Floats, Ints


@dataclass(frozen=True)
class Ratio:
    """A figure that is one sum over another."""

    top: str
    bottom: str
    scale: float = 1.0
    of_states: bool = False

    def of(self, sums: dict[str, Floats]) -> Floats:
        """Work it out."""
        return self.scale * ratio(sums[self.top], sums[self.bottom])


# All the time spent in bouts, over the number that were seen to end, is their mean length however
# many an edge cut off. That holds for any distribution, if watching began at an arbitrary moment.
RATE, BUDGET, DURATION, INTERVAL = (
    "rate_per_hour",
    "time_fraction",
    "mean_duration_s",
    "mean_interval_s",
)
FIGURES = {
    RATE: Ratio("onsets", "observed_s", 3600),
    BUDGET: Ratio("total_s", "observed_s", of_states=True),
    DURATION: Ratio("lasted_s", "ends", of_states=True),
    INTERVAL: Ratio("paused_s", "pause_ends"),
}


def whole_records(count: int) -> pd.DataFrame:
    """Return a window around all of each record."""
    return pd.DataFrame({"record": np.arange(count), "start_s": -np.inf, "end_s": np.inf})


class Tally:
    """Sums for each window of time and each behavior.

    The `windows` have a record, a start and an end. They are in order, and cover all observed time.
    Without any, each record is one.
    A bout or a pause counts in the window where it starts, so windows add up to the whole. Only
    `total_s` is divided among the windows that a bout covers.
    """

    def __init__(self, sequences: Sequences, windows: pd.DataFrame | None = None) -> None:
        windows = whole_records(len(sequences.records)) if windows is None else windows
        self.sequences, self.windows = sequences, windows
        self._starts = sort_keys(windows["record"], windows["start_s"])
        self._ends = sort_keys(windows["record"], windows["end_s"])
        self._shape = len(windows), len(sequences.is_state)
        stretches, bouts, pauses = sequences.stretches, sequences.bouts, sequences.pauses
        # What starts at the very end of observed time belongs to the window before that.
        last_s = stretches["end_s"].to_numpy()[bouts["stretch"]] - EPSILON_S
        self.of_bout = self._holding(bouts["record"], np.minimum(bouts["start_s"], last_s))
        begun_s = np.minimum(pauses["start_s"], pauses["end_s"] - EPSILON_S)
        self.of_pause = self._holding(pauses["record"], begun_s)

        lengths_s = bouts["end_s"] - bouts["start_s"]
        uncensored = bouts["start_seen"] & bouts["end_seen"]
        of_bouts = {
            "bouts": ~bouts["resumed"],
            "censored_bouts": ~bouts["resumed"] & ~uncensored,
            "onsets": bouts["start_seen"],
            "ends": bouts["end_seen"],
            "lasted_s": lengths_s,
            "uncensored": uncensored,
            "uncensored_s": lengths_s * uncensored,
        }
        of_pauses = {
            "pause_ends": pauses["end_seen"],
            "paused_s": pauses["end_s"] - pauses["start_s"],
        }
        sums = {
            name: self._sum(self.of_bout, bouts["behavior"], of_bouts[name]) for name in of_bouts
        }
        sums |= {
            name: self._sum(self.of_pause, pauses["behavior"], of_pauses[name])
            for name in of_pauses
        }
        sums["total_s"] = self._seconds(sequences.time_taken)
        observed_s = self._seconds(stretches.assign(behavior=0))[:, :1]
        observed_s = np.where(np.isinf(observed_s), np.nan, observed_s)
        sums["observed_s"] = np.repeat(observed_s, self._shape[1], axis=1)
        sums["paused_s"] = np.where(np.isnan(observed_s), np.nan, sums["paused_s"])
        self.sums = sums | self._usable(sums)

    def _holding(self, records: ArrayLike, times_s: ArrayLike) -> Ints:
        keys = sort_keys(records, np.asarray(times_s) + EPSILON_S / 2)
        first = self._starts.real.searchsorted(keys.real)
        return np.asarray(np.maximum(self._starts.searchsorted(keys, "right") - 1, first))

    def _sum(self, window: Ints, behavior: ArrayLike, values: ArrayLike) -> Floats:
        cells = window * self._shape[1] + np.asarray(behavior)
        sums = np.bincount(cells, np.asarray(values, float), self._shape[0] * self._shape[1])
        return sums.astype(float).reshape(self._shape)

    def _seconds(self, table: pd.DataFrame) -> Floats:
        starts, ends = (sort_keys(table["record"], table[edge]) for edge in ("start_s", "end_s"))
        row, window = spans.pairs_between(
            self._ends.searchsorted(starts, "right"), self._starts.searchsorted(ends)
        )
        last_s = np.minimum(ends.imag[row], self._ends.imag[window])
        seconds = last_s - np.maximum(starts.imag[row], self._starts.imag[window])
        return self._sum(window, table["behavior"].to_numpy()[row], seconds)

    def _usable(self, sums: dict[str, Floats]) -> dict[str, Floats]:
        """Time that was not usable is taken to be spread evenly over the pauses."""
        stated = np.array([record.usable_s for record in self.sequences.records], float)
        if np.isnan(stated).all():
            return {}
        record = self.windows["record"].to_numpy()

        def of_record(values: Floats) -> Floats:
            return pd.DataFrame(values).groupby(record).transform("sum").to_numpy()

        idle_s = sums["observed_s"] - sums["total_s"]
        lost_s = np.nan_to_num(of_record(sums["observed_s"]) - stated[record, None])
        kept = (1 - np.nan_to_num(ratio(lost_s, of_record(idle_s)))).clip(min=0)
        return {"observed_s": sums["total_s"] + kept * idle_s, "paused_s": kept * sums["paused_s"]}

    def figures(self) -> dict[str, Floats]:
        """Return each of the `FIGURES`, which is NaN where it is not defined."""
        values = {name: figure.of(self.sums) for name, figure in FIGURES.items()}
        return {
            name: np.where(self.sequences.is_state | (not figure.of_states), values[name], np.nan)
            for name, figure in FIGURES.items()
        }
