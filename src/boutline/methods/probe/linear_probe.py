"""A ridge regression on the whole vectors of single frames.

The temporal networks get only the leading components of the labelled footage. What tells the
classes apart in a new set-up often lies in the others, where self-training can find it.
"""

import numpy as np
import torch
from torch import Tensor

from boutline.core.spans import Flags
from boutline.methods.probe.examples import TokenExamples
from boutline.methods.probe.head import Head

FITTED_TO, RIDGE = 3000, 0.1
# The logits of a target of 0 and of 1 lie this far apart.
LOGIT_RANGE = 10


@torch.no_grad()
def fit_probe(head: Head, examples: TokenExamples, targets: Tensor, training: Flags) -> None:
    """Fit a head's probe to some samples and their views. Every class weighs the same."""
    records = np.flatnonzero(training[examples.sample_of])
    targets = targets[examples.sample_of[records]]
    weights = head.classes.balance(targets)
    if len(records) > FITTED_TO:
        # Priority sampling keeps all of a rare class, and the weight of a common one.
        lots = 1 - np.random.default_rng(examples.recipe.head.seed).random(len(records), np.float32)
        priorities = weights / torch.from_numpy(lots)
        cut = priorities.topk(FITTED_TO + 1).values[-1]
        kept = priorities > cut
        records, targets = records[kept.numpy()], targets[kept]
        weights = weights[kept].clamp(min=cut)
        weights /= weights.sum()
    vectors = torch.cat([*map(head.frame_vectors, examples.tokens(records))]).flatten(1)
    mean, spread = weights @ vectors, vectors.std(0, correction=0).clamp(min=1e-3)
    roots, wanted = weights.sqrt()[:, None], LOGIT_RANGE * (targets - 0.5)
    standard = (vectors - mean) / spread * roots
    covariance = standard.T @ standard + RIDGE * torch.eye(len(mean))
    slopes = torch.cholesky_solve(standard.T @ (wanted * roots), torch.linalg.cholesky(covariance))
    head.probe.weight[:] = slopes.T / spread
    head.probe.bias[:] = weights @ wanted - head.probe.weight @ mean
