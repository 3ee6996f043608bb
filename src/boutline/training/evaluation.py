"""Cross-validating a learner, and writing how well it did."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from boutline.analysis.bootstrap import Estimate
from boutline.analysis.evaluation.agreement import by_recording, over_recordings, paired_intervals
from boutline.analysis.evaluation.counts import HeldOut
from boutline.analysis.evaluation.grades import Verdict, grade_behavior
from boutline.analysis.evaluation.learning_curve import learning_curve
from boutline.analysis.evaluation.metrics import Metrics, measure
from boutline.analysis.evaluation.paired import paired_differences
from boutline.analysis.summary import summarize
from boutline.core.files import Location
from boutline.core.spans import Flags
from boutline.footage.timelines import as_records
from boutline.formats.bout_table import bout_frame, with_clock_times
from boutline.formats.output_folder import RESULTS_FORMAT, OutputFolder, write_files
from boutline.formats.recordings_table import recordings_frame
from boutline.models.card import describe_recipe
from boutline.models.weights import note_adapted
from boutline.report.charts import Timeline
from boutline.report.figures import HELD_OUT_FIGURES, LOSS_FILES, draw_held_out, loss_files
from boutline.report.page import (
    OVERALL,
    RESULT_FILES,
    Report,
    describe_validation,
    describe_verdicts,
    write_results,
)
from boutline.training.cross_validation import Tested, gather_folds, outer_folds
from boutline.training.error_strips import error_strips
from boutline.training.learner import Learner, provenance

JOINED, CURVE = "joined_recordings.csv", "learning_curve.csv"
SELF_TRAINED = (
    " It did see some of their pictures, in self-training, just as the final model sees a sample "
    "of your unlabelled recordings."
)


@dataclass(frozen=True)
class Evaluation:
    """The result of `evaluate`: how well the held-out predictions agree with your labels.

    Attributes:
        bouts: A table with a row for each bout that was predicted while its recording was held out.
            Rows with the behavior "observed" give the time that was tested.
        summary: A table of those bouts with a row for each recording, subject and behavior, which
            gives the number of bouts, the rate and the time budget.
        metrics: A table with a row for each accuracy figure of each behavior. It gives the `value`,
            its 95% confidence interval from `low` to `high`, and the `baseline`. The overall
            figures have an empty `behavior`.
        by_recording: A table with a row for each recording, subject and behavior, which gives the
            accuracy over time, and the scored and predicted counts.
        paired: A table with a row for each figure, which gives the difference between two
            backbones. It is None unless you gave `against`.
        verdicts: The grade of each behavior, by its name. Each has a `grade`, which is "good",
            "check", "poor", "unsure" or "untested", and a `sentence` that explains it.
        failures: A message for each input that could not be read. The rest was still processed.
        notes: Messages about anything else that you should know when you use the results.

    Examples:
        >>> evaluation = boutline.run("footage", "labels.csv", "results").evaluation
        >>> evaluation.verdicts["feed"].grade
        'unsure'
    """

    bouts: pd.DataFrame
    summary: pd.DataFrame
    metrics: pd.DataFrame
    by_recording: pd.DataFrame
    paired: pd.DataFrame | None
    verdicts: dict[str, Verdict]
    failures: list[str]
    notes: list[str]


def evaluation_folder(path: Path) -> OutputFolder:
    """Check that an evaluation can be written there."""
    tables = "metrics.json", "by_recording.csv", "intervals.csv", "paired.csv", CURVE, JOINED
    return OutputFolder(
        path, "an evaluation", (*RESULT_FILES, *LOSS_FILES, *HELD_OUT_FIGURES, *tables)
    )


def evaluate_learner(
    learner: Learner, folder: OutputFolder, against: Location | None = None
) -> Evaluation:
    """Do the work of `evaluate` on samples that are ready."""
    study, diagnostics, recipe = learner.context.study, learner.context.diagnostics, learner.recipe
    folds, tolerance_s = outer_folds(learner.examples, recipe.evaluation), recipe.bouts.tolerance_s
    tested, paired, other, curve = _tested(learner, folds), None, "", None
    held_out = gather_folds(learner.examples, folds, tested)
    if against:
        second, same_folds = _with_backbone(learner, folds, against)
        other_held_out = gather_folds(second.examples, same_folds, _tested(second, same_folds))
        other = second.weights.source.title
        paired = paired_differences(held_out, other_held_out, study.ethogram, tolerance_s)
    metrics = measure(held_out, study.ethogram, tolerance_s)
    verdicts = {
        name: grade_behavior(figures, ungrouped=study.ungrouped)
        for name, figures in metrics.behaviors.items()
    }

    predicted = {subject.key: subject.predicted for subject in held_out}
    scores = {subject.key: subject.scores for subject in held_out}
    bouts = with_clock_times(bout_frame(predicted, scores, study.ethogram.names), study.recordings)
    recordings = [subject.recording for subject in study.labelled]
    summary = summarize(as_records(recordings, predicted), study.ethogram)
    agreement = by_recording(held_out, study.ethogram, tolerance_s)
    intervals, spread = paired_intervals(held_out, study.ethogram.names), over_recordings(agreement)
    files = {
        "by_recording.csv": agreement,
        "intervals.csv": intervals,
        **dict(draw_held_out(held_out, study.ethogram.names, intervals)),
        **loss_files(learner.take_losses()),
    }
    if study.joined:
        files[JOINED] = recordings_frame(study.recordings, folder.path)
        diagnostics.note(
            "Files that were scored in sequence are one recording here. Other commands know those "
            f"names if you give {JOINED}, from the evaluation's folder, as the footage."
        )
    if paired is not None:
        files["paired.csv"] = paired
    if shares := tested[0].by_share:
        fewer = {share: gather_folds(learner.examples, folds, tested, share) for share in shares}
        files[CURVE] = curve = learning_curve(fewer, study.ethogram, tolerance_s)
    saw_pictures = any(fold.saw_pictures for fold in tested)
    stored = {
        "format": RESULTS_FORMAT,
        "group_by": study.group_by,
        "folds": len(folds),
        **asdict(metrics),
        "over_recordings": spread,
        "verdicts": {name: asdict(verdict) for name, verdict in verdicts.items()},
        "recipe": recipe.model_dump(),
        "made": provenance(learner),
        "self_trained_on_held_out": saw_pictures,
        "backbone_frames": learner.frames_run,
        "notes": diagnostics.notes,
        "failures": diagnostics.failures,
    }
    report = replace(
        _report(learner, held_out, metrics, verdicts, len(folds), saw_pictures),
        over_recordings=spread,
        against=other,
        paired=paired,
        learning_curve=curve,
        strips=error_strips(held_out, study, recipe, learner.context.machine.threads),
        figures={name: content for name, content in files.items() if isinstance(content, bytes)},
    )
    text = json.dumps(stored, indent=2, ensure_ascii=False)
    with folder.writing() as scratch:
        write_results(scratch, bouts, summary, report)
        write_files(scratch, {**files, "metrics.json": text})
    diagnostics.info(f"{_headline(metrics, study.group_by)}\n{describe_verdicts(verdicts)}")
    if paired is not None:
        overall = paired[paired["behavior"] == ""].drop(columns="behavior").round(2)
        diagnostics.info(f"Against {other}:\n{overall.to_string(index=False)}")
    table = _metrics_table(metrics)
    failures, notes = [*diagnostics.failures], [*diagnostics.notes]
    return Evaluation(bouts, summary, table, agreement, paired, verdicts, failures, notes)


def evaluate_shard(learner: Learner, against: Location | None) -> Evaluation:
    """Test this shard's folds. Each is saved when it is done, which is all that a shard leaves."""
    diagnostics, empty = learner.context.diagnostics, pd.DataFrame()
    folds = outer_folds(learner.examples, learner.recipe.evaluation)
    if folds := list(learner.context.machine.parsed_shard.select(folds)):
        list(learner.test(folds))
        if against:
            other, same_folds = _with_backbone(learner, folds, against)
            list(other.test(same_folds))
    return Evaluation(empty, empty, empty, empty, None, {}, diagnostics.failures, diagnostics.notes)


