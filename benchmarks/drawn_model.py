"""A model of the default recipe for benchmarks in which what it predicts does not matter."""

import boutline
from boutline.video.turtles import FRAMES_PER_S, Turtle
from boutline.video.write import write_video


def train_on_drawn_footage(folder, stride_s=None):
    folder.mkdir(parents=True)
    rows = ["recording,behavior,start_s,end_s"]
    for seed in range(2):
        turtle = Turtle(seed, 10)
        write_video(folder / f"{seed}.mp4", turtle.film(), FRAMES_PER_S)
        rows += [f"{seed}.mp4,breath,{start},{end}" for start, end in turtle.breaths]
    (folder / "labels.csv").write_text("\n".join(rows), encoding="utf-8")
    machine = boutline.Machine(cache=folder / "cache")
    return boutline.train(
        folder,
        folder / "labels.csv",
        folder / "model",
        stride_s=stride_s,
        machine=machine,
        quiet=True,
    ).model
