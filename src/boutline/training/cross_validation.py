"""Cross-validation: each group is predicted by a model that learned nothing from it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from torch import Tensor

from boutline.analysis.evaluation.counts import Baseline, HeldOut
from boutline.analysis.segmentation.segment import segment_bouts
from boutline.core.recipe import EvaluationSettings
from boutline.core.rule import BoutRule
from boutline.core.scores import CoarsePass, Scores
from boutline.core.spans import Flags, Floats, Ints
from boutline.inference.coarse_pass import CoarsePassFitter
from boutline.training.examples import Examples

INNER_FOLDS = 3
VALIDATION_PARTS = 5
# The shares of the training labels on a learning curve.
LABEL_SHARES = (0.25, 0.5, 1.0)


@dataclass(frozen=True)
class Tested:
    """One fold's rule, and the scores of its recordings by number.

    `by_share` has the same for each of `LABEL_SHARES`, if training is cheap enough to repeat.
    `saw_pictures` says that self-training saw some of those recordings, without their labels.
    """

    scores: Mapping[int, Scores]
    rule: BoutRule
    by_share: Mapping[float, Mapping[int, Scores]] = field(default_factory=dict)
    saw_pictures: bool = False


def outer_folds(examples: Examples, settings: EvaluationSettings) -> list[Flags]:
    """Return the samples that each fold of an evaluation holds out."""
    group = _group_numbers(examples, examples.watched, 0)
    return _assign_folds(examples, examples.watched, group, count_folds(group.max() + 1, settings))


def count_folds(groups: int, settings: EvaluationSettings) -> int:
    """Return the number of folds in an evaluation of so many groups."""
    return groups if groups <= settings.alone_up_to else min(settings.folds, groups)


def gather_folds(
    examples: Examples, folds: Sequence[Flags], tested: Iterable[Tested], share: float | None = None
) -> list[HeldOut]:
    """Return every recording's result, or its result with some `share` of the labels."""
    ethogram, results = examples.ethogram, {}
    for held_out, fold in zip(folds, tested, strict=True):
        training = np.unique(examples.recording[examples.watched & ~held_out])
        baseline = Baseline([examples.truth[number] for number in training], ethogram)
        for number, scores in (fold.by_share[share] if share else fold.scores).items():
            recording = examples.recordings[number]
            name, subject = recording.key
            truth = recording.labels.within(scores.observed)
            results[number] = HeldOut(
                name,
                recording.group_levels[0],
                truth,
                segment_bouts(scores, ethogram, fold.rule),
                baseline.predict(truth.observed),
                scores,
                subject=subject,
                still=recording.still,
            )
    return [results[number] for number in sorted(results)]


def inner_folds(
    examples: Examples, training: Flags, folds: int = INNER_FOLDS, min_members: int = 2
) -> list[Flags]:
    """Split training samples by the widest grouping that has enough members, or else by time."""
    for level in range(len(examples.recordings[0].group_levels)):
        member = _group_numbers(examples, training, level)
        if member.max() + 1 >= min_members:
            return _assign_folds(examples, training, member, min(folds, member.max() + 1))
    progress = _shares(examples, training).sum(axis=1).cumsum()
    part = np.minimum(progress / progress[-1] * folds, folds - 1).astype(int)
    # A bout goes whole to the part in which it starts.
    targets = examples.targets.numpy()[training]
    starts = np.r_[True, np.diff(targets, axis=0).any(axis=1)]
    return _as_flags(training, part[starts][starts.cumsum() - 1])


def validation_part(examples: Examples, training: Flags) -> Flags | None:
    """Return about a fifth of the training samples to validate on, if that can be spared.

    It is the part with the most classes, of those that leave examples of every class to train on.
    """
    targets = examples.targets.numpy() > 0
    parts = [
        part
        for part in inner_folds(examples, training, VALIDATION_PARTS)
        if (targets[training & ~part].any(axis=0) == targets[training].any(axis=0)).all()
    ]
    return max(parts, key=lambda part: (targets[part].any(axis=0).sum(), -part.sum()), default=None)


def fit_coarse_pass(
    fitter: CoarsePassFitter, examples: Examples, held_out: Flags, scores: Tensor, estimates: Tensor
) -> CoarsePass | None:
    """Fit it to the samples that were `held_out`. Both tensors have a row for every sample."""
    numbers = np.unique(examples.recording[held_out])
    computed = [examples.scores_of(number, scores, held_out) for number in numbers]
    estimated = [examples.scores_of(number, estimates, held_out) for number in numbers]
    return fitter.fit(computed, estimated, examples.truth)


def _group_numbers(examples: Examples, chosen: Flags, level: int) -> Ints:
    names = [recording.group_levels[level] for recording in examples.recordings]
    _, numbers = np.unique(names, return_inverse=True)
    return np.unique(numbers[examples.recording[chosen]], return_inverse=True)[1]


def _assign_folds(examples: Examples, chosen: Flags, member: Ints, folds: int) -> list[Flags]:
    """Give each member, largest first, to the fold that has the least of its behaviors."""
    shares = np.zeros((member.max() + 1, examples.targets.shape[1]))
    np.add.at(shares, member, _shares(examples, chosen))
    loads = np.zeros((folds, shares.shape[1]))
    fold_of = np.zeros(len(shares), dtype=np.int64)
    for number in np.argsort(-shares.max(axis=1), kind="stable"):
        fold_of[number] = np.lexsort((loads.sum(axis=1), loads @ shares[number]))[0]
        loads[fold_of[number]] += shares[number]
    return _as_flags(chosen, fold_of[member])


def _shares(examples: Examples, chosen: Flags) -> Floats:
    targets = examples.targets.numpy()[chosen].astype(np.float64)
    return np.asarray(targets / np.maximum(targets.sum(axis=0), 1))


def _as_flags(chosen: Flags, fold_numbers: Ints) -> list[Flags]:
    everywhere = np.full(len(chosen), -1)
    everywhere[chosen] = fold_numbers
    return [everywhere == number for number in np.unique(fold_numbers)]
