"""Writing a project that VGG Image Annotator 3 opens."""

import json
import time
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

from boutline.core.files import replacing
from boutline.formats.labels.media import Playlists, merged
from boutline.formats.labels.via import SEQUENCE

# VIA draws a timeline for each value of the first.
ATTRIBUTES = ("behavior", "subject", "modifiers")
TEXT, VIDEO, LOCAL, FILE_ADDRESS = 1, 4, 1, 3


def write_via_project(playlists: Playlists, points: Collection[str], path: Path) -> None:
    """A point event is a segment without length, since VIA's timelines show no instants."""
    files: dict[str, Any] = {}
    entries: dict[str, Any] = {}
    for name, own in playlists.items():
        start_s = 0.0
        for media in own:
            number = str(len(files) + 1)
            files[number] = {
                "fid": number,
                "fname": media.name,
                "type": VIDEO,
                "loc": FILE_ADDRESS if media.path else LOCAL,
                "src": media.path.resolve().as_uri() if media.path else "",
                SEQUENCE: {"part_of": name, "file_starts_s": start_s} if len(own) > 1 else {},
            }
            start_s = round(start_s + media.lead_s + media.length_s, 3)
            played = ((row, media.as_played(row)) for row in media.rows)
            for row in merged((replace(r, start_s=a, end_s=b) for r, (a, b) in played), points):
                values = {str(at): getattr(row, role) for at, role in enumerate(ATTRIBUTES, 1)}
                entries[f"{number}_{len(entries):08}"] = {
                    "vid": number,
                    "flg": 0,
                    "z": [row.start_s, row.end_s],
                    "xy": [],
                    "av": {key: value for key, value in values.items() if value},
                }
    used = {"1"} | {key for entry in entries.values() for key in entry["av"]}
    segment = {"anchor_id": "FILE1_Z2_XY0", "type": TEXT, "desc": "", "options": {}}
    project = {
        "project": {
            "pid": "__VIA_PROJECT_ID__",
            "rev": "__VIA_PROJECT_REV_ID__",
            "rev_timestamp": "__VIA_PROJECT_REV_TIMESTAMP__",
            "pname": path.stem,
            "creator": "boutline",
            "created": round(1000 * time.time()),
            "data_format_version": "3.1.1",
            "vid_list": list(files),
        },
        "config": {
            "file": {"loc_prefix": dict.fromkeys("1234", "")},
            "ui": {"file_content_align": "center", "gtimeline_visible_row_count": "4"},
        },
        "attribute": {
            str(at): {"aname": name, **segment, "default_option_id": ""}
            for at, name in enumerate(ATTRIBUTES, 1)
            if str(at) in used
        },
        "file": files,
        "view": {number: {"fid_list": [number]} for number in files},
        "metadata": entries,
    }
    with replacing(path) as scratch:
        scratch.write_text(json.dumps(project), encoding="ascii")
