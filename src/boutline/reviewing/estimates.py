"""An audit's corrected counts, rates and time budgets.

There is a model's value for every window, and a person's for a random few. The estimate is the
model's total plus the mean error of the sample, times all the windows. Its interval is a Bayesian
bootstrap of the errors with one more than was seen: a miss for the upper end, and a false alarm for
the lower. So it follows skewed errors. It also always leaves room for large errors in as many
windows as a sample of its size can miss altogether.
"""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass
from math import nan

import numpy as np
import pandas as pd
from scipy.special import gammaincinv

from boutline.analysis.sequences import EDGE_S
from boutline.core import spans
from boutline.core.ethogram import Behavior
from boutline.core.messages import format_duration, pluralize
from boutline.core.spans import Flags, Floats, Ints, Spans, seconds_in
from boutline.reviewing.audit import LEAD_IN_S, Audit, Base, starts_in
from boutline.reviewing.journal import Edit

UPPER = 0.975
# A sample misses more windows than the interval has room for in only this share of audits.
MISSES_MORE = 0.05
MIN_SKEW = 1e-3
MIN_WINDOWS = 10
AUDITED, TOO_FEW = "audited", "too few windows"


@dataclass(frozen=True)
class Corrected:
    """A total and its 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Sampled:
    """`predicted` has a value for every window, and `true` for those numbered in `drawn`.

    If the values are seconds, `lengths_s` are the windows' own. Otherwise they are counts.
    """

    predicted: Floats
    drawn: Ints
    true: Floats
    lengths_s: Floats | None = None

    def corrected(self) -> Corrected:
        """Keep within what is certain: at least what was seen, and at most all other time too."""
        errors = self.true - self.predicted[self.drawn]
        value = self.predicted.sum() + len(self.predicted) * errors.mean()
        below, above = self._margins(len(self.drawn))
        minimum, maximum = self.true.sum(), math.inf
        if self.lengths_s is not None:
            maximum = minimum + self.lengths_s.sum() - self.lengths_s[self.drawn].sum()
        # An estimate that had to be moved takes its far end along.
        clipped = float(np.clip(value, minimum, maximum))
        low, high = min(value, clipped) - below, max(value, clipped) + above
        return Corrected(clipped, float(max(low, minimum)), float(min(high, maximum)))

    def windows_for(self, share: float) -> int:
        """Foretell how many windows in all bring the half-width within a share of the total."""
        width, counts = 2 * share * self.corrected().value, range(len(self.predicted))
        return bisect_left(
            counts, True, lo=len(self.drawn), key=lambda count: sum(self._margins(count)) <= width
        )

    def _margins(self, count: int) -> tuple[float, float]:
        """Return how far the interval reaches each way, if so many windows erred as these did."""
        errors, windows = self.true - self.predicted[self.drawn], len(self.predicted)
        scale = windows * math.sqrt(1 - count / windows)
        missable = 1 - (1 - UPPER if self.lengths_s is None else MISSES_MORE) ** (1 / count)
        below, above = (
            scale * max(_reach(way * errors, added, count), missable * large)
            for way, (added, large) in zip((-1, 1), self._error_sizes(errors), strict=True)
        )
        return below, above

    def _error_sizes(self, errors: Floats) -> list[tuple[float, float]]:
        """For false alarms and then misses, size the error that is added, and a large one.

        A large error is the whole count of a busy window, or all of a window's time.
        """
        false, missed = (-errors).clip(min=0), errors.clip(min=0)
        if self.lengths_s is None:
            return [
                (max(false.max(), min(self.predicted.max(), 1)), _busy(self.predicted)),
                (max(missed.max(), 1), _busy(self.true)),
            ]
        length_s, right_s = self.lengths_s.max(), (self.true - missed).sum()
        sizes = []
        fullest_s = np.quantile(self.predicted, 1 - MISSES_MORE / 2)
        for wrong, whole_s in (false, max(_busy(self.predicted), fullest_s)), (missed, length_s):
            # A whole window, until the model is seen to get some time right.
            share = (wrong.sum() + length_s) / (wrong.sum() + length_s + right_s)
            sizes.append((max(wrong.max(), whole_s * share), whole_s))
        return sizes


def _busy(values: Floats) -> float:
    """Return the value of the window in which a typical bout or second lies."""
    return float(values @ values / values.sum()) if values.any() else 0.0


def _reach(errors: Floats, added: float, count: int) -> float:
    """Return how far above the errors' mean the bound is, from a gamma with the same moments."""
    values = np.append(errors, added)
    weights = np.append(np.full(len(errors), count / len(errors)), 1) / (count + 1)
    mean = weights @ values
    if (variance := weights @ (values - mean) ** 2) < 1e-18:
        return 0.0
    skew = 2 * (weights @ (values - mean) ** 3) / variance**1.5 * math.sqrt(count + 2) / (count + 3)
    shape = 4 / max(skew, MIN_SKEW) ** 2
    deviations = (gammaincinv(shape, UPPER) - shape) / math.sqrt(shape)
    return float(max(mean - errors.mean() + deviations * math.sqrt(variance / (count + 2)), 0))


def counted_windows(audit: Audit, closed: Mapping[int, Edit]) -> dict[int, Edit]:
    """Only an unbroken start of the order is a random sample. Return it by window."""
    count = next(place for place in range(len(closed) + 1) if place not in closed)
    return {audit.order[p]: closed[p] for p in range(count) if closed[p].closes == "scored"}


