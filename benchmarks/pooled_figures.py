"""The bias of `summarize`'s pooled figures and contrasts, and how often their 95% intervals hold.

    python benchmarks/pooled_figures.py [--studies 2000] [--groups 3 6 10 30] [--seed 0]

Each group alternates between bouts and pauses of log-normal length, and has its own mean for each.
Groups have unequal numbers of recordings, which start at arbitrary moments. A treatment makes the
pauses half as long again. The true values are those of the population that the groups come from.
"""

import argparse
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from boutline.analysis.confidence import Pooled, contrast
from boutline.analysis.latency import Latencies
from boutline.analysis.pooling import LATENCY, Strata, pool
from boutline.analysis.sequences import Sequences
from boutline.analysis.tally import BUDGET, DURATION, FIGURES, INTERVAL, RATE, Tally
from boutline.core import spans
from boutline.core.bouts import Bouts, SubjectBouts
from boutline.core.ethogram import Behavior, Ethogram
from boutline.core.recording import Recording

SKEW, EFFECT, POPULATION, AT_ONCE = 0.9, 1.5, 400_000, 200


@dataclass(frozen=True)
class Design:
    recordings: int
    length_s: float
    bout_s: float
    pause_s: float


DESIGNS = {
    "long recordings": Design(1, 3600, 20, 100),
    "clips of 15 min": Design(6, 900, 2, 600),
    "clips shorter than the pauses": Design(12, 300, 60, 600),
}


def lengths(random, means, *, under_way=False):
    """What is left of one that is under way is a random part of a length-biased one."""
    drawn = means * random.lognormal(SKEW**2 * (under_way - 0.5), SKEW, means.shape)
    return drawn * random.random(means.shape) if under_way else drawn


def group_means(random, design, spread, count):
    return np.array([[design.bout_s], [design.pause_s]]) * random.lognormal(0, spread, (2, count))


def record(random, means, length_s):
    """Return one recording's bouts in each of many studies. `means` is (2, studies)."""
    on = random.random(means.shape[1]) < means[0] / means.sum(0)
    now = lengths(random, np.where(on, *means), under_way=True)
    edges = [np.where(on, 0, now), np.where(on, now, now + lengths(random, means[0]))]
    while (now := edges[-1]).min() < length_s:
        start = now + lengths(random, means[1])
        edges += [start, start + lengths(random, means[0])]
    bouts = np.array(edges).T.reshape(means.shape[1], -1, 2)
    return [times[times[:, 0] < length_s].clip(max=length_s) for times in bouts]


def truth(design, spread, effect):
    random = np.random.default_rng(0)
    bout_s, pause_s = group_means(random, design, spread, POPULATION) * [[1], [effect]]
    rates = 1 / (bout_s + pause_s)
    rate, share = rates.mean(), (bout_s * rates).mean()
    values = {
        RATE: 3600 * rate,
        BUDGET: share,
        DURATION: share / rate,
        INTERVAL: (1 - share) / rate,
    }
    waits_s = lengths(random, pause_s, under_way=True)[random.random(POPULATION) < pause_s * rates]
    for kind, means in ("duration", bout_s), ("interval", pause_s):
        drawn = lengths(random, means)
        values[f"median_{kind}_s"] = np.quantile(drawn, 0.5, weights=rates, method="inverted_cdf")
    return values | {"median_latency_s": np.median(waits_s)}, np.sort(waits_s[:40_000])


def studies(random, design, spread, groups, paired):
    """Yield each study's strata without and with the treatment. A study stands as a behavior."""
    names, records, values = [str(number) for number in range(AT_ONCE)], [], []
    for group in range(groups):
        shared = group_means(random, design, spread, AT_ONCE)
        for treated in (0, 1):
            means = shared if paired else group_means(random, design, spread, AT_ONCE)
            means = means * np.array([[1], [EFFECT**treated]])
            for _ in range(design.recordings * (1 + group % 3)):
                bouts = dict(zip(names, record(random, means, design.length_s), strict=True))
                recording = Recording(str(len(records)), (), f"{group} {paired or treated}")
                watched = spans.as_spans([0, design.length_s])
                records.append(SubjectBouts(recording, "", Bouts(watched, bouts)))
                values.append((str(treated),))
    sequences = Sequences.of(records, Ethogram(tuple(map(Behavior, names)), exclusive=False))
    strata = Strata(("treated",), Tally(sequences), values)
    pooled = pool(strata, Latencies.of(sequences), equal_weight=False)
    return zip(pooled[:AT_ONCE], pooled[AT_ONCE:], strict=True)


def outcomes(both, truths, paired):
    """Yield each figure's name, its estimate and its true value."""
    true = []
    for stratum, (values, waits_s) in zip(both, truths, strict=True):
        true.append(values | {LATENCY: waits_s.clip(max=stratum.totals["latency_limit_s"]).mean()})
        for name, value in true[-1].items():
            yield name, stratum.estimates.get(name, Pooled()), value
    for name in (*FIGURES, LATENCY):
        row = contrast(*(stratum.estimates.get(name, Pooled()) for stratum in both[::-1]))
        before, after = true[0][name], true[1][name]
        for kind, value in ("difference", after - before), ("ratio", after / before):
            estimate = Pooled(*(row[kind + end] for end in ("", "_low", "_high")))
            yield f"{kind} of {name}, {'paired' if paired else 'unpaired'}", estimate, value


def simulate(design, spread, groups, count, random):
    truths, rows = [truth(design, spread, effect) for effect in (1, EFFECT)], []
    for number in range(max(count // AT_ONCE, 2)):
        for both in studies(random, design, spread, groups, paired := number % 2):
            for name, found, true in outcomes(both, truths, paired):
                rows.append((name, found.value, found.low, found.high, true))
    table = pd.DataFrame(rows, columns=["figure", "value", "low", "high", "true"])
    given = table["low"].notna()
    return table.assign(
        bias=table["value"] / table["true"] - 1,
        at_least=table["value"].isna() & given,
        holds=(~(table["true"] < table["low"]) & ~(table["true"] > table["high"])).where(given),
        width=table["high"] / table["low"],
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=2000)
    parser.add_argument("--groups", type=int, nargs="+", default=[3, 6, 10, 30])
    parser.add_argument("--spreads", type=float, nargs="+", default=[0.3, 0.7])
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    random, results = np.random.default_rng(given.seed), {}
    for name, spread, groups in product(DESIGNS, given.spreads, given.groups):
        table = simulate(DESIGNS[name], spread, groups, given.studies, random)
        summary = {"holds": "mean", "bias": "mean", "at_least": "mean", "width": "median"}
        results[name, spread, groups] = table.groupby("figure", sort=False).agg(summary)
    results = pd.concat(results, names=["design", "spread", "groups"]).astype(float)
    titles = {
        "holds": "The share of intervals that hold the true value",
        "bias": "The mean relative error of the estimates",
        "at_least": 'The share that say "at least"',
        "width": "The median of the upper end over the lower",
    }
    for column, title in titles.items():
        table = results[column].unstack(["design", "spread", "groups"], sort=False)
        table = table if column == "holds" else table[~table.index.str.contains(" of ")]
        print(f"\n{title}\n{table.round(3 if column == 'holds' else 2).to_string()}")
