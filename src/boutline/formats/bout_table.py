"""The bout table: recording, behavior, start_s, end_s."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from boutline.core import spans
from boutline.core.bouts import Bouts, Label
from boutline.core.errors import InputError, refuse_all
from boutline.core.ethogram import OBSERVED
from boutline.core.scores import Scores
from boutline.core.tracks import Key
from boutline.formats.table import Row, Table, read_table
from boutline.formats.times import decimal_mark, parse_seconds

REQUIRED = ("recording", "behavior", "start_s", "end_s")


def read_bout_table(path: Path) -> list[Label]:
    """Read every row, or raise one error that lists the rows to mend."""
    table = read_table(path, REQUIRED)
    if not table.rows:
        raise InputError(f"{path} has a header but no rows. Add one row for each bout.")
    times = (row.cells[column] for row in table.rows for column in ("start_s", "end_s"))
    mark = decimal_mark(times, table.delimiter)
    labels, problems = [], []
    for row in table.rows:
        try:
            labels.append(_label(table, row, mark))
        except ValueError as error:
            problems.append(f"{table.place(row)}: {error}.")
    refuse_all(problems)
    return labels


def _label(table: Table, row: Row, mark: str | None) -> Label:
    for column in REQUIRED:
        if not row.cells[column]:
            hint = " (a point event ends when it starts)" if column == "end_s" else ""
            raise ValueError(f"{column} is empty. Fill it in{hint}, or delete the row")
    seconds = []
    for column in ("start_s", "end_s"):
        try:
            seconds.append(parse_seconds(row.cells[column], mark))
        except ValueError as error:
            raise ValueError(f'{column} "{row.cells[column]}" {error}') from error
    start_s, end_s = seconds
    if end_s < start_s:
        raise ValueError(
            f"it ends at {end_s:g} s, before it starts at {start_s:g} s. Correct the times"
        )
    return Label(
        row.cells["recording"],
        " ".join(row.cells["behavior"].split()),
        start_s,
        end_s,
        table.place(row),
        row.cells.get("subject", ""),
    )


def bout_frame(
    bouts: Mapping[Key, Bouts], scores: Mapping[Key, Scores], behaviors: list[str]
) -> pd.DataFrame:
    """Lay out predicted bouts, each with its mean score, after their `observed` rows."""
    rows: list[tuple[str, str, float, float, float | None, str]] = []
    slack_s = spans.as_spans([-spans.EPSILON_S, spans.EPSILON_S])
    for (name, subject), found in bouts.items():
        rows += [(name, OBSERVED, start, end, None, subject) for start, end in found.observed]
        times_s, values = scores[name, subject].times_s, scores[name, subject].values
        own = []
        for column, behavior in enumerate(behaviors):
            edges = times_s.searchsorted(found.of(behavior) + slack_s)
            for (start, end), (first, last) in zip(found.of(behavior), edges, strict=True):
                # A bout between two samples takes the score of both.
                rows_in = slice(first, last) if last > first else slice(max(first - 1, 0), last + 1)
                score = float(values[rows_in, column].mean())
                own.append((name, behavior, start, end, score, subject))
        rows += sorted(own, key=lambda row: row[2])
    frame = pd.DataFrame(rows, columns=[*REQUIRED, "score", "subject"]).astype({"score": float})
    frame = frame if any(subject for _, subject in bouts) else frame.drop(columns="subject")
    return frame.round(3).assign(source="model")
