"""The tabular and aggregated exports of BORIS, old and new.

Their times are the observation's, even in rows that name one of its files.
"""

import math
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, dropwhile

from boutline.core.bouts import Label
from boutline.core.label_rows import LabelOptions, with_option
from boutline.core.messages import InputError
from boutline.core.recording import Spellings, is_later_chapter
from boutline.core.spans import EPSILON_S
from boutline.formats.labels.columns import Columns, role_of
from boutline.formats.labels.common import ParsedLabels, path_in
from boutline.formats.labels.observation import Observation
from boutline.formats.labels.rows import read_rows
from boutline.formats.table import Row, Sheet, Table, squashed
from boutline.formats.times import parse_seconds

FILE_COLUMNS = ("mediafilename", "mediafilepath", "mediafile")
LENGTH_COLUMNS = ("mediaduration", "totallength", "totalmedialength")
# What is only true of the observation's clock, or is said by other columns.
BORIS_COLUMNS = re.compile(
    r"observation.*|source|timeoffset.*|(media|total|coding)?(duration|length).*|totalmedia.*|fps.*"
    r"|image.*|behaviortype|status|time"
)
OFFSET = "timeoffset"
PLAYERS = re.compile(r"\|?\s*player #\d+:")


def is_boris_export(sheet: Sheet, table: Table) -> bool:
    """Whether enough of what only BORIS writes is left, with columns dropped and renamed."""
    names = set(map(_plain, sheet.keys))
    signs = (["observationid"], FILE_COLUMNS, LENGTH_COLUMNS, [OFFSET])
    return (
        any(squashed(line[0]) == "observationid" for line in sheet.top[:-1] if line)
        or any(PLAYERS.match(row.cells.get("source", "")) for row in table.rows[:1])
        or sum(not names.isdisjoint(spellings) for spellings in signs) > 1
    )


def _plain(heading: str) -> str:
    """Squash a heading, without the unit that people spell in many ways."""
    unit = r"(?:(?<=offset)|(?<=duration)|(?<=length))s(ec(ond)?s?)?$"
    return re.sub(unit, "", squashed(heading))


def check_trimmed_export(table: Table, columns: Columns, parsed: ParsedLabels) -> None:
    """Without its observations, an export no longer says which files were played in sequence."""
    if squashed(key := columns.get("recording", "")) not in FILE_COLUMNS:
        return
    warning = (
        "It names files as BORIS does, whose times run on through the files of an observation, "
        "but it lacks the columns that say which those are."
    )
    if any(is_later_chapter(path_in(name)) for name in table.values(key)):
        option = with_option(f'--column "recording={table.headings[key]}"')
        raise InputError(
            f"{table.name}: {warning} Give the whole export. If its times are within each file, "
            f"use {option}."
        )
    parsed.notes.append(f"{warning} Its times are taken to be within each file.")


def read_boris_export(
    sheet: Sheet, table: Table, columns: Columns, options: LabelOptions, parsed: ParsedLabels
) -> None:
    """Add the observations of a table to `parsed`."""
    if options.player != 1:
        raise InputError(f"{table.name} does not say when other players start. Give the project.")
    if table.rows and not columns.keys() & {"end", "duration", "kind"}:
        remedy = "Only that says which rows are starts and stops. Export it again."
        raise sheet.lacks(["Status"], remedy)
    parsed.format = "a BORIS export"
    parsed.how += ["An export leaves out the observations without events. The project has them."]
    above: dict[str, list[str]] = defaultdict(list)
    for line in sheet.top[:-1]:
        if len(line) > 1 and line[1].strip():
            above[_plain(line[0])].append(line[1].strip())
    variables = _variables_above(sheet)
    keys = {_plain(key): key for key in table.headings}
    keys |= {"file": columns["recording"]} if "recording" in columns else {}
    shown = {
        key: heading
        for key, heading in table.headings.items()
        if squashed(key) not in FILE_COLUMNS and not BORIS_COLUMNS.fullmatch(squashed(key))
    }
    # Until they are placed, the rows of an observation are one recording's.
    roles = {role: key for role, key in columns.items() if role != "recording"}
    told_by = columns.get("observation") or keys.get("source") or columns.get("recording")
    if told_by and not above["observationid"]:
        roles["recording"] = told_by
    shown |= {key: table.headings[key] for key in roles.values()}
    only = (above["observationid"] or [sheet.title])[0]
    labels, rows, spelt = defaultdict(list), defaultdict(list), Spellings()
    for label in read_rows(replace(table, headings=shown), roles, only, options, parsed):
        labels[spelt(label.recording)].append(label)
    for row in table.rows:
        rows[spelt(row.cells[roles["recording"]] if "recording" in roles else only)].append(row)
    for name, table_rows in (rows or {only: []}).items():
        observation = _observation(name, _Cells(table, table_rows, keys, above), labels[name])
        if options.recording and len(observation.files) < 2 and len(rows) < 2:
            lengths_s = [observation.total_s]
            observation = replace(observation, files=[options.recording], lengths_s=lengths_s)
        parsed.observations.append(replace(observation, variables=variables))


