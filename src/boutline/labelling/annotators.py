"""Labels of several people, or several passes, over the same footage."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from itertools import pairwise
from pathlib import Path, PurePosixPath

from boutline.core.bouts import Label
from boutline.core.ethogram import OBSERVED, behavior_key
from boutline.core.label_rows import LabelOptions, with_option
from boutline.core.messages import InputError, format_names
from boutline.core.recording import Spellings, name_key

SAME_POINT_S = 0.5


def wanted_observations(names: Iterable[str], options: LabelOptions) -> set[str]:
    """Return those that were asked for by name, or by a pattern with stars."""
    present = list(dict.fromkeys(names))

    def named(patterns: Sequence[str]) -> set[str]:
        matched = set()
        for pattern in patterns:
            literal = name_key(pattern).replace("[", "[[]")
            if not (matches := {name for name in present if fnmatchcase(name_key(name), literal)}):
                raise InputError(
                    f'There is no observation "{pattern}". The labels have '
                    f"{format_names(filter(None, present), 20) or 'none'}."
                )
            matched |= matches
        return matched

    return (named(options.observations) or set(present)) - named(options.skip_observations)


def told_apart(by_file: Mapping[Path, Sequence[Label]]) -> list[Label]:
    """Join the rows of several files. Those that score the same bouts get an annotator each.

    Files that divide the work, or that are copies of each other, add up to one scoring.
    """
    bouts = defaultdict(list)
    for path, rows in by_file.items() if len(by_file) > 1 else ():
        for row in rows:
            if (behavior := behavior_key(row.behavior)) != OBSERVED and not row.reviewed:
                bouts[_stem(row), name_key(row.subject), behavior].append((path, row))
    disagreeing = {path for rows in bouts.values() for path in _disagreeing(rows)}
    stems = Counter(path.stem for path in disagreeing)
    names = {path: path.stem if stems[path.stem] == 1 else str(path) for path in disagreeing}
    return [
        replace(row, scorer=names[path]) if path in names and not row.scorer else row
        for path, rows in by_file.items()
        for row in rows
    ]


def _disagreeing(bouts: Sequence[tuple[Path, Label]]) -> Iterator[Path]:
    """Yield the files that have one bout with different times."""
    (last_path, last), *later = sorted(bouts, key=lambda pair: (pair[1].start_s, pair[1].end_s))
    for path, row in later:
        reach_s = last.end_s + SAME_POINT_S * (last.start_s == last.end_s)
        differ = (row.start_s, row.end_s) != (last.start_s, last.end_s)
        if path != last_path and differ and row.start_s < reach_s:
            yield from (path, last_path)
        if row.end_s >= last.end_s:
            last_path, last = path, row


def choose_annotators(labels: Sequence[Label], options: LabelOptions) -> list[Label]:
    """Keep, for each video, the rows of the first annotator asked for who has any there."""
    if options.scorers:
        present = {name_key(label.scorer): label.scorer for label in labels if label.scorer}
        if unknown := [name for name in options.scorers if name_key(name) not in present]:
            raise InputError(
                f"There is no scorer {format_names(unknown)}. The labels have "
                f"{format_names(present.values(), 20) or 'none: see --column and --observation'}."
            )
        order = {name_key(name): rank for rank, name in enumerate(options.scorers)}
        ranks = defaultdict(set)
        for label in labels:
            if name_key(label.scorer) in order:
                ranks[name_key(label.recording)].add(order[name_key(label.scorer)])
        chosen = ranks if options.pool else {name: {min(ranks[name])} for name in ranks}
        labels = [
            label
            for label in labels
            if (wanted := chosen.get(name_key(label.recording)))
            and (order.get(name_key(label.scorer)) in wanted or _is_everyones(label))
        ]
    return [replace(row, scorer="", observation="") if options.pool else row for row in labels]


def _is_everyones(label: Label) -> bool:
    return not label.scorer and name_key(label.behavior) == OBSERVED


def scored_twice(labels: Sequence[Label]) -> str:
    """Say so if two annotators or observations cover one behavior of one animal at the same time.

    Taken together, their bouts would be more and longer than either found.
    """
    passes = defaultdict(list)
    for label in labels:
        if label.scorer or label.observation:
            key = name_key(label.recording), name_key(label.scorer), label.observation
            passes[key].append(label)
    covered = defaultdict(list)
    for (recording, *_), rows in passes.items():
        watched = [row for row in rows if row.behavior == OBSERVED] or rows
        reach_s = min(row.start_s for row in watched), max(row.end_s for row in watched)
        firsts = {(name_key(row.subject), name_key(row.behavior)): row for row in reversed(rows)}
        for kind, row in firsts.items():
            if kind[1] != OBSERVED:
                covered[recording, kind].append((reach_s, row))
    for reaches in covered.values():
        reaches.sort(key=lambda pair: pair[0])
        for (first_s, first), (other_s, other) in pairwise(reaches):
            if other_s[0] < first_s[1] or other_s == first_s:
                same_person = name_key(first.scorer) == name_key(other.scorer)
                field = "observation" if same_person else "scorer"
                names = getattr(first, field), getattr(other, field)
                option = with_option(f'--{field} "{names[0]}"')
                return (
                    f'{other.place}: the {field}s "{names[0]}" and "{names[1]}" both scored '
                    f'"{first.behavior}" in "{first.recording}". Choose one, as in {option}, or '
                    "use --pool there if they add up to one scoring."
                )
    return ""


def by_scorer(labels: Sequence[Label]) -> dict[str, list[Label]]:
    """Sort rows by who scored them. Without names, a video's observations are numbered in order.

    An `observed` row without a scorer holds for everyone who scored that video.
    """
    if not any(label.scorer for label in labels):
        observations = defaultdict(set)
        for label in labels:
            observations[_stem(label)].add(label.observation)
        order = {video: sorted(names - {""}) for video, names in observations.items()}
        labels = [
            replace(row, scorer=f"observation {order[_stem(row)].index(row.observation) + 1}")
            if row.observation
            else row
            for row in labels
        ]
    rows, spelt = defaultdict(list), Spellings()
    for label in labels:
        if label.scorer:
            rows[spelt(label.scorer)].append(label)
    if len(rows) > 1 and (
        nameless := [row for row in labels if not row.scorer and not _is_everyones(row)]
    ):
        raise InputError(
            f"{nameless[0].place}: the scorer is empty. Fill it in, or delete the row."
        )
    shared = [label for label in labels if _is_everyones(label)]
    scored = {name: set(map(_stem, own)) for name, own in rows.items()}
    return {
        name: rows[name] + [row for row in shared if _stem(row) in scored[name]] for name in rows
    }


def _stem(label: Label) -> str:
    return name_key(PurePosixPath(label.recording.replace("\\", "/")).stem)
