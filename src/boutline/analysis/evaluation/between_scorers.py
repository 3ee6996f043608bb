"""How far two or more scorers agree: kappa, matched bouts, and intraclass correlations."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.special import fdtri

from boutline.analysis.bootstrap import (
    Estimate,
    Resampler,
    Statistic,
    Sums,
    mean_of_known,
    ratio,
    reported,
)
from boutline.analysis.evaluation.counts import Compared, tally_behaviors
from boutline.core.bouts import Bouts, SubjectBouts
from boutline.core.ethogram import Ethogram
from boutline.core.spans import Floats


@dataclass(frozen=True)
class Scorings:
    """One subject's bouts by the number of each scorer, over the time that they all observed."""

    record: SubjectBouts
    bouts: Mapping[int, Bouts]

    def pair(self, first: int, second: int) -> Compared:
        """Return two scorers' bouts."""
        recording, sides = self.record.recording, (self.bouts[first], self.bouts[second])
        return Compared(recording.name, recording.group, *sides, subject=self.record.subject)


@dataclass(frozen=True)
class Agreement:
    """Tables for each recording, for each pair of scorers and for all, and each scorer's counts."""

    by_recording: pd.DataFrame
    pairs: pd.DataFrame
    pooled: pd.DataFrame
    counts: dict[str, list[int]]


def _kappa(sums: Sums) -> Floats:
    """Cohen's kappa over time, which is what kappa over frames tends to."""
    total, true, predicted = sums["observed_s"], sums["true_s"], sums["predicted_s"]
    by_chance = true * (total - predicted) + predicted * (total - true)
    differing = true + predicted - 2 * sums["shared_s"]
    return 1 - ratio(differing * total, np.where(by_chance > 1e-9 * total**2, by_chance, 0))


FIGURES: dict[str, Statistic] = {
    "kappa": _kappa,
    "event_precision": lambda sums: ratio(sums["matched"], sums["predicted"]),
    "event_recall": lambda sums: ratio(sums["matched"], sums["true"]),
    "event_f1": lambda sums: ratio(2 * sums["matched"], sums["true"] + sums["predicted"]),
    "count_error": lambda sums: ratio(sums["miscounted"], sums["true"]),
}
# The sums that each recording's row shows, and their columns.
SUM_COLUMNS = {
    "observed_s": "observed_s",
    "true": "truth_bouts",
    "predicted": "other_bouts",
    "matched": "matched_bouts",
    "true_s": "truth_s",
    "predicted_s": "other_s",
    "shared_s": "shared_s",
}


def intraclass_correlation(values: Floats) -> Estimate:
    """Return ICC(2,1) of subjects by scorers, with the interval of Shrout and Fleiss (1979)."""
    n, k = values.shape
    if n < 2 or not np.ptp(values):
        return Estimate(None)
    rows, columns = k * values.mean(1).var(ddof=1), n * values.mean(0).var(ddof=1)
    residuals = values - values.mean(1, keepdims=True) - values.mean(0) + values.mean()
    error = (residuals**2).sum() / (n - 1) / (k - 1)
    icc = float(ratio(rows - error, rows + (k - 1) * error + k * (columns - error) / n))
    of_columns, of_error = k * icc * columns, (n * (1 + (k - 1) * icc) - k * icc) * error
    spread = (n - 1) * of_columns**2 + of_error**2
    if not spread > 1e-12 * rows**2:
        return Estimate(reported(icc))
    degrees = (k - 1) * (n - 1) * (of_columns + of_error) ** 2 / spread
    rest = k * columns + (k * n - k - n) * error
    f = np.array([fdtri(n - 1, degrees, 0.975), 1 / fdtri(degrees, n - 1, 0.975)])
    return Estimate(*map(reported, (icc, *ratio(n * (rows - f * error), f * rest + n * rows))))


