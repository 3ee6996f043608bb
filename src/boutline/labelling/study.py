"""Labels checked against the footage, before any slow work."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from boutline.core import spans
from boutline.core.bouts import Bouts, Label
from boutline.core.diagnostics import Diagnostics
from boutline.core.ethogram import OBSERVED, Behavior, Ethogram
from boutline.core.files import Labels, Location, as_paths
from boutline.core.label_rows import find_overlap, infer_behaviors, unify_spelling
from boutline.core.messages import (
    InputError,
    format_duration,
    format_names,
    pluralize,
    raise_if_any,
)
from boutline.core.recording import Recording, name_key
from boutline.core.spans import Floats, Spans
from boutline.core.tracks import Key, display_name
from boutline.footage.groups import groups_by, join_copies
from boutline.footage.recordings import PlacedChapter, index_parts, with_starts
from boutline.footage.timelines import with_edges
from boutline.footage.tracks import Subjects, Tracks, subjects_of
from boutline.formats.settings import read_ethogram
from boutline.labelling.align import Row, assign, chapter_spans, check_behaviors, note_unwatched
from boutline.labelling.align_playlists import join_played
from boutline.labelling.class_folders import footage_and_clips, others_as_watched
from boutline.labelling.covariates import described_by_labels
from boutline.labelling.read import files_among, read_labels
from boutline.labelling.to_bouts import Layout, to_bouts
from boutline.video.container import is_still

# The lower quartile of a behavior's bouts, or of its pauses, is a brief one.
BRIEF = 0.25


@dataclass(frozen=True)
class StudyInputs:
    """The arguments that say what a model learns from."""

    footage: Location
    labels: Labels
    ethogram: Location | None = None
    tracks: Location | None = None
    group_by: str = "group"

    @property
    def files(self) -> list[Location | None]:
        """Those that no output may replace."""
        return [*files_among(as_paths(self.labels)), self.footage, self.tracks]


@dataclass(frozen=True)
class Labelled:
    """A scored recording, or one animal in it.

    `group_levels` is its group, then ever narrower groupings, down to the recording.
    """

    recording: Recording
    subject: str
    parts: list[PlacedChapter]
    bouts: Bouts
    group_levels: tuple[str, ...]

    @property
    def key(self) -> Key:
        """The recording's name and the subject."""
        return self.recording.name, self.subject

    @property
    def still(self) -> bool:
        """Whether it is a single picture."""
        return is_still(self.parts[0].index.path)


@dataclass(frozen=True)
class Study:
    """All the footage, the part of it that is labelled, and what the labels are of.

    If the labels `joined` files, some recordings have names that the footage alone does not give.
    """

    recordings: list[Recording]
    labelled: list[Labelled]
    ethogram: Ethogram
    group_by: str
    label_files: list[str]
    tracks: Tracks | None
    joined: bool

    @property
    def groups(self) -> set[str]:
        """The groups that have labels."""
        return {subject.group_levels[0] for subject in self.labelled}

    @property
    def fingerprints(self) -> set[str]:
        """Those of the files that have labels."""
        return {part.index.fingerprint for subject in self.labelled for part in subject.parts}

    @property
    def ungrouped(self) -> bool:
        """Whether nothing says which recordings belong together."""
        videos = [subject.group_levels for subject in self.labelled if not subject.still]
        return bool(videos) and all(levels[0] == levels[-1] for levels in videos)


