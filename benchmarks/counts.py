"""What the fitted bout rule does for counts, on another tool's published predictions.

    python benchmarks/counts.py PREDICTIONS

PREDICTIONS holds apes.json.gz and mice.json.gz; docs/accuracy.md says where they come from. Each
video is cut by a rule that was fitted on the other nine tenths of the videos.
"""

import argparse
import gzip
import json
from pathlib import Path

import numpy as np

from boutline.analysis.evaluation.counts import HeldOut
from boutline.analysis.evaluation.metrics import measure
from boutline.analysis.segmentation.fit_rule import fit_rule
from boutline.analysis.segmentation.segment import segment_bouts
from boutline.core import spans
from boutline.core.bouts import Bouts
from boutline.core.ethogram import Behavior, Ethogram
from boutline.core.rule import BehaviorRule, BoutRule
from boutline.core.scores import Scores

RATES = {"apes": 24, "mice": 30}
TOLERANCE_S = 0.5
FOLDS = 10


def load(path, rate):
    """Return the ethogram, and each video's scores and labels. "other" is no behavior."""
    stored = json.loads(gzip.decompress(path.read_bytes()))
    names = list(stored["class_names"].values())
    kept = [column for column, name in enumerate(names) if name != "other"]
    pairs = []
    for video, frames in stored["gt"].items():
        true, predicted = np.array(frames), np.array(stored["pred"][video])
        exclusive = true.ndim == 1
        if exclusive:
            true, predicted = np.eye(len(names))[true], np.eye(len(names))[predicted]
        watched = spans.as_spans([0, len(true) / rate])
        scores = Scores(
            (np.arange(len(predicted)) + 0.5) / rate, np.float32(predicted[:, kept]), watched
        )
        truth = Bouts(
            watched, {names[column]: spans.runs(true[:, column] > 0) / rate for column in kept}
        )
        pairs.append((scores, truth))
    return Ethogram(tuple(Behavior(names[column]) for column in kept), exclusive), pairs


def show(title, ethogram, pairs, rules):
    held_out = []
    for number, ((scores, truth), rule) in enumerate(zip(pairs, rules, strict=True)):
        found = segment_bouts(scores, ethogram, rule)
        held_out.append(HeldOut(str(number), str(number), truth, found, found, scores))
    metrics = measure(held_out, ethogram, TOLERANCE_S)
    figures = (
        f"{name} {estimate.value:.3f} ({estimate.low:.2f} to {estimate.high:.2f})"
        for name, estimate in metrics.overall.items()
        if name in ("count_error", "event_f1")
    )
    print(f"{title:20}{', '.join(figures)}", flush=True)


def show_all(folder):
    for name, rate in RATES.items():
        ethogram, pairs = load(folder / f"{name}.json.gz", rate)
        plain = BoutRule((BehaviorRule(),) * len(ethogram.behaviors))
        show(f"{name}, as predicted", ethogram, pairs, [plain] * len(pairs))
        others = [[p for n, p in enumerate(pairs) if n % FOLDS != fold] for fold in range(FOLDS)]
        rules = [fit_rule(training, ethogram, TOLERANCE_S, exhaustive=False) for training in others]
        show(f"{name}, fitted", ethogram, pairs, [rules[n % FOLDS] for n in range(len(pairs))])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("predictions", type=Path)
    show_all(parser.parse_args().predictions)
