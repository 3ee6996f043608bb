"""Pairing labels with a second set of bouts, or with scores, over the time that both observed."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from itertools import takewhile
from operator import eq

from boutline.analysis.evaluation.between_scorers import Scorings
from boutline.core import spans
from boutline.core.bouts import Bouts, Label, SubjectBouts
from boutline.core.diagnostics import Diagnostics
from boutline.core.ethogram import OBSERVED, Ethogram
from boutline.core.messages import InputError, format_names, pluralize, raise_if_any
from boutline.core.recording import Recording, name_key
from boutline.core.scores import Scores
from boutline.core.spans import Spans
from boutline.core.tracks import Key
from boutline.labelling.align import assign, gather_checked
from boutline.labelling.covariates import plain_name
from boutline.labelling.to_bouts import ALL_TIME, share_labels


def pair_with_scores(
    labels: Sequence[Label], ethogram: Ethogram, scores: Mapping[Key, Scores]
) -> dict[Key, tuple[Scores, Bouts]]:
    """Return each subject's scores and labels, both cut to the time that they share.

    Scores do not say how long a recording is, so rows are not placed on it as in `to_bouts`.
    """
    in_view: dict[str, dict[str, Spans]] = defaultdict(dict)
    for (name, subject), series in scores.items():
        in_view[name][subject] = series.observed
    recordings = [Recording.known_by(name) for name in in_view]
    pairs, errors = {}, list[str]()
    for number, assigned in assign(labels, recordings, "the scores have").items():
        name, all_rows = recordings[number].name, [label for label, _ in assigned]
        for subject, rows in share_labels(all_rows, in_view[name], errors).items():
            series = scores[name, subject]
            end_s = series.observed.max()
            # An animal that was watched and did nothing has no row.
            rows = rows or [replace(all_rows[0], behavior=OBSERVED, start_s=0, end_s=end_s)]
            if truth := gather_checked(rows, ethogram.behaviors, name, end_s, errors):
                shared = spans.intersect(truth.observed, series.observed)
                if len((watched := Scores.over(series.times_s, series.values, shared)).times_s):
                    pairs[name, subject] = watched, truth.within(watched.observed)
    raise_if_any(errors)
    if not pairs:
        raise InputError("The labels and the scores share no time. Check the times in both.")
    return pairs


def with_shared_names(
    sides: Sequence[Sequence[Label]], diagnostics: Diagnostics
) -> list[list[Label]]:
    """Give a video one name, if each scorer's computer had it in another place."""
    known: dict[tuple[str, ...], str] = {}
    renamed = {}
    # The scorer with most videos shows best which folders tell them apart.
    for number, rows in sorted(
        enumerate(sides), key=lambda side: -len({row.recording for row in side[1]})
    ):
        paths = {row.recording: tuple(plain_name(row.recording).split("/")) for row in rows}
        free = defaultdict(list)
        for path in known.keys() - paths.values():
            free[path[-1]].append(path)
        fits = {
            name: best
            for name, path in paths.items()
            if path not in known and (best := _same_video(path, free[path[-1]]))
        }
        claims = Counter(fits.values())
        paths |= {name: path for name, path in fits.items() if claims[path] == 1}
        names = {name: known.setdefault(path, name) for name, path in paths.items()}
        if moved := [name for name, path in fits.items() if claims[path] == 1]:
            diagnostics.note(
                f'"{moved[0]}" and "{names[moved[0]]}" are taken for the same video '
                f"({pluralize(len(moved), 'such pair')} in all)."
            )
        renamed[number] = [replace(row, recording=names[row.recording]) for row in rows]
    return [renamed[number] for number in range(len(sides))]


def _same_video(path: tuple[str, ...], others: Sequence[tuple[str, ...]]) -> tuple[str, ...] | None:
    """Return the one that ends most like a path. Two relative paths must not differ in a folder."""

    def is_full(parts: tuple[str, ...]) -> bool:
        return parts[0] in ("", "..") or parts[0][1:] == ":"

    ranked = []
    for other in others:
        shared = sum(takewhile(bool, map(eq, path[::-1], other[::-1])))
        if shared == min(len(path), len(other)) or is_full(path) or is_full(other):
            ranked.append((shared, other))
    ranked.sort(reverse=True)
    return ranked[0][1] if ranked and (len(ranked) == 1 or ranked[0][0] > ranked[1][0]) else None


def match_subjects(
    sides: Sequence[Sequence[SubjectBouts]], diagnostics: Diagnostics
) -> list[Scorings]:
    """Return the subjects that at least two sides observed, with each side's bouts."""
    by_key = [{(r.recording.name, name_key(r.subject)): r for r in side} for side in sides]
    for_all = [{record.recording.name: record.for_all for record in side} for side in sides]
    matched, alone, endless = [], [], []
    named = {record.recording.name for side in sides for record in side if record.subject}
    for key in dict.fromkeys(key for side in by_key for key in side):
        records = [side[key] for side in by_key if key in side]
        record = min(records, key=lambda record: record.animal)
        if (
            record.subject
            and key not in by_key[0]
            and len(records) == 1
            and not len(record.for_all)
        ):
            # Of the animals that were each followed, as by a model, people often score only one.
            alone.append(record.name)
            continue
        # A subject that one side watched and never scored is a miss, not a gap.
        everyones = (
            side[key].bouts if key in side else Bouts(watched.get(key[0], spans.as_spans()), {})
            for side, watched in zip(by_key, for_all, strict=True)
        )
        scorings = {number: bouts for number, bouts in enumerate(everyones) if len(bouts.observed)}
        marked = spans.union(
            *(times_s for r in records for times_s in r.bouts.by_behavior.values())
        )
        if not record.subject and record.animal and key[0] in named and not len(marked):
            continue
        shared = reduce(spans.intersect, (bouts.observed for bouts in scorings.values()), ALL_TIME)
        if len(scorings) > 1 and math.isinf(spans.total(shared)):
            shared = spans.intersect(shared, spans.as_spans([0, marked.max(initial=0)]))
            endless.append(record.name)
        if len(scorings) > 1 and len(shared):
            record = replace(
                record, inapplicable=frozenset.intersection(*(r.inapplicable for r in records))
            )
            matched.append(
                Scorings(record, {n: bouts.within(shared) for n, bouts in scorings.items()})
            )
        else:
            alone.append(record.name)
    if not matched:
        names = [format_names((record.name for record in side), 2) for side in sides]
        raise InputError(
            f"No time was observed in both: one has {names[0]} and the other {names[1]}. Give a "
            f'video the same file name in both, and check the "{OBSERVED}" rows.'
        )
    if alone:
        why = "the two did not both" if len(sides) == 2 else "its scorers did not all"
        diagnostics.note(f"Left out, since {why} observe it: {format_names(alone)}.")
    if endless:
        diagnostics.note(
            f"Nothing says how long {format_names(endless, 3)} was watched, so it is taken to end "
            f'with its last bout, which can make kappa too low. Add "{OBSERVED}" rows, or give '
            "--footage."
        )
    return matched
