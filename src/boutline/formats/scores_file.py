"""Scores, kept compactly in scores.npz, and the table that can be made from them."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from boutline.core import spans
from boutline.core.errors import InputError
from boutline.core.ethogram import Behavior, Ethogram
from boutline.core.scores import COMPUTED, Scores
from boutline.core.tracks import Key
from boutline.formats.content import DAMAGED_ZIP
from boutline.formats.output_folder import read_manifest

SCORES_FILE = "scores.npz"
# Each field of the scores, and the array that says how much of it is each recording's.
FIELDS = ("times_s", "rows"), ("values", "rows"), ("observed", "spans"), ("computed", "rows")


def write_scores(scores: Mapping[Key, Scores], ethogram: Ethogram, folder: Path) -> None:
    """Lay the recordings end to end, with how many rows and observed spans each has."""
    every, behaviors = scores.values(), ethogram.names
    np.savez_compressed(
        folder / SCORES_FILE,
        recordings=np.array([name for name, _ in scores], dtype=str),
        subjects=np.array([subject for _, subject in scores], dtype=str),
        behaviors=np.array(behaviors, dtype=str),
        kinds=np.array([behavior.kind for behavior in ethogram.behaviors], dtype=str),
        exclusive=ethogram.exclusive,
        rows=np.array([len(one.times_s) for one in every], dtype=np.int64),
        spans=np.array([len(one.observed) for one in every], dtype=np.int64),
        times_s=np.concatenate([np.zeros(0), *(one.times_s for one in every)]),
        values=np.concatenate(
            [np.zeros((0, len(behaviors))), *(one.values for one in every)], dtype=np.float32
        ),
        computed=np.concatenate([np.zeros(0, bool), *(one.exact for one in every)]),
        observed=np.concatenate([spans.as_spans(), *(one.observed for one in every)]),
    )


def read_stored_scores(folder: Path) -> tuple[Ethogram, dict[Key, Scores]]:
    """Return what `write_scores` was given."""
    read_manifest(folder)
    try:
        with np.load(folder / SCORES_FILE) as stored:
            behaviors = map(Behavior, stored["behaviors"].tolist(), stored["kinds"].tolist())
            ethogram = Ethogram(tuple(behaviors), bool(stored["exclusive"]))
            parts = (np.split(stored[name], stored[counts].cumsum()) for name, counts in FIELDS)
            keys = zip(stored["recordings"].tolist(), stored["subjects"].tolist(), strict=True)
            return ethogram, dict(zip(keys, map(Scores, *parts), strict=False))
    except (KeyError, *DAMAGED_ZIP) as error:
        raise InputError(
            f"{folder / SCORES_FILE} is missing or damaged. Give the folder of an evaluation or "
            "of predictions."
        ) from error


def read_scores(results: str | Path) -> pd.DataFrame:
    """Return the scores table of a folder of results, with a column for each behavior."""
    ethogram, scores = read_stored_scores(Path(results))
    every, none = scores.values(), np.zeros((0, len(ethogram.names)), np.float32)
    table = pd.DataFrame(np.concatenate([none, *(s.values for s in every)]), columns=ethogram.names)
    keys = np.array([*scores], object).reshape(-1, 2).repeat([len(s.values) for s in every], axis=0)
    if any(subject for _, subject in scores):
        table.insert(0, "subject", keys[:, 1])
    table.insert(0, "time_s", np.concatenate([np.zeros(0), *(s.times_s for s in every)]))
    table.insert(0, "recording", keys[:, 0])
    table[COMPUTED] = np.concatenate([np.zeros(0, bool), *(s.exact for s in every)])
    return table
