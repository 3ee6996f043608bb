"""Reading and writing the project files of BORIS."""

import json
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import starmap
from pathlib import Path
from typing import Any

from boutline.core.bouts import Label
from boutline.core.ethogram import OBSERVED
from boutline.core.files import replacing
from boutline.core.label_rows import LabelOptions, with_option
from boutline.core.messages import format_names, pluralize
from boutline.core.recording import names_a_video
from boutline.formats.content import Content, finite
from boutline.formats.labels.columns import role_of
from boutline.formats.labels.common import Media, ParsedLabels, Playlists, merged, path_in
from boutline.formats.labels.observation import Observation, pair_states, tidy_modifiers
from boutline.formats.recognize import FileFormat
from boutline.formats.recordings_table import relative_name

Json = Mapping[str, Any]
PLAYERS = 8
ONE_CHOICE, SEVERAL_CHOICES = 0, 1
KEYS = "abcdefghijklmnopqrstuvwxyz0123456789"


def read_boris_project(content: Content, options: LabelOptions) -> ParsedLabels:
    """Only the ethogram says which behaviors are states, whose events alternate start and stop."""
    project, parsed = content.json, ParsedLabels(FileFormat.BORIS)
    behaviors = project["behaviors_conf"].values()
    ethogram = {str(behavior["code"]).strip(): behavior for behavior in behaviors}
    of_pictures, without_player, multi_camera = [], [], []
    for name, stored in project["observations"].items():
        players = {number for number, files in (stored["file"] or {}).items() if files}
        if stored["type"] == "IMAGES":
            of_pictures.append(name)
        elif options.player != 1 and str(options.player) not in players:
            without_player.append(name)
        else:
            multi_camera += [name] * (len(players) > 1 and options.player == 1)
            place = f'{content.path}, observation "{name}"'
            parsed.observations.append(_observation(name, place, stored, ethogram, options.player))
    option = with_option("--player 2")
    for names, why in (
        (of_pictures, "are of still pictures, and are left out"),
        (without_player, f"have no player {options.player}, and are left out"),
        (multi_camera, f"have more cameras. The first is used, or another by {option}"),
    ):
        if names:
            count = pluralize(len(names), "observation")
            parsed.notes.append(f"{count} ({format_names(names, 3)}) {why}.")
    if options.player > 1:
        parsed.notes.append(f"What happened while player {options.player} was off is left out.")
    events = (event for stored in project["observations"].values() for event in stored["events"])
    used = {str(event[2]).strip() for event in events}
    if unused := [code for code in ethogram if code not in used]:
        parsed.how.append(f"In the ethogram, but never scored: {format_names(unused, 10)}.")
    return parsed


def _observation(name: str, place: str, stored: Json, ethogram: Json, player: int) -> Observation:
    media = stored.get("media_info") or {}
    live = stored["type"] == "LIVE"
    files = [] if live else list((stored["file"] or {}).get(str(player), []))
    stated_s = (finite(media.get("length", {}).get(file) or 0) for file in files)
    lengths_s = [max(length_s, 0) or math.inf for length_s in stated_s]
    later_s = finite(media.get("offset", {}).get(str(player), 0)) if player > 1 else 0.0
    if player == 2 and "time offset second player" in stored:
        later_s = finite(stored["time offset second player"])
    stated = stored.get("independent_variables") or {}
    variables = {key: str(value) for key, value in stated.items() if value not in ("", None)}
    annotator = variables.pop(next((key for key in variables if role_of(key) == "scorer"), ""), "")
    # The interval is in the player's time. Only the events have the offset added.
    first_s, last_s = map(finite, stored.get("observation time interval") or (0, 0))
    interval_s = None
    if first_s or last_s:
        interval_s = first_s - later_s, (last_s or math.inf) - later_s
    paths = [path_in(file) for file in files]
    observation = Observation(
        name, place, files=paths, lengths_s=lengths_s, scorer=annotator, variables=variables
    )
    offset_s = finite(stored.get("time offset") or 0)
    try:
        rows = _bouts(observation, stored["events"], ethogram)
    except ValueError as error:
        skip = with_option(f'--skip-observation "{name}"')
        problem = f"{error} Or leave the observation out, by {skip}."
        return replace(observation, interval_s=interval_s, problem=problem)
    created_s = None
    if stored.get("media_creation_date_as_offset") and files:
        created = media["media_creation_time"]
        created_s = [finite(created[file.replace("\\", "/")]) for file in files]

    def played(time_s: float) -> float:
        return _played(time_s - offset_s, created_s, lengths_s) - later_s

    rows = [replace(row, start_s=played(row.start_s), end_s=played(row.end_s)) for row in rows]
    if player > 1:
        # Another camera may have been off for some of the time.
        total_s = sum(lengths_s)
        rows = [
            replace(row, start_s=max(row.start_s, 0), end_s=min(row.end_s, total_s))
            for row in rows
            if row.end_s >= 0 and row.start_s <= total_s
        ]
        first = [finite(media["length"][file]) for file in stored["file"]["1"]]
        interval_s = interval_s or (-later_s, sum(first) - later_s)
    return replace(observation, rows=rows, interval_s=interval_s)


