"""From a LABELS argument to rows: whichever formats it has, and whoever scored them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import inf
from pathlib import Path

from boutline.core.bouts import Label
from boutline.core.choices import Choices
from boutline.core.clock import LONGEST_S, TOO_LATE
from boutline.core.errors import InputError, refuse_all
from boutline.core.ethogram import OBSERVED, behavior_key
from boutline.core.labelling import gather
from boutline.core.recording import Recording, names_a_video
from boutline.core.wording import counted, some
from boutline.formats.clip_folders import read_clip_folders
from boutline.formats.labels.any_format import read_label_file
from boutline.formats.labels.observation import Observation
from boutline.formats.labels.reading import Reading
from boutline.formats.recognize import Kind
from boutline.pipeline.footage import TABLE_NAME, Problems
from boutline.pipeline.label_clocks import Clocks
from boutline.pipeline.relabelling import relabel
from boutline.pipeline.scorers import choose_scorers, scored_twice, told_apart, wanted_observations
from boutline.video.folders import find_videos

SORTED = "sorted clips"
SUFFIXES = (".boris", ".gz", ".json", ".eaf", ".xml", ".csv", ".tsv", ".xlsx", ".xls", ".ods")


def read_labels(
    paths: Sequence[Path],
    footage: Sequence[Recording] | None,
    problems: Problems,
    choices: Choices | None = None,
    *,
    among_others: bool = False,
) -> list[Label]:
    """Read label files and folders of sorted clips. With footage, times count from first frames.

    `choices` are given for a conversion, which needs each row's file and keeps scorers apart.
    With `among_others`, the labels may cover other footage too.
    """
    if not paths:
        raise InputError("No labels were given. Give a label file, or a folder of sorted clips.")
    converting, choices = choices is not None, choices or Choices()
    clocks = Clocks(footage, choices.fps, problems, among_others=among_others)
    readings = list(_readings(paths, choices))
    names = [one.name for _, reading in readings for one in reading.observations]
    names += [label.observation for _, reading in readings for label in reading.labels]
    wanted = wanted_observations(names, choices)
    by_file, refused, sequences = dict[Path, list[Label]](), list[str](), set[str]()
    for path, reading in readings:
        own = [label for label in reading.labels if label.observation in wanted]
        own += [Label(name, OBSERVED, 0, inf, str(path)) for name in reading.unlabelled]
        chosen = [one for one in reading.observations if one.name in wanted]
        own += _in_files(chosen, clocks, reading, refused, needed=converting)
        own = _without_live(own, clocks, reading)
        # Two projects may each have an "observation 1".
        taken = {label.part_of for label in own} & sequences
        own = [
            replace(r, part_of=f"{r.part_of} ({path.stem})") if r.part_of in taken else r
            for r in own
        ]
        sequences |= {label.part_of for label in own} - {""}
        if own or not refused:
            _tell(path, reading, own, problems, always=converting)
        by_file[path] = own
    if not (labels := told_apart(by_file)):
        refuse_all(refused or [f"Nothing is left of {some(map(str, paths))}. See the notes above."])
    for text in refused:
        problems.fail(text)
    labels = relabel(
        clocks.from_first_frames(choose_scorers(labels, choices)), choices, clocks.home_of, problems
    )
    _check_times(labels)
    if twice := scored_twice(labels):
        if not converting:
            raise InputError(twice)
        problems.note(twice)
    return labels


def _check_times(labels: Sequence[Label]) -> None:
    latest_s = (
        row.file_starts_s + (row.start_s if row.end_s == inf else row.end_s) for row in labels
    )
    refuse_all(
        [
            f"{row.place}: {time_s:,.0f} s {TOO_LATE}."
            for row, time_s in zip(labels, latest_s, strict=True)
            if time_s > LONGEST_S
        ]
    )


def files_among(paths: Sequence[Path]) -> list[Path]:
    """Put the label files that a folder stands for in its place. One of sorted clips stays."""
    found = []
    for path in paths:
        files = []
        if path.is_dir():
            videos = list(find_videos(path, stills=True))
            # DeepEthogram keeps each video in a folder of its own, which looks like sorted clips.
            beside = [video.with_name(f"{video.stem}_labels.csv") for video in videos]
            files = [table for table in beside if table.is_file()] if videos else _label_files(path)
        found += files_among(files) or [path]
    return found


def _readings(paths: Sequence[Path], choices: Choices) -> Iterator[tuple[Path, Reading]]:
    for path in files_among(paths):
        if path.is_dir():
            yield path, Reading(SORTED, read_clip_folders(path, find_videos(path, stills=True)))
        else:
            yield path, read_label_file(path, choices)


def _label_files(folder: Path) -> list[Path]:
    return [
        path
        for path in sorted(folder.iterdir())
        if path.suffix.lower() in SUFFIXES and path.name[0] not in ".~" and path.name != TABLE_NAME
    ]


def _in_files(
    observations: Sequence[Observation],
    clocks: Clocks,
    reading: Reading,
    refused: list[str],
    *,
    needed: bool,
) -> list[Label]:
    labels, doubtful = [], []
    for one in observations:
        try:
            if not one.placeable and (lengths_s := clocks.lengths_of(one.files, one.place)):
                one = one.with_lengths(lengths_s)
            if not one.placeable and needed and not one.problem:
                raise ValueError(
                    f"{one.place} plays several files ({some(one.files, 3)}), and nothing says how "
                    "long each is, so its times cannot be placed in them. Give the BORIS project, "
                    "or the videos with --footage."
                )
            labels += one.labels()
        except ValueError as error:
            refused.append(str(error))
            continue
        if _may_be_partly_watched(one):
            doubtful.append(one.name)
    if doubtful:
        reading.notes.append(
            f"{counted(len(doubtful), 'observation')} ({some(doubtful, 3)}) begin or end with over "
            "10 minutes without an event, and count as watched throughout. If they were not, set "
            "their observation time interval in BORIS, and give the project."
        )
    return labels


def _without_live(labels: list[Label], clocks: Clocks, reading: Reading) -> list[Label]:
    """An observation that was scored live is its own recording, of which there may be no video."""
    named = dict.fromkeys(row.recording for row in labels if row.recording == row.observation)
    live = {n for n in named if clocks.footage and not names_a_video(n) and not clocks.knows(n)}
    if live:
        reading.notes.append(
            f"Left out, as they name no video of the footage: {some(sorted(live))}."
        )
    return [label for label in labels if label.recording not in live]


def _may_be_partly_watched(observation: Observation) -> bool:
    total_s = min(sum(observation.lengths_s) or inf, observation.total_s)
    if observation.interval_s or not observation.rows or total_s == inf:
        return False
    try:
        gather(observation.rows, (), total_s)
    except ValueError:
        return True
    return False


def _tell(
    path: Path, reading: Reading, labels: Sequence[Label], problems: Problems, *, always: bool
) -> None:
    bouts = [label for label in labels if label.behavior.casefold() != OBSERVED]
    if always or reading.how or reading.format not in (Kind.TABLE, SORTED):
        lines = [
            f"{path.name}, read as {reading.format}: {counted(len(bouts), 'row')} of "
            f"{counted(len({behavior_key(label.behavior) for label in bouts}), 'behavior')} in "
            f"{counted(len({label.recording for label in labels}), 'video')}.",
            *dict.fromkeys(reading.how),
        ]
        problems.progress.say("\n  ".join(lines))
    for note in reading.notes:
        problems.note(f"{path.name}: {note}")