def load_study(inputs: StudyInputs, diagnostics: Diagnostics) -> Study:
    """Read and check everything. Checks that need no video come first."""
    label_paths, group_by = as_paths(inputs.labels), inputs.group_by
    to_predict, recordings = footage_and_clips(Path(inputs.footage), label_paths, diagnostics)
    declared = read_ethogram(Path(inputs.ethogram)) if inputs.ethogram else None
    labels = unify_spelling(read_labels(label_paths, recordings, diagnostics), declared)
    labels = others_as_watched(labels, declared)
    wanted = {chapter.path for recording in to_predict for chapter in recording.chapters}
    count, recordings = len(recordings), with_starts(join_played(recordings, labels, diagnostics))
    rows = assign(labels, recordings)
    recordings = described_by_labels(recordings, {n: [row for row, _ in rows[n]] for n in rows})
    recordings = [with_edges(recording, diagnostics) for recording in recordings]
    to_predict = [recording for recording in recordings if recording.chapters[0].path in wanted]
    behaviors = declared.behaviors if declared else infer_behaviors(labels)
    check_behaviors(behaviors, labels, diagnostics)
    tracks = Tracks(Path(inputs.tracks), recordings, diagnostics) if inputs.tracks else None
    if not tracks and len({label.subject for label in labels if label.subject}) > 1:
        diagnostics.note(
            "The labels name several subjects. The whole picture is classified, so a bout here is "
            "a time when any of them shows the behavior. With --tracks, each animal is classified."
        )
    groups = groups_by(group_by, [recordings[number] for number in rows])
    group_of = dict(zip(rows, groups, strict=True))

    scored = read_labelled(rows, recordings, tracks, behaviors, diagnostics)
    files = [[part.index.fingerprint for part in parts] for parts, _ in scored.values()]
    levels = [
        [group_of[number] for number, _ in scored],
        [recordings[number].group for number, _ in scored],
        [recordings[number].name for number, _ in scored],
    ]
    group_levels = list(zip(*(join_copies(level, files) for level in levels), strict=True))
    if merged := sorted(set(levels[0]) - {nested[0] for nested in group_levels}):
        firsts = [fingerprints[0] for fingerprints in files]
        holders = Counter(file for file, _ in set(zip(firsts, levels[0], strict=True)))
        copies = [name for name, file in zip(levels[2], firsts, strict=True) if holders[file] > 1]
        diagnostics.note(
            f"Copies of one file{f' ({format_names(copies, 2)})' if copies else ''} are in "
            f"several groups, so each of {format_names(merged, 3)} is held out together with the "
            "group that has the same file."
        )
    labelled = [
        Labelled(recordings[number], subject, *scored[number, subject], nested)
        for (number, subject), nested in zip(scored, group_levels, strict=True)
    ]
    _note_contradictions(labelled, diagnostics)

    states = [behavior.name for behavior in behaviors if behavior.kind == "state"]
    bouts = {display_name(subject.key): subject.bouts for subject in labelled}
    overlap = find_overlap(bouts, states)
    if declared and declared.exclusive and overlap:
        raise InputError(
            f"{inputs.ethogram} says that the states exclude each other, but {overlap}. "
            "Correct the labels, or set exclusive = false."
        )
    ethogram = declared or Ethogram(behaviors, exclusive=not overlap)
    label_files, joined = [path.name for path in label_paths], len(recordings) < count
    study = Study(to_predict, labelled, ethogram, group_by, label_files, tracks, joined)
    diagnostics.info(_describe(study, declared=bool(declared), overlap=overlap))
    _check_examples(study, diagnostics)
    return study


def read_labelled(
    rows: dict[int, list[Row]],
    recordings: Sequence[Recording],
    tracks: Tracks | None,
    behaviors: Sequence[Behavior],
    diagnostics: Diagnostics,
) -> dict[tuple[int, str], tuple[list[PlacedChapter], Bouts]]:
    """Return the files and the labels of each recording, by its number, and each subject."""
    subjects, in_view = dict[int, Subjects](), dict[int, dict[str, Spans]]()

    def layout_of(number: int) -> Layout:
        parts = index_parts(recordings[number], diagnostics)
        subjects[number] = subjects_of(recordings[number], parts, tracks)
        in_view[number] = {
            subject: spans.union(*(part.in_view + part.offset_s for part in views))
            for subject, views in subjects[number].items()
        }
        advance(1)
        return chapter_spans(parts), in_view[number]

    with diagnostics.task("Checking labels", len(rows)) as advance:
        labelled = to_bouts(rows, recordings, behaviors, layout_of, diagnostics)
    note_unwatched(((labels.rows, labels.watched) for labels in labelled.values()), diagnostics)
    scored, unscored, untracked = {}, [], list[str]()
    for number, labels in labelled.items():
        untracked += _untracked(labels.rows, in_view[number]) if tracks else []
        for subject, parts in subjects[number].items():
            if subject not in labels.bouts:
                unscored.append(display_name((recordings[number].name, subject)))
            elif len((bouts := labels.bouts[subject].within(in_view[number][subject])).observed):
                scored[number, subject] = parts, bouts
    if untracked:
        diagnostics.note(
            f"{pluralize(len(untracked), 'labelled bout')} (first: {untracked[0]}) lay where the "
            "animal has no track, and cannot be used. The figures do not count these as missed."
        )
    if unscored:
        diagnostics.note(
            f"No label names {format_names(unscored, 3)}, though other animals there have some, "
            f'so it counts as unscored. If it did nothing, give it an "{OBSERVED}" row.'
        )
    if not scored:
        lost = "can be read and has a track" if tracks else "can be read"
        raise InputError(f"None of the labelled footage {lost}. Check the problems above.")
    return scored


