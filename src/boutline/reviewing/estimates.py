"""An audit's corrected counts, rates and time budgets."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from math import nan

import numpy as np
import pandas as pd

from boutline.analysis.correcting import Sampled
from boutline.analysis.windows import seconds_in, starts_in
from boutline.core import spans
from boutline.core.ethogram import Behavior
from boutline.core.spans import Flags, Floats, Ints, Spans
from boutline.core.wording import counted, length
from boutline.reviewing.audit import LEAD_IN_S, Audit
from boutline.reviewing.journal import Edit

LEAST_WINDOWS = 10
AUDITED, TOO_FEW = "audited", "too few windows"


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
        said = np.concatenate([_measured(base.of(behavior.name), own) for base, own in pairs])
        true = np.zeros_like(said)
        for number, edit in answers.items():
            marks = [(a, b) for name, a, b, on in edit.paints if on and name == behavior.name]
            true[number] = _measured(spans.merge(marks), windows[number, None])[0]
        for (column, value), inside in strata.items():
            own = (inside.cumsum() - 1)[drawn[inside[drawn]]]
            # Only some of the further windows will fall in this stratum.
            each_s = (lengths_s.mean() + LEAD_IN_S) / inside.mean()
            values = said[inside], true[inside], own, lengths_s[inside]
            figures = _figures(behavior, *values, share, each_s)
            rows[column, value].append({"by": column, "value": value, **figures})
    return pd.DataFrame([row for own in rows.values() for row in own]).round(6)


def _measured(bouts: Spans, windows: Spans) -> Floats:
    return np.column_stack([starts_in(bouts, windows), seconds_in(bouts, windows)])


def _figures(
    behavior: Behavior,
    said: Floats,
    true: Floats,
    drawn: Ints,
    lengths_s: Floats,
    share: float,
    each_s: float,
) -> dict[str, object]:
    observed_s, enough = lengths_s.sum(), len(drawn) >= min(LEAST_WINDOWS, len(said))
    row: dict[str, object] = {
        "behavior": behavior.name,
        "review_status": AUDITED if enough else TOO_FEW,
        "observed_s": observed_s,
        "windows": len(said),
        "audited_windows": len(drawn),
    }
    counts = Sampled(said[:, 0], drawn, true[drawn, 0])
    seconds = Sampled(said[:, 1], drawn, true[drawn, 1], lengths_s)
    scales = {
        "bouts": (counts, 1),
        "rate_per_hour": (counts, 3600 / observed_s),
        "time_fraction": (seconds, 1 / observed_s if behavior.kind == "state" else nan),
    }
    for name, (sampled, scale) in scales.items():
        ends = vars(sampled.corrected()).values() if enough else (nan,) * 3
        row |= {
            f"{name}{end}": scale * one
            for end, one in zip(("", "_low", "_high"), ends, strict=True)
        }
        row[f"{name}_before"] = scale * sampled.said.sum()
    for name, sampled in ("bouts", counts), ("time_fraction", seconds):
        known = enough and sampled.corrected().value > 0 and not np.isnan(scales[name][1])
        row[f"{name}_more_minutes"] = nan
        if known:
            more = sampled.windows_for(share) - len(drawn)
            row[f"{name}_more_minutes"] = np.ceil(more * each_s / 60)
    return row


def describe_audit(audit: Audit, closed: Mapping[int, Edit], tracks: Sequence[object]) -> str:
    """Say what was done, for a methods section. `tracks` are those that are predicted now."""
    (_, windows), count = audit.windows, len(counted_windows(audit, closed))
    text = (
        f"The {length(spans.total(windows))} of observed time was cut into "
        f"{counted(len(windows), 'window')} of up to {audit.window_s:g} s. Of these, "
        f"{count:,} were drawn with equal probability (seed {audit.seed}) and scored without the "
        "predictions. Each total is that from before the audit plus its error as estimated from "
        "those windows (prediction-powered inference). The 95% intervals are for this footage, "
        "and take the scoring as true: they do not describe how animals or sites vary."
    )
    if passed := sum(edit.closes == "not judged" for edit in closed.values()):
        text += f" {passed:,} more could not be judged, and are taken to be like the rest."
    if late := len(closed) - passed - count:
        text += f" {late:,} more will count once all the windows before them are scored."
    if set(tracks) != {base.track for base in audit.bases}:
        text += " The audit is of other recordings than these: --new-audit begins again."
    return text
