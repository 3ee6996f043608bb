"""All that is learned from one set of labels: a head, how to weigh its inputs, and a bout rule."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from boutline.analysis.evaluation.counts import average_precision, ranked_counts
from boutline.analysis.segmentation.fit_rule import fit_rule
from boutline.core.bouts import Bouts
from boutline.core.rule import BoutRule
from boutline.core.scores import Values
from boutline.core.spans import Flags, Floats
from boutline.methods.probe.examples import TokenExamples
from boutline.methods.probe.head import DIRECTION, SCENE, Head
from boutline.methods.probe.novelty import Novelty
from boutline.methods.probe.self_training import self_train
from boutline.methods.probe.training import Mapper, Reading, start_head, train_network
from boutline.models.heads import Classes
from boutline.training.cross_validation import inner_folds

# The choices of `Head.gains`. The first has all but direction, and the last has no movement.
GAINS = torch.tensor(
    [
        [whole, whole, whole, close, direction, 1.0]
        for (whole, close), direction in product([(1, 1), (1, 0), (0.4, 0.4), (0, 0)], [0, 1])
    ]
    + [[1, 1, 0, 1, 0, 0]]
)
# A short clip shows little of a movement, and that little differs between set-ups.
FOR_VIDEO, FOR_CLIPS = 0, len(GAINS) - 1
# To replace the default, gains must raise the mean average precision by this much, and by this
# share of its distance from 0 or 1. Direction often belongs to the scene, so it must earn more.
MIN_GAIN, MIN_RELATIVE_GAIN, DIRECTION_PENALTY = 0.01, 0.1, 0.05
# The linear probe gets this share if it keeps so much of the networks' average precision, alone and
# with them. Unlike them, it cannot have learned the lengths of the few bouts that were scored.
FRAME_SHARE, KEPT_ALONE, KEPT_TOGETHER = 0.7, 0.9, 0.98

KNOWN_FRAMES = 500
# The limit of novelty lies this far beyond nearly all the held-out clips.
NEARLY_ALL, LEEWAY = 0.99, 1.1


@dataclass(frozen=True)
class Fitted:
    """A head and its rule. The tensors have a row for every sample.

    `out_of_fold` holds the scores that the rule was fitted to, and `estimates` their single-frame
    estimates. `single` holds those of one network without self-training.
    """

    head: Head
    rule: BoutRule
    scores: Tensor
    single: Tensor
    out_of_fold: Tensor
    estimates: Tensor


def train_single(
    examples: TokenExamples, training: Flags, classes: Classes
) -> tuple[Head, Reading]:
    """Return a head with one temporal network."""
    head, reading = start_head(examples, training, classes)
    clips = examples.sorted_whole(training)
    network = train_network(head, reading, examples, examples.targets, training, 0, clips=clips)
    head.networks = nn.ModuleList([network])
    return head, reading


def fit(
    examples: TokenExamples, training: Flags, unlabelled: Flags, mapper: Mapper = map
) -> Fitted:
    """Learn from the labels of the `training` samples, and the pictures of the `unlabelled`.

    The gains and the bout rule are fitted on folds within `training`.
    """
    classes = Classes(examples.ethogram, exhaustive=examples.exhaustive(training))
    clips, folds = examples.sorted_whole(training), inner_folds(examples, training)
    folds = folds if len(folds) > 1 else []
    parts = [training, *(training & ~fold for fold in folds)]
    trained = iter(mapper(partial(train_single, examples, classes=classes), parts))
    head, reading = next(trained)
    by_gains, frame_logits = _out_of_fold(examples, folds, trained, classes)
    # A behavior that lies in one fold was never both trained on and held out.
    marked = examples.targets.numpy()[:, :-1] > 0
    tested = np.reshape([marked[fold].any(0) for fold in folds], (-1, marked.shape[1])).sum(0) > 1
    logits = _weigh_inputs(head, examples, training, tested, by_gains, frame_logits)

    def scores_of(reading: Reading) -> Tensor:
        logits = head.logits(reading.inputs, reading.frame_logits, examples.runs)
        return classes.probabilities(logits)

    single, distances = scores_of(reading), torch.zeros(len(examples))
    if clips and classes.exhaustive and folds:
        head.novelty, distances = _fit_novelty(head, examples, folds, unlabelled)
        unlabelled = unlabelled & (distances < head.novelty.limit).numpy()
    # Self-training mends a change of appearance, so it has nothing to offer where that is ignored.
    if unlabelled.any() and head.gains[SCENE] == 1:
        reading = self_train(head, reading, examples, training, unlabelled, mapper)
    else:
        train = partial(
            train_network, head, reading, examples, examples.targets, training, clips=clips
        )
        head.networks += nn.ModuleList(mapper(train, range(1, examples.recipe.head.networks)))

    out_of_fold, scores = classes.probabilities(logits), scores_of(reading)
    if head.novelty:
        scores = head.novelty.apply_to(scores, distances, examples.runs)
    rule = _fit_rule(examples, training, out_of_fold, tested, classes)
    return Fitted(head.eval(), rule, scores, single, out_of_fold, head.estimate_from(frame_logits))


def _out_of_fold(
    examples: TokenExamples,
    folds: Sequence[Flags],
    trained: Iterable[tuple[Head, Reading]],
    classes: Classes,
) -> tuple[Tensor, Tensor]:
    """Return the held-out logits of the network with each of the `GAINS`, and of the probe."""
    by_gains = torch.zeros(len(GAINS), len(examples), classes.count)
    frame_logits = torch.zeros(len(examples), classes.count)
    for fold, (head, reading) in zip(map(torch.from_numpy, folds), trained, strict=True):
        for logits, gains in zip(by_gains, GAINS, strict=True):
            all_logits = head.logits(reading.inputs, reading.frame_logits, examples.runs, gains)
            logits[fold] = all_logits[fold]
        frame_logits[fold] = reading.frame_logits[fold]
    return by_gains, frame_logits


def _weigh_inputs(
    head: Head,
    examples: TokenExamples,
    training: Flags,
    tested: Flags,
    by_gains: Tensor,
    frame_logits: Tensor,
) -> Tensor:
    """Set a head's gains, frame shares and estimate line. Return the held-out logits with those."""
    rows, classes = torch.from_numpy(training), head.classes
    marked = examples.targets.numpy()[training, :-1] > 0

    def precisions(logits: Tensor) -> Floats:
        scores = classes.probabilities(logits[rows]).numpy()
        return _precisions(scores[:, tested], marked[:, tested])

    choice = FOR_CLIPS if examples.sorted_whole(training) else FOR_VIDEO
    if (tested == marked.any(0)).all() and tested.any():
        choice = _best(np.array([precisions(logits).mean() for logits in by_gains]), choice)
    head.gains[:], logits = GAINS[choice], by_gains[choice]

    # Exclusive states, and "none of them", share a softmax and so are decided together.
    alone, together = precisions(frame_logits), precisions(logits.lerp(frame_logits, FRAME_SHARE))
    margins = np.zeros((2, classes.count))
    kept = np.stack([alone / KEPT_ALONE, together / KEPT_TOGETHER])
    margins[:, np.flatnonzero(tested)] = kept - precisions(logits)
    if states := examples.ethogram.exclusive_columns:
        margins[:, [*states, -1]] = margins[:, states].mean(axis=1, keepdims=True)
    head.frame_shares[:] = torch.from_numpy(FRAME_SHARE * (margins >= 0).all(axis=0))
    logits, targets = logits.lerp(frame_logits, head.frame_shares), examples.targets[rows]
    head.estimate_line[:] = _fit_line(frame_logits[rows], logits[rows], targets, classes)
    return logits


