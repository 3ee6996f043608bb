"""`compare`: the agreement of two sets of bouts, a person's or a model's."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from boutline.analysis.agreement import agree
from boutline.analysis.report.page import render_agreement
from boutline.analysis.tally import Compared
from boutline.core import spans
from boutline.core.bouts import Bouts, Label, Record
from boutline.core.errors import InputError
from boutline.core.ethogram import OBSERVED, Behavior, Ethogram
from boutline.core.files import Location
from boutline.core.labelling import infer_behaviors, unify_spelling
from boutline.core.recording import name_key
from boutline.core.wording import some
from boutline.formats.output_folder import OutputFolder
from boutline.formats.settings import read_ethogram
from boutline.formats.table import write_table
from boutline.pipeline.footage import Problems, find_recordings
from boutline.pipeline.label_files import files_among, read_labels
from boutline.pipeline.placing import check_behaviors
from boutline.pipeline.progress import Progress
from boutline.pipeline.records import read_records, with_recordings


@dataclass(frozen=True)
class Comparison:
    """`agreement` has a row for each recording, subject and behavior; `pooled`, for each figure."""

    agreement: pd.DataFrame
    pooled: pd.DataFrame
    failures: list[str]
    notes: list[str]


def compare(
    truth: Location,
    other: Location,
    out: Location,
    *,
    footage: Location | None = None,
    tolerance_s: float = 0.5,
    onsets_only: bool = False,
    ethogram: Location | None = None,
    quiet: bool = False,
) -> Comparison:
    """Compare two label files over the time that both observed, and write to the folder `out`.

    Bouts pair when they start within `tolerance_s` or, unless `onsets_only`, share half their time.
    """
    if not 0 <= tolerance_s < math.inf:
        raise InputError(f"The tolerance is {tolerance_s:g}. Give a number of seconds, 0 or more.")
    folder = OutputFolder(Path(out), "a comparison", ("agreement.csv", "pooled.csv", "report.html"))
    folder.check_not_inputs([*files_among([Path(truth), Path(other)]), footage])
    problems = Problems(Progress(quiet=quiet))
    declared = read_ethogram(Path(ethogram)) if ethogram else None
    known = find_recordings(Path(footage), problems) if footage else None
    first, second = (read_labels([Path(one)], known, problems) for one in (truth, other))
    rows, recordings = with_recordings(unify_spelling(first + second, declared), known, problems)
    if not all(any(row.subject for row in side) for side in (first, rows[len(first) :])):
        rows = _without_subjects(rows, problems)
    sides = rows[: len(first)], rows[len(first) :]
    behaviors = declared.behaviors if declared else _behaviors(sides, problems)
    check_behaviors(behaviors, rows, problems)
    ours, theirs = (
        read_records(side, behaviors, recordings, problems, have_footage=bool(footage))
        for side in sides
    )
    keys, pairs = _pair(ours, theirs, problems)

    found = Ethogram(behaviors, exclusive=False)
    agreement, pooled = agree(pairs, found, tolerance_s, onsets_only=onsets_only)
    for at, column in enumerate(("recording", "subject")):
        agreement.insert(at, column, np.repeat([key[at] for key in keys], len(behaviors)))
    rule = f"start within {tolerance_s:g} s of each other"
    rule += "" if onsets_only else ", or share half the time that either covers"
    page = render_agreement(
        (Path(truth).name, Path(other).name),
        pairs,
        found,
        agreement,
        pooled,
        rule,
        problems.notes,
        problems.failures,
    )
    with folder.writing() as scratch:
        write_table(agreement.assign(tolerance_s=tolerance_s), scratch / "agreement.csv")
        write_table(pooled, scratch / "pooled.csv")
        (scratch / "report.html").write_text(page, encoding="utf-8")
    shown = pooled.pivot(index="behavior", columns="metric", values="value")
    shown = shown[["kappa", "event_f1", "count_error"]].rename_axis(index=None, columns=None)
    problems.progress.say(f"{shown.round(2).to_string()}\nReport: {folder.path / 'report.html'}")
    return Comparison(agreement, pooled, problems.failures, problems.notes)


def _without_subjects(rows: Sequence[Label], problems: Problems) -> list[Label]:
    if len({row.subject for row in rows} - {""}) > 1:
        problems.note("Only one of the two names subjects, so its subjects are pooled.")
    return [replace(row, subject="") for row in rows]


def _behaviors(sides: Sequence[Sequence[Label]], problems: Problems) -> tuple[Behavior, ...]:
    """A behavior that either side scored as a point event can be compared only as one."""
    first, second = ({b.name: b for b in infer_behaviors(side)} for side in sides)
    if alone := sorted(first.keys() ^ second.keys()):
        problems.note(
            f"Only one of the two has {some(alone)}, so that counts as disagreement. If it is "
            "another name for the same behavior, rename it."
        )
    points = {name: behavior for name, behavior in first.items() if behavior.kind == "point"}
    return tuple(sorted((first | second | points).values(), key=lambda b: name_key(b.name)))


def _pair(
    truth: Sequence[Record], other: Sequence[Record], problems: Problems
) -> tuple[list[tuple[str, str]], list[Compared]]:
    sides = [{(r.recording.name, name_key(r.subject)): r for r in side} for side in (truth, other)]
    keys, pairs, alone, endless = [], [], [], []
    for_all = [{r.recording.name: r.for_all for r in side} for side in (truth, other)]
    named = {record.recording.name for record in (*truth, *other) if record.subject}
    for key, record in (sides[1] | sides[0]).items():
        if record.subject and key not in sides[0] and not len(record.for_all):
            # Of the animals that were each followed, as by a model, people often score only one.
            alone.append(record.name)
            continue
        # A subject that one side watched and never scored is a miss, not a gap.
        first, second = (
            side[key].bouts if key in side else Bouts(watched.get(key[0], spans.as_spans()), {})
            for side, watched in zip(sides, for_all, strict=True)
        )
        bouts = spans.union(*first.by_behavior.values(), *second.by_behavior.values())
        if not record.subject and key[0] in named and not len(bouts):
            continue
        shared = spans.intersect(first.observed, second.observed)
        if math.isinf(spans.total(shared)):
            shared = spans.intersect(shared, spans.as_spans([0, bouts.max(initial=0)]))
            endless.append(record.name)
        if len(shared):
            both = first.within(shared), second.within(shared)
            pairs.append(Compared(record.name, record.recording.group, *both))
            keys.append((record.recording.name, record.subject))
        else:
            alone.append(record.name)
    if not pairs:
        raise InputError(
            f"No time was observed in both: one has {some((r.name for r in truth), 2)} and the "
            f"other {some((r.name for r in other), 2)}. Check the names and the "
            f'"{OBSERVED}" rows, or give --footage so that names are matched to its files.'
        )
    if alone:
        problems.note(f"Left out, since the two did not both observe it: {some(alone)}.")
    if endless:
        problems.note(
            f"Neither says how long {some(endless, 3)} was watched, so it is taken to end with its "
            f'last bout, which can make kappa too low. Add "{OBSERVED}" rows, or give --footage.'
        )
    return keys, pairs
