"""Kaplan-Meier curves, the ICC and kappa against R's, and whether the manual's lines of R run.

    python benchmarks/against_r.py WORK

It needs Rscript with survival, psych and lme4. The study is simulated.
"""

import argparse
import re
import subprocess
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd

import boutline

LENGTH_S, TRIALS, SCORERS = 600, 40, 3
IN_R = r"""
suppressMessages({library(survival); library(psych)})
say <- function(what, ours, theirs) cat(what, length(ours), max(abs(ours - theirs), na.rm = TRUE),
                                        all(is.na(ours) == is.na(theirs)), "\n")
pooled <- subset(read.csv("summary/pooled.csv"), value == "all")
curves <- subset(read.csv("summary/curves.csv"), value == "all")
wide <- read.csv("summary/wide.csv")
files <- c(duration = "summary/each_bout.csv", interval = "summary/each_interval.csv")
for (kind in c("duration", "interval", "latency")) {
  if (kind == "latency") fit <- survfit(Surv(feed_latency_s, feed_latency_seen) ~ 1, wide)
  else fit <- survfit(Surv(duration_s, end_seen == "True") ~ 1,
                      subset(read.csv(files[kind]), start_seen == "True"))
  say(paste0(kind, "_curve"), subset(curves, of == kind)$survival, fit$surv)
  say(paste0(kind, "_median"), pooled[[paste0("median_", kind, "_s")]], quantile(fit, 0.5)$quantile)
}
say("restricted_mean", pooled$mean_latency_s,
    summary(fit, rmean = pooled$latency_limit_s)$table["rmean"])

rows <- subset(read.csv("scorers.csv"), behavior == "feed")
rows$recording <- factor(rows$recording, unique(wide$recording))
ours <- read.csv("agreement/pooled.csv")
for (name in c("icc_count", "icc_duration")) {
  amount <- if (name == "icc_count") rep(1, nrow(rows)) else rows$end_s - rows$start_s
  icc <- ICC(unclass(xtabs(amount ~ recording + scorer, rows)), lmer = FALSE)$results[2, ]
  say(name, unlist(subset(ours, metric == name)[c("value", "low", "high")]),
      unlist(icc[c("ICC", "lower bound", "upper bound")]))
}
seconds <- matrix(0, 600 * nlevels(rows$recording), 3)
for (i in seq_len(nrow(rows))) with(rows[i, ],
  seconds[600 * (as.integer(recording) - 1) + (start_s + 1):end_s, scorer] <<- 1)
kappas <- combn(3, 2, function(pair) cohen.kappa(seconds[, pair])$kappa)
say("kappa_of_pairs", subset(read.csv("agreement/pairs.csv"), metric == "kappa")$value, kappas)
say("kappa_of_all", subset(ours, metric == "kappa")$value, mean(kappas))
"""


def write_study(folder):
    """Times are whole seconds, so that there are ties, and R can take each second as a frame."""
    random, rows = np.random.default_rng(0), []
    for trial in range(TRIALS):
        pause_s = 100 * (1 + trial % 2) * random.lognormal(0, 0.5)
        edges_s = (8 + random.exponential([pause_s, 30], (20, 2))).cumsum() - random.uniform(0, 150)
        shared = {"recording": f"trial {trial}", "group": f"bird {trial // 2}"}
        shared["treatment"] = ("control", "playback")[trial % 2]
        for scorer in range(1, SCORERS + 1):
            times_s = (edges_s + random.uniform(-3, 3, 40)).round().clip(0, LENGTH_S).reshape(-1, 2)
            bouts = [
                ("feed", *bout) for bout in times_s if bout[0] < bout[1] and random.random() < 0.9
            ]
            rows += [
                shared | {"scorer": scorer, "behavior": name, "start_s": start_s, "end_s": end_s}
                for name, start_s, end_s in [("observed", 0, LENGTH_S), *bouts]
            ]
    (table := pd.DataFrame(rows)).to_csv(folder / "scorers.csv", index=False)
    table[table["scorer"] == 1].to_csv(folder / "labels.csv", index=False)


def run_r(code, folder):
    (folder / "lines.R").write_text(code)
    return subprocess.check_output(["Rscript", "lines.R"], cwd=folder, text=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    work = parser.parse_args().work
    work.mkdir(parents=True, exist_ok=True)
    write_study(work)
    boutline.summarize(work / "labels.csv", work / "summary", by="treatment", quiet=True)
    boutline.compare(work / "scorers.csv", out=work / "agreement", quiet=True)
    names = ["figure", "values", "largest difference", "empty alike"]
    print(pd.read_csv(StringIO(run_r(IN_R, work)), sep=r"\s+", names=names).to_string(index=False))
    manual = (Path(__file__).parents[1] / "docs/numbers.md").read_text(encoding="utf-8")
    print(run_r(re.search(r"(?s)```r\n(.*?)```", manual)[1], work))
