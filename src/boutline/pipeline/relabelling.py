"""Splitting, renaming and dropping behaviors, and saying which time was not watched."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from math import inf

from boutline.core import spans
from boutline.core.bouts import Label
from boutline.core.choices import Choices, with_option
from boutline.core.errors import InputError
from boutline.core.ethogram import OBSERVED
from boutline.core.labelling import gather, unify_spelling
from boutline.core.recording import name_key
from boutline.core.spans import Spans
from boutline.core.wording import counted, some
from boutline.formats.labels.reading import PLACEHOLDER
from boutline.pipeline.footage import Problems


def relabel(labels: Sequence[Label], choices: Choices, problems: Problems) -> list[Label]:
    """Do what the choices ask, in this order: split, rename, take out unseen time, drop."""
    labels = unify_spelling(labels, None)
    if split := _named(choices.split, labels, "--split"):
        labels = [_with_modifiers(r) if name_key(r.behavior) in split else r for r in labels]
    if _named(choices.rename, labels, "--rename"):
        new = {name_key(old): " ".join(name.split()) for old, name in choices.rename.items()}
        labels = [replace(r, behavior=new.get(name_key(r.behavior), r.behavior)) for r in labels]
        spelt = {name_key(name): name for name in new.values()} | {OBSERVED: OBSERVED}
        labels = [replace(r, behavior=spelt.get(name_key(r.behavior), r.behavior)) for r in labels]
    unseen, dropped = (
        _named(choices.unseen, labels, "--unseen"),
        _named(choices.drop, labels, "--drop"),
    )
    if unseen or dropped or choices.all_watched:
        for keys, what in ((unseen, "Taken out of the watched time"), (dropped, "Dropped")):
            if gone := Counter(r.behavior for r in labels if name_key(r.behavior) in keys):
                listed = (f'"{name}" ({counted(count, "row")})' for name, count in gone.items())
                problems.progress.say(f"{what}: {', '.join(listed)}.")
        passes = defaultdict(list)
        for label in labels:
            passes[name_key(label.recording), label.scorer, label.observation].append(label)
        labels = [
            row
            for own in passes.values()
            for row in _without(own, unseen, dropped, all_watched=choices.all_watched)
        ]
    _note_near_twins({label.behavior for label in labels}, problems)
    return labels


def _named(names: Iterable[str], labels: Sequence[Label], option: str) -> set[str]:
    if not (names := list(names)):
        return set()
    present = {name_key(name): name for name in sorted({label.behavior for label in labels})}
    if unknown := [
        name for name in names if name_key(name) not in (*present, name_key(PLACEHOLDER))
    ]:
        raise InputError(
            f"{option} names {some(unknown)}, but the labels have only "
            f"{some(present.values(), 40)}. Correct it."
        )
    return set(map(name_key, names))


def _with_modifiers(label: Label) -> Label:
    said = [one for one in label.modifiers.split("|") if one not in ("", "None")]
    return replace(
        label, behavior=f"{label.behavior}: {', '.join(said)}" if said else label.behavior
    )


def _without(
    rows: Sequence[Label], unseen: set[str], dropped: set[str], *, all_watched: bool
) -> list[Label]:
    """Take rows out of one scoring of one file. What was watched stays so without them."""
    hidden = [row for row in rows if name_key(row.behavior) in unseen]
    if hidden and all(row.start_s == row.end_s for row in hidden):
        raise InputError(
            f'{hidden[0].place}: "{hidden[0].behavior}" is a point event, so it does not say how '
            "long nothing was seen. Score it as a state, or use --drop."
        )
    kept = [row for row in rows if name_key(row.behavior) not in unseen | dropped]
    subjects = {name_key(row.subject): row.subject for row in rows if row.subject}
    vanished = subjects.keys() - {name_key(row.subject) for row in kept}
    watched = defaultdict(list)
    for row in (row for row in kept if row.behavior == OBSERVED):
        watched[name_key(row.subject)].append((row.start_s, row.end_s))
    if not (hidden or vanished or (not watched and (all_watched or len(kept) < len(rows)))):
        return kept
    if not watched:
        if not all_watched:
            _check_watched(rows)
        watched[""] = [(0, inf)]

    def hidden_from(subject: str) -> Spans:
        alone = len(subjects) == 1
        own = (r for r in hidden if alone or name_key(r.subject) in ("", subject))
        return spans.merge([(row.start_s, row.end_s) for row in own])

    everyone = spans.merge([pair for own in watched.values() for pair in own])
    apart = {name_key(row.subject) for row in hidden} - {""} if len(subjects) > 1 else set()
    like = replace(rows[0], behavior=OBSERVED, modifiers="", others={})
    observed = []
    for subject in sorted({*watched, *vanished, *apart}):
        before = spans.merge(watched.get(subject) or watched.get("") or everyone)
        # A span without length still says that nothing else was watched.
        left = spans.subtract(before, hidden_from(subject)).tolist() or [(before[0, 0],) * 2]
        name = subjects.get(subject, "")
        observed += [replace(like, subject=name, start_s=a, end_s=b) for a, b in left]
    return observed + [row for row in kept if row.behavior != OBSERVED]


def _check_watched(rows: Sequence[Label]) -> None:
    try:
        gather(rows, (), inf)
    except ValueError as error:
        raise InputError(f'{rows[0].place}, "{rows[0].recording}": {error}.') from error


def _note_near_twins(names: Iterable[str], problems: Problems) -> None:
    alike = defaultdict(list)
    for name in sorted(names):
        alike["".join(filter(str.isalnum, name_key(name))) or name].append(name)
    for own in (own for own in alike.values() if len(own) > 1):
        option = with_option(f'--rename "{own[1]}={own[0]}"')
        problems.note(f"{some(own)} are taken as different behaviors. To merge them: {option}.")
