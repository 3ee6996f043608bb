"""Dividing footage into snippets, and keeping those with an animal in them."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from boutline.core.adaptation import SnippetSettings
from boutline.core.boxes import Boxes
from boutline.core.errors import InputError, UnreadableVideoError
from boutline.core.recording import Recording
from boutline.core.wording import counted
from boutline.pipeline.footage import Part, Problems, index_parts
from boutline.pipeline.subjects import Tracks
from boutline.tracking.detector import Detector
from boutline.training.adaptation.snippets import Snippet, snippets_of
from boutline.training.checkpoints import Checkpoint
from boutline.video.clips import clip_frames
from boutline.video.frames import frame_size
from boutline.video.health import NO_FRAME


def find_snippets(
    recordings: Sequence[Recording],
    finder: Tracks | Detector | None,
    settings: SnippetSettings,
    checkpoints: Path,
    problems: Problems,
    without: Collection[str],
) -> tuple[list[Snippet], dict[str, list[str]], int]:
    """Return the snippets, the files of each recording that gave any, and how many were empty.

    Copies of a file count once. A detector's boxes are kept in `checkpoints` for a second start.
    """
    kept, seen, empty, files = [], dict[str, list[str]](), 0, set(without)
    with problems.progress.task("Finding snippets", len(recordings)) as advance:
        for recording in recordings:
            parts = index_parts(recording, problems)
            subjects = finder.follow(recording, parts) if isinstance(finder, Tracks) else {}
            for at, part in enumerate(parts):
                if part.index.fingerprint in files:
                    continue
                files.add(part.index.fingerprint)
                if not frame_size(part.index):
                    problems.fail(f"{part.chapter.name}: {NO_FRAME}")
                    continue
                every = own = list(snippets_of(part.index, settings))
                if finder:
                    boxes = (
                        _detected(every, finder, checkpoints)
                        if isinstance(finder, Detector)
                        else [_tracked(one, [s[at] for s in subjects.values()]) for one in every]
                    )
                    own = [replace(s, boxes=b) for s, b in zip(every, boxes, strict=True) if len(b)]
                kept += own
                empty += len(every) - len(own)
                if own:
                    seen.setdefault(recording.name, []).append(part.index.fingerprint)
            advance(1)
    if not kept:
        raise InputError(
            f"No animal is in any of the {counted(empty, 'snippet')}. Check the tracks or the "
            "prompt, or leave them out to use whole frames."
            if empty
            else "None of the footage can be read as video, so there is nothing to adapt to."
        )
    return kept, seen, empty


def _tracked(snippet: Snippet, animals: Sequence[Part]) -> Boxes:
    time_s, frame_s = snippet.index.shown_s[snippet.middle], snippet.index.frame_s
    tracks = (one.track for one in animals if one.track)
    boxes = [track.box_at(time_s) for track in tracks if track.shows(time_s, time_s + frame_s)]
    return np.reshape(boxes, (-1, 4))


def _detected(snippets: Sequence[Snippet], detector: Detector, folder: Path) -> list[Boxes]:
    if not snippets:
        return []
    index, middles = snippets[0].index, np.array([one.middle for one in snippets])
    kept = Checkpoint.of(
        folder, [repr((index.fingerprint, detector.made_from)).encode(), bytes(middles)]
    )
    if not (stored := kept.read()):
        try:
            frames = clip_frames(index, middles)
            found = [detector(detector.picture(frame), frame.size)[0] for frame in frames]
        except UnreadableVideoError:
            return [np.zeros((0, 4))] * len(snippets)
        counts = torch.tensor([len(one) for one in found])
        kept.write(stored := {"boxes": torch.from_numpy(np.concatenate(found)), "counts": counts})
    return np.split(stored["boxes"].numpy(), stored["counts"].numpy().cumsum()[:-1])
