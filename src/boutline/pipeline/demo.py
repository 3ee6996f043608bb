"""`demo`: the real pipeline on footage that it draws itself."""

from pathlib import Path

import pandas as pd

from boutline.core.errors import InputError
from boutline.core.ethogram import OBSERVED
from boutline.core.files import Location
from boutline.core.machine import Machine
from boutline.core.recipe import DEFAULT_RECIPE
from boutline.formats.bout_table import REQUIRED
from boutline.formats.output_folder import OutputFolder, read_manifest
from boutline.formats.settings import read_recipe
from boutline.formats.table import write_table
from boutline.models.weights import find_weights
from boutline.pipeline.progress import Progress
from boutline.pipeline.run import Run, run
from boutline.video.turtles import FRAMES_PER_S, Turtle
from boutline.video.write import write_video

SCORED, UNSCORED = 6, 1
LENGTH_S = 30.0
DRAWN = (
    "This footage was drawn by boutline, and its labels are exact. It shows how the program "
    "works, and says nothing about accuracy on real animals."
)


def demo(
    out: Location = "boutline-demo",
    *,
    backbone: Location | None = None,
    machine: Machine | None = None,
    quiet: bool = False,
) -> Run:
    """Draw turtle footage and its labels into `out`/footage, and do `run` on them."""
    progress, footage = Progress(quiet=quiet), Path(out) / "footage"
    files = [f"turtle_{number + 1}.mp4" for number in range(SCORED + UNSCORED)]
    folder = OutputFolder(footage, "drawn footage", [*files, "recordings.csv", "labels.csv"])
    results = read_manifest(Path(out))
    if results and not read_manifest(footage):
        raise InputError(f"{out} holds {results['holds']} of yours. Give another folder with -o.")
    find_weights(read_recipe(DEFAULT_RECIPE, backbone).backbone.name)
    progress.say(DRAWN)
    with folder.writing() as scratch, progress.task("Drawing footage", len(files)) as advance:
        rows = []
        for seed, file in enumerate(files):
            turtle = Turtle(seed, LENGTH_S)
            write_video(scratch / file, turtle.film(), FRAMES_PER_S)
            if seed < SCORED:
                rows.append((file, OBSERVED, 0, LENGTH_S))
                rows += [(file, "breath", start_s, end_s) for start_s, end_s in turtle.breaths]
            advance(1)
        animals = [f"animal {number + 1}" for number in range(len(files))]
        write_table(pd.DataFrame({"file": files, "group": animals}), scratch / "recordings.csv")
        write_table(pd.DataFrame(rows, columns=list(REQUIRED)), scratch / "labels.csv")
    labels = footage / "labels.csv"
    progress.say(f"Now doing: boutline run {footage} {labels} -o {out}")
    return run(
        footage, labels, out, backbone=backbone, machine=machine, quiet=quiet, notes=(DRAWN,)
    )
