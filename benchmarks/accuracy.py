"""Held-out accuracy of the default recipe, through the command line, as the mean of three seeds.

    python benchmarks/accuracy.py DATA OUT [--only NAME ...] [--seeds 3]

DATA holds `room`, `rats` and `sablefish`, each with recordings.csv and labels.csv, and
`predictions` and `wild`. docs/accuracy.md says where they come from. Run it again to go on after a
stop.
"""

import argparse
import json
import shutil
import subprocess
import sys
from pathlib import Path

import counts
import numpy as np
import pandas as pd

from boutline.analysis.bootstrap import Resampler, ratio
from boutline.commands.demo import draw_study
from boutline.core.diagnostics import Diagnostics

# The room's labels come from a sensor, and are good to 2 s.
ROOM = "bouts.tolerance_s = 2"
COUNTS, CLIPS = ("event_f1", "count_error", "mean_ap"), ("clip_top1", "clip_class_average")
ABLATIONS = {
    "no close view": "frames.close_patches = 0",
    "no self-training": "head.unlabelled_frames = 0",
    "one network": "head.networks = 1",
    "no context": "head.neighbors = 0",
    "no Viterbi decoding or fitted rule": "bouts.fixed = {}",
}


class Benchmark:
    def __init__(self, data, out, seeds):
        self.data, self.out, self.seeds = data, out, range(seeds)

    def evaluate(self, title, seed, study, *options, recipe="", labels=None):
        """Return the folder of one evaluation, which is run unless it is there."""
        folder = self.out / f"{title}, seed {seed}"
        if not (folder / "metrics.json").exists():
            # The learning curve takes time, and changes no figure.
            text = f"{recipe}\nhead.seed = {seed}\nhead.learning_curve = false\n"
            (path := self.out / f"{folder.name}.toml").write_text(text)
            inputs = study / "recordings.csv", labels or study / "labels.csv"
            command = "evaluate", *inputs, "--recipe", path, *options, "-o", folder, "-q"
            subprocess.run([sys.executable, "-m", "boutline", *map(str, command)], check=True)
        return folder

    def show(self, title, study, names, *options, recipe=""):
        folders = [self.evaluate(title, s, study, *options, recipe=recipe) for s in self.seeds]
        show_overall(title, folders, names)
        return folders

    def room(self):
        self.show("room", self.data / "room", COUNTS, recipe=ROOM)

    def cages(self, title="rats by cage", *options, recipe=""):
        """Two cages say next to nothing of a third. The second interval holds for these two."""
        rats = self.data / "rats"
        folders = self.show(title, rats, CLIPS, "--group-by", "cage", *options, recipe=recipe)
        figures = []
        for folder in folders:
            clips = answers(folder, rats)
            right = (clips["answer"] == clips["behavior"]).groupby(clips["group"])
            sums = {"right": right.sum().to_numpy(float), "clips": right.size().to_numpy(float)}
            top1 = Resampler(sums, sums).estimate(
                lambda s: ratio(s["right"], s["clips"]), len(clips)
            )
            figures.append(vars(top1))
        show_figure(f"{title}: clip_top1, resampling recordings", figures)

    def rats(self):
        self.show("rats by recording", self.data / "rats", (*CLIPS, "count_error"))

    def sablefish(self):
        self.show("sablefish", self.data / "sablefish", COUNTS)

    def points(self):
        """The same startles as point events, each at its middle."""
        study = self.data / "sablefish"
        labels = pd.read_csv(study / "labels.csv")
        events, times = labels["behavior"] != "observed", ["start_s", "end_s"]
        labels[times] = labels[times].mask(events, labels[times].mean(axis=1), axis=0)
        labels.to_csv(path := self.out / "points.csv", index=False)
        folders = [self.evaluate("points", seed, study, labels=path) for seed in self.seeds]
        show_overall("sablefish, as point events", folders, COUNTS)

    def turtles(self):
        """As many drawn videos as the TurtleCam study had real ones, each held out alone."""
        if not ((footage := self.out / "turtles") / "labels.csv").exists():
            draw_study(footage, range(200, 218), 72, 18, Diagnostics(quiet=True))
        self.show("drawn turtles", footage, COUNTS, recipe="evaluation.alone_up_to = 18")

    def predictions(self):
        counts.show_all(self.data / "predictions")

    def shuffled(self):
        """Labels dealt to the clips at random. Anything above chance would be a leak."""
        rats, folders = self.data / "rats", []
        labels = pd.read_csv(rats / "labels.csv")
        for seed in self.seeds:
            dealt = np.random.default_rng(seed).permutation(labels["behavior"])
            labels.assign(behavior=dealt).to_csv(path := self.out / f"{seed}.csv", index=False)
            recipe = "evaluation = { alone_up_to = 3, folds = 3 }"
            folders.append(self.evaluate("shuffled", seed, rats, recipe=recipe, labels=path))
        show_overall("rats, shuffled labels", folders, CLIPS)

    def untaught(self):
        """Train without one behavior and a third of the recordings. Count "none of these"."""
        rats, model, results = self.data / "rats", self.out / "model", self.out / "untaught"
        table = pd.read_csv(rats / "recordings.csv").rename(columns={"file": "recording"})
        labels = pd.read_csv(rats / "labels.csv")
        tested = labels["recording"].isin(
            table["recording"][table["group"].isin(table["group"].unique()[::3])]
        )
        for name in labels["behavior"].unique():
            taught = labels[~tested & (labels["behavior"] != name)]
            taught.to_csv(path := self.out / "taught.csv", index=False)
            shutil.rmtree(results, ignore_errors=True)
            for command in (
                ("train", rats / "recordings.csv", path, "-o", model),
                ("predict", model, rats / "recordings.csv", "-o", results),
            ):
                subprocess.run(
                    [sys.executable, "-m", "boutline", *map(str, command), "-q"], check=True
                )
            clips = answers(results, rats)
            none, new = clips["answer"].isna(), clips["behavior"] == name
            known = ~new & ~clips["recording"].isin(taught["recording"])
            print(
                f'Without {name}, "none of these" is the answer for {none[new].sum()} of its '
                f"{new.sum()} clips, and for {none[known].sum()} of {known.sum()} held-out others",
                flush=True,
            )

    def other_animals(self):
        """Give the last of those models footage of other species. All of it is "none of these"."""
        results = self.out / "other animals"
        command = "predict", self.out / "model", self.data / "wild", "-o", results, "-q"
        subprocess.run([sys.executable, "-m", "boutline", *map(str, command)], check=True)
        shares = pd.read_csv(results / "summary.csv").groupby("recording")["time_fraction"].sum()
        print(f"The share of each clip that is given a rat's behavior: {shares.round(2).tolist()}")

    def ablations(self):
        """What each part of the default recipe is worth."""
        for title, change in ABLATIONS.items():
            self.cages(f"rats by cage, {title}", recipe=change)
            self.show(f"room, {title}", self.data / "room", COUNTS, recipe=f"{ROOM}\n{change}")
            self.show(f"sablefish, {title}", self.data / "sablefish", COUNTS, recipe=change)

    def tracks(self):
        """The rats, each cut out by its box."""
        self.cages("tracked rats by cage", "--tracks", self.data / "rats/tracks.csv")

    def motion(self):
        recipe, rats = 'base = "motion"', self.data / "rats"
        self.cages("motion, tracked rats by cage", "--tracks", rats / "tracks.csv", recipe=recipe)
        self.show("motion, sablefish", self.data / "sablefish", COUNTS, recipe=recipe)


