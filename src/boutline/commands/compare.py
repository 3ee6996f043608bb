"""`compare`: the agreement of two or more sets of bouts, a person's or a model's."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, combinations, pairwise
from pathlib import Path

import pandas as pd

from boutline.analysis.evaluation.between_scorers import agree
from boutline.core.bouts import Label
from boutline.core.diagnostics import Diagnostics
from boutline.core.ethogram import Behavior, Ethogram
from boutline.core.files import Labels, Location, as_paths
from boutline.core.label_rows import infer_behaviors, unify_spelling
from boutline.core.messages import InputError, as_text, format_names, pluralize
from boutline.core.recording import Recording, name_key
from boutline.footage.groups import with_groups
from boutline.footage.recordings import find_recordings
from boutline.formats.output_folder import OutputFolder
from boutline.formats.settings import read_ethogram
from boutline.labelling.align import check_behaviors
from boutline.labelling.annotators import by_scorer
from boutline.labelling.covariates import with_label_columns
from boutline.labelling.pairing import match_subjects, with_shared_names
from boutline.labelling.read import files_among, read_labels
from boutline.labelling.subjects import events_of_recordings, with_recordings_apart
from boutline.labelling.to_bouts import read_subject_bouts, with_recordings
from boutline.report.page import render_agreement

FILES = "agreement.csv", "pooled.csv", "pairs.csv", "report.html"
PRINTED = ["kappa", "event_f1", "count_error", "icc_count", "icc_duration"]
MAX_SCORERS = 30


def compare(
    truth: Location,
    other: Labels | None = None,
    out: Location | None = None,
    *,
    footage: Location | None = None,
    tolerance_s: float = 0.5,
    onsets_only: bool = False,
    ethogram: Location | None = None,
    quiet: bool = False,
) -> "Comparison":
    """Measure how well two or more scorers agree, or a model agrees with a person.

    Give a file for each scorer, or one file that says who scored each row. Only time that all the
    scorers of a recording observed counts. Two bouts match if they start within `tolerance_s` of
    each other, or if they overlap for at least half of the time that they cover together.

    Args:
        truth: The path of the label file that is taken as right, or of one with several scorers.
        other: The path of the label file or the model's bout table that is compared with it,
            or a list of such paths. Leave it out if `truth` has all the scorers.
        out: The folder to write to. It is made if it does not exist.
        footage: The videos or their recordings table, which give lengths, groups and columns.
        tolerance_s: How many seconds apart two bouts may start and still match. For kappa, a point
            event lasts this long.
        onsets_only: Whether bouts match only by their starts, and not also by their overlap.
        ethogram: The path of a TOML file that declares the behaviors. By default, boutline works
            them out from the labels.
        quiet: Whether to print only problems, and no progress.

    Returns:
        A `Comparison`, which holds kappa, the ICC, event F1 and the count error of each behavior.

    Raises:
        InputError: A file cannot be understood, or no two scorers have observed time in common.

    Examples:
        >>> comparison = boutline.compare("mine.csv", "theirs.csv", "agreement")
        >>> comparison.pooled.query("metric == 'event_f1'")[["behavior", "value"]]
           behavior   value
        3      call  1.0000
        10     feed  0.8571
        17     rest  1.0000
    """
    if not 0 <= tolerance_s < math.inf:
        raise InputError(f"The tolerance is {tolerance_s:g}. Give a number of seconds, 0 or more.")
    if out is None:
        raise InputError("Give the folder to write to, as `out`.")
    paths = [Path(truth), *as_paths(other or ())]
    folder = OutputFolder(Path(out), "a comparison", FILES)
    folder.check_not_inputs([*files_among(paths), footage])
    diagnostics = Diagnostics(quiet=quiet)
    declared = read_ethogram(Path(ethogram)) if ethogram else None
    videos = find_recordings(Path(footage), diagnostics) if footage else None
    scorers, sides = _read_scorers(paths, videos, diagnostics)
    sides = sides if videos else with_shared_names(sides, diagnostics)
    rows = unify_spelling([row for side in sides for row in side], declared)
    rows, recordings = with_recordings(rows, videos, diagnostics)
    if not all(any(row.subject for row in side) for side in sides):
        rows = _without_subjects(rows, diagnostics)
    sides = [rows[first:stop] for first, stop in pairwise([0, *accumulate(map(len, sides))])]
    behaviors = declared.behaviors if declared else _behaviors(sides, diagnostics)
    check_behaviors(behaviors, rows, diagnostics)
    repertoire = Ethogram(behaviors, exclusive=False)
    records = [
        with_label_columns(
            read_subject_bouts(side, behaviors, recordings, diagnostics, have_footage=bool(footage))
        )
        for side in sides
    ]
    own_events = events_of_recordings(*records)
    records = [
        with_recordings_apart(side, repertoire.names, own_events, diagnostics) for side in records
    ]
    subjects = match_subjects(records, diagnostics)
    grouped = with_groups([s.record for s in subjects], None, diagnostics, stated=True)
    subjects = [
        replace(subject, record=record) for subject, record in zip(subjects, grouped, strict=True)
    ]

    tables = agree(subjects, scorers, repertoire, tolerance_s, onsets_only=onsets_only)
    pairs = {
        (scorers[a], scorers[b]): [s.pair(a, b) for s in subjects if a in s.bouts and b in s.bouts]
        for a, b in combinations(range(len(scorers)), 2)
    }
    rule = (
        f"A point event counts as {tolerance_s:g} s. For the event figures, bouts pair one to one "
    )
    rule += f"when they start within {tolerance_s:g} s of each other"
    rule += "." if onsets_only else ", or share half the time that either covers."
    notes, failures = diagnostics.notes, diagnostics.failures
    page = render_agreement(scorers, pairs, repertoire, tables, rule, notes, failures)
    contents = (
        tables.by_recording.assign(tolerance_s=tolerance_s),
        tables.pooled,
        tables.pairs,
        page,
    )
    folder.write(dict(zip(FILES, contents, strict=True)))
    shown = tables.pooled.pivot(index="behavior", columns="metric", values="value")
    shown = shown[PRINTED].rename_axis(index=None, columns=None)
    diagnostics.info(f"{shown.round(2).to_string()}\nReport: {folder.path / 'report.html'}")
    return Comparison(tables.by_recording, tables.pooled, tables.pairs, failures, notes)


@dataclass(frozen=True)
class Comparison:
    """The result of `compare`: how well some sets of bouts agree.

    Attributes:
        agreement: A table with a row for each recording, subject, pair of scorers and behavior,
            which gives the figures of agreement and both counts.
        pooled: A table with a row for each figure of each behavior, over all the recordings. It
            gives the `value` and its 95% confidence interval from `low` to `high`.
        pairs: The same table for each pair of scorers, who are named in `truth` and `other`.
        failures: A message for each input that could not be read. The rest was still processed.
        notes: Messages about anything else that you should know when you use the results.

    Examples:
        >>> comparison = boutline.compare("mine.csv", "theirs.csv", "agreement")
        >>> comparison.agreement.query("behavior == 'feed'")[["recording", "event_recall"]]
                recording  event_recall
        1  site1/0001.mp4           1.0
        4  site2/0007.mp4           0.5
    """

    agreement: pd.DataFrame
    pooled: pd.DataFrame
    pairs: pd.DataFrame
    failures: list[str]
    notes: list[str]


def _read_scorers(
    paths: Sequence[Path], videos: Sequence[Recording] | None, diagnostics: Diagnostics
) -> tuple[list[str], list[list[Label]]]:
    """Return each scorer's name and rows."""
    if len(paths) > 1:
        names = [path.name for path in paths]
        names = names if len(set(names)) == len(names) else list(map(str, paths))
        return list(map(as_text, names)), [
            read_labels([path], videos, diagnostics) for path in paths
        ]
    sides = by_scorer(read_labels(paths, videos, diagnostics, several_scorers=True))
    if not 2 <= len(sides) <= MAX_SCORERS:
        raise InputError(
            f"{paths[0]} has {pluralize(len(sides), 'scorer')}, and 2 to {MAX_SCORERS} can be "
            'compared. Give a file for each, or say who scored each row in a column "scorer".'
        )
    return list(sides), list(sides.values())


def _without_subjects(rows: Sequence[Label], diagnostics: Diagnostics) -> list[Label]:
    if len({row.subject for row in rows} - {""}) > 1:
        diagnostics.note("Only some of the scorers name subjects, so their subjects are pooled.")
    return [replace(row, subject="") for row in rows]


def _behaviors(sides: Sequence[Sequence[Label]], diagnostics: Diagnostics) -> tuple[Behavior, ...]:
    """A behavior that any side scored as a point event can be compared only as one."""
    inferred = [behavior for side in sides for behavior in infer_behaviors(side)]
    users = Counter(behavior.name for behavior in inferred)
    if alone := sorted(name for name, count in users.items() if count < len(sides)):
        diagnostics.note(
            f"Not every scorer has {format_names(alone)}, so that counts as disagreement. If it is "
            "another name for the same behavior, rename it."
        )
    points = {behavior.name for behavior in inferred if behavior.kind == "point"}
    return tuple(
        Behavior(name, "point" if name in points else "state")
        for name in sorted(users, key=name_key)
    )
