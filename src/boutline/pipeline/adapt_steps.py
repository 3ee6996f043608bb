"""Seeing an adaptation through: its log, its checkpoints, and every way in which it can stop."""

from contextlib import closing
from pathlib import Path
from time import monotonic

import pandas as pd

from boutline.analysis.figures.losses import draw_adaptation
from boutline.analysis.figures.style import as_files, file_names
from boutline.core.errors import InputError, UnreadableVideoError
from boutline.core.stopping import asked_to_stop
from boutline.formats.output_folder import OutputFolder
from boutline.pipeline.footage import Problems
from boutline.pipeline.results import write_files
from boutline.training.adaptation.loop import COLUMNS, Adaptation
from boutline.training.checkpoints import Checkpoint
from boutline.training.team import Team

HOLDS = "an adapted backbone"
LOG_FILES = ("log.csv", *file_names("log"))
# A checkpoint of ViT-L is 5 GB, so it is written less often than a head's.
SAVE_EVERY_S, LOG_EVERY_S = 900, 30


def log_of(run: Adaptation) -> pd.DataFrame:
    """Return a row for each step so far."""
    log = pd.DataFrame(run.rows, columns=list(COLUMNS)).astype({"unreadable": int})
    log.insert(0, "step", log.index + 1)
    return log


def take_steps(
    run: Adaptation,
    checkpoint: Checkpoint,
    out: Path,
    steps: int,
    team: Team,
    readers: int,
    problems: Problems,
) -> None:
    """Train to the end, or raise an error that says how to go on."""
    saved, saved_at, logged_at = len(run.rows), monotonic(), 0.0

    def write_log(*, plot: bool) -> None:
        if team.leads:
            _write_log(run, out, problems, plot=plot)

    def save() -> None:
        nonlocal saved, saved_at
        if team.leads:
            run.save(checkpoint)
        write_log(plot=True)
        saved, saved_at = len(run.rows), monotonic()

    with (
        asked_to_stop() as asked,
        problems.progress.task("Adapting", steps - len(run.rows)) as advance,
        closing(run.steps(readers)) as stepping,
    ):
        try:
            for _ in stepping:
                if trouble := run.trouble:
                    write_log(plot=True)
                    kept = (
                        f"The checkpoint of step {saved:,} is kept" if saved else "Nothing is saved"
                    )
                    raise InputError(
                        f"Adaptation stopped at step {len(run.rows):,}: {trouble}. {kept}. See "
                        f"{out / 'log.svg'}, and start in another folder with lower values in "
                        "the recipe's learning_rate = [first, highest, last]."
                    )
                stop, due = team.any_of(asked.is_set(), monotonic() - saved_at > SAVE_EVERY_S)
                if stop or due:
                    save()
                elif monotonic() - logged_at > LOG_EVERY_S:
                    write_log(plot=False)
                    logged_at = monotonic()
                if stop:
                    team.meet()
                    raise InputError(
                        f"Stopped after step {saved:,}. Give the same command to go on."
                    )
                advance(1)
        except UnreadableVideoError as error:
            # Clips are read before their step begins, so the weights are those of the last one.
            if len(run.rows) > saved:
                save()
            raise InputError(f"{error} Then give the same command to go on.") from error
    write_log(plot=True)


def _write_log(run: Adaptation, out: Path, problems: Problems, *, plot: bool) -> None:
    log = log_of(run)
    # Rates of a millionth would be lost to the rounding of other tables.
    files = {"log.csv": log.to_csv(index=False, float_format="%.6g", lineterminator="\n").encode()}
    if plot:
        files.update(as_files("log", lambda: draw_adaptation(log)))
    try:
        folder = OutputFolder(out, HOLDS, list(files), may_be_open=True)
    except InputError:
        problems.note(f"The log in {out} was edited, so it goes on in {out / 'log'}.")
        folder = OutputFolder(out / "log", HOLDS, list(files), may_be_open=True)
    # A log that is open in a spreadsheet is no reason to lose the training.
    if not folder.locked():
        with folder.writing() as scratch:
            write_files(scratch, files)