def agree(
    subjects: Sequence[Scorings],
    scorers: Sequence[str],
    ethogram: Ethogram,
    tolerance_s: float,
    *,
    onsets_only: bool,
) -> Agreement:
    """With more than two scorers, a pooled figure is the mean over their pairs."""
    pairs = sorted(
        {pair for subject in subjects for pair in combinations(sorted(subject.bouts), 2)}
    )
    names = ethogram.names
    applies = np.array([[name not in s.record.inapplicable for name in names] for s in subjects])
    scored = np.array([[scorer in s.bouts for scorer in range(len(scorers))] for s in subjects])
    shape = len(subjects), len(pairs), len(names)
    sums = {name: np.zeros(shape) for name in (*SUM_COLUMNS, "miscounted")}
    by_scorer = np.zeros((2, len(subjects), len(scorers), len(names)))
    for place, pair in enumerate(pairs):
        for row in np.flatnonzero(scored[:, pair].all(axis=1)).tolist():
            first, second = (subjects[row].bouts[scorer] for scorer in pair)
            tally = tally_behaviors(
                first, second, ethogram, tolerance_s, onsets_only, tolerance_s / 2
            )
            for name, values in tally.items():
                sums[name][row, place] = values * applies[row]
            by_scorer[:, row, pair] = [
                [tally[side + unit] for side in ("true", "predicted")] for unit in ("", "_s")
            ]

    kept = sums["observed_s"] > 0
    row_of, pair_of, column_of = np.nonzero(kept)
    keys = np.array([(s.record.recording.name, s.record.subject) for s in subjects], object)[row_of]
    pair_names = np.array(scorers, object)[np.array(pairs)]
    columns = {
        "recording": keys[:, 0],
        "subject": keys[:, 1],
        "behavior": np.array(names, object)[column_of],
    }
    columns |= {column: sums[name][kept] for name, column in SUM_COLUMNS.items()}
    columns |= {name: figure(sums)[kept] for name, figure in FIGURES.items()}
    columns |= {"truth": pair_names[pair_of, 0], "other": pair_names[pair_of, 1]}
    by_recording = pd.DataFrame(columns).astype(
        {key: int for key in columns if key.endswith("bouts")}
    )

    group_of = np.unique([s.record.recording.group for s in subjects], return_inverse=True)[1]
    by_group = {name: np.zeros((group_of.max() + 1, *shape[1:])) for name in sums}
    for name, total in by_group.items():
        np.add.at(total, group_of, sums[name])
    resampler = Resampler(by_group, by_group)

    def pooled(places: Sequence[int]) -> pd.DataFrame:
        rows, who = [], sorted({scorer for place in places for scorer in pairs[place]})
        for column, behavior in enumerate(ethogram.behaviors):
            estimates = _resampled(resampler, places, column)
            complete = by_scorer[:, scored[:, who].all(axis=1) & applies[:, column]][
                :, :, who, column
            ]
            estimates["icc_count"] = intraclass_correlation(complete[0])
            estimates["icc_duration"] = intraclass_correlation(
                complete[1] * (behavior.kind == "state")
            )
            rows += [
                {"behavior": behavior.name, "metric": name, **asdict(estimates[name])}
                for name in estimates
            ]
        table = pd.DataFrame(rows).drop(columns="baseline")
        return table.astype(dict.fromkeys(table.columns[2:], float))

    each_pair = [pooled([place]) for place in range(len(pairs))]
    named = [
        table.assign(truth=first, other=second)
        for table, (first, second) in zip(each_pair, pair_names, strict=True)
    ]
    overall = each_pair[0] if len(pairs) == 1 else pooled(range(len(pairs)))
    counts = dict(zip(names, by_scorer[0].sum(axis=0).T.astype(int).tolist(), strict=True))
    return Agreement(by_recording.round(6), pd.concat(named, ignore_index=True), overall, counts)


def _resampled(resampler: Resampler, places: Sequence[int], column: int) -> dict[str, Estimate]:
    true, predicted = (
        float(resampler.totals[key][places, column].mean()) for key in ("true", "predicted")
    )
    groups = (resampler.by_group["observed_s"][:, places, column].sum(axis=1) > 0).sum()

    def estimate(name: str) -> Estimate:
        def figure(sums: Sums) -> Floats:
            return mean_of_known(
                FIGURES[name]({key: sums[key][..., places, column] for key in sums})
            )

        trials = {"event_precision": predicted, "event_f1": (true + predicted) / 2}.get(name, true)
        found = resampler.estimate(
            figure, trials, unbounded=name == "count_error", minimum=-(name == "kappa")
        )
        return found if groups > 1 else replace(found, low=None, high=None)

    return {name: estimate(name) for name in FIGURES}