def _best(precisions: Floats, default: int) -> int:
    """Choose among the `GAINS` by their mean average precision. Others must beat the `default`."""
    room = min(precisions[default], 1 - precisions[default])
    precisions[default] += max(MIN_GAIN, MIN_RELATIVE_GAIN * room)
    return int((precisions - DIRECTION_PENALTY * GAINS[:, DIRECTION].numpy()).argmax())


def _precisions(scores: Values, marked: Flags) -> Floats:
    """Return the average precision of each column."""
    group, pairs = np.zeros(len(marked), np.int64), zip(scores.T, marked.T, strict=True)
    return np.array([average_precision(ranked_counts(*pair, group, 1)[0]) for pair in pairs])


def _fit_novelty(
    head: Head, examples: TokenExamples, folds: Sequence[Flags], unlabelled: Flags
) -> tuple[Novelty, Tensor]:
    """Also return every sample's distance. The limit grows if the unlabelled scenes are new."""
    appearances = torch.cat([*map(head.appearance, examples.tokens(np.arange(len(examples))))])
    training = np.flatnonzero(np.logical_or.reduce(folds))
    known = np.random.default_rng(0).permutation(training)[:KNOWN_FRAMES]
    novelty, medians = Novelty(appearances[known], head.context), []
    for fold in folds:
        if len(others := known[~fold[known]]):
            distances = Novelty(appearances[others], 0).distances(appearances[torch.tensor(fold)])
            medians += (
                pd.Series(distances.numpy()).groupby(examples.recording[fold]).median().tolist()
            )
    distances = novelty.distances(appearances)
    near, far = np.quantile(medians, [0.25, NEARLY_ALL]).clip(min=1e-4)
    # Even the nearer quarter of new scenes is far, whereas new behaviors leave that quarter near.
    shift = np.quantile(distances.numpy()[unlabelled], 0.25) - near if unlabelled.any() else 0
    novelty.limit.fill_(LEEWAY * (far + max(shift, 0)))
    return novelty, distances


def _fit_line(frame: Tensor, logits: Tensor, targets: Tensor, classes: Classes) -> Tensor:
    """Return each class's slope and intercept, from the linear probe's logit."""
    weights = classes.balance(targets)[:, None]
    frame_mean, mean = ((weights * series).sum(0) for series in (frame, logits))
    spread = (weights * (frame - frame_mean).square()).sum(0).clamp(min=1e-6)
    slope = (weights * (frame - frame_mean) * (logits - mean)).sum(0) / spread
    return torch.stack([slope, mean - slope * frame_mean])


def _fit_rule(
    examples: TokenExamples, training: Flags, scores: Tensor, tested: Flags, classes: Classes
) -> BoutRule:
    ethogram, settings = examples.ethogram, examples.recipe.bouts
    if settings.fixed:
        return examples.stated_rule(settings.fixed, training)
    names = [name for name, is_tested in zip(ethogram.names, tested, strict=True) if is_tested]
    pairs = []
    for number in np.unique(examples.recording[training]).tolist():
        truth = examples.truth[number]
        known = Bouts(truth.observed, {name: truth.of(name) for name in names})
        pairs.append((examples.scores_of(number, scores), known))
    return fit_rule(pairs, ethogram, settings.tolerance_s, exhaustive=classes.exhaustive)
