"""From a LABELS argument to rows: whichever formats it has, and whoever scored them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from math import inf
from pathlib import Path

from boutline.core.bouts import Label
from boutline.core.clock import LONGEST_S, TOO_LATE
from boutline.core.diagnostics import Diagnostics
from boutline.core.ethogram import OBSERVED, behavior_key
from boutline.core.label_rows import LabelOptions, gather
from boutline.core.messages import InputError, format_names, pluralize, raise_if_any
from boutline.core.recording import Recording, names_a_video
from boutline.footage.folders import find_videos
from boutline.footage.recordings import TABLE_NAME
from boutline.formats.content import Content
from boutline.formats.labels.ava import read_ava
from boutline.formats.labels.boris_project import read_boris_project
from boutline.formats.labels.common import ParsedLabels
from boutline.formats.labels.cvat import read_cvat
from boutline.formats.labels.elan import read_elan
from boutline.formats.labels.observation import Observation
from boutline.formats.labels.per_frame import read_feral
from boutline.formats.labels.spreadsheet import read_spreadsheet
from boutline.formats.labels.via import read_via_csv, read_via_project
from boutline.formats.recognize import FileFormat, recognize
from boutline.labelling import annotators
from boutline.labelling.class_folders import read_class_folders
from boutline.labelling.remap import relabel
from boutline.labelling.timebase import Clocks

CLASS_FOLDERS = "sorted clips"
SUFFIXES = (".boris", ".gz", ".json", ".eaf", ".xml", ".csv", ".tsv", ".xlsx", ".xls", ".ods")
READERS: dict[FileFormat, Callable[[Content, LabelOptions], ParsedLabels]] = {
    FileFormat.BORIS: read_boris_project,
    FileFormat.VIA: read_via_project,
    FileFormat.VIA_CSV: read_via_csv,
    FileFormat.ELAN: read_elan,
    FileFormat.CVAT: read_cvat,
    FileFormat.FERAL: read_feral,
    FileFormat.AVA: read_ava,
}


def read_labels(
    paths: Sequence[Path],
    footage: Sequence[Recording] | None,
    diagnostics: Diagnostics,
    options: LabelOptions | None = None,
    *,
    among_others: bool = False,
    several_scorers: bool = False,
) -> list[Label]:
    """Read label files and class folders. With footage, times count from first frames.

    `options` are given for a conversion, which needs each row's file and keeps annotators apart.
    With `among_others`, the labels may cover other footage too, and with `several_scorers` they
    may score the same time more than once.
    """
    if not paths:
        raise InputError("No labels were given. Give a label file, or a folder of sorted clips.")
    converting, options = options is not None, options or LabelOptions()
    clocks = Clocks(footage or [], options.fps, diagnostics, among_others=among_others)
    files = list(_parse_all(paths, options))
    names = [observation.name for _, parsed in files for observation in parsed.observations]
    names += [label.observation for _, parsed in files for label in parsed.labels]
    wanted = annotators.wanted_observations(names, options)
    by_file, errors, sequences = dict[Path, list[Label]](), list[str](), set[str]()
    for path, parsed in files:
        rows = [label for label in parsed.labels if label.observation in wanted]
        rows += [Label(name, OBSERVED, 0, inf, str(path)) for name in parsed.unlabelled]
        rows += _in_files(parsed, wanted, clocks, errors, needed=converting)
        rows = _without_live(rows, clocks, parsed)
        # Two projects may each have an "observation 1".
        taken = {label.part_of for label in rows} & sequences
        rows = [
            replace(row, part_of=f"{row.part_of} ({path.stem})") if row.part_of in taken else row
            for row in rows
        ]
        sequences |= {label.part_of for label in rows} - {""}
        if rows or not errors:
            _report(path, parsed, rows, diagnostics, always=converting)
        by_file[path] = rows
    if not (labels := annotators.told_apart(by_file)):
        raise_if_any(errors)
        listed = format_names(map(str, paths))
        raise InputError(f"Nothing is left of {listed}. See the notes above.")
    for error in errors:
        diagnostics.fail(error)
    labels = clocks.from_first_frames(annotators.choose_annotators(labels, options))
    labels = relabel(labels, options, clocks.home_of, diagnostics)
    _check_times(labels)
    if not several_scorers and (twice := annotators.scored_twice(labels)):
        if not converting:
            raise InputError(twice)
        diagnostics.note(twice)
    return labels


def _parse_all(paths: Sequence[Path], options: LabelOptions) -> Iterator[tuple[Path, ParsedLabels]]:
    for path in files_among(paths):
        if path.is_dir():
            labels = read_class_folders(path, find_videos(path, stills=True))
            yield path, ParsedLabels(CLASS_FOLDERS, labels)
        else:
            yield path, read_label_file(path, options)


def files_among(paths: Sequence[Path]) -> list[Path]:
    """Put the label files that a folder stands for in its place. A class folder stays."""
    expanded = []
    for path in paths:
        files = []
        if path.is_dir():
            videos = list(find_videos(path, stills=True))
            # DeepEthogram keeps each video in a folder of its own, which looks like class folders.
            beside = [video.with_name(f"{video.stem}_labels.csv") for video in videos]
            files = [table for table in beside if table.is_file()] if videos else _label_files(path)
        expanded += files_among(files) or [path]
    return expanded


def _label_files(folder: Path) -> list[Path]:
    paths = (path for path in sorted(folder.iterdir()) if path.suffix.lower() in SUFFIXES)
    return [path for path in paths if path.name[0] not in ".~" and path.name != TABLE_NAME]


def read_label_file(path: Path, options: LabelOptions) -> ParsedLabels:
    """Read all that a file holds, or raise one error that lists what to mend."""
    content = Content(path)
    if (kind := recognize(content)) == FileFormat.TABLE:
        return read_spreadsheet(content, options)
    if kind not in READERS:
        raise InputError(
            f"{path} is {kind}, which holds boxes but no behavior. Give it with --tracks, or "
            "convert it with `boutline labels FILE --to tracks`."
        )
    with content.laid_out_as(kind):
        return READERS[kind](content, options)


def _in_files(
    parsed: ParsedLabels, wanted: set[str], clocks: Clocks, errors: list[str], *, needed: bool
) -> list[Label]:
    """Return the rows of the wanted observations, each in the file that was playing."""
    labels, doubtful = [], []
    for observation in parsed.observations:
        if observation.name not in wanted:
            continue
        files, place = observation.files, observation.place
        try:
            if not observation.placeable and (lengths_s := clocks.lengths_of(files, place)):
                observation = observation.with_lengths(lengths_s)
            if not observation.placeable and needed and not observation.problem:
                raise ValueError(
                    f"{place} plays several files ({format_names(files, 3)}), and nothing "
                    "says how long each is, so its times cannot be placed in them. Give the BORIS "
                    "project, or the videos with --footage."
                )
            labels += observation.labels()
        except ValueError as error:
            errors.append(str(error))
            continue
        if _may_be_partly_watched(observation):
            doubtful.append(observation.name)
    if doubtful:
        parsed.notes.append(
            f"{pluralize(len(doubtful), 'observation')} ({format_names(doubtful, 3)}) begin or "
            "end with far longer without an event than their events lie apart, and count as "
            "watched throughout. If they were not, limit each to what was watched in BORIS, and "
            "give the project."
        )
    return labels


def _may_be_partly_watched(observation: Observation) -> bool:
    total_s = min(sum(observation.lengths_s) or inf, observation.total_s)
    if observation.interval_s or not observation.rows or total_s == inf:
        return False
    try:
        gather(observation.rows, (), total_s)
    except ValueError:
        return True
    return False


def _without_live(labels: list[Label], clocks: Clocks, parsed: ParsedLabels) -> list[Label]:
    """An observation that was scored live is its own recording, of which there may be no video."""
    named = dict.fromkeys(row.recording for row in labels if row.recording == row.observation)
    videoless = (name for name in named if clocks.footage and not names_a_video(name))
    if live := {name for name in videoless if not clocks.knows(name)}:
        parsed.notes.append(
            f"Left out, as they name no video of the footage: {format_names(sorted(live))}."
        )
    return [label for label in labels if label.recording not in live]


def _report(
    path: Path, parsed: ParsedLabels, labels: list[Label], diagnostics: Diagnostics, *, always: bool
) -> None:
    """Say how a file was read, if that is not obvious, and pass on its notes."""
    bouts = [label for label in labels if label.behavior.casefold() != OBSERVED]
    if always or parsed.how or parsed.format not in (FileFormat.TABLE, CLASS_FOLDERS):
        rows = pluralize(len(bouts), "row")
        behaviors = pluralize(len({behavior_key(label.behavior) for label in bouts}), "behavior")
        videos = pluralize(len({label.recording for label in labels}), "video")
        summary = f"{path.name}, read as {parsed.format}: {rows} of {behaviors} in {videos}."
        diagnostics.info("\n  ".join([summary, *dict.fromkeys(parsed.how)]))
    for note in parsed.notes:
        diagnostics.note(f"{path.name}: {note}")


def _check_times(labels: Sequence[Label]) -> None:
    errors = []
    for row in labels:
        latest_s = row.file_starts_s + (row.start_s if row.end_s == inf else row.end_s)
        if latest_s > LONGEST_S:
            errors.append(f"{row.place}: {latest_s:,.0f} s {TOO_LATE}.")
    raise_if_any(errors)
