"""The tables and the page that `predict` and `evaluate` both write."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from boutline.analysis.report.page import Report, render
from boutline.core.recipe import Recipe
from boutline.core.verdict import Verdict
from boutline.core.wording import length
from boutline.formats.scores_file import SCORES_FILE, write_scores
from boutline.formats.table import write_table
from boutline.models.weights import Source

RESULT_FILES = ("bouts.csv", "summary.csv", "report.html", SCORES_FILE)


def write_results(folder: Path, bouts: pd.DataFrame, summary: pd.DataFrame, report: Report) -> None:
    """Write the files that every folder of results has."""
    write_table(bouts, folder / "bouts.csv")
    write_table(summary, folder / "summary.csv")
    scores = {each.recording: each.scores for each in report.timelines if each.scores}
    write_scores(scores, report.ethogram, folder)
    (folder / "report.html").write_text(render(report), encoding="utf-8")


def describe_recipe(recipe: Recipe, backbone: Source) -> dict[str, str]:
    """Return the report's lines on the method. A folder's name is given without its path."""
    name = backbone.name if backbone.revision else Path(backbone.name).name
    return {
        "Recipe": f"{recipe.name}: a frame every {length(recipe.frames.stride_s)}, with "
        f"{recipe.head.neighbors} more on each side as context",
        "Backbone": f"{name}, frozen (fingerprint {backbone.fingerprint[:12]})",
    }


def describe_verdicts(verdicts: Mapping[str, Verdict]) -> str:
    """Return one line for each behavior."""
    return "\n".join(f"  {name} [{one.grade}]: {one.sentence}" for name, one in verdicts.items())