def _variables_above(sheet: Sheet) -> dict[str, str]:
    """A tabular export lists the independent variables last of all that is above its header."""
    pairs = [(line[0].strip(), line[1].strip()) for line in sheet.top[:-1] if len(line) > 1]
    after = list(dropwhile(lambda pair: squashed(pair[0]) != "variable", pairs))[1:]
    return {name: value for name, value in after if name and value and role_of(name) != "scorer"}


@dataclass
class _Cells:
    """What an observation's rows, or the lines above them, say of it as a whole."""

    table: Table
    rows: Sequence[Row]
    _keys: Mapping[str, str]
    above: Mapping[str, list[str]]

    def of(self, row: Row, *names: str) -> str:
        cell = next((row.cells[self._keys[name]] for name in names if name in self._keys), "")
        return "" if cell in ("NA", "Not found") else cell

    def first(self, *names: str) -> str:
        cells = [self.of(row, *names) for row in self.rows[:1]]
        cells += [cell for name in names for cell in self.above[name]]
        return next(filter(None, cells), "")

    def seconds(self, text: str) -> float:
        """BORIS writes three decimals, so a lone separator is never one of thousands."""
        try:
            bare = text.strip().removeprefix("-")
            return (-1 if "-" in text else 1) * parse_seconds(bare, "," if "," in bare else ".")
        except ValueError as error:
            place = self.table.place(self.rows[0]) if self.rows else self.table.name
            raise InputError(f'{place}: the length or offset "{text}" {error}.') from error


def _observation(name: str, cells: _Cells, labels: Sequence[Label]) -> Observation:
    offset_s = cells.seconds(cells.first(OFFSET) or "0")
    rows = [
        replace(row, start_s=row.start_s - offset_s, end_s=row.end_s - offset_s) for row in labels
    ]
    rows.sort(key=lambda row: row.start_s)
    by_place = {cells.table.place(row): row for row in cells.rows}
    named = [(row.start_s, cells.of(by_place[row.place], *FILE_COLUMNS, "file")) for row in rows]
    named = [(time_s, file) for time_s, file in named if file]
    stated = cells.first(*LENGTH_COLUMNS).partition("|")[0]
    lengths_s = [cells.seconds(length) for length in stated.split(";") if length.strip()]
    files = cells.above["player1"]
    if len(players := PLAYERS.split(cells.first("source"))) > 1:
        files = players[1].split(";")
    elif len(lengths_s) > 1 and named:
        files = _by_time(name, named, lengths_s)
    files = files or list(dict.fromkeys(file for _, file in named))
    total_s = sum(lengths_s) or math.inf
    if len(lengths_s) != len(files):
        lengths_s = [math.inf] * len(files)
    annotators = {row.scorer for row in rows}
    annotator = annotators.pop() if len(annotators) == 1 else ""
    place = f'{cells.table.name}, observation "{name}"'
    paths = [path_in(file.strip()) for file in files]
    return Observation(name, place, rows, paths, lengths_s, total_s, scorer=annotator)


def _by_time(name: str, named: Sequence[tuple[float, str]], lengths_s: list[float]) -> list[str]:
    """Without the column that lists the files, the rows still name those that have events."""
    ends_s = list(accumulate(lengths_s[:-1]))
    files = {bisect_right(ends_s, time_s + EPSILON_S): file for time_s, file in named}
    return [files.get(number, f"file {number + 1} of {name}") for number in range(len(lengths_s))]
