"""The bout tables of a review. Each can be made again from the journal."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import pandas as pd

from boutline.core import spans
from boutline.core.bouts import REVIEWED
from boutline.core.ethogram import OBSERVED
from boutline.core.files import back_up, checksum, replacing
from boutline.core.tracks import Key
from boutline.formats.bout_table import REQUIRED
from boutline.formats.content import MISSHAPEN
from boutline.formats.table import write_table
from boutline.reviewing.desk import Desk
from boutline.reviewing.journal import REVIEW_FOLDER
from boutline.reviewing.sheet import Sheet

REVIEWED_FILE, CORRECTED_FILE, AUDITED_FILE = "reviewed.csv", "corrected.csv", "audited.csv"

Row = tuple[str, str, float, float, str, str]


def reviewed_table(desk: Desk) -> pd.DataFrame:
    """Return only what a person vouched for, with the time that they watched."""
    rows: list[Row] = []
    for key in desk.touched:
        sheet = desk.sheet(key)
        bouts = sheet.as_bouts(sheet.marked, sheet.watched)
        # Without any such row, a recording would count as watched throughout.
        watched = bouts.observed if len(bouts.observed) else spans.as_spans([0, 0])
        own = [
            (a, b, name, REVIEWED)
            for name, own in bouts.by_behavior.items()
            for a, b in own.tolist()
        ]
        rows += _rows(key, [(a, b, OBSERVED, REVIEWED) for a, b in watched.tolist()] + sorted(own))
    return _frame(rows)


def corrected_table(sheets: Mapping[Key, Sheet], behaviors: Sequence[str]) -> pd.DataFrame:
    """Return all the predicted time, with the corrections in it."""
    rows: list[Row] = []
    for key, sheet in sheets.items():
        own = []
        for name in behaviors:
            (shown, waiting), bouts = sheet.lanes[name], sheet.corrected.of(name)
            sources = [
                "model" if one else REVIEWED for one in waiting[spans.locate(shown, bouts[:, 0])]
            ]
            own += [
                (a, b, name, source) for (a, b), source in zip(bouts.tolist(), sources, strict=True)
            ]
        rows += _rows(
            key, [(a, b, OBSERVED, "model") for a, b in sheet.observed.tolist()] + sorted(own)
        )
    return _frame(rows)


def _rows(key: Key, own: Iterable[tuple[float, float, str, str]]) -> list[Row]:
    return [(key[0], name, start_s, end_s, key[1], source) for start_s, end_s, name, source in own]


def _frame(rows: list[Row]) -> pd.DataFrame:
    frame = pd.DataFrame(rows, columns=[*REQUIRED, "subject", "source"]).round(3)
    return frame if any(row[4] for row in rows) else frame.drop(columns="subject")


def write_own(table: pd.DataFrame, folder: Path, name: str) -> None:
    """Replace a table. If somebody has changed it, their copy is kept beside it."""
    path, ledger = folder / name, folder / REVIEW_FOLDER / "written.json"
    try:
        written = dict(json.loads(ledger.read_bytes()))
    except (FileNotFoundError, *MISSHAPEN):
        # Without it, every table counts as edited, and so is kept.
        written = {}
    if path.exists() and checksum(path) != written.get(name):
        back_up(path)
    write_table(table, path)
    with replacing(ledger) as scratch:
        scratch.write_text(json.dumps(written | {name: checksum(path)}), encoding="utf-8")
