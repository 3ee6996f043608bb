"""The work that `predict` and `run` share, and its checks against a folder's earlier results."""

import json
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path, PurePosixPath

import numpy as np
import pandas as pd

from boutline.analysis.segmentation.segment import segment_bouts
from boutline.analysis.summary import STATUS, scored_status, summarize
from boutline.core import spans
from boutline.core.bouts import Bouts
from boutline.core.diagnostics import Diagnostics
from boutline.core.machine import Machine
from boutline.core.messages import InputError, format_duration, format_names, pluralize
from boutline.core.recording import Recording
from boutline.core.rule import describe_rule
from boutline.core.scores import describe_coarse_pass
from boutline.core.tracks import Key, display_name
from boutline.footage.recordings import with_starts
from boutline.footage.timelines import as_records, with_edges
from boutline.footage.tracks import Tracks
from boutline.formats.bout_table import bout_frame, with_clock_times
from boutline.formats.content import MISSHAPEN
from boutline.formats.output_folder import OutputFolder
from boutline.formats.scored_labels import LABELS_FILE, read_scored, write_scored
from boutline.formats.scores import SCORES_FILE, read_scores, read_stored_scores
from boutline.formats.sources import (
    FINGERPRINTS_FILE,
    SOURCES_FILE,
    CardExcerpt,
    Identities,
    Sources,
    identify,
    read_sources,
    write_fingerprints,
    write_sources,
)
from boutline.formats.table import write_table
from boutline.inference.score import ScoredSubject, score_footage
from boutline.inference.store import CHUNK_FOLDER, FileInfoCache
from boutline.launch.multi_gpu import shard_done
from boutline.methods.finetune.pretrained import with_background
from boutline.models.card import FINGERPRINT_LENGTH, Card, describe_recipe
from boutline.models.scorer import Model
from boutline.report.charts import Timeline
from boutline.report.page import (
    RESULT_FILES,
    Report,
    accuracy_in,
    describe_validation,
    write_results,
)
from boutline.reviewing.journal import REVIEW_FOLDER
from boutline.reviewing.results import has_review, undo_misplaced, update_results
from boutline.reviewing.session import ReviewSession, check_same_footage, lock_of

MAX_NAMED = 50


@dataclass(frozen=True)
class Prediction:
    """The result of `predict`: the bouts that a model found, and their summary.

    Attributes:
        folder: The folder that holds the files, including report.html.
        bouts: A table with a row for each predicted bout, which gives its `recording`, `behavior`,
            `start_s`, `end_s` and mean `score`. Rows with the behavior "observed" give the time
            that boutline could read.
        summary: A table with a row for each recording, subject and behavior, which gives the number
            of bouts, the rate and the time budget. It includes the corrections of any review.
        failures: A message for each input that could not be read. The rest was still processed.
        notes: Messages about anything else that you should know when you use the results.

    Examples:
        >>> prediction = boutline.predict("results/model", "new-footage", "season")
        >>> prediction.bouts.query("behavior == 'observed'")[["recording", "start_s", "end_s"]]
          recording  start_s  end_s
        0   new.mp4      0.0   12.0
    """

    folder: Path
    bouts: pd.DataFrame
    summary: pd.DataFrame
    failures: list[str]
    notes: list[str]


def prediction_folder(path: Path, *, of_a_run: bool = False) -> OutputFolder:
    """Check that predictions can be written there."""
    names = *RESULT_FILES, "scores.csv", SOURCES_FILE, FINGERPRINTS_FILE
    return OutputFolder(path, "predictions", [*names, *[LABELS_FILE] * of_a_run])


