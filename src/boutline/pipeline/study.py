"""Labels checked against the footage, before any slow work."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from boutline.core import spans
from boutline.core.bouts import Bouts, Label
from boutline.core.errors import InputError, refuse_all
from boutline.core.ethogram import OBSERVED, Behavior, Ethogram
from boutline.core.labelling import find_overlap, infer_behaviors, subject_bouts, unify_spelling
from boutline.core.recording import Recording, name_key
from boutline.core.tracks import Key, title
from boutline.core.wording import counted, length, some
from boutline.formats.settings import read_ethogram
from boutline.pipeline.footage import Part, Problems, index_parts, with_starts
from boutline.pipeline.grouping import groups_by, join_copies
from boutline.pipeline.joining import join_played
from boutline.pipeline.label_files import read_labels
from boutline.pipeline.placing import (
    Row,
    assign,
    check_behaviors,
    extents_of,
    gather_or_refuse,
    note_unwatched,
    place,
)
from boutline.pipeline.sorted_clips import footage_and_clips
from boutline.pipeline.subjects import Tracks, share_labels, subjects_of
from boutline.video.stills import is_still


@dataclass(frozen=True)
class Labelled:
    """A scored recording, or one animal in it.

    `kin` is its group, then ever narrower groupings, down to the recording.
    """

    recording: Recording
    subject: str
    parts: list[Part]
    bouts: Bouts
    kin: tuple[str, ...]

    @property
    def key(self) -> Key:
        """Whose labels these are."""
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
        return {each.kin[0] for each in self.labelled}

    @property
    def brief_bouts_s(self) -> dict[str, float]:
        """The lower quartile of the bout lengths of each state that was scored in video."""
        videos = [each.bouts for each in self.labelled if not each.still]
        lengths_s = {
            name: [end - start for bouts in videos for start, end in bouts.of(name) if end > start]
            for name in self.ethogram.names_of("state")
        }
        return {name: float(np.quantile(own, 0.25)) for name, own in lengths_s.items() if own}

    @property
    def ungrouped(self) -> bool:
        """Whether nothing says which recordings belong together."""
        videos = [each for each in self.labelled if not each.still]
        return bool(videos) and all(each.kin[0] == each.kin[-1] for each in videos)


def load_study(
    footage: Path,
    label_paths: Sequence[Path],
    ethogram_path: Path | None,
    tracks_path: Path | None,
    group_by: str,
    problems: Problems,
) -> Study:
    """Read and check everything. Checks that need no video come first."""
    to_predict, recordings = footage_and_clips(footage, label_paths, problems)
    declared = read_ethogram(ethogram_path) if ethogram_path else None
    labels = unify_spelling(read_labels(label_paths, recordings, problems), declared)
    wanted = {chapter.path for each in to_predict for chapter in each.chapters}
    count, recordings = len(recordings), with_starts(join_played(recordings, labels, problems))
    to_predict = [each for each in recordings if each.chapters[0].path in wanted]
    behaviors = declared.behaviors if declared else infer_behaviors(labels)
    check_behaviors(behaviors, labels, problems)
    tracks = Tracks(tracks_path, recordings, problems) if tracks_path else None
    if not tracks and len({label.subject for label in labels if label.subject}) > 1:
        problems.note(
            "The labels name several subjects. The whole picture is judged, so a bout here is a "
            "time when any of them shows the behavior. With --tracks, each animal is judged."
        )
    rows = assign(labels, recordings)
    group_of = dict(zip(rows, groups_by(group_by, [recordings[at] for at in rows]), strict=True))

    scored = read_scored(rows, recordings, tracks, behaviors, problems)
    files = [[part.index.fingerprint for part in parts] for parts, _ in scored.values()]
    levels = [
        [group_of[at] for at, _ in scored],
        [recordings[at].group for at, _ in scored],
        [recordings[at].name for at, _ in scored],
    ]
    kin = list(zip(*(join_copies(level, files) for level in levels), strict=True))
    if joined := sorted(set(levels[0]) - {each[0] for each in kin}):
        holders = Counter(
            file for file, _ in {(own[0], g) for own, g in zip(files, levels[0], strict=True)}
        )
        copies = [name for name, own in zip(levels[2], files, strict=True) if holders[own[0]] > 1]
        problems.note(
            f"Copies of one file{f' ({some(copies, 2)})' if copies else ''} are in several groups, "
            f"so each of {some(joined, 3)} is held out "
            "together with the group that has the same file."
        )
    labelled = [
        Labelled(recordings[at], subject, *scored[at, subject], own)
        for (at, subject), own in zip(scored, kin, strict=True)
    ]
    _note_contradictions(labelled, problems)

    states = [behavior.name for behavior in behaviors if behavior.kind == "state"]
    overlap = find_overlap({title(each.key): each.bouts for each in labelled}, states)
    if declared and declared.exclusive and overlap:
        raise InputError(
            f"{ethogram_path} says that the states exclude each other, but {overlap}. "
            "Correct the labels, or set exclusive = false."
        )
    ethogram = declared or Ethogram(behaviors, exclusive=not overlap)
    study = Study(
        to_predict,
        labelled,
        ethogram,
        group_by,
        [path.name for path in label_paths],
        tracks,
        joined=len(recordings) < count,
    )
    problems.progress.say(_describe(study, declared=bool(declared), overlap=overlap))
    _check_examples(study, problems)
    return study


def read_scored(
    rows: dict[int, list[Row]],
    recordings: Sequence[Recording],
    tracks: Tracks | None,
    behaviors: Sequence[Behavior],
    problems: Problems,
) -> dict[tuple[int, str], tuple[list[Part], Bouts]]:
    """Return the files and the labels of each recording, by its number, and each subject."""
    scored, refusals, watched, unscored, untracked = {}, list[str](), [], [], []
    with problems.progress.task("Checking labels", len(rows)) as advance:
        for at, own in rows.items():
            recording = recordings[at]
            parts = index_parts(recording, problems)
            advance(1)
            if not parts or not (
                placed := place(own, recording, extents_of(parts), refusals, problems)
            ):
                continue
            whole = gather_or_refuse(placed, behaviors, recording.name, parts[-1].end_s, refusals)
            if whole is None:
                continue
            watched.append((placed, whole.observed))
            subjects = subjects_of(recording, parts, tracks)
            in_view = {
                subject: spans.union(*(part.in_view + part.offset_s for part in theirs))
                for subject, theirs in subjects.items()
            }
            shared = share_labels(placed, in_view, refusals)
            untracked += _untracked(placed, in_view) if tracks else []
            unscored += [title((recording.name, one)) for one in subjects if one not in shared]
            for subject, mine in shared.items():
                bouts = subject_bouts(mine, behaviors, whole.observed)
                if len((seen := bouts.within(in_view[subject])).observed):
                    scored[at, subject] = subjects[subject], seen
    refuse_all(refusals)
    note_unwatched(watched, problems)
    if untracked:
        problems.note(
            f"{counted(len(untracked), 'labelled bout')} (first: {untracked[0]}) lay where the "
            "animal has no track, and cannot be used. The figures do not count these as missed."
        )
    if unscored:
        problems.note(
            f"No label names {some(unscored, 3)}, though other animals there have some, so it "
            f'counts as unscored. If it did nothing, give it an "{OBSERVED}" row.'
        )
    if not scored:
        lost = "can be read and has a track" if tracks else "can be read"
        raise InputError(f"None of the labelled footage {lost}. Check the problems above.")
    return scored


def _untracked(labels: Sequence[Label], in_view: Mapping[str, spans.Spans]) -> list[str]:
    seen = {name_key(name): own for name, own in in_view.items()} | {
        "": spans.union(*in_view.values())
    }
    return [
        label.place
        for label in labels
        if label.behavior != OBSERVED
        and not spans.contains(
            seen.get(name_key(label.subject), spans.as_spans()),
            np.array([(label.start_s + label.end_s) / 2]),
        )
    ]


def _note_contradictions(labelled: Sequence[Labelled], problems: Problems) -> None:
    first: dict[tuple[str, ...], Labelled] = {}
    for each in labelled:
        twin = first.setdefault(
            (*(part.index.fingerprint for part in each.parts), each.subject), each
        )
        if twin.bouts.by_behavior.keys() != each.bouts.by_behavior.keys():
            problems.note(
                f'"{twin.recording.name}" and "{each.recording.name}" are the same video with '
                "different behaviors. Each copy teaches that the other's is absent: keep one."
            )


def _describe(study: Study, *, declared: bool, overlap: str | None) -> str:
    watched_s = sum(spans.total(each.bouts.observed) for each in study.labelled)
    scored = {each.recording.name for each in study.labelled}
    names = scored | {each.name for each in study.recordings}
    animals = f" of {counted(len(study.labelled), 'track')}" if study.tracks else ""
    lines = [
        f"{len(scored):,} of {counted(len(names), 'recording')} scored: "
        f"{length(watched_s)}{animals} in {counted(len(study.groups), 'group')}.",
        "Ethogram, as declared:" if declared else "Ethogram, inferred (--ethogram declares one):",
    ]
    width = max(map(len, study.ethogram.names))
    for behavior in study.ethogram.behaviors:
        own = [(each.kin[0], each.bouts.of(behavior.name)) for each in study.labelled]
        count = counted(sum(len(bouts) for _, bouts in own), "bout")
        groups = counted(len({group for group, bouts in own if len(bouts)}), "group")
        share = sum(spans.total(bouts) for _, bouts in own) / watched_s
        time = f", {share:.1%} of the time" if behavior.kind == "state" else ""
        lines.append(f"  {behavior.name:{width}}  {behavior.kind}  {count} in {groups}{time}")
    if study.ethogram.contest:
        lines.append("  The states exclude each other.")
    elif not study.ethogram.exclusive:
        lines.append(f"  States can happen at once{f': {overlap}' if overlap else ''}.")
    return "\n".join(lines)


def _check_examples(study: Study, problems: Problems) -> None:
    watched_s = sum(spans.total(each.bouts.observed) for each in study.labelled)
    refusals = []
    for name in study.ethogram.names:
        groups = {each.kin[0] for each in study.labelled if len(each.bouts.of(name))}
        if not groups:
            refusals.append(
                f'"{name}" has no examples in the watched, readable footage, so it cannot be '
                "learned. Score some, or take it out of the ethogram and the labels."
            )
        elif sum(spans.total(each.bouts.of(name)) for each in study.labelled) > 0.999 * watched_s:
            refusals.append(
                f'"{name}" fills all the watched time, so there is nothing to tell it from. Add '
                f'footage without it, with "{OBSERVED}" rows for what you watched.'
            )
        elif len(groups) == 1 < len(study.groups):
            problems.note(
                f'"{name}" was scored in one group only ({some(groups)}). It is trained, but '
                "cannot be tested, and the model may learn that group's scene in its place. "
                "Score it in more groups."
            )
    refuse_all(refusals)
