"""`predict`: scores, bouts, a summary and a report for any footage."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from boutline.analysis.cutting import cut_bouts
from boutline.analysis.report.page import Report
from boutline.analysis.report.timelines import Timeline
from boutline.analysis.summary import MODEL_ONLY, STATUS, as_records, summarize
from boutline.core import spans
from boutline.core.errors import InputError
from boutline.core.files import Location
from boutline.core.machine import Machine
from boutline.core.rule import describe_rule
from boutline.core.survey import describe_survey
from boutline.core.tracks import Key, title
from boutline.core.wording import counted, length, some
from boutline.formats.bout_table import bout_frame, with_clock_times
from boutline.formats.fingerprints import FINGERPRINTS_FILE, identify, write_fingerprints
from boutline.formats.locks import in_use
from boutline.formats.output_folder import OutputFolder
from boutline.formats.scores_file import SCORES_FILE, read_scores
from boutline.formats.sources import SOURCES_FILE, Sources, write_sources
from boutline.formats.table import write_table
from boutline.models.model import CARD, FINGERPRINT_LENGTH, Card, Model, read_card
from boutline.pipeline.calls import Call
from boutline.pipeline.earlier_results import say_what_leaves, with_evaluation
from boutline.pipeline.footage import Problems, find_recordings, with_starts
from boutline.pipeline.gpus import in_shards
from boutline.pipeline.opening import open_model, with_background
from boutline.pipeline.progress import Progress
from boutline.pipeline.results import (
    RESULT_FILES,
    check_device,
    describe_recipe,
    shard_done,
    write_results,
)
from boutline.pipeline.review_results import has_review, undo_misplaced, update_results
from boutline.pipeline.saved import PARTS, KnownFiles
from boutline.pipeline.scoring import Scored, score_footage
from boutline.pipeline.subjects import Tracks
from boutline.reviewing.desk import Desk, check_same_footage, lock_of
from boutline.reviewing.journal import REVIEW_FOLDER


@dataclass(frozen=True)
class Prediction:
    """The tables that were written to `folder`.

    `failures` lists the footage that could not be read, and `notes` what bears on the results.
    """

    folder: Path
    bouts: pd.DataFrame
    summary: pd.DataFrame
    failures: list[str]
    notes: list[str]


def predict(
    model: Location,
    footage: Location,
    out: Location,
    *,
    tracks: Location | None = None,
    backbone: Location | None = None,
    recipe: Location | None = None,
    scores_table: bool = False,
    dense: bool = False,
    machine: Machine | None = None,
    quiet: bool = False,
) -> Prediction:
    """Apply a model to footage, and write the results to the folder `out`.

    `backbone` says where the model's own backbone is now. `recipe` is for a classifier that was
    trained elsewhere. `scores_table` also writes scores.csv. `dense` computes every score.
    What an earlier call finished in `out` is not done again.
    """
    call = Call.of(predict, **locals())
    problems, folder = Problems(Progress(quiet=quiet)), prediction_folder(Path(out))
    folder.check_not_inputs([footage, tracks])
    with in_use(folder.path, call.machine):
        check_device(call.machine, problems.progress)
        recordings = find_recordings(Path(footage), problems)
        check_same_footage(folder.path, recordings)
        boxes = Tracks(Path(tracks), recordings, problems) if tracks else None
        loaded = open_model(model, backbone, recipe, call.machine, tracked=bool(tracks))
        beside = folder.path / "model"
        of_a_run = (folder.path / "evaluation").is_dir() and (beside / CARD).is_file()
        if of_a_run and read_card(beside) != loaded.card:
            raise InputError(f"{out} holds a run of another model. Give another folder with -o.")
        in_shards(call)
        named = {"model": model, "backbone": backbone, "recipe": recipe, "tracks": tracks}
        given = {name: str(one) for name, one in named.items() if one}
        sources = Sources(recordings=recordings).model_copy(update=given)
        return predict_with(
            loaded, sources, boxes, None, folder, call.machine, problems, scores_table, dense
        )


def prediction_folder(path: Path) -> OutputFolder:
    """Check that predictions can be written there."""
    names = *RESULT_FILES, "scores.csv", SOURCES_FILE, FINGERPRINTS_FILE
    return OutputFolder(path, "predictions", names)


def predict_with(
    model: Model,
    sources: Sources,
    tracks: Tracks | None,
    tested: Report | None,
    folder: OutputFolder,
    machine: Machine,
    problems: Problems,
    scores_table: bool,
    dense: bool,
) -> Prediction:
    """Do the work of `predict`. An evaluation's report lends its labels to this one."""
    card, known = model.card, KnownFiles(folder.path / PARTS)
    recordings = sources.recordings if tested else with_starts(sources.recordings, known.claims)
    labels = {each.key: each.truth for each in tested.held_out} if tested else {}
    scored = score_footage(recordings, tracks, model, known, machine, problems, dense=dense)
    identities = {} if machine.shard else identify(recordings, known.fingerprint)
    del known  # Of many files, it takes as much memory as their results.
    if machine.shard:
        problems.progress.say(shard_done(machine))
        empty = pd.DataFrame()
        return Prediction(folder.path, empty, empty, problems.failures, problems.notes)
    card = with_background(card, (one.scores for one in scored.values()))
    found = {name: cut_bouts(one.scores, card.ethogram, card.rule) for name, one in scored.items()}
    scores = {name: one.scores for name, one in scored.items()}
    bouts = with_clock_times(bout_frame(found, scores, card.ethogram.names), recordings)
    summary = summarize(as_records(recordings, found), card.ethogram)
    summary[STATUS] = MODEL_ONLY
    unfamiliar = [key for key, one in scored.items() if one.unfamiliar]
    _note_oddities(scored, unfamiliar, problems)
    say_what_leaves(folder.path, recordings, scored, problems)

    observed_s = sum(spans.total(each.observed) for each in found.values())
    count = sum(len(own) for each in found.values() for own in each.by_behavior.values())
    extent = f"{length(observed_s)} of {counted(len(found), 'track' if tracks else 'recording')}"
    lead = f"{counted(count, 'bout')} predicted in {extent}."
    rows = [(np.sum(~one.exact), len(one.exact)) for one in scores.values()]
    computed = 1 - sum(guessed for guessed, _ in rows) / max(sum(every for _, every in rows), 1)
    groups = {each.name: each.group for each in recordings}
    report = Report(
        title="Predictions",
        lead=lead,
        ethogram=card.ethogram,
        verdicts=card.verdicts,
        timelines=[
            Timeline(key, groups[key[0]], one.duration_s, one.scores, found[key], labels.get(key))
            for key, one in scored.items()
        ],
        timelines_lead=in_sample_caution(card, scored),
        method=describe_recipe(card.recipe, card.backbone)
        | {"Bout rule": " ".join(describe_rule(card.rule, card.ethogram))}
        | {"Scores": describe_survey(computed)}
        | card.made,
        notes=problems.notes,
        failures=problems.failures,
        summary=summary,
    )
    report = with_evaluation(report, folder.path)
    reviewed = (folder.path / REVIEW_FOLDER).is_dir()
    with lock_of(folder.path) if reviewed else nullcontext(), folder.writing() as scratch:
        check_same_footage(folder.path, recordings, identities)
        flagged = sources.model_copy(update={"recordings": recordings, "unfamiliar": unfamiliar})
        write_sources(flagged, scratch / SOURCES_FILE, folder.path)
        write_results(scratch, bouts, summary, report)
        write_fingerprints(identities, scratch / SCORES_FILE)
        if scores_table:
            write_table(read_scores(scratch), scratch / "scores.csv")
    if has_review(folder.path):
        undo_misplaced(desk := Desk(folder.path), problems)
        corrected = update_results(desk).summary
        summary = summary if corrected is None else corrected
        problems.progress.say("The folder's review is kept, and laid over the new predictions.")
    problems.progress.say(f"{lead}\nReport: {folder.path / 'report.html'}")
    return Prediction(folder.path, bouts, summary, [*report.failures], [*report.notes])


