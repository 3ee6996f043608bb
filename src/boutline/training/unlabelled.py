"""Choosing a sample of the recordings that have no labels, for self-training."""

from collections.abc import Sequence

import numpy as np

from boutline.core import spans
from boutline.core.bouts import Bouts
from boutline.core.diagnostics import Diagnostics
from boutline.core.files import cache_key
from boutline.core.recording import Recording
from boutline.core.spans import Flags
from boutline.core.turns import in_turns
from boutline.footage.recordings import index_parts
from boutline.footage.tracks import subjects_of
from boutline.inference.decode import blocks_of
from boutline.labelling.study import Labelled, Study
from boutline.models.encoder import BLOCK_STRIDES, Encoder
from boutline.training.examples import Examples

# Opening a long file takes time, so each gives at least this share of the sample if it can.
MIN_SHARE = 0.15


class _Silent(Diagnostics):
    """A recording that cannot be read is passed over here. Predicting it reports why."""

    def warn(self, text: str, heading: str = "Note") -> None:
        pass


def unlabelled_recordings(study: Study) -> list[Recording]:
    """Return the recordings in which nothing was scored."""
    scored = {subject.recording.name for subject in study.labelled}
    return [recording for recording in study.recordings if recording.name not in scored]


def sample_unlabelled(study: Study, encoder: Encoder, frames: int) -> list[Labelled]:
    """Return some subjects, each with the chosen stretches as its observed time and no bouts."""
    pool, chosen, taken = unlabelled_recordings(study), [], 0.0
    for recording in _in_turn(pool):
        if taken >= frames:
            break
        subjects = subjects_of(recording, index_parts(recording, _Silent()), study.tracks)
        for subject, parts in subjects.items():
            blocks = [(part, block) for part in parts for block in blocks_of(encoder, part)]
            share = _share(frames, len(pool)) / len(subjects)
            picked = [blocks[number] for number in _spread(len(blocks), share)]
            stretches_s = [np.add((b.start_s, b.end_s), part.offset_s) for part, b in picked]
            in_view = spans.union(*(part.in_view + part.offset_s for part in parts))
            observed = spans.intersect(spans.merge(stretches_s), in_view)
            if len(observed):
                taken += spans.total(observed) / encoder.stride_in(parts[0].index)
                chosen.append(Labelled(recording, subject, parts, Bouts(observed, {}), ()))
    return chosen


def fold_sample(study: Study, examples: Examples, held_out: Flags, frames: int) -> Flags:
    """Return the samples that self-training would get if the `held_out` had no labels.

    The `examples` hold the study's labelled subjects, and then those of `sample_unlabelled`. The
    held-out recordings join the pool, so they are seen as often as any unlabelled one is.
    """
    first = len(study.labelled)
    numbers = [*np.unique(examples.recording[held_out]), *range(first, len(examples.recordings))]
    rows_of: dict[str, list[range]] = {}
    for number in numbers:
        rows = range(*examples.starts[number : number + 2])
        rows_of.setdefault(examples.recordings[number].key[0], []).append(rows)
    scored = {subject.recording.name: subject.recording for subject in study.labelled}
    pool = [scored[name] for name in rows_of if name in scored] + unlabelled_recordings(study)
    chosen, taken = np.zeros(len(examples), bool), 0
    for recording in _in_turn(pool):
        if taken >= frames:
            break
        # One that was not read for the final model still takes up a block of the sample.
        unread = recording.name not in rows_of and bool(held_out.any())
        taken += unread * BLOCK_STRIDES
        for rows in (subjects := rows_of.get(recording.name, [])):
            starts = rows[::BLOCK_STRIDES]
            for block in _spread(len(starts), _share(frames, len(pool)) / len(subjects)):
                chosen[starts[block] : min(starts[block] + BLOCK_STRIDES, rows.stop)] = True
            taken += int(chosen[rows.start : rows.stop].sum())
    return chosen


def _share(frames: int, recordings: int) -> float:
    return frames * max(1 / recordings, MIN_SHARE)


def _spread(blocks: int, frames: float) -> list[int]:
    """Number enough blocks to hold so many frames, evenly spaced."""
    count = min(max(round(frames / BLOCK_STRIDES), 1), blocks)
    return [(2 * number + 1) * blocks // (2 * count) for number in range(count)]


def _in_turn(pool: Sequence[Recording]) -> list[Recording]:
    """The groups take turns. Names fix the order, so new labels or footage change it little."""
    shuffled = sorted(pool, key=lambda recording: cache_key(recording.name))
    return in_turns(shuffled, lambda recording: recording.group)
