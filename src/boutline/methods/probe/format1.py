"""The head of a model that was stored in format 1. It still predicts, but none is trained."""

import numpy as np
import torch
from torch import Tensor, nn

from boutline.core.spans import Spans
from boutline.methods.probe.head import context_of
from boutline.methods.probe.movement import measure_change
from boutline.methods.probe.recipe import ProbeRecipe
from boutline.models.encoder import neighbors
from boutline.models.heads import AttentiveClassifier, Classes

HIDDEN = 32


class StackedHead(nn.Module):
    """A weighted sum of five sets of logits. The stored files fix the attributes' names.

    They come from one frame (`look`), its median with two neighbors, the neighbors' tokens
    (`context`), how much the picture changed (`change`), and also which way (`direction`).
    """

    def __init__(self, width: int, classes: Classes, recipe: ProbeRecipe) -> None:
        super().__init__()
        settings, count = recipe.head, classes.count
        self.classes, self.grid, self.reach = classes, recipe.backbone.grid, context_of(recipe)
        self.look = AttentiveClassifier(
            width, settings.attention_heads, count, whole_block=settings.whole_block
        )
        self.context = _Context(width, count)
        self.change, self.direction = (_Motion(2 * self.reach, n, count) for n in (1, 3))
        self.say = nn.Buffer(torch.zeros(5, count))
        self.bias = nn.Buffer(torch.zeros(count))
        self.guess_line = nn.Buffer(torch.zeros(2, count))

    @property
    def attentive(self) -> AttentiveClassifier:
        """The part that reads a frame."""
        return self.look

    def score(self, tokens: Tensor, spans_s: Spans) -> Tensor:
        """Return the scores of some samples, which hold for those that have all their context."""
        around, pooled = neighbors(spans_s, self.reach), self.look.pool(tokens)
        frame = self.classes.center_logits(self.look.classifier(pooled))
        before, now, after = around[:, self.reach - 1 : self.reach + 2].T
        # At either end of a run, the two neighbors both come from the side that there is.
        three = self.reach + np.arange(-1, 2) + ((before == now) * 1 - (after == now))[:, None]
        nearest = np.take_along_axis(around, three.clip(0, 2 * self.reach), axis=1)
        change = measure_change(tokens, self.grid, around)[around[:, 1:]]
        moves = torch.from_numpy(before != after)[:, None]
        trend, mean = pooled[after] - pooled[before], pooled[around].mean(1)
        logits = [
            frame,
            frame[nearest].median(dim=1).values,
            self.context(torch.cat([pooled, trend, mean], dim=1)),
            *(moves * motion(change) for motion in (self.change, self.direction)),
        ]
        centered = self.classes.center_logits(torch.stack(logits, dim=1))
        return self.classes.probabilities((centered * self.say).sum(1) + self.bias)

    def estimate(self, tokens: Tensor) -> Tensor:
        """Estimate each sample's scores without its neighbors."""
        frame = self.classes.center_logits(self.look(tokens))
        return self.classes.probabilities(frame * self.guess_line[0] + self.guess_line[1])


class _Context(nn.Module):
    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.linear = nn.Linear(3 * width, classes)
        self.center, self.spread = (nn.Buffer(torch.ones(3 * width)) for _ in range(2))

    def forward(self, features: Tensor) -> Tensor:
        logits: Tensor = self.linear((features - self.center) / self.spread)
        return logits


class _Motion(nn.Module):
    def __init__(self, steps: int, channels: int, classes: int) -> None:
        super().__init__()
        self.cell = nn.Sequential(
            nn.Linear(channels * steps, HIDDEN), nn.GELU(), nn.Linear(HIDDEN, HIDDEN), nn.GELU()
        )
        self.classifier = nn.Linear(2 * HIDDEN, classes)
        self.center = nn.Buffer(torch.zeros(channels))

    def forward(self, change: Tensor) -> Tensor:
        centered = change[..., : len(self.center)] - self.center
        cells = self.cell(centered.transpose(1, 2).flatten(2))
        logits: Tensor = self.classifier(torch.cat([cells.amax(1), cells.mean(1)], dim=1))
        return logits