def predict_with(
    model: Model,
    sources: Sources,
    tracks: Tracks | None,
    labels: Mapping[Key, Bouts] | None,
    folder: OutputFolder,
    machine: Machine,
    diagnostics: Diagnostics,
    scores_table: bool,
    dense: bool,
) -> Prediction:
    """Do the work of `predict`. The `labels` of a `run` stand wherever they watched."""
    card, file_info = model.card, FileInfoCache(folder.path / CHUNK_FOLDER)
    recordings = sources.recordings
    if labels is None:
        recordings = with_starts(recordings, file_info.header)
    scored = score_footage(recordings, tracks, model, file_info, machine, diagnostics, dense=dense)
    identities = {} if machine.shard else identify(recordings, file_info.fingerprint)
    if not machine.shard:
        recordings = [with_edges(part, diagnostics, file_info.header) for part in recordings]
    del file_info  # Of many files, it takes as much memory as their results.
    if machine.shard:
        diagnostics.info(shard_done(machine))
        empty = pd.DataFrame()
        return Prediction(folder.path, empty, empty, diagnostics.failures, diagnostics.notes)
    card = with_background(card, (subject.scores for subject in scored.values()))
    scores = {key: subject.scores for key, subject in scored.items()}
    predicted = {
        key: segment_bouts(series, card.ethogram, card.rule) for key, series in scores.items()
    }
    excerpt = CardExcerpt.model_validate(card.model_dump())
    if labels is None:
        labels = _earlier_labels(folder.path, excerpt, identities, diagnostics)
    labels = {
        key: labels[key].within(predicted[key].observed) for key in labels if key in predicted
    }
    standing = predicted | {key: predicted[key].overruled_by(labels[key]) for key in labels}
    by_hand = {key: bouts.observed for key, bouts in labels.items()}
    table = with_clock_times(bout_frame(standing, scores, card.ethogram.names, by_hand), recordings)
    records = as_records(recordings, standing)
    summary = summarize(records, card.ethogram)
    statuses = [scored_status(record, by_hand.get(record.key)) for record in records]
    summary[STATUS] = np.repeat(statuses, len(card.ethogram.names))
    _note_copies(scored, diagnostics)
    _note_dropped_results(folder.path, recordings, scored, diagnostics)

    observed_s = sum(spans.total(subject.observed) for subject in predicted.values())
    count = int(summary["bouts"].sum())
    subjects = pluralize(len(predicted), "track" if tracks else "recording")
    lead = f"{pluralize(count, 'bout')} predicted in {format_duration(observed_s)} of {subjects}."
    if scored_s := sum(map(spans.total, by_hand.values())):
        lead = lead.replace(" predicted", "", 1) + (
            f" In the {format_duration(scored_s)} that you scored, they are your own."
        )
    estimated = sum(np.sum(~series.exact) for series in scores.values())
    computed = 1 - estimated / max(sum(len(series.exact) for series in scores.values()), 1)
    groups = {recording.name: recording.group for recording in recordings}
    timelines = [
        Timeline(key, groups[key[0]], scored[key].duration_s, scores[key], bouts, labels.get(key))
        for key, bouts in predicted.items()
    ]
    report = Report(
        title="Predictions",
        lead=lead,
        ethogram=card.ethogram,
        verdicts=card.verdicts,
        timelines=timelines,
        timelines_lead=in_sample_caution(card, scored),
        method=describe_recipe(card.recipe, card.backbone)
        | {"Bout rule": " ".join(describe_rule(card.rule, card.ethogram))}
        | {"Scores": describe_coarse_pass(computed)}
        | card.made,
        notes=diagnostics.notes,
        failures=diagnostics.failures,
        summary=summary,
    )
    report = _with_evaluation(report, folder.path)
    reviewed = (folder.path / REVIEW_FOLDER).is_dir()
    with lock_of(folder.path) if reviewed else nullcontext(), folder.writing() as scratch:
        check_same_footage(folder.path, recordings, identities)
        listed = sources.model_copy(update={"recordings": recordings, "card": excerpt})
        write_sources(listed, scratch / SOURCES_FILE, folder.path)
        write_results(scratch, table, summary, report)
        write_fingerprints(identities, scratch / SCORES_FILE)
        if LABELS_FILE in folder.names:
            write_scored(labels, excerpt, identities, scratch)
        if scores_table:
            write_table(read_scores(scratch), scratch / "scores.csv")
    if has_review(folder.path):
        undo_misplaced(session := ReviewSession(folder.path), diagnostics)
        corrected = update_results(session).summary
        summary = summary if corrected is None else corrected
        diagnostics.info("The folder's review is kept, and laid over the new predictions.")
    diagnostics.info(f"{lead}\nReport: {folder.path / 'report.html'}")
    return Prediction(folder.path, table, summary, [*report.failures], [*report.notes])