def _bouts(observation: Observation, events: Any, ethogram: Json) -> list[Label]:
    points, edges = [], []
    for number, (time, subject, code, modifiers, comment, *_) in enumerate(events, 1):
        place, behavior = f"{observation.place}, row {number}", str(code).strip()
        if behavior not in ethogram:
            raise ValueError(
                f'{place}: "{code}" is not in the ethogram, so it is not known whether it is a '
                "state. Add it there."
            )
        try:
            time_s = finite(time)
        except (TypeError, ValueError):
            raise ValueError(f'{place}: "{code}" has no time. Give it one.') from None
        details = subject.strip(), tidy_modifiers(modifiers.split("|"))
        others = {"comment": comment} if comment else {}
        event = Label(observation.name, behavior, time_s, time_s, place, *details, others=others)
        if ethogram[behavior]["type"].casefold().startswith("state"):
            edges.append((event, None))
        else:
            points.append(event)
    return sorted(points + pair_states(edges), key=lambda row: row.start_s)


def _played(time_s: float, created_s: list[float] | None, lengths_s: list[float]) -> float:
    """With creation times as offsets, a time is its file's creation plus the time within it."""
    if created_s is None:
        return time_s
    begun = [file for file, start_s in enumerate(created_s) if start_s <= time_s]
    file = max(begun, key=created_s.__getitem__, default=0)
    return round(sum(lengths_s[:file]) + time_s - created_s[file], 3)


def write_boris_project(
    playlists: Playlists, points: Collection[str], path: Path, also: Collection[str] = ()
) -> None:
    """Each recording is an observation. Videos are named by their path from the project.

    `also` are behaviors for its ethogram that may have no event.
    """
    now = datetime.now().isoformat(timespec="seconds")
    rows = [row for files in playlists.values() for file in files for row in file.rows]
    sets = _modifier_sets(rows)
    observations = {
        name: _written_observation(files, points, sets, path.parent) | {"date": now}
        for name, files in playlists.items()
    }
    used = {event[2] for stored in observations.values() for event in stored["events"]}
    behaviors = sorted(used | set(also), key=lambda name: (name == OBSERVED, name))
    names = sorted({row.subject for row in rows} - {""})
    subjects = ({"key": "", "name": name, "description": ""} for name in names)
    project = {
        "time_format": "hh:mm:ss",
        "project_date": now,
        "project_name": path.stem,
        "project_description": "Written by boutline.",
        "project_format_version": "7.0",
        "subjects_conf": _numbered(subjects),
        "behaviors_conf": _numbered(
            {
                "type": "Point event" if name in points else "State event",
                "key": KEYS[number : number + 1],
                "code": name,
                "description": "The time that was watched" if name == OBSERVED else "",
                "color": "",
                "category": "",
                "modifiers": _numbered(starmap(_described, enumerate(sets[name], 1))),
                "excluded": "",
                "coding map": "",
            }
            for number, name in enumerate(behaviors)
        ),
        "observations": observations,
        "behavioral_categories": [],
        "independent_variables": {},
        "coding_map": {},
        "behaviors_coding_map": [],
        "converters": {},
    }
    with replacing(path) as scratch:
        # BORIS reads the file in the computer's own encoding, so it must be plain ASCII.
        scratch.write_text(json.dumps(project, ensure_ascii=True), encoding="ascii")


