"""How long `run` takes with a cold cache, and training again after an edit of the labels.

    python benchmarks/training_speed.py STUDY WORK [--against CHECKOUT]

STUDY holds recordings.csv and labels.csv. With --against, another checkout is timed as well.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd


def timed(source, work, *command):
    environment = os.environ | {"PYTHONPATH": str(source / "src")}
    arguments = map(str, (*command, "--cache", work / "cache", "-q"))
    began = time.perf_counter()
    subprocess.run([sys.executable, "-m", "boutline", *arguments], check=True, env=environment)
    return time.perf_counter() - began


def measure(source, study, work):
    shutil.rmtree(work, ignore_errors=True)
    work.mkdir(parents=True)
    footage, labels = study / "recordings.csv", pd.read_csv(study / "labels.csv")
    run_s = timed(source, work, "run", footage, study / "labels.csv", "-o", work / "results")
    labels.drop(labels.index[-1]).to_csv(edited := work / "edited.csv", index=False)
    again_s = timed(source, work, "train", footage, edited, "-o", work / "model")
    print(f"{source}: run {run_s:.0f} s, training again {again_s:.1f} s", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--against", type=Path)
    given = parser.parse_args()
    measure(Path(__file__).parents[1], given.study, given.work / "this")
    if given.against:
        measure(given.against, given.study, given.work / "other")
