"""Labels checked against the footage, before any slow work."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from boutline.core import spans
from boutline.core.bouts import Bouts
from boutline.core.errors import InputError, refuse_all
from boutline.core.ethogram import OBSERVED, Behavior, Ethogram
from boutline.core.labelling import find_overlap, infer_behaviors, unify_spelling
from boutline.core.recording import Recording
from boutline.core.wording import counted, length, some
from boutline.formats.settings import read_ethogram
from boutline.pipeline.footage import Part, Problems, index_parts
from boutline.pipeline.grouping import groups_by, join_copies
from boutline.pipeline.placing import (
    Row,
    assign,
    check_behaviors,
    extents_of,
    gather_or_refuse,
    note_unwatched,
    place,
    read_labels,
)
from boutline.pipeline.sorted_clips import footage_and_clips


@dataclass(frozen=True)
class Labelled:
    """A scored recording. `kin` is its group, then ever narrower groupings, down to itself."""

    recording: Recording
    parts: list[Part]
    bouts: Bouts
    kin: tuple[str, ...]


@dataclass(frozen=True)
class Study:
    """All the footage, the part of it that is labelled, and what the labels are of."""

    recordings: list[Recording]
    labelled: list[Labelled]
    ethogram: Ethogram
    group_by: str
    label_files: list[str]

    @property
    def groups(self) -> set[str]:
        """The groups that have labels."""
        return {each.kin[0] for each in self.labelled}

    @property
    def ungrouped(self) -> bool:
        """Whether nothing says which recordings belong together."""
        return all(each.kin[0] == each.kin[-1] for each in self.labelled)


def load_study(
    footage: Path,
    label_paths: Sequence[Path],
    ethogram_path: Path | None,
    group_by: str,
    problems: Problems,
) -> Study:
    """Read and check everything. Checks that need no video come first."""
    to_predict, recordings = footage_and_clips(footage, label_paths, problems.progress)
    declared = read_ethogram(ethogram_path) if ethogram_path else None
    labels = unify_spelling(read_labels(label_paths), declared)
    behaviors = declared.behaviors if declared else infer_behaviors(labels)
    check_behaviors(behaviors, labels, problems)
    if len({label.subject for label in labels if label.subject}) > 1:
        problems.note(
            "The labels name several subjects. The whole picture is judged, so a bout here is a "
            "time when any of them shows the behavior."
        )
    rows = assign(labels, recordings)
    group_of = dict(zip(rows, groups_by(group_by, [recordings[at] for at in rows]), strict=True))

    scored = _read_scored(rows, recordings, behaviors, problems)
    files = [[part.index.fingerprint for part in parts] for parts, _ in scored.values()]
    levels = [
        [group_of[at] for at in scored],
        [recordings[at].group for at in scored],
        [recordings[at].name for at in scored],
    ]
    kin = list(zip(*(join_copies(level, files) for level in levels), strict=True))
    if joined := sorted(set(levels[0]) - {each[0] for each in kin}):
        problems.note(
            f"Copies of one file are in several groups, so each of {some(joined, 3)} is held out "
            "together with the group that has the same file."
        )
    labelled = [
        Labelled(recordings[at], *scored[at], own) for at, own in zip(scored, kin, strict=True)
    ]
    _note_contradictions(labelled, problems)

    states = [behavior.name for behavior in behaviors if behavior.kind == "state"]
    overlap = find_overlap({each.recording.name: each.bouts for each in labelled}, states)
    if declared and declared.exclusive and overlap:
        raise InputError(
            f"{ethogram_path} says that the states exclude each other, but {overlap}. "
            "Correct the labels, or set exclusive = false."
        )
    ethogram = declared or Ethogram(behaviors, exclusive=not overlap)
    study = Study(to_predict, labelled, ethogram, group_by, [path.name for path in label_paths])
    problems.progress.say(_describe(study, declared=bool(declared), overlap=overlap))
    _check_examples(study, problems)
    return study


def _read_scored(
    rows: dict[int, list[Row]],
    recordings: Sequence[Recording],
    behaviors: Sequence[Behavior],
    problems: Problems,
) -> dict[int, tuple[list[Part], Bouts]]:
    scored, refusals, watched = {}, list[str](), []
    with problems.progress.task("Checking labels", len(rows)) as advance:
        for at, own in rows.items():
            recording = recordings[at]
            parts = index_parts(recording, problems)
            advance(1)
            if not parts or not (placed := place(own, recording, extents_of(parts), refusals)):
                continue
            bouts = gather_or_refuse(placed, behaviors, recording.name, parts[-1].end_s, refusals)
            if bouts is None:
                continue
            _note_bare_chapters(own, parts, problems)
            filmed = spans.union(*(part.index.filmed + part.offset_s for part in parts))
            if len((seen := bouts.within(filmed)).observed):
                scored[at] = parts, seen
            watched.append((placed, bouts.observed))
    refuse_all(refusals)
    note_unwatched(watched, problems)
    if not scored:
        raise InputError("None of the labelled footage can be read, so there is nothing to learn.")
    return scored


def _note_bare_chapters(rows: Sequence[Row], parts: Sequence[Part], problems: Problems) -> None:
    named = {chapter for _, chapter in rows}
    bare = [part.chapter.name for number, part in enumerate(parts) if number not in named]
    if bare and None not in named and all(label.behavior != OBSERVED for label, _ in rows):
        problems.note(
            f"No label names {some(bare, 3)}, though other chapters of the recording have some, so "
            f'it counts as watched and empty. If it was not, add "{OBSERVED}" rows for what was.'
        )


def _note_contradictions(labelled: Sequence[Labelled], problems: Problems) -> None:
    first: dict[tuple[str, ...], Labelled] = {}
    for each in labelled:
        twin = first.setdefault(tuple(part.index.fingerprint for part in each.parts), each)
        if twin.bouts.by_behavior.keys() != each.bouts.by_behavior.keys():
            problems.note(
                f'"{twin.recording.name}" and "{each.recording.name}" are the same video with '
                "different behaviors. Each copy teaches that the other's is absent: keep one."
            )


def _describe(study: Study, *, declared: bool, overlap: str | None) -> str:
    watched_s = sum(spans.total(each.bouts.observed) for each in study.labelled)
    names = {each.name for each in study.recordings} | {e.recording.name for e in study.labelled}
    lines = [
        f"{len(study.labelled):,} of {counted(len(names), 'recording')} scored: "
        f"{length(watched_s)} in {counted(len(study.groups), 'group')}.",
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
