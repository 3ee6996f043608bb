"""Making one recording of the files that an annotator played in sequence."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from boutline.core.bouts import Label
from boutline.core.diagnostics import Diagnostics
from boutline.core.messages import format_names
from boutline.core.recording import Recording
from boutline.core.sequences import sequences_in
from boutline.footage.groups import join_copies
from boutline.footage.match_names import Names
from boutline.formats.recordings_table import in_sequence


def join_played(
    recordings: Sequence[Recording], labels: Sequence[Label], diagnostics: Diagnostics
) -> list[Recording]:
    """Join the files of each sequence in the labels into one recording.

    Files that cannot be joined, being parts of other recordings too, at least share a group.
    """
    if not (sequences := sequences_in(labels)):
        return list(recordings)
    places = {label.recording: label.place for label in reversed(labels) if label.part_of}
    targets = Names(recordings, "the footage has").find_all(places)
    played: dict[tuple[tuple[int, int], ...], str] = {}
    for name, files in sequences.items():
        chapters = tuple((targets[file][0], targets[file][1] or 0) for file in files)
        if len({number for number, _ in chapters}) > 1:
            played.setdefault(chapters, name)
    members = {chapters: list(dict(chapters)) for chapters in played}
    holders = Counter(number for numbers in members.values() for number in numbers)
    within: list[list[str]] = [[] for _ in recordings]
    for chapters, numbers in members.items():
        for number in numbers:
            within[number].append(played[chapters])
    groups = join_copies([recording.group for recording in recordings], within)
    result = {number: replace(old, group=groups[number]) for number, old in enumerate(recordings)}
    regrouped = zip(recordings, groups, strict=True)
    if merged := sorted({old.group for old, group in regrouped if old.name != old.group != group}):
        diagnostics.note(
            "Files that were scored in one sequence are in several groups, so "
            f"{format_names(merged, 3)} is held out together with the other."
        )
    names, sizes, unjoined = {recording.name for recording in recordings}, Counter(groups), []
    for chapters, numbers in members.items():
        counts = {number: len(recordings[number].chapters) for number in numbers}
        whole = [(number, chapter) for number in numbers for chapter in range(counts[number])]
        if list(chapters) != whole or any(holders[number] > 1 for number in numbers):
            unjoined.append(played[chapters])
            continue
        name = played[chapters] + " (joined)" * (played[chapters] in names)
        joined = [result.pop(number) for number in numbers]
        ungrouped = all(recordings[number].group == recordings[number].name for number in numbers)
        group = name if ungrouped and sizes[joined[0].group] == len(numbers) else joined[0].group
        result[numbers[0]] = in_sequence(name, joined, group)
    if unjoined:
        diagnostics.note(
            f"The files of {format_names(unjoined, 3)} are parts of other recordings too, so they "
            "are not joined. They share a group, but a bout across two of them counts as two."
        )
    return [result[number] for number in sorted(result)]
