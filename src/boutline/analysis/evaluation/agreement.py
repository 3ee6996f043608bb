"""How far predictions agree with labels, one recording at a time."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from boutline.analysis.bootstrap import Sums, ratio, reported
from boutline.analysis.evaluation.counts import Compared, tally_behaviors
from boutline.core import spans
from boutline.core.bouts import Bouts
from boutline.core.ethogram import Ethogram
from boutline.core.spans import Spans

SHARES = ("accuracy", "precision", "recall", "f1")
INTERVAL_COLUMNS = ["recording", "subject", "behavior", "start_s", "scored_s", "predicted_s"]


def by_recording(pairs: Sequence[Compared], ethogram: Ethogram, tolerance_s: float) -> pd.DataFrame:
    """Return a row for each recording and behavior. A point event's figures count events.

    The still frames of a group share its rows, which have no counts.
    """
    rows: dict[object, tuple[Compared, Sums]] = {}
    for pair in pairs:
        tally = tally_behaviors(pair.truth, pair.predicted, ethogram, tolerance_s)
        first, before = rows.get(key := pair.group if pair.still else pair.key, (pair, {}))
        rows[key] = first, {name: before.get(name, 0) + tally[name] for name in tally}
    pairs, tallies = [pair for pair, _ in rows.values()], [tally for _, tally in rows.values()]
    count = len(ethogram.names)
    sums = {
        name: np.concatenate([np.broadcast_to(tally[name], count) for tally in tallies])
        for name in tallies[0]
    }
    is_state = np.tile([behavior.kind == "state" for behavior in ethogram.behaviors], len(pairs))
    hit = np.where(is_state, sums["shared_s"], sums["matched"])
    true = np.where(is_state, sums["true_s"], sums["true"])
    predicted = np.where(is_state, sums["predicted_s"], sums["predicted"])
    names = [f"stills of {pair.group}" if pair.still else pair.recording for pair in pairs]
    if_video = np.repeat([np.nan if pair.still else 1 for pair in pairs], count)
    if_state = np.where(is_state, 1, np.nan)
    columns = {
        "recording": np.repeat(names, count),
        "subject": np.repeat([pair.subject for pair in pairs], count),
        "group": np.repeat([pair.group for pair in pairs], count),
        "behavior": ethogram.names * len(pairs),
        "accuracy": if_state * (1 - ratio(true + predicted - 2 * hit, sums["observed_s"])),
        "precision": ratio(hit, predicted),
        "recall": ratio(hit, true),
        "f1": ratio(2 * hit, true + predicted),
        "scored_bouts": pd.array(if_video * sums["true"], "Int64"),
        "predicted_bouts": pd.array(if_video * sums["predicted"], "Int64"),
        "observed_s": sums["observed_s"],
        "scored_s": if_state * true,
        "predicted_s": if_state * predicted,
        "shared_s": if_state * hit,
    }
    return pd.DataFrame(columns).round(4)


def over_recordings(table: pd.DataFrame) -> dict[str, dict[str, object]]:
    """Return each behavior's means and ranges, which leave out what is undefined, and counts."""
    statistics: dict[str, dict[str, object]] = {}
    for name, rows in table.groupby("behavior", sort=False):
        excess = rows["predicted_bouts"] - rows["scored_bouts"]
        statistics[str(name)] = {
            share: {how: reported(rows[share].agg(how)) for how in ("mean", "min", "max")}
            for share in SHARES
        } | {
            "exact": int((excess == 0).sum()),
            "over": int((excess > 0).sum()),
            "under": int((excess < 0).sum()),
            "count_error": reported(ratio(excess.abs().sum(), rows["scored_bouts"].sum())),
        }
    return statistics


def paired_intervals(pairs: Sequence[Compared], behaviors: Sequence[str]) -> pd.DataFrame:
    """Pair each scored interval between bouts with the predicted one that overlaps it most.

    A missed bout makes the predicted interval longer, and a false one shorter. It is empty where
    no interval between two predicted bouts overlaps.
    """
    rows = []
    for pair in pairs:
        for name in behaviors:
            true, predicted = _intervals(pair.truth, name), _intervals(pair.predicted, name)
            first = predicted[:, 1].searchsorted(true[:, 0], "right")
            i, j = spans.pairs_between(first, predicted[:, 0].searchsorted(true[:, 1]))
            starts_s, ends_s = predicted[j].T
            shared_s = np.minimum(true[i, 1], ends_s) - np.maximum(true[i, 0], starts_s)
            best = {i[k]: ends_s[k] - starts_s[k] for k in shared_s.argsort()}
            rows += [
                (*pair.key, name, start_s, end_s - start_s, best.get(row, np.nan))
                for row, (start_s, end_s) in enumerate(true)
            ]
    return pd.DataFrame(rows, columns=INTERVAL_COLUMNS).round(3)


def _intervals(bouts: Bouts, name: str) -> Spans:
    """Return the times between a behavior's bouts that were observed throughout."""
    behavior_bouts = bouts.of(name)
    stretch = spans.locate(bouts.observed, behavior_bouts[:, 0], closed=True)
    return spans.as_spans(behavior_bouts.ravel()[1:-1]).compress(np.diff(stretch) == 0, axis=0)