def _tested(learner: Learner, folds: Sequence[Flags]) -> list[Tested]:
    context = learner.context
    note_adapted(learner.weights, context.study.fingerprints, "held-out", context.diagnostics)
    return list(learner.test(folds))


def _with_backbone(
    learner: Learner, folds: Sequence[Flags], backbone: Location
) -> tuple[Learner, list[Flags]]:
    """Return a learner with another backbone, and its folds of the same groups."""
    changed = learner.recipe.backbone.model_copy(update={"name": str(backbone)})
    other = type(learner)(learner.context, learner.recipe.model_copy(update={"backbone": changed}))
    recordings, examples = learner.examples.recording, other.examples
    same = [examples.watched & np.isin(examples.recording, recordings[fold]) for fold in folds]
    return other, [fold for fold in same if fold.any()]


def _report(
    learner: Learner,
    held_out: Sequence[HeldOut],
    metrics: Metrics,
    verdicts: dict[str, Verdict],
    folds: int,
    saw_pictures: bool,
) -> Report:
    study, diagnostics = learner.context.study, learner.context.diagnostics
    lengths_s = {subject.key: subject.parts[-1].end_s for subject in study.labelled}
    return Report(
        title="Evaluation",
        lead="Every prediction on this page was made by a model that never saw "
        f"{'the labels of ' if learner.weights.seen or saw_pictures else ''}that recording, nor "
        f"any other of its {study.group_by}.{SELF_TRAINED if saw_pictures else ''}",
        ethogram=study.ethogram,
        verdicts=verdicts,
        timelines=[
            Timeline(
                test.key, test.group, lengths_s[test.key], test.scores, test.predicted, test.truth
            )
            for test in held_out
        ],
        timelines_lead="Your labels, above the predictions of a model that did not train on them.",
        method={
            "Validation": describe_validation(folds, study.group_by),
            **describe_recipe(learner.recipe, learner.weights.source),
            **provenance(learner),
        },
        notes=diagnostics.notes,
        failures=diagnostics.failures,
        metrics=metrics,
        held_out=held_out,
    )


def _headline(metrics: Metrics, group_by: str) -> str:
    lines = [f"With whole groups held out (by {group_by}), and 95% intervals:"]
    for name, (heading, _) in OVERALL.items():
        estimate = metrics.overall.get(name)
        if estimate and estimate.value is not None:
            lines.append(
                f"  {heading:33}{estimate.value:.2f} ({estimate.low:.2f} to {estimate.high:.2f}); "
                f"baseline {estimate.baseline or 0:.2f}"
            )
    return "\n".join(lines)


def _metrics_table(metrics: Metrics) -> pd.DataFrame:
    scopes = {"": metrics.overall}
    scopes |= {name: vars(figures) for name, figures in metrics.behaviors.items()}
    rows = [
        {"behavior": behavior, "metric": name, **asdict(value)}
        for behavior, figures in scopes.items()
        for name, value in figures.items()
        if isinstance(value, Estimate)
    ]
    return pd.DataFrame(rows)
