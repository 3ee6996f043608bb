"""From label rows to an ethogram and to the watched time, and the options for reading them."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from boutline.core import spans
from boutline.core.bouts import Bouts, Label
from boutline.core.ethogram import OBSERVED, Behavior, Ethogram, behavior_key
from boutline.core.messages import format_duration, format_names, raise_if_any
from boutline.core.recording import Spellings, name_key
from boutline.core.spans import Floats, Spans

# People press one key a little before they release the other.
SLOPPY_OVERLAP_S = 0.25
SLOPPY_SHARE = 0.1

# People round the length of a video up to the next second.
PAST_END_S = 1.0

# Time without labels is in doubt if it is this many times longer than any bout or pause among them,
# and bouts at their rate would leave it empty with less than this chance.
BEYOND_THE_RHYTHM, BY_CHANCE = 3.0, 0.01
Unit = Literal["s", "ms", "min", "h", "frames", "mm:ss", "h:mm", "h:mm:ss"]
Format = Literal["csv", "xlsx", "boris", "via", "frames", "tracks"]


@dataclass(frozen=True)
class LabelOptions:
    """The options of `boutline labels`. Every other command reads labels without any.

    `scorers` are annotators. `unseen` names the behaviors that mean "not observed".
    """

    columns: Mapping[str, str] = field(default_factory=dict)
    unit: Unit | None = None
    fps: float | None = None
    recording: str | None = None
    tiers: Sequence[str] = ()
    player: int = 1
    scorers: Sequence[str] = ()
    observations: Sequence[str] = ()
    skip_observations: Sequence[str] = ()
    pool: bool = False
    split: Sequence[str] = ()
    rename: Mapping[str, str] = field(default_factory=dict)
    drop: Sequence[str] = ()
    unseen: Sequence[str] = ()
    all_watched: bool = False


def with_option(option: str) -> str:
    """Word a remedy that needs one of the options, whichever command was given."""
    return f"`boutline labels FILE {option} -o labels.csv`"


def unify_spelling(labels: Sequence[Label], declared: Ethogram | None) -> list[Label]:
    """Give each behavior its declared or commonest spelling, and refuse undeclared ones."""
    spelling = {OBSERVED: OBSERVED}
    commonest = (name for name, _ in Counter(label.behavior for label in labels).most_common())
    for name in declared.names if declared else commonest:
        spelling.setdefault(behavior_key(name), name)
    places = {label.behavior: label.place for label in reversed(labels)}
    unknown = [name for name in places if behavior_key(name) not in spelling]
    problem = "is not in the declared ethogram. Add it there, or correct the row."
    raise_if_any([f'{places[name]}: "{name}" {problem}' for name in unknown])
    new_name = {old: new for old in places if (new := spelling[behavior_key(old)]) != old}
    return [
        replace(label, behavior=new_name[label.behavior]) if label.behavior in new_name else label
        for label in labels
    ]


def infer_behaviors(labels: Sequence[Label]) -> tuple[Behavior, ...]:
    """A behavior is a point event when most of its rows end as they start."""
    votes: dict[str, int] = defaultdict(int)
    for label in labels:
        if label.behavior != OBSERVED:
            votes[label.behavior] += 1 if label.start_s == label.end_s else -1
    names = sorted(votes, key=name_key)
    return tuple(Behavior(name, "point" if votes[name] > 0 else "state") for name in names)


def merge_rows(labels: Sequence[Label], behaviors: Sequence[Behavior]) -> dict[str, Spans]:
    """Return the spans of each behavior, and of `observed`. Rows that touch are one bout."""
    rows: dict[str, list[tuple[float, float]]] = defaultdict(list)
    points = {behavior.name for behavior in behaviors if behavior.kind == "point"}
    for label in labels:
        end_s = label.start_s if label.behavior in points else label.end_s
        rows[label.behavior].append((label.start_s, end_s))
    return {name: spans.merge(pairs) for name, pairs in rows.items()}


def by_modifiers(
    labels: Sequence[Label], behaviors: Sequence[Behavior]
) -> dict[str, dict[str, Spans]]:
    """Return the spans for each modifier, of the behaviors that have any."""
    modified = {label.behavior for label in labels if label.modifiers} - {OBSERVED}
    rows, spelt = defaultdict(list), Spellings()
    for label in labels if modified else ():
        if label.behavior in modified:
            rows[label.behavior, spelt(label.modifiers)].append(label)
    apart: dict[str, dict[str, Spans]] = {name: {} for name in modified}
    for (name, modifiers), alike in rows.items():
        apart[name][modifiers] = merge_rows(alike, behaviors)[name]
    return apart


def subject_bouts(labels: Sequence[Label], behaviors: Sequence[Behavior], watched: Spans) -> Bouts:
    """Turn one subject's rows into bouts. Without `observed` rows, it takes the time `watched`."""
    by_behavior = merge_rows(labels, behaviors)
    return Bouts(by_behavior.pop(OBSERVED, watched), by_behavior)


