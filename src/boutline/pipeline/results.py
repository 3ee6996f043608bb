"""The tables and the page that `predict` and `evaluate` both write."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

import pandas as pd

from boutline.analysis.report.page import Report, render
from boutline.core.machine import Machine
from boutline.core.recipe import AnyRecipe, ClipRecipe, TuningRecipe
from boutline.core.verdict import Verdict
from boutline.core.wording import counted, length
from boutline.formats.scores_file import SCORES_FILE, write_scores
from boutline.formats.table import write_table
from boutline.models.device import choose_device, unused_card
from boutline.models.weights import Source, Weights
from boutline.pipeline.footage import Problems
from boutline.pipeline.progress import Progress

RESULT_FILES = ("bouts.csv", "summary.csv", "report.html", SCORES_FILE)


def write_results(folder: Path, bouts: pd.DataFrame, summary: pd.DataFrame, report: Report) -> None:
    """Write the files that every folder of results has."""
    write_table(bouts, folder / "bouts.csv")
    write_table(summary, folder / "summary.csv")
    scores = {each.key: each.scores for each in report.timelines if each.scores}
    write_scores(scores, report.ethogram, folder)
    (folder / "report.html").write_text(render(report), encoding="utf-8")


def write_files(folder: Path, files: Mapping[str, bytes | pd.DataFrame]) -> None:
    """Write figures and tables under their names."""
    for name, content in files.items():
        if isinstance(content, bytes):
            (folder / name).write_bytes(content)
        else:
            write_table(content, folder / name)


def describe_recipe(recipe: AnyRecipe, backbone: Source) -> dict[str, str]:
    """Return the report's lines on the method."""
    if isinstance(recipe, TuningRecipe):
        context, state = "each judged alone", "fine-tuned"
    elif isinstance(recipe, ClipRecipe):
        context, state = f"amid a clip of frames {recipe.clips.frame_step} apart", "frozen"
    else:
        context, state = f"in {recipe.frames.patches} patches, with its neighbors", "frozen"
    return {
        "Recipe": f"{recipe.name}: a frame every {length(recipe.frames.stride_s)}, {context}",
        "Backbone": f"{backbone.title} (fingerprint {backbone.fingerprint[:12]}), {state}",
    }


def describe_validation(folds: int, group_by: str) -> str:
    """Return the report's line on what was held out."""
    return (
        f"{counted(folds, 'fold')} by {group_by}. All that is learned from labels was learned anew "
        "in each, from its training part only. Intervals resample whole groups."
    )


def note_adapted(weights: Weights, files: Iterable[str], what: str, problems: Problems) -> None:
    """Say so if a backbone has seen some of the files that it is tested on."""
    tested = set(files)
    if seen := tested & weights.seen:
        problems.note(
            f'The backbone "{weights.source.title}" was adapted on {len(seen):,} of the '
            f"{len(tested):,} {what} videos, without their labels. Its figures hold for footage "
            "that it is adapted on too, and may be lower on any other."
        )


def describe_making(runs_on: str) -> dict[str, str]:
    """Return the report's lines on when and with what a model was trained."""
    libraries = "boutline", "torch", "transformers", "av"
    return {
        "Trained": f"{datetime.now(UTC):%Y-%m-%d}, on {runs_on}",
        "Versions": ", ".join(f"{name} {version(name)}" for name in libraries),
    }


def check_device(machine: Machine, progress: Progress) -> None:
    """Before the slow work, refuse a GPU that cannot be had, and say why one is left idle."""
    choose_device(machine)
    if reason := unused_card(machine):
        progress.warn(reason)


def describe_verdicts(verdicts: Mapping[str, Verdict]) -> str:
    """Return one line for each behavior."""
    return "\n".join(f"  {name} [{one.grade}]: {one.sentence}" for name, one in verdicts.items())


def shard_done(machine: Machine) -> str:
    """Return what a shard says when it ends."""
    if machine.share.within:
        return "One GPU's share is saved."
    return f"Shard {machine.share} is saved. Once all are, give the command without --shard."
