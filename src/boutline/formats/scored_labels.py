"""The labels of a `run`, kept with its results so that they still stand after a later `predict`."""

from collections.abc import Mapping
from pathlib import Path

from pydantic import BaseModel, ValidationError

from boutline.core import spans
from boutline.core.bouts import Bouts
from boutline.core.messages import InputError
from boutline.core.tracks import Key
from boutline.formats.sources import CardExcerpt, Identities, Identity

LABELS_FILE = "scored.json"


class _Subject(BaseModel):
    key: Key
    files: list[Identity]
    observed: list[tuple[float, float]]
    bouts: dict[str, list[tuple[float, float]]]


class _Stored(BaseModel):
    card: CardExcerpt
    subjects: list[_Subject]


def write_scored(
    labels: Mapping[Key, Bouts], card: CardExcerpt, identities: Identities, folder: Path
) -> None:
    """`card` is of the model that learned from them."""
    subjects = [
        _Subject(
            key=key,
            files=identities[key[0]],
            observed=bouts.observed.tolist(),
            bouts={name: times_s.tolist() for name, times_s in bouts.by_behavior.items()},
        )
        for key, bouts in labels.items()
    ]
    (folder / LABELS_FILE).write_text(
        _Stored(card=card, subjects=subjects).model_dump_json(), encoding="utf-8"
    )


def read_scored(
    folder: Path, identities: Identities
) -> tuple[CardExcerpt | None, dict[Key, Bouts]]:
    """Return the model's card, and the labels of the videos that are still the same."""
    try:
        stored = _Stored.model_validate_json((path := folder / LABELS_FILE).read_bytes())
    except FileNotFoundError:
        return None, {}
    except ValidationError as error:
        raise InputError(f"{path} is damaged. Delete it, and give `run` again.") from error
    return stored.card, {
        subject.key: Bouts(
            spans.as_spans(subject.observed),
            {name: spans.as_spans(times_s) for name, times_s in subject.bouts.items()},
        )
        for subject in stored.subjects
        if subject.files == identities.get(subject.key[0])
    }