def _note_oddities(scored: Mapping[Key, Scored], odd: list[Key], problems: Problems) -> None:
    if odd:
        problems.note(
            f"Unlike the training footage ({len(odd):,} of {len(scored):,}): "
            f"{some(map(title, odd), 8)}. The held-out figures may not hold there, so a review "
            "offers them first. Footage that is not listed may be new to the model too."
        )
    first: dict[str, str] = {}
    copies = {
        name: earlier
        for (name, _), one in scored.items()
        for fingerprint in one.fingerprints
        if (earlier := first.setdefault(fingerprint, name)) != name
    }
    for name, earlier in list(copies.items())[:1]:
        problems.note(
            f"The same video is in the footage more than once, and counts each time: "
            f'"{name}" repeats "{earlier}" ({counted(len(copies), "such recording")} in all).'
        )


def in_sample_caution(card: Card, scored: Mapping[Key, Scored]) -> str:
    if card.trained_on is None:
        return "What the model was trained on is not known. On that, it looks better than it is."
    known = set(card.trained_on)
    seen = len(
        {
            name
            for (name, _), one in scored.items()
            if any(fingerprint[:FINGERPRINT_LENGTH] in known for fingerprint in one.fingerprints)
        }
    )
    if not seen:
        return "The model was trained on none of these recordings."
    return (
        f"The model was trained on {seen:,} of these recordings. On those it looks better than it "
        "is: only held-out figures show its accuracy."
    )
