"""Small label files in the layouts of other programs, written as those would."""

import json

import av
import numpy as np

import boutline
from boutline.core.label_rows import LabelOptions
from boutline.labelling.read import read_label_file

COLUMNS = ["recording", "behavior", "start_s", "end_s"]


def read_bout_table(path):
    return read_label_file(path, LabelOptions()).labels


def saved(folder, content, name="labels.txt", encoding="utf-8"):
    text = content if isinstance(content, str) else json.dumps(content)
    (folder / name).write_bytes(text.encode(encoding))
    return folder / name


def rows(path, *more, watched=False, **options):
    """The bouts that `labels` finds in a file, or the time that was watched."""
    table = boutline.labels(path, quiet=True, **options).table
    table = table[(table.behavior == "observed") == watched]
    return sorted(map(tuple, table.reindex(columns=[*COLUMNS, *more], fill_value="").to_numpy()))


def observation(files, events, **more):
    """`files` has each one's length. An event is a time, a behavior, a subject and a modifier."""
    return {
        "type": "MEDIA" if files else "LIVE",
        "file": {"1": list(files), "2": []} if files else [],
        "time offset": 0.0,
        "events": [[e[0], (*e, "")[2], e[1], (*e, "", "")[3], ""] for e in events],
        "media_info": {"length": {"stale.avi": 7.0, **files}},
    } | more


def boris(folder, name="study.boris", **observations):
    kinds = {"feed": "State", "rest": "State", "out of sight": "State", "call": "Point"}
    ethogram = [{"code": code, "type": f"{kind} event"} for code, kind in kinds.items()]
    project = {"behaviors_conf": dict(enumerate(ethogram)), "observations": observations}
    return saved(folder, project, name)


def blank_video(path, length_s, rate=10, **tags):
    path.parent.mkdir(parents=True, exist_ok=True)
    # A vendor's tags are stored apart from the standard ones.
    flags = {"movflags": "use_metadata_tags"} if any("." in tag for tag in tags) else {}
    with av.open(str(path), "w", format="mp4", options=flags) as output:
        output.metadata.update(tags)
        stream = output.add_stream("mpeg4", rate=rate, width=64, height=48)
        picture = np.full((48, 64, 3), sum(path.name.encode()) % 256, np.uint8)
        for _ in range(round(length_s * rate)):
            output.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
        output.mux(stream.encode(None))
    return path
