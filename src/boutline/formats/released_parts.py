"""Finding which videos results of boutline 0.1 are of. Only their `parts` folder says so."""

from collections import defaultdict
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from boutline.formats.fingerprints import Identities, Identity
from boutline.formats.scores_file import read_stored_scores
from boutline.formats.shelf import KEY_LENGTH, Shelf, key_of
from boutline.formats.sources import SOURCES_FILE, read_sources

TELLING_ROWS = 16


def identities_in_parts(folder: Path) -> Identities:
    """Parts have no recording's name, so its own are found by the scores that it begins with.

    A recording is left out if its parts are gone, or if several videos gave those scores.
    """
    shelf, keys = Shelf(folder / "parts", "*"), set[str]()
    for path in folder.glob("parts/*.lines"):
        with path.open("rb") as file:
            keys |= {line[:KEY_LENGTH].decode(errors="replace") for line in file}
    videos: dict[tuple[str, bytes], set[tuple[str, ...]]] = defaultdict(set)
    for key in keys:
        for outline in shelf.get(key_of(key)):
            for piece in shelf.get(key):
                for subject, arrays in piece["arrays"].items():
                    read = tuple(outline["fingerprints"].get(subject, ()))
                    videos[subject, _beginning(arrays["values"])].add(read)
    recordings = read_sources(folder / SOURCES_FILE, folder).recordings
    chapters = {recording.name: len(recording.chapters) for recording in recordings}
    identities = {}
    for (name, subject), scores in read_stored_scores(folder)[1].items():
        match list(videos[subject, _beginning(scores.values)]):
            case [fingerprints] if len(fingerprints) == chapters[name] and len(scores.values):
                identities[name] = [Identity("", fingerprint) for fingerprint in fingerprints]
    return identities


def _beginning(scores: NDArray[np.float32]) -> bytes:
    return scores[:TELLING_ROWS].astype(np.float32).tobytes()
