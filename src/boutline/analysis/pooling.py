"""The numbers of many recordings together, and the contrasts between them."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from math import nan

import numpy as np
import pandas as pd

from boutline.analysis import confidence
from boutline.analysis.bootstrap import ratio
from boutline.analysis.confidence import Pooled
from boutline.analysis.latency import SEEN, Latencies
from boutline.analysis.survival import Curve
from boutline.analysis.tally import BUDGET, DURATION, FIGURES, INTERVAL, RATE, Tally
from boutline.core import spans
from boutline.core.recording import name_key
from boutline.core.spans import Flags, Floats, Ints

HOUR, ALL, LATENCY = "hour", "all", "mean_latency_s"
# The lengths that have a Kaplan-Meier curve, and the figure that is each one's mean.
LENGTHS = {"duration": DURATION, "interval": INTERVAL, "latency": LATENCY}
ESTIMATES = (*FIGURES, *(f"median_{kind}_s" for kind in LENGTHS), LATENCY)
MAX_NAMED, MAX_CONTRASTED = 10, 12
REFERENCES = (
    "control",
    "ctrl",
    "baseline",
    "before",
    "pre",
    "sham",
    "vehicle",
    "untreated",
    "none",
)


@dataclass(frozen=True)
class Strata:
    """Some columns, and their values in each window of a `Tally`. None is in no stratum."""

    columns: tuple[str, ...]
    tally: Tally
    values: Sequence[tuple[str, ...] | None]

    @property
    def hourly(self) -> bool:
        """Whether its windows are hours, and not whole records."""
        return bool(np.isfinite(self.tally.windows["end_s"]).any())


@dataclass
class Stratum:
    """One behavior's figures, for one value of each of some columns.

    `by_animal` has each animal's own figures. `latencies` has a row for each record that has one.
    """

    columns: tuple[str, ...]
    values: tuple[str, ...]
    behavior: str
    hourly: bool
    totals: dict[str, object]
    estimates: dict[str, Pooled]
    curves: dict[str, Curve]
    animals: Ints
    by_animal: dict[str, Floats]
    latencies: tuple[Ints, Floats, Flags]

    @property
    def names(self) -> dict[str, str]:
        """The first cells of its row in a table."""
        value = ", ".join(self.values) or ALL
        return {"by": ", ".join(self.columns), "value": value, "behavior": self.behavior}


def pool(strata: Strata, latencies: Latencies, *, equal_weight: bool) -> list[Stratum]:
    """Return the figures of each stratum and behavior."""
    pooler, members = _Pooler(strata, latencies, equal_weight), defaultdict(list)
    for window, values in enumerate(strata.values):
        if values is not None:
            members[values].append(window)
    order = sorted(members) if strata.hourly else sorted(members, key=_controls_first)
    pooled = [
        stratum for values in order for stratum in pooler.pool(values, np.array(members[values]))
    ]
    by_behavior: dict[str, list[Stratum]] = defaultdict(list)
    for stratum in pooled:
        by_behavior[stratum.behavior] += [stratum] * ("latency" in stratum.curves)
    for alike in filter(None, by_behavior.values()):
        # Mean latencies can be compared only up to a time that every curve reaches.
        curves = [stratum.curves["latency"] for stratum in alike]
        limit_s = min(*(c.known_to_s for c in curves), max(c.times_s[-1] for c in curves))
        for stratum, curve in zip(alike, curves, strict=True):
            stratum.estimates[LATENCY] = curve.restricted_mean(limit_s)
            stratum.totals["latency_limit_s"] = limit_s
    return pooled


class _Pieces:
    """Bouts or pauses, sorted so that those of some windows are quickly found."""

    def __init__(self, table: pd.DataFrame, window: Ints, behaviors: int) -> None:
        cells = window * behaviors + table["behavior"].to_numpy()
        order, self._behaviors = np.argsort(cells, kind="stable"), behaviors
        self._cells, self.record = cells[order], table["record"].to_numpy()[order]
        self.lengths_s = (table["end_s"] - table["start_s"]).to_numpy()[order]
        self.start_seen, self.end_seen = table[["start_seen", "end_seen"]].to_numpy(bool)[order].T

    def rows(self, windows: Ints, behavior: int) -> Ints:
        cells = windows * self._behaviors + behavior
        return spans.pairs_between(*(self._cells.searchsorted(cells + n) for n in (0, 1)))[1]


class _Pooler:
    def __init__(self, strata: Strata, latencies: Latencies, equal_weight: bool) -> None:
        self._strata, self._latencies, self._equal_weight = strata, latencies, equal_weight
        tally, self._hourly = strata.tally, strata.hourly
        sequences, self._record = tally.sequences, tally.windows["record"].to_numpy()
        records, count = sequences.records, len(sequences.is_state)
        self._group = _numbered([record.recording.group for record in records])
        self._recording = _numbered([record.recording.name for record in records])
        self._animal = _numbered([(r.recording.group, name_key(r.subject)) for r in records])
        self._subjects = np.array([record.subject for record in records], object)
        self._pieces = {
            "duration": _Pieces(sequences.bouts, tally.of_bout, count),
            "interval": _Pieces(sequences.pauses, tally.of_pause, count),
        }
        self._is_animal = np.array([record.animal for record in records])
        self._of_animals = (
            sequences.applies[self._subjects != ""].any(axis=0) | self._is_animal.all()
        )

    def pool(self, values: tuple[str, ...], windows: Ints) -> Iterator[Stratum]:
        tally = self._strata.tally
        windows = windows[tally.sums["observed_s"][windows, 0] != 0]
        records = self._record[windows]
        for column in range(len(self._of_animals)):
            counted = tally.sequences.applies[records, column]
            counted &= self._is_animal[records] | ~self._of_animals[column]
            if counted.any():
                yield self._stratum(values, windows[counted], column)

    def _stratum(self, values: tuple[str, ...], windows: Ints, column: int) -> Stratum:
        tally, records = self._strata.tally, self._record[windows]
        behavior = tally.sequences.ethogram.behaviors[column]
        animals, first, animal = np.unique(
            self._animal[records], return_index=True, return_inverse=True
        )
        sums = {name: _sum_by(animal, tally.sums[name][windows, column]) for name in tally.sums}
        groups = self._group[records[first]]
        rows = {kind: pieces.rows(windows, column) for kind, pieces in self._pieces.items()}
        wanted = [
            name for name, f in FIGURES.items() if behavior.kind == "state" or not f.of_states
        ]
        # One recording of unknown length leaves the whole without any figure that needs it.
        wanted = [
            name for name in wanted if name == DURATION or np.isfinite(sums["observed_s"].sum())
        ]
        wanted = [name for name in wanted if name != INTERVAL or sums["bouts"].any()]
        estimates = {name: self._estimate(name, sums, groups, rows) for name in wanted}

        curves, timed = {}, records[: 0 if self._hourly else None]
        for kind, pieces in self._pieces.items():
            begun = rows[kind][pieces.start_seen[rows[kind]]]
            if LENGTHS[kind] in wanted and len(begun):
                lengths = pieces.lengths_s[begun], pieces.end_seen[begun]
                curves[kind] = self._curve(pieces.record[begun], *lengths)
        timed = timed[np.isfinite(self._latencies.time_s[timed, column])]
        latencies = (
            self._latencies.time_s[timed, column],
            self._latencies.status[timed, column] == SEEN,
        )
        if len(timed):
            curves["latency"] = self._curve(timed, *latencies)
        estimates |= {f"median_{kind}_s": curve.median() for kind, curve in curves.items()}
        names = sorted(set(self._subjects[records[first]]) - {""}, key=name_key)
        more = [f"{len(names) - MAX_NAMED:,} more"] * (len(names) > MAX_NAMED)
        totals: dict[str, object] = {
            "groups": len(np.unique(groups)),
            "recordings": len(np.unique(self._recording[records])),
            "observed_s": sums["observed_s"].sum(),
            **{name: int(sums[name].sum()) for name in ("bouts", "censored_bouts", "onsets")},
            "animals": len(animals) if self._of_animals[column] else 0,
            "subjects": ", ".join(names[:MAX_NAMED] + more),
            "latencies": len(timed),
            "censored_latencies": int((~latencies[1]).sum()),
            "latency_limit_s": nan,
        }
        by_animal = {name: FIGURES[name].of(sums) for name in wanted}
        return Stratum(
            self._strata.columns, values, behavior.name, self._hourly, totals, estimates, curves,
            animals, by_animal, (self._animal[timed], *latencies),
        )  # fmt: skip

    def _estimate(
        self, name: str, sums: dict[str, Floats], group_of: Ints, rows: Mapping[str, Ints]
    ) -> Pooled:
        """`sums` and `group_of` are for each animal."""
        figure = FIGURES[name]
        top, bottom = figure.scale * sums[figure.top], sums[figure.bottom]
        if self._equal_weight and bottom.any() and top[bottom == 0].any():
            # The mean of an animal none of whose bouts was seen to end is at least their time.
            ends = np.where(bottom > 0, bottom, sums["bouts"].clip(min=1))
            return Pooled(low=(top / ends)[top > 0].mean())
        if self._equal_weight:
            top, bottom = np.nan_to_num(ratio(top, bottom)), (bottom > 0).astype(float)
        telling = (top > 0) | (bottom > 0)
        groups, group = np.unique(group_of[telling], return_inverse=True)
        top, bottom = (_sum_by(group, part[telling]) for part in (top, bottom))
        if name == RATE:
            each = figure.scale / sums["observed_s"].sum()
            return confidence.pooled_rate(groups, top, bottom, sums["onsets"].sum(), each)
        errors = {
            kind: confidence.independent_error(
                pieces.lengths_s[rows[kind]], 1.0 * pieces.end_seen[rows[kind]]
            )
            for kind, pieces in self._pieces.items()
        }
        if name == BUDGET:
            return confidence.pooled_share(groups, top, bottom, math.hypot(*errors.values()))
        if not bottom.any():
            count = sums["bouts"].sum() if name == DURATION else len(rows["interval"])
            return confidence.unended_mean(sums[figure.top].sum(), count)
        return confidence.pooled_mean(
            groups, top, bottom, errors["duration" if name == DURATION else "interval"]
        )

    def _curve(self, records: Ints, lengths_s: Floats, ended: Flags) -> Curve:
        weights = np.ones(len(records))
        if self._equal_weight:
            _, animal, counts = np.unique(
                self._animal[records], return_inverse=True, return_counts=True
            )
            weights /= counts[animal]
        return Curve(lengths_s, ended, self._group[records], weights)


def _sum_by(numbers: Ints, values: Floats) -> Floats:
    return np.bincount(numbers, values).astype(float)


def _numbered(keys: Sequence[object]) -> Ints:
    numbers: dict[object, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int64)


def pooled_table(pooled: Sequence[Stratum]) -> pd.DataFrame:
    """Return a row for each stratum and behavior."""
    rows = []
    for stratum in pooled:
        figures: dict[str, float] = {}
        for name in ESTIMATES:
            estimate = stratum.estimates.get(name, Pooled())
            figures |= {
                name: estimate.value,
                f"{name}_low": estimate.low,
                f"{name}_high": estimate.high,
            }
        totals = list(stratum.totals.items())
        rows.append({**stratum.names, **dict(totals[:5]), **figures, **dict(totals[5:])})
    return pd.DataFrame(rows)


def curves_table(pooled: Sequence[Stratum]) -> pd.DataFrame:
    """Return a row for each step of each Kaplan-Meier curve."""
    steps = [
        pd.DataFrame(
            {**stratum.names, "of": kind, "time_s": curve.times_s}
            | {"at_risk": curve.at_risk.astype(int), "ended": curve.ends.astype(int)}
            | {"survival": curve.survival, "survival_low": curve.low, "survival_high": curve.high}
        )
        for stratum in pooled
        for kind, curve in stratum.curves.items()
        if not stratum.hourly
    ]
    return (
        pd.concat(steps, ignore_index=True)
        if steps
        else pd.DataFrame(columns=["by", "value", "behavior", "of", "time_s"])
    )


def contrasts_table(pooled: Sequence[Stratum]) -> pd.DataFrame | None:
    """Compare the values of a first column with each other, within each value of any second."""
    comparable = defaultdict(list)
    for stratum in pooled:
        if stratum.columns and not stratum.hourly:
            comparable[stratum.columns, stratum.values[1:], stratum.behavior].append(stratum)
    rows = []
    for name in (*FIGURES, LATENCY):
        for (columns, within, behavior), strata in comparable.items():
            strata = strata if len(strata) <= MAX_CONTRASTED else []
            known = [s for s in strata if np.isfinite(s.estimates.get(name, Pooled()).value)]
            for reference, other in combinations(known, 2):
                names = {
                    "by": ", ".join(columns),
                    "within": ", ".join(within),
                    "behavior": behavior,
                }
                names |= {
                    "figure": name,
                    "value": other.values[0],
                    "reference": reference.values[0],
                }
                rows.append(
                    {
                        **names,
                        **confidence.contrast(other.estimates[name], reference.estimates[name]),
                    }
                )
    return pd.DataFrame(rows) if rows else None


def _controls_first(values: tuple[str, ...]) -> list[tuple[int, list[str | int]]]:
    """Sort a value that is named like a control first, and the rest by name, with 9 before 10."""
    return [
        (
            (*REFERENCES, key).index(key),
            [
                int(part) if number % 2 else part
                for number, part in enumerate(re.split(r"(\d{1,18})", key))
            ],
        )
        for key in map(name_key, values)
    ]
