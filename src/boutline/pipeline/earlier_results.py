"""What new predictions owe to the folder that they go into."""

import json
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path, PurePosixPath

from boutline.analysis.report.page import Report, accuracy_in
from boutline.core.errors import InputError
from boutline.core.tracks import Key, title
from boutline.core.wording import counted, some
from boutline.formats.content import MISSHAPEN
from boutline.formats.scores_file import read_stored_scores
from boutline.pipeline.footage import Problems
from boutline.pipeline.results import describe_validation
from boutline.pipeline.review_results import has_review
from boutline.reviewing.desk import Desk

MOST_NAMED = 50


def say_what_leaves(folder: Path, staying: Collection[Key], problems: Problems) -> None:
    """Name what has results there now and will have none. If it was reviewed, that is a failure."""
    try:
        leaving = [key for key in read_stored_scores(folder)[1] if key not in staying]
    except InputError:
        return
    reviewed: set[Key] = set()
    if leaving and has_review(folder):
        with (desk := Desk(folder)).open():
            reviewed = {edit.track for edit in desk.edits.values()}
    if unreviewed := [key for key in leaving if key not in reviewed]:
        problems.note(
            f"The earlier results in {folder} held {_listed(unreviewed)}, which these do not. If "
            "that is not meant, check the footage and its drives, and give the command again."
        )
    if worked_on := [key for key in leaving if key in reviewed]:
        problems.fail(
            f"The results in {folder} no longer hold {_listed(worked_on)}, which you reviewed. "
            "Your decisions are kept, and count again once that footage is predicted there again."
        )


def _listed(keys: list[Key]) -> str:
    count = counted(len(keys), "track" if keys[0][1] else "recording")
    text = some(map(title, keys), MOST_NAMED)
    if len(keys) > MOST_NAMED:
        folders = Counter(str(PurePosixPath(name).parent) for name, _ in keys)
        text += "; by folder, " + ", ".join(f'{n:,} in "{name}"' for name, n in folders.items())
    return f"{count} ({text})"


def with_evaluation(report: Report, folder: Path) -> Report:
    """Add the held-out tables of a `run`, if the model's grades are from that evaluation."""
    with suppress(OSError, *MISSHAPEN):
        stored = json.loads((folder / "evaluation/metrics.json").read_bytes())
        if stored["verdicts"] == {name: asdict(grade) for name, grade in report.verdicts.items()}:
            page = (folder / "evaluation/report.html").read_text(encoding="utf-8")
            validation = describe_validation(stored["folds"], stored["group_by"])
            return replace(
                report,
                evaluation="evaluation/report.html",
                accuracy=accuracy_in(page),
                method={**report.method, "Validation": validation},
            )
    return report
