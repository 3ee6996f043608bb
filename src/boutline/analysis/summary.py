"""The biological numbers of each recording."""

from collections.abc import Mapping, Sequence
from math import nan

import pandas as pd

from boutline.core import spans
from boutline.core.bouts import Bouts
from boutline.core.ethogram import Behavior, Ethogram
from boutline.core.recording import Recording


def summarize(
    recordings: Sequence[Recording], bouts: Mapping[str, Bouts], ethogram: Ethogram
) -> pd.DataFrame:
    """Return a row for each recording and behavior. What was not seen is empty, never zero."""
    unseen = Bouts(spans.as_spans(), {})
    rows = []
    for recording in recordings:
        for behavior in ethogram.behaviors:
            row: dict[str, object] = {
                "recording": recording.name,
                "subject": "",
                "behavior": behavior.name,
                **_measures(bouts.get(recording.name, unseen), behavior),
                "group": recording.group,
            }
            own = {
                f"recording_{heading}" if heading.casefold() in row else heading: value
                for heading, value in recording.columns.items()
            }
            rows.append(row | own)
    return pd.DataFrame(rows).round(6).astype({"bouts": "Int64", "censored_bouts": "Int64"})


def _measures(bouts: Bouts, behavior: Behavior) -> dict[str, float]:
    observed, own = bouts.observed, bouts.of(behavior.name)
    observed_s = spans.total(observed)
    seen, lasts = observed_s > 0, behavior.kind == "state"
    span = spans.locate(observed, own[:, 0], closed=True)
    # An unseen bout may lie in a gap, so no interval is measured across one.
    waits_s = (own[1:, 0] - own[:-1, 1])[span[1:] == span[:-1]]
    censored = (abs(own - observed[span]) <= spans.EPSILON_S).any(axis=1).sum() if lasts else 0
    return {
        "observed_s": observed_s,
        "bouts": len(own) if seen else nan,
        "rate_per_hour": 3600 * len(own) / observed_s if seen else nan,
        "time_fraction": spans.total(own) / observed_s if seen and lasts else nan,
        "mean_duration_s": spans.total(own) / len(own) if len(own) and lasts else nan,
        "mean_interval_s": waits_s.mean() if len(waits_s) else nan,
        "latency_s": own[0, 0] - observed[0, 0] if len(own) else nan,
        "total_s": spans.total(own) if seen and lasts else nan,
        "censored_bouts": censored if seen else nan,
    }
