"""All labelled footage as one table of samples."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from boutline.core import spans
from boutline.core.bouts import Bouts
from boutline.core.ethogram import MIN_NONE_SHARE, Ethogram
from boutline.core.recipe import FixedRule
from boutline.core.rule import BoutRule, fixed_rule
from boutline.core.scores import Scores
from boutline.core.spans import Flags, Floats, Spans
from boutline.core.tracks import Key
from boutline.models.cache import read_block

# Nobody places an instant more exactly than this, however many frames are looked at.
MIN_POINT_REACH_S = 0.2


@dataclass(frozen=True)
class Encoded:
    """A labelled subject's cached blocks, each with the time at which its file starts.

    `group_levels` names what it shares footage with, from the widest grouping to the narrowest.
    """

    key: Key
    group_levels: tuple[str, ...]
    labels: Bouts
    still: bool
    blocks: Sequence[tuple[Path, float]]


class Examples:
    """Samples are numbered in time order, recording after recording.

    Some samples lie just outside the watched time. They serve as neighbors and have no target.
    """

    def __init__(self, recordings: Sequence[Encoded], ethogram: Ethogram, stride_s: float) -> None:
        self.recordings, self.ethogram = recordings, ethogram
        self.truth: list[Bouts] = []
        self.spans_s: list[Spans] = []
        times, targets, watched = [], [], []
        for recording in recordings:
            table = np.concatenate([np.zeros((0, 3)), *_times(recording)])
            times_s, spans_s = table[:, 0], table[:, 1:]
            observed = spans.intersect(recording.labels.observed, spans.merge(spans_s))
            # Watched time that holds no sample cannot be predicted, so it is not tested either.
            span_numbers = spans.locate(observed, times_s)
            truth = recording.labels.within(observed[np.unique(span_numbers[span_numbers >= 0])])
            self.truth.append(truth)
            self.spans_s.append(spans_s)
            times.append(times_s)
            targets.append(mark_targets(truth, ethogram, times_s, stride_s))
            watched.append(span_numbers >= 0)
        self.starts = np.cumsum([0, *map(len, times)])
        self.recording = np.repeat(np.arange(len(recordings)), np.diff(self.starts))
        self.times_s: Floats = np.concatenate(times)
        self.watched: Flags = np.concatenate(watched)
        self.targets = torch.from_numpy(np.concatenate(targets)).float()

    def __len__(self) -> int:
        return len(self.times_s)

    def exhaustive(self, chosen: Flags) -> bool:
        """Whether the chosen samples are nearly always in one of several exclusive states."""
        none = self.targets[torch.from_numpy(chosen), -1].mean()
        return bool(self.ethogram.competing_columns and none < MIN_NONE_SHARE)

    def sorted_whole(self, chosen: Flags) -> bool:
        """Whether the behavior never changes within a recording, as in class folders."""
        targets, recording = self.targets.numpy()[chosen], self.recording[chosen]
        return not (np.diff(targets, axis=0).any(axis=1) & (np.diff(recording) == 0)).any()

    def stated_rule(self, fixed: FixedRule, chosen: Flags) -> BoutRule:
        """Apply a recipe's rule, with the background that the chosen samples' labels point to."""
        shares = self.targets[torch.from_numpy(chosen)].mean(0).tolist()
        return fixed_rule(fixed, self.ethogram, self.exhaustive(chosen), shares)

    def scores_of(self, recording: int, scores: Tensor, chosen: Flags | None = None) -> Scores:
        """Pick one recording's watched rows out of all the samples' scores, or only `chosen`."""
        rows = slice(self.starts[recording], self.starts[recording + 1])
        observed = self.truth[recording].observed
        if chosen is not None and (self.watched[rows] & ~chosen[rows]).any():
            observed = spans.intersect(observed, spans.merge(self.spans_s[recording][chosen[rows]]))
        return Scores.over(self.times_s[rows], scores[rows].numpy(), observed)

    def by_recording(self, chosen: Flags, scores: Tensor) -> dict[int, Scores]:
        """Divide the scores of whole recordings' watched samples, which are all that it has."""
        everywhere = torch.zeros(len(self), scores.shape[1])
        everywhere[torch.from_numpy(chosen)] = scores
        numbers = np.unique(self.recording[chosen]).tolist()
        return {number: self.scores_of(number, everywhere) for number in numbers}


def _times(recording: Encoded) -> Iterator[Floats]:
    for path, offset_s in recording.blocks:
        block = read_block(path)
        yield np.column_stack([block["time_s"], block["span_s"]])[~block["is_view"]] + offset_s


def mark_targets(truth: Bouts, ethogram: Ethogram, times_s: Floats, stride_s: float) -> Flags:
    """Return (samples, behaviors + 1). The last column says that no exclusive state is on."""
    marks = np.zeros((len(times_s), len(ethogram.behaviors) + 1), dtype=bool)
    watched = np.flatnonzero(spans.contains(truth.observed, times_s))
    watched_s = times_s[watched]
    for column, behavior in enumerate(ethogram.behaviors):
        bouts = truth.of(behavior.name)
        if behavior.kind == "point":
            bouts = bouts + max(stride_s, MIN_POINT_REACH_S) * np.array([-1, 1])
        marks[watched, column] = spans.contains(spans.merge(bouts), watched_s)
        # A bout that falls between two samples goes to the nearer one.
        missed = bouts[np.diff(watched_s.searchsorted(bouts)).ravel() == 0]
        nearest = ((watched_s[1:] + watched_s[:-1]) / 2).searchsorted(missed.mean(axis=1))
        marks[watched[nearest], column] = True
    marks[watched, -1] = ~marks[watched][:, ethogram.exclusive_columns].any(axis=1)
    return marks
