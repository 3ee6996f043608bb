"""Labels given by sorting clips or still frames into one folder for each behavior."""

import math
from collections.abc import Iterable
from pathlib import Path

from boutline.core.bouts import Label
from boutline.core.errors import InputError, refuse_all
from boutline.core.wording import as_text


def read_clip_folders(root: Path, videos: Iterable[Path]) -> list[Label]:
    """Label each file throughout with the name of the folder directly under `root`."""
    labels, problems = [], []
    for video in videos:
        behavior, *rest = video.relative_to(root).parts
        if not rest:
            problems.append(f"{video} is in no behavior's folder. Move it into one, or elsewhere.")
        labels.append(
            Label(as_text(str(video.absolute())), as_text(behavior), 0.0, math.inf, str(video))
        )
    refuse_all(problems)
    if len({label.behavior for label in labels}) < 2:
        raise InputError(
            f"{root} is a folder, so it is read as clips sorted into one folder for each behavior, "
            "but it has fewer than two folders with video or pictures. Give the folder that holds "
            "the behaviors' folders, or a bout table."
        )
    return labels
