"""Laying out the bout table: recording, behavior, start_s, end_s."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence

import pandas as pd

from boutline.core import spans
from boutline.core.bouts import MODEL, SCORED, Bouts, Label
from boutline.core.clock import Start
from boutline.core.ethogram import OBSERVED
from boutline.core.recording import Recording
from boutline.core.scores import Scores
from boutline.core.spans import Spans
from boutline.core.tracks import Key
from boutline.formats.table import column_key

REQUIRED = ("recording", "behavior", "start_s", "end_s")
DETAILS = ("subject", "modifiers", "scorer", "observation")
CONTEXT = ("time_origin", "part_of", "file_starts_s")
# Times are written to the millisecond.
ROUNDING_S = 0.0005


def context_of(label: Label) -> dict[str, str | float]:
    """Return the cells that say on which clock a row's times are, if that needs saying."""
    cells: dict[str, str | float] = {"time_origin": "player"} if label.clock == "player" else {}
    if label.part_of:
        cells |= {"part_of": label.part_of, "file_starts_s": label.file_starts_s}
    return cells


def label_frame(labels: Sequence[Label]) -> pd.DataFrame:
    """Lay out rows that were read, with only the columns that any of them fills."""
    frame = pd.DataFrame({name: [getattr(row, name) for row in labels] for name in REQUIRED})
    for name in DETAILS:
        if any(cells := [getattr(row, name) for row in labels]):
            frame[name] = cells
    context = pd.DataFrame(list(map(context_of, labels)))
    reserved = {*REQUIRED, *DETAILS, *CONTEXT}
    headings: dict[str, str] = {}
    spelt = {
        heading: headings.setdefault(key, f"own_{heading}" if key in reserved else heading)
        for heading in dict.fromkeys(heading for row in labels for heading in row.others)
        if (key := column_key(heading))
    }
    cells_of = (row.others.items() for row in labels)
    others = [{spelt[name]: cell for name, cell in row if name in spelt} for row in cells_of]
    frame = frame.astype({"start_s": float, "end_s": float})
    return pd.concat([frame, context, pd.DataFrame(others)], axis=1)


def with_clock_times(frame: pd.DataFrame, recordings: Sequence[Recording]) -> pd.DataFrame:
    """Add when each row starts by the clock, if any recording says when it began."""
    clocks = {recording.name: _clocks(recording) for recording in recordings if recording.start}
    if not clocks:
        return frame

    def clock_time(name: str, time_s: float) -> str:
        offsets_s, starts = clocks.get(name, ([0], [None]))
        number = max(bisect_right(offsets_s, time_s + ROUNDING_S) - 1, 0)
        return start.after(time_s - offsets_s[number]) if (start := starts[number]) else ""

    return frame.assign(clock_time=list(map(clock_time, frame["recording"], frame["start_s"])))


def _clocks(recording: Recording) -> tuple[list[float], list[Start | None]]:
    """Return the times in a recording from which each of its clocks holds, and their starts."""
    edges_s = recording.edges_s
    later = recording.interruptions if edges_s else []
    starts = [recording.chapters[number].start for number in later]
    return [0, *(edges_s[number] for number in later)], [recording.start, *starts]


def bout_frame(
    bouts: Mapping[Key, Bouts],
    scores: Mapping[Key, Scores],
    behaviors: list[str],
    scored: Mapping[Key, Spans] | None = None,
) -> pd.DataFrame:
    """Lay out predicted bouts, each with its mean score, after their `observed` rows.

    Rows that lie in the time that a person `scored` are that person's, and have no score.
    """
    rows: list[tuple[str, str, float, float, float | None, str, str]] = []
    slack_s = spans.as_spans([-spans.EPSILON_S, spans.EPSILON_S])
    for (name, subject), predicted in bouts.items():
        theirs = (scored or {}).get((name, subject), spans.as_spans())
        for start, end, source in observed_by(predicted.observed, theirs):
            rows.append((name, OBSERVED, start, end, None, subject, source))
        times_s, values = scores[name, subject].times_s, scores[name, subject].values
        bout_rows = []
        for column, behavior in enumerate(behaviors):
            found = predicted.of(behavior)
            details = found, times_s.searchsorted(found + slack_s), spans.inside(found, theirs)
            for (start, end), (first, last), by_hand in zip(*details, strict=True):
                # A bout between two samples takes the score of both.
                rows_in = slice(first, last) if last > first else slice(max(first - 1, 0), last + 1)
                score = None if by_hand else float(values[rows_in, column].mean())
                source = SCORED if by_hand else MODEL
                bout_rows.append((name, behavior, start, end, score, subject, source))
        rows += sorted(bout_rows, key=lambda row: row[2])
    frame = pd.DataFrame(rows, columns=[*REQUIRED, "score", "subject", "source"])
    frame = frame if any(subject for _, subject in bouts) else frame.drop(columns="subject")
    return frame.astype({"score": float}).round(3)


def observed_by(observed: Spans, scored: Spans) -> list[tuple[float, float, str]]:
    """Divide the observed time between a person who scored some of it, and the model."""
    times = {SCORED: scored, MODEL: spans.subtract(observed, scored) if len(scored) else observed}
    return sorted((start, end, source) for source in times for start, end in times[source].tolist())
