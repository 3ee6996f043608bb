"""Reading the project files of BORIS."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from boutline.core.bouts import Label
from boutline.core.choices import Choices, with_option
from boutline.core.wording import counted, some
from boutline.formats.content import Content, finite
from boutline.formats.labels.columns import role_of
from boutline.formats.labels.observation import Observation, pair_states, tidy_modifiers
from boutline.formats.labels.reading import Reading, path_in
from boutline.formats.recognize import Kind

Json = Mapping[str, Any]


def read_boris_project(content: Content, choices: Choices) -> Reading:
    """Only the ethogram says which behaviors are states, whose events alternate start and stop."""
    project, reading = content.json, Reading(Kind.BORIS)
    ethogram = {str(one["code"]).strip(): one for one in project["behaviors_conf"].values()}
    left_out: dict[str, list[str]] = {"pictures": [], "player": [], "views": []}
    for name, stored in project["observations"].items():
        players = {number for number, files in (stored["file"] or {}).items() if files}
        if stored["type"] == "IMAGES":
            left_out["pictures"].append(name)
        elif choices.player != 1 and str(choices.player) not in players:
            left_out["player"].append(name)
        else:
            left_out["views"] += [name] * (len(players) > 1 and choices.player == 1)
            place = f'{content.path}, observation "{name}"'
            reading.observations.append(_observation(name, place, stored, ethogram, choices.player))
    for names, why in zip(
        left_out.values(),
        (
            "are of still pictures, and are left out",
            f"have no player {choices.player}, and are left out",
            f"have more cameras. The first is used, or another by {with_option('--player 2')}",
        ),
        strict=True,
    ):
        if names:
            reading.notes.append(f"{counted(len(names), 'observation')} ({some(names, 3)}) {why}.")
    if choices.player > 1:
        reading.notes.append(f"What happened while player {choices.player} was off is left out.")
    used = {str(e[2]).strip() for one in project["observations"].values() for e in one["events"]}
    if unused := [code for code in ethogram if code not in used]:
        reading.how.append(f"In the ethogram, but never scored: {some(unused, 10)}.")
    return reading


def _observation(name: str, place: str, stored: Json, ethogram: Json, player: int) -> Observation:
    media = stored.get("media_info") or {}
    live = stored["type"] == "LIVE"
    files = [] if live else list((stored["file"] or {}).get(str(player), []))
    lengths_s = [
        max(finite(media.get("length", {}).get(file) or 0), 0) or math.inf for file in files
    ]
    later_s = finite(media.get("offset", {}).get(str(player), 0)) if player > 1 else 0.0
    if player == 2 and "time offset second player" in stored:
        later_s = finite(stored["time offset second player"])
    variables = {k: str(v) for k, v in (stored.get("independent_variables") or {}).items() if v}
    scorer = next((key for key in variables if role_of(key) == "scorer"), "")
    # The interval is in the player's time. Only the events have the offset added.
    first_s, last_s = map(finite, stored.get("observation time interval") or (0, 0))
    found = Observation(
        name,
        place,
        files=[path_in(file) for file in files],
        lengths_s=lengths_s,
        interval_s=(first_s - later_s, (last_s or math.inf) - later_s)
        if first_s or last_s
        else None,
        scorer=variables.pop(scorer, ""),
    )
    offset_s = finite(stored.get("time offset") or 0)
    try:
        rows = _bouts(found, stored["events"], ethogram, variables)
    except ValueError as error:
        skip = with_option(f'--skip-observation "{name}"')
        return replace(found, problem=f"{error} Or leave the observation out, by {skip}.")
    made_s = None
    if stored.get("media_creation_date_as_offset") and files:
        made_s = [finite(media["media_creation_time"][path.replace("\\", "/")]) for path in files]
    rows = [
        replace(
            row,
            start_s=_played(row.start_s - offset_s, made_s, lengths_s) - later_s,
            end_s=_played(row.end_s - offset_s, made_s, lengths_s) - later_s,
        )
        for row in rows
    ]
    if player > 1:
        # Another camera may have been off for some of the time.
        total_s = sum(lengths_s)
        rows = [
            replace(row, start_s=max(row.start_s, 0), end_s=min(row.end_s, total_s))
            for row in rows
            if row.end_s >= 0 and row.start_s <= total_s
        ]
        first = [finite(media["length"][file]) for file in stored["file"]["1"]]
        found = replace(found, interval_s=found.interval_s or (-later_s, sum(first) - later_s))
    return replace(found, rows=rows)


def _bouts(found: Observation, events: Any, ethogram: Json, variables: Json) -> list[Label]:
    points, edges = [], []
    for number, (time, subject, code, modifiers, comment, *_) in enumerate(events, 1):
        place, behavior = f"{found.place}, row {number}", str(code).strip()
        if behavior not in ethogram:
            raise ValueError(
                f'{place}: "{code}" is not in the ethogram, so it is not known whether it is a '
                "state. Add it there."
            )
        try:
            time_s = finite(time)
        except (TypeError, ValueError):
            raise ValueError(f'{place}: "{code}" has no time. Give it one.') from None
        event = Label(
            found.name,
            behavior,
            time_s,
            time_s,
            place,
            subject.strip(),
            tidy_modifiers(modifiers.split("|")),
            others={**variables, "comment": comment} if comment else variables,
        )
        if ethogram[behavior]["type"].casefold().startswith("state"):
            edges.append((event, None))
        else:
            points.append(event)
    return sorted(points + pair_states(edges), key=lambda row: row.start_s)


def _played(time_s: float, made_s: list[float] | None, lengths_s: list[float]) -> float:
    """With creation times as offsets, a time is its file's creation plus the time within it."""
    if made_s is None:
        return time_s
    begun = [at for at, own_s in enumerate(made_s) if own_s <= time_s]
    at = max(begun, key=made_s.__getitem__, default=0)
    return round(sum(lengths_s[:at]) + time_s - made_s[at], 3)
