"""What a review starts from: a folder's predictions, or only its footage."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from boutline.core import spans
from boutline.core.bouts import SCORED, Bouts
from boutline.core.ethogram import OBSERVED, Ethogram
from boutline.core.label_rows import LabelOptions
from boutline.core.messages import InputError
from boutline.core.scores import Scores
from boutline.core.spans import Spans
from boutline.core.tracks import Key
from boutline.footage.recordings import described_as_in, table_of
from boutline.formats.output_folder import MANIFEST, read_manifest
from boutline.formats.recordings_table import read_recordings_table
from boutline.formats.scores import read_stored_scores
from boutline.formats.sources import SOURCES_FILE, Sources, read_sources
from boutline.labelling.read import read_label_file
from boutline.reviewing.journal import REVIEW_FOLDER


@dataclass(frozen=True)
class Predictions:
    """Without a model there are no scores or bouts, and all of the footage is observed.

    In the time that was `scored` before a `run`, the bouts are that person's.
    """

    sources: Sources
    ethogram: Ethogram
    scores: dict[Key, Scores]
    bouts: dict[Key, Bouts]
    scored: dict[Key, Spans] = field(default_factory=dict)


def has_predictions(folder: Path) -> bool:
    """Say whether `predict` or `run` wrote there."""
    return folder.is_dir() and SOURCES_FILE in (read_manifest(folder) or {}).get("files", ())


def stat_key_of(folder: Path) -> tuple[int, ...]:
    """Return what changes whenever `read_predictions` may give something else."""
    paths = folder / MANIFEST, folder / "bouts.csv", folder / REVIEW_FOLDER / SOURCES_FILE
    times = [path.stat().st_mtime_ns if path.exists() else 0 for path in paths]
    # The manifest also changes when a review updates the report.
    return bool(times[0]) and has_predictions(folder), *times[1:]


def read_predictions(folder: Path) -> Predictions:
    """Footage that was given to the review takes the place of that of the same name.

    Groups, columns and clocks are as the recordings table has them now.
    """
    listing = folder / REVIEW_FOLDER / SOURCES_FILE
    footage = read_sources(listing, folder) if listing.exists() else None
    if not has_predictions(folder):
        if not footage:
            raise InputError(
                f"{folder} holds no predictions. Give a folder that `predict` or `run` wrote, or "
                "score footage without a model: boutline review FOOTAGE -o OUT"
            )
        whole = {
            (recording.name, ""): Bouts(spans.as_spans([0, length_s]), {})
            for recording in footage.recordings
            if (length_s := sum(chapter.duration_s or 0 for chapter in recording.chapters))
        }
        return Predictions(footage, Ethogram((), exclusive=False), {}, whole)

    sources = read_sources(folder / SOURCES_FILE, folder)
    if footage and listing.stat().st_mtime > (folder / SOURCES_FILE).stat().st_mtime:
        moved = {recording.name: recording for recording in footage.recordings}
        recordings = [moved.get(recording.name, recording) for recording in sources.recordings]
        sources = sources.model_copy(update={"recordings": recordings, "footage": footage.footage})
    if sources.footage and (table := table_of(Path(sources.footage))):
        recordings = described_as_in(sources.recordings, read_recordings_table(table))
        sources = sources.model_copy(update={"recordings": recordings})
    ethogram, scores = read_stored_scores(folder)
    rows: dict[tuple[Key, str], list[tuple[float, float]]] = defaultdict(list)
    for row in read_label_file(folder / "bouts.csv", LabelOptions()).labels if scores else ():
        if row.behavior != OBSERVED or row.others.get("source") == SCORED:
            rows[(row.recording, row.subject), row.behavior].append((row.start_s, row.end_s))
    bouts = {}
    for key, subject_scores in scores.items():
        by_behavior = {name: spans.merge(rows[key, name]) for name in ethogram.names}
        bouts[key] = Bouts(subject_scores.observed, by_behavior)
    scored = {key: spans.merge(rows[key, OBSERVED]) for key in scores if (key, OBSERVED) in rows}
    return Predictions(sources, ethogram, scores, bouts, scored)
