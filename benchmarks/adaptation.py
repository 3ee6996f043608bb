"""What `adapt` costs, and what it gains on real footage.

    python benchmarks/adaptation.py speed FOOTAGE OUT [--recipe R] [--steps N]
    python benchmarks/adaptation.py rats DATA OUT [--recipe R] [--steps N]

`speed` times some steps in this process, and the decoding of clips alone. `rats` adapts to the rat
clips, and compares the backbone with the original on each cage. Run it again to go on after a stop.
"""

import argparse
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

import boutline
from boutline.formats.settings import read_adaptation
from boutline.training.adaptation.loop import Adaptation
from boutline.training.adaptation.snippets import draw_clip
from boutline.training.readers import in_threads


def speed(given):
    recipe, ends, runs, steps = read_adaptation(given.recipe), [], [], Adaptation.steps

    def timed(run):
        runs.append(run)
        for _ in steps(run):
            ends.append(time.perf_counter())
            yield

    Adaptation.steps = timed
    given.out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=given.out) as folder:
        log = boutline.adapt(given.data, folder, recipe=given.recipe, steps=given.steps or 6).log
    batch, snippets = recipe.training.batch, runs[0].snippets
    print(f"First loss: {log['loss'][0]:.3f}")
    print(f"Training: {batch / np.median(np.diff(ends)):.2f} clips a second")
    if torch.cuda.is_available():
        print(f"Peak GPU memory: {torch.cuda.max_memory_allocated() / 1e9:.1f} GB")
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB")

    def clip(number):
        random = np.random.default_rng(number)
        return draw_clip(snippets[random.integers(len(snippets))], recipe.snippets, random)

    began, count = time.perf_counter(), sum(1 for _ in in_threads(clip, range(80)))
    print(f"Decoding alone: {count / (time.perf_counter() - began):.1f} clips a second")


def rats(given):
    footage, folder = given.data / "rats", given.out / "backbone"
    tracks, original = footage / "tracks.csv", read_adaptation(given.recipe).backbone.name
    if not (folder / "adaptation.json").exists():
        boutline.adapt(footage, folder, recipe=given.recipe, tracks=tracks, steps=given.steps)
    result = boutline.evaluate(
        footage, footage / "labels.csv", given.out / "evaluation", recipe="motion", tracks=tracks,
        group_by="cage", backbone=folder, against=original,
    )  # fmt: skip
    print(result.paired.to_string(index=False))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (speed, rats)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--recipe", default="full")
    parser.add_argument("--steps", type=int)
    options = parser.parse_args()
    parts[options.part](options)