def _earlier_labels(
    folder: Path, card: CardExcerpt, identities: Identities, diagnostics: Diagnostics
) -> dict[Key, Bouts]:
    """Return the labels of a folder's `run`, as far as its model and its videos are the same."""
    trained, labels = read_scored(folder, identities)
    if labels and trained != card:
        diagnostics.note(
            f"The model was trained again, so the labels that stood in {folder} may be out of "
            "date, and its bouts replace them. Give `run` to have your labels stand."
        )
    return labels if trained == card else {}


def _note_copies(scored: Mapping[Key, ScoredSubject], diagnostics: Diagnostics) -> None:
    first: dict[str, str] = {}
    copies = {
        name: earlier
        for (name, _), subject in scored.items()
        for fingerprint in subject.fingerprints
        if (earlier := first.setdefault(fingerprint, name)) != name
    }
    for name, earlier in list(copies.items())[:1]:
        diagnostics.note(
            f"The same video is in the footage more than once, and counts each time: "
            f'"{name}" repeats "{earlier}" ({pluralize(len(copies), "such recording")} in all).'
        )


def in_sample_caution(card: Card, scored: Mapping[Key, ScoredSubject]) -> str:
    """Say how much of some footage a model was trained on."""
    if card.trained_on is None:
        return "What the model was trained on is not known. On that, it looks better than it is."
    trained_on = set(card.trained_on)
    in_sample = {
        name
        for (name, _), subject in scored.items()
        if any(video[:FINGERPRINT_LENGTH] in trained_on for video in subject.fingerprints)
    }
    if not in_sample:
        return "The model was trained on none of these recordings."
    return (
        f"The model was trained on {len(in_sample):,} of these recordings. On those it looks "
        "better than it is: only held-out figures show its accuracy."
    )


def _note_dropped_results(
    folder: Path,
    recordings: Sequence[Recording],
    remaining: Collection[Key],
    diagnostics: Diagnostics,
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
    dropped = [(display_name(key), key[0]) for key in earlier if key not in remaining]
    for name in dict.fromkeys(key[0] for key in earlier if key in remaining):
        dropped += [(chapter.name, name) for chapter in lost_chapters.get(name, ())]
    reviewed: set[str] = set()
    if dropped and has_review(folder):
        with (session := ReviewSession(folder)).open():
            reviewed = {edit.track[0] for edit in session.edits.values()}
    if unreviewed := [name for name, recording in dropped if recording not in reviewed]:
        diagnostics.note(
            f"The earlier results in {folder} held {_listed(unreviewed)}, which these do not. If "
            "that is not meant, check the footage and its drives, and give the command again."
        )
    if worked_on := [name for name, recording in dropped if recording in reviewed]:
        diagnostics.fail(
            f"The results in {folder} no longer hold {_listed(worked_on)}, which you reviewed. "
            "Your decisions are kept, and count again once that footage is predicted there again."
        )


def _listed(names: list[str]) -> str:
    if len(names) <= MAX_NAMED:
        return format_names(names, MAX_NAMED)
    folders = Counter(str(PurePosixPath(name).parent) for name in names)
    by_folder = ", ".join(f'{count:,} in "{name}"' for name, count in folders.items())
    return f"{format_names(names, MAX_NAMED)} ({by_folder})"


def _with_evaluation(report: Report, folder: Path) -> Report:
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
