"""`evaluate`: how well a model does on groups that it never saw."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from boutline.analysis.by_recording import by_recording, over_recordings, paired_intervals
from boutline.analysis.figures.held_out import HELD_OUT_FIGURES, draw_held_out
from boutline.analysis.metrics import Metrics, measure
from boutline.analysis.paired import paired_differences
from boutline.analysis.report.page import OVERALL, Report
from boutline.analysis.report.timelines import Timeline
from boutline.analysis.summary import as_records, summarize
from boutline.analysis.tally import HeldOut
from boutline.analysis.trust import judge
from boutline.analysis.uncertainty import Estimate
from boutline.core.files import Labels, Location, as_paths
from boutline.core.machine import Machine
from boutline.core.recipe import DEFAULT_RECIPE
from boutline.core.spans import Flags
from boutline.core.verdict import Verdict
from boutline.formats.bout_table import bout_frame, with_clock_times
from boutline.formats.locks import in_use
from boutline.formats.output_folder import RESULTS_FORMAT, OutputFolder
from boutline.formats.recordings_table import recordings_frame
from boutline.formats.settings import read_recipe
from boutline.models.weights import find_weights
from boutline.pipeline.calls import Call
from boutline.pipeline.footage import Problems
from boutline.pipeline.gpus import in_shards
from boutline.pipeline.label_files import files_among
from boutline.pipeline.learning import Learner, Material, learner_for, prepare
from boutline.pipeline.losses import LOSS_FILES, loss_files
from boutline.pipeline.progress import Progress
from boutline.pipeline.results import (
    RESULT_FILES,
    describe_recipe,
    describe_validation,
    describe_verdicts,
    note_adapted,
    shard_done,
    write_files,
    write_results,
)
from boutline.training.checkpoints import FOLDS, clear_checkpoints
from boutline.training.folds import outer_folds
from boutline.training.validation import gather_folds

JOINED = "joined_recordings.csv"


@dataclass(frozen=True)
class Evaluation:
    """Held-out bouts and their summary, and a row of `metrics` for each figure.

    `failures` lists the footage that could not be read, and `notes` what bears on the results.
    """

    bouts: pd.DataFrame
    summary: pd.DataFrame
    metrics: pd.DataFrame
    by_recording: pd.DataFrame
    paired: pd.DataFrame | None
    verdicts: dict[str, Verdict]
    failures: list[str]
    notes: list[str]


def evaluate(
    footage: Location,
    labels: Labels,
    out: Location,
    *,
    recipe: Location = DEFAULT_RECIPE,
    group_by: str = "group",
    ethogram: Location | None = None,
    tracks: Location | None = None,
    backbone: Location | None = None,
    against: Location | None = None,
    stride_s: float | None = None,
    machine: Machine | None = None,
    quiet: bool = False,
) -> Evaluation:
    """Cross-validate, holding out whole groups, and write the results to the folder `out`.

    `against` is a second backbone, to be compared with the first on the same folds.
    """
    call = Call.of(evaluate, **locals())
    settings, folder = read_recipe(recipe, backbone, stride_s), evaluation_folder(Path(out))
    folder.check_not_inputs([*files_among(as_paths(labels)), footage, tracks])
    problems, machine = Problems(Progress(quiet=quiet)), call.machine
    if against:
        find_weights(str(against), option="--against")
    with in_use(folder.path, machine):
        in_shards(call)
        material = prepare(
            footage, labels, folder.path, settings, ethogram, tracks, group_by, machine, problems,
            to_evaluate=True,
        )  # fmt: skip
        if machine.shard:
            return _shard(material, against, folder.path)
        evaluation, _ = evaluate_material(material, folder, against)
        clear_checkpoints(folder.path, FOLDS)
    problems.progress.say(f"Report: {folder.path / 'report.html'}")
    return evaluation


def _shard(material: Material, against: Location | None, out: Path) -> Evaluation:
    """Each fold is saved when it is done, which is all that a shard leaves."""
    learner, problems, empty = material.learner, material.problems, pd.DataFrame()
    folds = outer_folds(learner.examples, learner.recipe.evaluation)
    if folds := list(material.machine.share.some_of(folds)):
        list(learner.test(folds))
        if against:
            other, same = _rival(material, folds, against, out)
            list(other.test(same))
    problems.progress.say(shard_done(material.machine))
    return Evaluation(empty, empty, empty, empty, None, {}, problems.failures, problems.notes)


def evaluation_folder(path: Path) -> OutputFolder:
    """Check that an evaluation can be written there."""
    tables = "metrics.json", "by_recording.csv", "intervals.csv", "paired.csv", JOINED
    return OutputFolder(
        path, "an evaluation", (*RESULT_FILES, *LOSS_FILES, *HELD_OUT_FIGURES, *tables)
    )


def evaluate_material(
    material: Material, folder: OutputFolder, against: Location | None = None
) -> tuple[Evaluation, Report]:
    """Do the work of `evaluate` on samples that are ready."""
    study, problems, learner = material.study, material.problems, material.learner
    recipe = learner.recipe
    folds = outer_folds(learner.examples, recipe.evaluation)
    held_out, paired, other = _tested(learner, folds, material), None, ""
    if against:
        rival, same = _rival(material, folds, against, folder.path)
        theirs, other = _tested(rival, same, material), rival.weights.source.title
        paired = paired_differences(held_out, theirs, study.ethogram, recipe.bouts.tolerance_s)
    metrics = measure(held_out, study.ethogram, recipe.bouts.tolerance_s)
    verdicts = {
        name: judge(one, ungrouped=study.ungrouped) for name, one in metrics.behaviors.items()
    }

    found = {each.key: each.found for each in held_out}
    scores = {each.key: each.scores for each in held_out}
    bouts = with_clock_times(bout_frame(found, scores, study.ethogram.names), study.recordings)
    summary = summarize(
        as_records([each.recording for each in study.labelled], found), study.ethogram
    )
    each = by_recording(held_out, study.ethogram, recipe.bouts.tolerance_s)
    intervals, spread = paired_intervals(held_out, study.ethogram.names), over_recordings(each)
    files = {
        "by_recording.csv": each,
        "intervals.csv": intervals,
        **dict(draw_held_out(held_out, study.ethogram.names, intervals)),
        **loss_files(learner.take_losses()),
    }
    if study.joined:
        files[JOINED] = recordings_frame(study.recordings, folder.path)
        problems.note(
            "Files that were scored in sequence are one recording here. Other commands know those "
            f"names if you give {JOINED}, from the evaluation's folder, as the footage."
        )
    if paired is not None:
        files["paired.csv"] = paired
    stored = {
        "format": RESULTS_FORMAT,
        "group_by": study.group_by,
        "folds": len(folds),
        **asdict(metrics),
        "over_recordings": spread,
        "verdicts": {name: asdict(verdict) for name, verdict in verdicts.items()},
        "recipe": recipe.model_dump(),
        "made": material.provenance(),
        "backbone_frames": learner.frames_run,
        "notes": problems.notes,
        "failures": problems.failures,
    }
    report = replace(
        _report(material, held_out, metrics, verdicts, len(folds)),
        over_recordings=spread,
        against=other,
        paired=paired,
        figures={name: one for name, one in files.items() if isinstance(one, bytes)},
    )
    with folder.writing() as scratch:
        write_results(scratch, bouts, summary, report)
        write_files(scratch, files)
        text = json.dumps(stored, indent=2, ensure_ascii=False)
        (scratch / "metrics.json").write_text(text, encoding="utf-8")
    problems.progress.say(f"{_headline(metrics, study.group_by)}\n{describe_verdicts(verdicts)}")
    if paired is not None:
        overall = paired[paired["behavior"] == ""].drop(columns="behavior").round(2)
        problems.progress.say(f"Against {other}:\n{overall.to_string(index=False)}")
    table = _metrics_table(metrics)
    failures, notes = [*problems.failures], [*problems.notes]
    return Evaluation(bouts, summary, table, each, paired, verdicts, failures, notes), report


def _tested(learner: Learner, folds: Sequence[Flags], material: Material) -> list[HeldOut]:
    files = (part.index.fingerprint for each in material.study.labelled for part in each.parts)
    note_adapted(learner.weights, files, "held-out", material.problems)
    return gather_folds(learner.examples, folds, learner.test(folds))


def _rival(
    material: Material, folds: Sequence[Flags], backbone: Location, out: Path
) -> tuple[Learner, list[Flags]]:
    """Return a learner with another backbone, and its folds of the same groups."""
    recipe, examples = material.learner.recipe, material.learner.examples
    changed = recipe.backbone.model_copy(update={"name": str(backbone)})
    recipe = recipe.model_copy(update={"backbone": changed})
    other = learner_for(material.study, recipe, material.machine, material.problems, out)
    same = [
        other.examples.watched & np.isin(other.examples.recording, examples.recording[held_out])
        for held_out in folds
    ]
    return other, [one for one in same if one.any()]


def _report(
    material: Material,
    held_out: Sequence[HeldOut],
    metrics: Metrics,
    verdicts: dict[str, Verdict],
    folds: int,
) -> Report:
    study, learner = material.study, material.learner
    lengths_s = {each.key: each.parts[-1].end_s for each in study.labelled}
    return Report(
        title="Evaluation",
        lead="Every prediction on this page was made by a model that never saw "
        f"{'the labels of ' if learner.weights.seen else ''}that recording, nor any other of its "
        f"{study.group_by}.",
        ethogram=study.ethogram,
        verdicts=verdicts,
        timelines=[
            Timeline(e.key, e.group, lengths_s[e.key], e.scores, e.found, e.truth) for e in held_out
        ],
        timelines_lead="Your labels, above the predictions of a model that did not train on them.",
        method={
            "Validation": describe_validation(folds, study.group_by),
            **describe_recipe(learner.recipe, learner.weights.source),
            **material.provenance(),
        },
        notes=material.problems.notes,
        failures=material.problems.failures,
        metrics=metrics,
        held_out=held_out,
    )


def _headline(metrics: Metrics, group_by: str) -> str:
    lines = [f"With whole groups held out (by {group_by}), and 95% intervals:"]
    for name, (heading, _) in OVERALL.items():
        one = metrics.overall.get(name)
        if one and one.value is not None:
            lines.append(
                f"  {heading:33}{one.value:.2f} ({one.low:.2f} to {one.high:.2f}); "
                f"guessing {one.baseline or 0:.2f}"
            )
    return "\n".join(lines)


def _metrics_table(metrics: Metrics) -> pd.DataFrame:
    scopes = {"": metrics.overall} | {name: vars(one) for name, one in metrics.behaviors.items()}
    rows = [
        {"behavior": behavior, "metric": name, **asdict(value)}
        for behavior, figures in scopes.items()
        for name, value in figures.items()
        if isinstance(value, Estimate)
    ]
    return pd.DataFrame(rows)
