"""Seeing an adaptation through: its log, its checkpoints, and every way in which it can stop."""

import signal
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from time import monotonic

import pandas as pd
import torch

from boutline.analysis.figures.losses import draw_adaptation
from boutline.analysis.figures.style import as_files, file_names
from boutline.core.errors import InputError
from boutline.formats.output_folder import OutputFolder
from boutline.pipeline.footage import Problems
from boutline.pipeline.progress import Progress
from boutline.pipeline.results import write_files
from boutline.training.adaptation.loop import COLUMNS, Adaptation
from boutline.training.adaptation.team import Team
from boutline.training.checkpoints import Checkpoint
from boutline.video.container import UnreadableVideoError

HOLDS = "an adapted backbone"
LOG_FILES = ("log.csv", *file_names("log"))
# A checkpoint of ViT-L is 5 GB, so it is written less often than a head's.
SAVE_EVERY_S, LOG_EVERY_S = 900, 30
STOPPING = ("SIGINT", "SIGTERM", "SIGHUP")


def log_of(run: Adaptation) -> pd.DataFrame:
    """Return a row for each step so far."""
    log = pd.DataFrame(run.rows, columns=list(COLUMNS)).astype({"unreadable": int})
    log.insert(0, "step", log.index + 1)
    return log


def take_steps(
    run: Adaptation, checkpoint: Checkpoint, out: Path, steps: int, team: Team, problems: Problems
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
        _asked_to_stop(problems.progress) as asked,
        problems.progress.task("Adapting", steps - len(run.rows)) as advance,
        closing(run.steps()) as stepping,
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
                # All must stop, or save, after the same step.
                votes = torch.tensor([asked.is_set(), monotonic() - saved_at > SAVE_EVERY_S])
                team.add_up([votes := votes.float().to(team.device)])
                stop, due = (votes > 0).tolist()
                if stop or due:
                    save()
                elif monotonic() - logged_at > LOG_EVERY_S:
                    write_log(plot=False)
                    logged_at = monotonic()
                if stop:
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
        folder = OutputFolder(out, HOLDS, list(files))
    except InputError:
        problems.note(f"The log in {out} was edited, so it goes on in {out / 'log'}.")
        folder = OutputFolder(out / "log", HOLDS, list(files))
    # A log that is open in a spreadsheet is no reason to lose the training.
    if not folder.locked():
        with folder.writing() as scratch:
            write_files(scratch, files)


@contextmanager
def _asked_to_stop(progress: Progress) -> Iterator[threading.Event]:
    """Ctrl-C, SIGTERM or a closed terminal lets the step finish. A second Ctrl-C does not."""
    asked = threading.Event()
    kinds = [getattr(signal, name) for name in STOPPING if hasattr(signal, name)]
    # What nohup has set to be ignored stays so.
    usual = {kind: own for kind in kinds if (own := signal.getsignal(kind)) != signal.SIG_IGN}
    if threading.current_thread() is not threading.main_thread():
        usual = {}

    def ask(kind: int, _: object) -> None:
        asked.set()
        if kind == signal.SIGINT:
            signal.signal(kind, usual[kind])
            with suppress(RuntimeError):
                progress.warn("after this step, with a checkpoint.", "Stopping")

    for kind in usual:
        signal.signal(kind, ask)
    try:
        yield asked
    finally:
        for kind, handler in usual.items():
            signal.signal(kind, handler)