def _written_observation(
    files: Sequence[Media], points: Collection[str], sets: dict[str, list[set[str]]], home: Path
) -> dict[str, Any]:
    rows, start_s, lengths_s = [], 0.0, {}
    observed = [row for file in files for row in file.rows if row.behavior == OBSERVED]
    # An observation was watched throughout unless it says otherwise, so that needs no length.
    whole = [(file.name, "", 0, file.length_s) for file in files]
    throughout = whole == [(row.recording, row.subject, row.start_s, row.end_s) for row in observed]
    for file in files:
        name = relative_name(file.path, home) if file.path else file.name
        for row in file.rows:
            if row.behavior == OBSERVED and throughout:
                continue
            first_s, last_s = (start_s + time_s for time_s in file.as_played(row))
            rows.append(replace(row, start_s=first_s, end_s=last_s))
        lengths_s[name] = round(file.lead_s + file.length_s, 3)
        start_s += lengths_s[name]
    rows, interval_s = merged(rows, points), [0.0, 0.0]
    if any(row.behavior == OBSERVED and row.start_s < row.end_s for row in rows):
        rows = [
            row
            for row in rows
            if row.behavior != OBSERVED or row.subject or row.start_s < row.end_s
        ]
    watched = [row for row in rows if row.behavior == OBSERVED]
    # BORIS has room for one span that was watched. Any more become a state of their own.
    if len(watched) == 1 and not watched[0].subject and watched[0].end_s > watched[0].start_s:
        rows.remove(only := watched[0])
        if only.start_s > 0 or abs(only.end_s - start_s) > 0.002:
            interval_s = [only.start_s, only.end_s]
    if math.isinf(start_s) and watched:
        # Until BORIS opens the last file and measures it, its analyses take this for the length.
        before_s = sum(list(lengths_s.values())[:-1])
        lengths_s[name] = round(max(row.end_s for row in rows + watched) - before_s, 3) or math.inf
    events = []
    for row in rows:
        options = row.modifiers.split("|") if row.modifiers else []
        modifiers = "|".join(options + ["None"] * (len(sets[row.behavior]) - len(options)))
        times_s = [row.start_s] if row.behavior in points else [row.start_s, row.end_s]
        events += [[time_s, row.subject, row.behavior, modifiers, ""] for time_s in times_s]
    observation = {
        "description": "",
        "time offset": 0.0,
        "events": sorted(events, key=lambda event: event[:3]),
        "observation time interval": interval_s,
        "independent_variables": {},
        "visualize_spectrogram": False,
        "visualize_waveform": False,
        "close_behaviors_between_videos": False,
    }
    if len(files) == 1 and not any(map(names_a_video, lengths_s)):
        return observation | {"type": "LIVE", "file": {}, "scan_sampling_time": 0}
    # BORIS asks to pick a file again if it has no length or rate, so give each that is known.
    named = zip(lengths_s, files, strict=True)
    rates = {name: round(file.rate, 3) for name, file in named if file.rate}
    lengths = {name: length_s for name, length_s in lengths_s.items() if math.isfinite(length_s)}
    return observation | {
        "type": "MEDIA",
        "file": {str(player + 1): [] if player else list(lengths_s) for player in range(PLAYERS)},
        "media_info": {
            "length": lengths,
            "fps": rates,
            "hasVideo": dict.fromkeys(lengths_s, True),
            "hasAudio": dict.fromkeys(lengths_s, False),
            "offset": {"1": 0.0},
        },
    }


def _modifier_sets(rows: Sequence[Label]) -> dict[str, list[set[str]]]:
    sets: dict[str, list[set[str]]] = defaultdict(list)
    for row in rows:
        for number, choice in enumerate(row.modifiers.split("|") if row.modifiers else ()):
            sets[row.behavior] += [set()] * (number == len(sets[row.behavior]))
            sets[row.behavior][number].add(choice)
    return sets


def _described(number: int, options: set[str]) -> dict[str, Any]:
    values = sorted({option for choice in options for option in choice.split(",")} - {"None"})
    kind = SEVERAL_CHOICES if any("," in choice for choice in options) else ONE_CHOICE
    return {"name": f"modifier {number}", "description": "", "type": kind, "values": values}


def _numbered(items: Iterable[Any]) -> dict[str, Any]:
    return {str(number): item for number, item in enumerate(items)}
