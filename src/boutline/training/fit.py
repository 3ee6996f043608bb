"""Everything that is learned from labels. It reads the targets of the training samples only."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from boutline.analysis.rule_fitting import fit_rule
from boutline.core.bouts import Bouts
from boutline.core.recipe import TokenRecipe
from boutline.core.rule import BoutRule
from boutline.core.spans import Flags
from boutline.models.classes import Classes
from boutline.models.head import OPINIONS, Head
from boutline.training.folds import inner_folds
from boutline.training.heads import opinions_on, train_head
from boutline.training.mixing import fit_guess, fit_mix
from boutline.training.token_examples import TokenExamples

NEVER = -30.0
BRIEF_SHARE = 0.1


def fit(
    examples: TokenExamples, training: Flags, recipe: TokenRecipe, advance: Callable[[float], None]
) -> tuple[Head, BoutRule, Tensor]:
    """Train a head, then set its mix and bout rule by cross-validation within `training`.

    `advance` is told each share of the work as it is done. The opinions that the samples got
    while they were held out come back too.
    """
    ethogram, targets = examples.ethogram, examples.targets
    rows = torch.from_numpy(training)
    classes = Classes(ethogram, exhaustive=examples.exhaustive(training))
    folds = inner_folds(examples, training)
    unseen = torch.zeros(len(examples), len(OPINIONS), classes.count)
    for held_out in folds:
        if len(folds) > 1:
            inner = train_head(examples, training & ~held_out, classes, recipe)
            unseen[torch.from_numpy(held_out)] = opinions_on(inner, examples, held_out)
        advance(1 / (len(folds) + 1))

    # A class that lies in one fold was never both trained on and held out.
    folds_with = np.sum([targets.numpy()[held_out].any(0) for held_out in folds], axis=0)
    tested = folds_with > 1
    tested[-1] |= classes.count - 1 not in classes.rivals
    names = [name for name, ok in zip(ethogram.names, tested, strict=False) if ok]
    recordings = np.unique(examples.recording[training]).tolist()
    truths = [
        Bouts(examples.truth[at].observed, {name: examples.truth[at].of(name) for name in names})
        for at in recordings
    ]
    bouts = sum(len(own) for truth in truths for own in truth.by_behavior.values())

    head = train_head(examples, training, classes, recipe)
    brief = _brief(examples, training)
    head.say[:], head.bias[:] = fit_mix(unseen[rows], targets[rows], tested, brief, bouts, classes)
    head.say[:, folds_with == 0], head.bias[folds_with == 0] = 0, NEVER
    head.guess_line[:] = fit_guess(unseen[rows, 0], head.mix(unseen[rows]), targets[rows], classes)
    if fixed := recipe.bouts.fixed:
        rule = examples.stated_rule(fixed, training)
    else:
        values = head.combine(unseen)
        pairs = [
            (examples.scores_of(at, values), t) for at, t in zip(recordings, truths, strict=True)
        ]
        rule = fit_rule(pairs, ethogram, recipe.bouts.tolerance_s, exhaustive=classes.exhaustive)
    advance(1 / (len(folds) + 1))
    return head, rule, unseen


def _brief(examples: TokenExamples, training: Flags) -> Flags:
    """Say which classes often last for a single sample."""
    reach = examples.around.shape[1] // 2
    three = examples.around[training, reach - 1 : reach + 2]
    before, now, after = examples.targets.numpy()[three[training[three].all(axis=1)].T] > 0
    starts = now & ~before
    return np.asarray((starts & ~after).sum(axis=0) > BRIEF_SHARE * starts.sum(axis=0))