def gather(labels: Sequence[Label], behaviors: Sequence[Behavior], duration_s: float) -> Bouts:
    """Turn one recording's rows into bouts. An unknown duration is infinite.

    Raises ValueError when it is doubtful that the whole recording was watched.
    """
    by_behavior = merge_rows(labels, behaviors)
    if OBSERVED in by_behavior:
        return Bouts(by_behavior.pop(OBSERVED), by_behavior)

    marks_s = marks_of(labels)
    for side, empty_s in (("first", marks_s[0]), ("last", duration_s - marks_s[-1])):
        if breaks_rhythm(labels, empty_s, np.diff(marks_s), duration_s):
            raise ValueError(
                f"its {side} {format_duration(empty_s)} has no labels, so that part may not have "
                f"been watched. {say_what_was_watched(duration_s)}"
            )
    return Bouts(spans.as_spans([0, duration_s]), by_behavior)


def marks_of(labels: Sequence[Label]) -> Floats:
    """Return the times at which any row starts or ends, in order."""
    return np.unique([(label.start_s, label.end_s) for label in labels])


def breaks_rhythm(
    labels: Sequence[Label], empty_s: float, others_s: Floats, duration_s: float
) -> bool:
    """Whether some time without a mark is too long, beside the `others_s` between marks."""
    if not BEYOND_THE_RHYTHM * others_s.max(initial=PAST_END_S) < empty_s < np.inf:
        return False
    onsets = len({label.start_s for label in labels})
    if np.isinf(duration_s):
        duration_s, onsets = max(label.end_s for label in labels), onsets - 1
    return bool((1 - empty_s / duration_s) ** onsets < BY_CHANCE)


def say_what_was_watched(duration_s: float) -> str:
    """Word the remedy for labels that leave that in doubt."""
    end = f"{duration_s:.2f}" if duration_s < np.inf else "its end"
    return (
        f'Add a row with behavior "{OBSERVED}" and the start_s and end_s of what you scored: from '
        f"0 to {end} if you watched all of it, which {with_option('--all-watched')} also says"
    )


def find_overlap(bouts: Mapping[str, Bouts], states: Sequence[str]) -> str | None:
    """Describe two states that happen at once by more than a slip of the finger, if any do."""
    seconds: dict[str, float] = defaultdict(float)
    shared: dict[tuple[str, str], list[tuple[float, float, str]]] = defaultdict(list)
    for recording, recording_bouts in bouts.items():
        present = [state for state in states if len(recording_bouts.of(state))]
        times_s = [recording_bouts.of(state) for state in present]
        for state, bouts_s in zip(present, times_s, strict=True):
            seconds[state] += spans.total(bouts_s)
        kinds = np.repeat(np.arange(len(present)), list(map(len, times_s)))
        together = np.concatenate([spans.as_spans(), *times_s])
        order = together[:, 0].argsort()
        (starts_s, ends_s), kinds = together[order].T, kinds[order].tolist()
        ended = starts_s.searchsorted(ends_s - spans.EPSILON_S)
        for i, j in zip(*spans.pairs_between(np.arange(len(order)) + 1, ended), strict=True):
            first, second = (present[kind] for kind in sorted((kinds[i], kinds[j])))
            length_s = min(ends_s[i], ends_s[j]) - starts_s[j]
            shared[first, second].append((length_s, starts_s[j], recording))
    for pair, overlaps in shared.items():
        lengths_s = np.array([overlap[0] for overlap in overlaps])
        rarer_s = min(seconds[state] for state in pair)
        beyond_slips_s = lengths_s[lengths_s > SLOPPY_OVERLAP_S].sum()
        if lengths_s.sum() > SLOPPY_SHARE * rarer_s or beyond_slips_s > SLOPPY_SHARE**2 * rarer_s:
            _, start_s, recording = max(overlaps)
            names = format_names(pair).replace(", ", " and ")
            return f'{names} overlap in "{recording}" at {start_s:g} s'
    return None
