"""Writing a project that BORIS opens."""

import json
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

from boutline.core.bouts import Label
from boutline.core.ethogram import OBSERVED
from boutline.core.files import replacing
from boutline.core.recording import names_a_video
from boutline.formats.labels.media import Media, Playlists, merged
from boutline.formats.recordings_table import relative_name

PLAYERS = 8
ONE_CHOICE, SEVERAL_CHOICES = 0, 1
KEYS = "abcdefghijklmnopqrstuvwxyz0123456789"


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
        name: _observation(files, points, sets, path.parent) | {"date": now}
        for name, files in playlists.items()
    }
    used = {event[2] for one in observations.values() for event in one["events"]}
    behaviors = sorted(used | set(also), key=lambda name: (name == OBSERVED, name))
    subjects = sorted({row.subject for row in rows} - {""})
    project = {
        "time_format": "hh:mm:ss",
        "project_date": now,
        "project_name": path.stem,
        "project_description": "Written by boutline.",
        "project_format_version": "7.0",
        "subjects_conf": _numbered(
            {"key": "", "name": name, "description": ""} for name in subjects
        ),
        "behaviors_conf": _numbered(
            {
                "type": "Point event" if name in points else "State event",
                "key": KEYS[at : at + 1],
                "code": name,
                "description": "The time that was watched" if name == OBSERVED else "",
                "color": "",
                "category": "",
                "modifiers": _numbered(_described(*one) for one in enumerate(sets[name], 1)),
                "excluded": "",
                "coding map": "",
            }
            for at, name in enumerate(behaviors)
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


def _numbered(items: Iterable[Any]) -> dict[str, Any]:
    return {str(at): one for at, one in enumerate(items)}


def _modifier_sets(rows: Sequence[Label]) -> dict[str, list[set[str]]]:
    sets: dict[str, list[set[str]]] = defaultdict(list)
    for row in rows:
        for at, choice in enumerate(row.modifiers.split("|") if row.modifiers else ()):
            sets[row.behavior] += [set()] * (at == len(sets[row.behavior]))
            sets[row.behavior][at].add(choice)
    return sets


def _described(number: int, choices: set[str]) -> dict[str, Any]:
    values = sorted({one for choice in choices for one in choice.split(",")} - {"None"})
    kind = SEVERAL_CHOICES if any("," in choice for choice in choices) else ONE_CHOICE
    return {"name": f"modifier {number}", "description": "", "type": kind, "values": values}


def _observation(
    files: Sequence[Media], points: Collection[str], sets: dict[str, list[set[str]]], home: Path
) -> dict[str, Any]:
    rows, start_s, lengths_s = [], 0.0, {}
    said = [row for file in files for row in file.rows if row.behavior == OBSERVED]
    # An observation was watched throughout unless it says otherwise, so that needs no length.
    throughout = [(r.recording, r.subject, r.start_s, r.end_s) for r in said] == [
        (f.name, "", 0, f.length_s) for f in files
    ]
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
        rows = [r for r in rows if r.behavior != OBSERVED or r.subject or r.start_s < r.end_s]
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
        choices = row.modifiers.split("|") if row.modifiers else []
        modifiers = "|".join(choices + ["None"] * (len(sets[row.behavior]) - len(choices)))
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
    rates = {name: round(f.rate, 3) for name, f in zip(lengths_s, files, strict=True) if f.rate}
    return observation | {
        "type": "MEDIA",
        "file": {str(at + 1): [] if at else list(lengths_s) for at in range(PLAYERS)},
        "media_info": {
            "length": {name: own for name, own in lengths_s.items() if math.isfinite(own)},
            "fps": rates,
            "hasVideo": dict.fromkeys(lengths_s, True),
            "hasAudio": dict.fromkeys(lengths_s, False),
            "offset": {"1": 0.0},
        },
    }
