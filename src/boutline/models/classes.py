"""Which outputs of a head compete with each other."""

import torch
from torch import Tensor
from torch.nn import functional

from boutline.core.ethogram import Ethogram


class Classes:
    """One column for each behavior, and a last one for "none of the exclusive states".

    Exclusive states share a softmax. Every other behavior has a sigmoid of its own. With
    `lone_rival`, even a single exclusive state shares one with "none", as in most classifiers.
    """

    def __init__(self, ethogram: Ethogram, *, exhaustive: bool, lone_rival: bool = False) -> None:
        behaviors = len(ethogram.behaviors)
        self.count = behaviors + 1
        self.rivals = ethogram.rivals if lone_rival else ethogram.contest
        self.free = [column for column in range(behaviors) if column not in self.rivals]
        self.exhaustive = exhaustive and bool(self.rivals)
        if self.rivals and not exhaustive:
            self.rivals = [*self.rivals, behaviors]

    def evidence(self, logits: Tensor) -> Tensor:
        """Remove the constant that a softmax ignores, so that several sets of logits can mix."""
        centered = logits.clone()
        centered[..., self.rivals] -= logits[..., self.rivals].mean(-1, keepdim=True)
        return centered

    def probabilities(self, logits: Tensor) -> Tensor:
        """Return one score from 0 to 1 for each behavior."""
        scores = logits.sigmoid()
        scores[:, self.rivals] = logits[:, self.rivals].softmax(-1)
        return scores[:, :-1]

    def losses(self, logits: Tensor, targets: Tensor) -> Tensor:
        """Return each sample's cross-entropy. Where labels of rivals overlap, they share it."""
        loss = torch.zeros(len(logits))
        if self.rivals:
            shares = functional.normalize(targets[:, self.rivals], p=1, dim=1)
            loss = loss - (shares * logits[:, self.rivals].log_softmax(-1)).sum(-1)
        return loss + functional.binary_cross_entropy_with_logits(
            logits[:, self.free], targets[:, self.free], reduction="none"
        ).sum(-1)

    def balance(self, targets: Tensor) -> Tensor:
        """Return sample weights under which rare classes count as much as common ones."""
        sides = torch.cat([targets[:, self.rivals + self.free], 1 - targets[:, self.free]], dim=1)
        weights = (sides / sides.sum(0).clamp(min=1)).sum(1)
        return weights / weights.sum()