def answers(folder, rats):
    """Return each clip's label and group, and the behavior that was predicted for longest."""
    summary = pd.read_csv(folder / "summary.csv")
    none_s = summary.groupby("recording")["observed_s"].first()
    none_s -= summary.groupby("recording")["total_s"].sum()
    longest = summary.loc[summary.groupby("recording")["total_s"].idxmax()].set_index("recording")
    answer = longest["behavior"].where(longest["total_s"] >= none_s)
    clips = pd.read_csv(rats / "labels.csv")
    groups = pd.read_csv(rats / "recordings.csv").set_index("file")["group"]
    return clips.assign(answer=clips["recording"].map(answer), group=clips["recording"].map(groups))


def show_overall(title, folders, names):
    stored = [json.loads((folder / "metrics.json").read_bytes()) for folder in folders]
    for name in names:
        figures = [metrics["overall"][name] for metrics in stored]
        show_figure(f"{title}: {name}", figures, f"; baseline {figures[0]['baseline']:.2f}")


def show_figure(title, by_seed, remark=""):
    """Print the mean over the seeds of a figure and of its interval's ends, and each seed's."""
    mean = pd.DataFrame(by_seed)[["value", "low", "high"]].astype(float).mean()
    seeds = ", ".join(f"{figure['value']:.3f}" for figure in by_seed)
    print(
        f"{title:56} {mean['value']:.3f} ({mean['low']:.2f} to {mean['high']:.2f}); "
        f"seeds {seeds}{remark}",
        flush=True,
    )


if __name__ == "__main__":
    usual = ["room", "cages", "rats", "sablefish", "turtles", "predictions", "shuffled"]
    further = ["points", "untaught", "other_animals", "ablations", "tracks", "motion"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--only", nargs="+", choices=usual + further, default=usual)
    parser.add_argument("--seeds", type=int, default=3)
    given = parser.parse_args()
    given.out.mkdir(parents=True, exist_ok=True)
    for part in given.only:
        getattr(Benchmark(given.data, given.out, given.seeds), part)()
