"""What new predictions owe to the folder that they go into."""

import json
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path, PurePosixPath

from boutline.analysis.report.page import Report, accuracy_in
from boutline.core.errors import InputError
from boutline.core.recording import Recording
from boutline.core.tracks import Key, title
from boutline.core.wording import some
from boutline.formats.content import MISSHAPEN
from boutline.formats.scores_file import read_stored_scores
from boutline.formats.sources import SOURCES_FILE, read_sources
from boutline.pipeline.footage import Problems
from boutline.pipeline.results import describe_validation
from boutline.pipeline.review_results import has_review
from boutline.reviewing.desk import Desk

MOST_NAMED = 50


def say_what_leaves(
    folder: Path, recordings: Sequence[Recording], staying: Collection[Key], problems: Problems
) -> None:
    """Name what has results there now and will have none. If it was reviewed, that is a failure."""
    try:
        earlier = read_stored_scores(folder)[1]
        listed = read_sources(folder / SOURCES_FILE, folder).recordings
    except (InputError, FileNotFoundError):
        return
    chapters = {recording.name: recording.chapters for recording in recordings}
    lost_chapters = {
        recording.name: recording.chapters[len(chapters.get(recording.name, ())) :]
        for recording in listed
    }
    # Each name comes with the recording that a review would know it by.
    leaving = [(title(key), key[0]) for key in earlier if key not in staying]
    for name in dict.fromkeys(key[0] for key in earlier if key in staying):
        leaving += [(chapter.name, name) for chapter in lost_chapters.get(name, ())]
    reviewed: set[str] = set()
    if leaving and has_review(folder):
        with (desk := Desk(folder)).open():
            reviewed = {edit.track[0] for edit in desk.edits.values()}
    if unreviewed := [name for name, recording in leaving if recording not in reviewed]:
        problems.note(
            f"The earlier results in {folder} held {_listed(unreviewed)}, which these do not. If "
            "that is not meant, check the footage and its drives, and give the command again."
        )
    if worked_on := [name for name, recording in leaving if recording in reviewed]:
        problems.fail(
            f"The results in {folder} no longer hold {_listed(worked_on)}, which you reviewed. "
            "Your decisions are kept, and count again once that footage is predicted there again."
        )


def _listed(names: list[str]) -> str:
    if len(names) <= MOST_NAMED:
        return some(names, MOST_NAMED)
    folders = Counter(str(PurePosixPath(name).parent) for name in names)
    by_folder = ", ".join(f'{count:,} in "{name}"' for name, count in folders.items())
    return f"{some(names, MOST_NAMED)} ({by_folder})"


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