def _untracked(labels: Sequence[Label], in_view: Mapping[str, Spans]) -> Iterator[str]:
    """Yield the place of each bout in whose middle its animal has no track."""
    tracked = {name_key(subject): time for subject, time in in_view.items()}
    tracked[""] = spans.union(*in_view.values())
    for bout in (label for label in labels if label.behavior != OBSERVED):
        time = tracked.get(name_key(bout.subject), spans.as_spans())
        if not spans.contains(time, np.array([(bout.start_s + bout.end_s) / 2])):
            yield bout.place


def _note_contradictions(labelled: Sequence[Labelled], diagnostics: Diagnostics) -> None:
    first: dict[tuple[str, ...], Labelled] = {}
    for subject in labelled:
        fingerprints = (part.index.fingerprint for part in subject.parts)
        twin = first.setdefault((*fingerprints, subject.subject), subject)
        if twin.bouts.by_behavior.keys() != subject.bouts.by_behavior.keys():
            diagnostics.note(
                f'"{twin.recording.name}" and "{subject.recording.name}" are the same video with '
                "different behaviors. Each copy teaches that the other's is absent: keep one."
            )


def _describe(study: Study, *, declared: bool, overlap: str | None) -> str:
    watched_s = sum(spans.total(subject.bouts.observed) for subject in study.labelled)
    scored = {subject.recording.name for subject in study.labelled}
    names = scored | {recording.name for recording in study.recordings}
    animals = f" of {pluralize(len(study.labelled), 'track')}" if study.tracks else ""
    lines = [
        f"{len(scored):,} of {pluralize(len(names), 'recording')} scored: "
        f"{format_duration(watched_s)}{animals} in {pluralize(len(study.groups), 'group')}.",
        "Ethogram, as declared:" if declared else "Ethogram, inferred (--ethogram declares one):",
    ]
    width = max(map(len, study.ethogram.names))
    for behavior in study.ethogram.behaviors:
        bouts = [subject.bouts.of(behavior.name) for subject in study.labelled]
        count = pluralize(sum(map(len, bouts)), "bout")
        groups = pluralize(len(_groups_with(behavior.name, study)), "group")
        share = sum(map(spans.total, bouts)) / watched_s
        time = f", {share:.1%} of the time" if behavior.kind == "state" else ""
        lines.append(f"  {behavior.name:{width}}  {behavior.kind}  {count} in {groups}{time}")
    if study.ethogram.competing_columns:
        lines.append("  The states exclude each other.")
    elif not study.ethogram.exclusive:
        lines.append(f"  States can happen at once{f': {overlap}' if overlap else ''}.")
    return "\n".join(lines)


def _check_examples(study: Study, diagnostics: Diagnostics) -> None:
    watched_s = sum(spans.total(subject.bouts.observed) for subject in study.labelled)
    errors = []
    for name in study.ethogram.names:
        total_s = sum(spans.total(subject.bouts.of(name)) for subject in study.labelled)
        if not (groups := _groups_with(name, study)):
            errors.append(
                f'"{name}" has no examples in the watched, readable footage, so it cannot be '
                "learned. Score some, or take it out of the ethogram and the labels."
            )
        elif total_s > 0.999 * watched_s:
            errors.append(
                f'"{name}" fills all the watched time, so there is nothing to tell it from. Add '
                f'footage without it, with "{OBSERVED}" rows for what you watched.'
            )
        elif len(groups) == 1 < len(study.groups):
            diagnostics.note(
                f'"{name}" was scored in one group only ({format_names(groups)}). It is trained, '
                "but cannot be tested, and the model may learn that group's scene in its place. "
                "Score it in more groups."
            )
    raise_if_any(errors)


def _groups_with(name: str, study: Study) -> set[str]:
    return {subject.group_levels[0] for subject in study.labelled if len(subject.bouts.of(name))}


def bout_lengths_s(labelled: Sequence[Labelled], name: str) -> Floats:
    """Return the lengths of a state's bouts that were scored in video."""
    bouts = [subject.bouts.of(name) for subject in labelled if not subject.still]
    lengths_s = np.diff(np.concatenate([spans.as_spans(), *bouts])).ravel()
    return lengths_s[lengths_s > 0]


def brief_bout_s(labelled: Sequence[Labelled], name: str) -> float:
    """Return their lower quartile, which is infinite if there are none."""
    lengths_s = bout_lengths_s(labelled, name)
    return float(np.quantile(lengths_s, BRIEF)) if len(lengths_s) else np.inf
