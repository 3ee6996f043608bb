"""How far two sets of bouts agree, over the time that both observed."""

from collections.abc import Callable, Sequence
from dataclasses import asdict

import numpy as np
import pandas as pd

from boutline.analysis.tally import Compared, tally_behaviors
from boutline.analysis.uncertainty import Resampler, Sums, ratio, sum_by_group
from boutline.core.ethogram import Ethogram
from boutline.core.spans import Floats


def _kappa(sums: Sums) -> Floats:
    """Cohen's kappa over time, which is what kappa over frames tends to."""
    total, true, found = sums["observed_s"][..., None], sums["true_s"], sums["found_s"]
    by_chance = true * (total - found) + found * (total - true)
    differing = true + found - 2 * sums["shared_s"]
    return 1 - ratio(differing * total, np.where(by_chance > 1e-9 * total**2, by_chance, 0))


FIGURES: dict[str, Callable[[Sums], Floats]] = {
    "kappa": _kappa,
    "event_precision": lambda s: ratio(s["matched"], s["found"]),
    "event_recall": lambda s: ratio(s["matched"], s["true"]),
    "event_f1": lambda s: ratio(2 * s["matched"], s["true"] + s["found"]),
    "count_error": lambda s: ratio(s["miscounted"], s["true"]),
}
SUMS = {
    "true": "truth_bouts",
    "found": "other_bouts",
    "matched": "matched_bouts",
    "true_s": "truth_s",
    "found_s": "other_s",
    "shared_s": "shared_s",
}


def agree(
    pairs: Sequence[Compared], ethogram: Ethogram, tolerance_s: float, *, onsets_only: bool
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return a row for each pair and behavior, and one for each behavior and pooled figure."""
    tallies = [tally_behaviors(p.truth, p.found, ethogram, tolerance_s, onsets_only) for p in pairs]
    sums = {name: np.stack([one[name] for one in tallies]) for name in tallies[0]}
    each = pd.DataFrame(
        {
            "behavior": np.tile(ethogram.names, len(pairs)),
            "observed_s": np.repeat(sums["observed_s"], len(ethogram.names)),
            **{column: sums[name].ravel() for name, column in SUMS.items()},
            **{name: figure(sums).ravel() for name, figure in FIGURES.items()},
        }
    ).astype({column: int for column in SUMS.values() if column.endswith("bouts")})

    member = np.unique([pair.group for pair in pairs], return_inverse=True)[1]
    by_group = sum_by_group(tallies, member)
    sampler = Resampler(by_group, by_group)

    def pooled(column: int, name: str) -> dict[str, object]:
        true, found = (float(sampler.totals[key][column]) for key in ("true", "found"))
        trials = {"event_precision": found, "event_f1": (true + found) / 2}.get(name, true)
        estimate = sampler.estimate(
            lambda s: FIGURES[name](s)[..., column],
            trials,
            unbounded=name == "count_error",
            least=-1 if name == "kappa" else 0,
        )
        row = asdict(estimate) | ({} if member.max() else {"low": None, "high": None})
        del row["baseline"]
        return {"behavior": ethogram.names[column], "metric": name, **row}

    rows = [pooled(column, name) for column in range(len(ethogram.names)) for name in FIGURES]
    return each.round(6), pd.DataFrame(rows).astype(dict.fromkeys(list(rows[0])[2:], float))