def audited_table(
    audit: Audit, closed: Mapping[int, Edit], strata: Mapping[tuple[str, str], Flags], share: float
) -> pd.DataFrame:
    """Return a row for each stratum, which is some of the windows, and each behavior.

    `share` is the half-width that is aimed at, as a share of each figure.
    """
    answers, (owners, windows) = counted_windows(audit, closed), audit.windows
    drawn, lengths_s = np.array(list(answers), np.int64), np.diff(windows).ravel()
    by_base = np.split(windows, owners.searchsorted(np.arange(1, len(audit.bases))))
    rows = defaultdict(list)
    for behavior in audit.ethogram.behaviors:
        pairs = zip(audit.bases, by_base, strict=True)
        measured = [
            _measured(base.of(behavior.name), times, behavior, base) for base, times in pairs
        ]
        predicted = np.concatenate(measured)
        true = np.zeros_like(predicted)
        for number, edit in answers.items():
            marks = [(a, b) for name, a, b, on in edit.paints if on and name == behavior.name]
            true[number] = _measured(
                spans.merge(marks), windows[number, None], behavior, audit.bases[owners[number]]
            )[0]
        for (column, value), inside in strata.items():
            stratum_drawn = (inside.cumsum() - 1)[drawn[inside[drawn]]]
            # The cost of one more window in this stratum, where only some further ones will fall.
            cost_s = (lengths_s.mean() + LEAD_IN_S) / inside.mean()
            values = predicted[inside], true[inside], stratum_drawn, lengths_s[inside]
            figures = _figures(behavior, *values, share, cost_s)
            rows[column, value].append({"by": column, "value": value, **figures})
    return pd.DataFrame([row for stratum_rows in rows.values() for row in stratum_rows]).round(6)


def _measured(bouts: Spans, windows: Spans, behavior: Behavior, base: Base) -> Floats:
    """Return each window's bouts, their seconds, and those of them whose onset was seen."""
    onsets = bouts
    if behavior.kind == "state":
        beginnings_s = spans.as_spans(base.observed)[:, 0]
        onsets = bouts[
            bouts[:, 0] - beginnings_s[beginnings_s.searchsorted(bouts[:, 0] + EDGE_S) - 1] > EDGE_S
        ]
    return np.column_stack(
        [starts_in(bouts, windows), seconds_in(bouts, windows), starts_in(onsets, windows)]
    )


def _figures(
    behavior: Behavior,
    predicted: Floats,
    true: Floats,
    drawn: Ints,
    lengths_s: Floats,
    share: float,
    cost_s: float,
) -> dict[str, object]:
    observed_s, enough = lengths_s.sum(), len(drawn) >= min(MIN_WINDOWS, len(predicted))
    row: dict[str, object] = {
        "behavior": behavior.name,
        "review_status": AUDITED if enough else TOO_FEW,
        "observed_s": observed_s,
        "windows": len(predicted),
        "audited_windows": len(drawn),
    }
    counts = Sampled(predicted[:, 0], drawn, true[drawn, 0])
    seconds = Sampled(predicted[:, 1], drawn, true[drawn, 1], lengths_s)
    scales = {
        "bouts": (counts, 1),
        "rate_per_hour": (Sampled(predicted[:, 2], drawn, true[drawn, 2]), 3600 / observed_s),
        "time_fraction": (seconds, 1 / observed_s if behavior.kind == "state" else nan),
    }
    for name, (sampled, scale) in scales.items():
        ends = astuple(sampled.corrected()) if enough else (nan,) * 3
        for suffix, end in zip(("", "_low", "_high"), ends, strict=True):
            row[f"{name}{suffix}"] = scale * end
        row[f"{name}_before"] = scale * sampled.predicted.sum()
    for name, sampled in ("bouts", counts), ("time_fraction", seconds):
        row[f"{name}_more_minutes"] = nan
        if enough and sampled.corrected().value > 0 and not np.isnan(scales[name][1]):
            more = sampled.windows_for(share) - len(drawn)
            row[f"{name}_more_minutes"] = np.ceil(more * cost_s / 60)
    return row


def describe_audit(audit: Audit, closed: Mapping[int, Edit], tracks: Sequence[object]) -> str:
    """Say what was done, for a methods section. `tracks` are those that are predicted now."""
    (_, windows), count = audit.windows, len(counted_windows(audit, closed))
    text = (
        f"The {format_duration(spans.total(windows))} of observed time was cut into "
        f"{pluralize(len(windows), 'window')} of up to {audit.window_s:g} s. Of these, {count:,} "
        f"were drawn with equal probability (seed {audit.seed}) and scored without the "
        "predictions. Each total is that from before the audit plus its error as estimated from "
        "those windows (prediction-powered inference). The 95% confidence intervals are for this "
        "footage, and take the scoring as true: they do not describe how animals or sites vary."
    )
    if unscorable := sum(edit.closes == "not judged" for edit in closed.values()):
        text += f" {unscorable:,} more could not be judged, and are taken to be like the rest."
    if late := len(closed) - unscorable - count:
        text += f" {late:,} more will count once all the windows before them are scored."
    if set(tracks) != {base.track for base in audit.bases}:
        text += " The audit is of other recordings than these: --new-audit begins again."
    return text
