"""Held-out accuracy with fewer labels, which says whether scoring more is worth the time."""

from collections.abc import Mapping, Sequence

import pandas as pd

from boutline.analysis.evaluation.counts import HeldOut
from boutline.analysis.evaluation.metrics import measure
from boutline.analysis.evaluation.paired import paired_differences
from boutline.core.ethogram import Ethogram

# In average precision.
WORTHWHILE_GAIN, NEARLY_PERFECT = 0.03, 0.95


def learning_curve(
    by_share: Mapping[float, Sequence[HeldOut]], ethogram: Ethogram, tolerance_s: float
) -> pd.DataFrame:
    """Return each behavior's average precision at each share of the labels, from the least.

    The rows for all the labels also have the gain over the share before, with its interval.
    """
    rows = [
        (name, share, figures.ap.value, figures.ap.low, figures.ap.high)
        for share, held_out in by_share.items()
        for name, figures in measure(held_out, ethogram, tolerance_s).behaviors.items()
    ]
    curve = pd.DataFrame(rows, columns=["behavior", "share_of_labels", "ap", "low", "high"])
    *_, fewer, most = by_share
    paired = paired_differences(by_share[most], by_share[fewer], ethogram, tolerance_s)
    names = {"difference": "gain", "low": "gain_low", "high": "gain_high"}
    gains = paired.loc[paired["metric"] == "ap", ["behavior", *names]].rename(columns=names)
    curve = curve.merge(gains.assign(share_of_labels=most), how="left")
    return curve.astype(dict.fromkeys(curve.columns[1:], float))


def advice(precision: float, gain: float, gain_low: float) -> str:
    """Say whether to score more of a behavior, given the last row of its curve."""
    if pd.isna(gain):
        return "Score it in more groups, so that it can be tested."
    if precision >= NEARLY_PERFECT:
        return "There is little left to gain."
    if gain_low > 0:
        return "Score more of it. It is still improving."
    if gain >= WORTHWHILE_GAIN:
        return "Scoring more of it will probably help."
    return "No gain shows yet. Look at its errors below before you score more."
