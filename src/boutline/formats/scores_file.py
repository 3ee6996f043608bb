"""Scores, kept compactly in scores.npz, and the table that can be made from them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from boutline.core import spans
from boutline.core.errors import InputError
from boutline.core.scores import Scores
from boutline.formats.output_folder import read_manifest

SCORES_FILE = "scores.npz"


def write_scores(scores: Mapping[str, Scores], behaviors: Sequence[str], folder: Path) -> None:
    """Lay the recordings end to end, with how many rows and observed spans each has."""
    every = scores.values()
    np.savez_compressed(
        folder / SCORES_FILE,
        recordings=np.array(list(scores), dtype=str),
        behaviors=np.array(behaviors, dtype=str),
        rows=np.array([len(one.times_s) for one in every], dtype=np.int64),
        spans=np.array([len(one.observed) for one in every], dtype=np.int64),
        times_s=np.concatenate([np.zeros(0), *(one.times_s for one in every)]),
        values=np.concatenate(
            [np.zeros((0, len(behaviors))), *(one.values for one in every)], dtype=np.float32
        ),
        observed=np.concatenate([spans.as_spans(), *(one.observed for one in every)]),
    )


def read_scores(results: str | Path) -> pd.DataFrame:
    """Return the scores table of a folder of results: recording, time_s, and each behavior."""
    path = Path(results) / SCORES_FILE
    read_manifest(path.parent)
    try:
        with np.load(path) as stored:
            table = pd.DataFrame(stored["values"], columns=stored["behaviors"].tolist())
            names = np.repeat(stored["recordings"].astype(object), stored["rows"])
            table.insert(0, "time_s", stored["times_s"])
    except (OSError, ValueError, KeyError, EOFError, BadZipFile) as error:
        raise InputError(
            f"{path} is missing or damaged. Give the folder of an evaluation or of predictions."
        ) from error
    table.insert(0, "recording", names)
    return table
