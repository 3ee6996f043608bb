"""The temporal model: it reads each frame, and then the frames around it."""

import torch
from torch import Tensor, nn

from boutline.core.spans import Ints, Spans
from boutline.methods.probe.encoder import CLOSE_TOKENS
from boutline.methods.probe.movement import (
    AMOUNTS,
    DIRECTIONS,
    mean_over,
    measure_movement,
    movement_reach,
)
from boutline.methods.probe.novelty import Novelty
from boutline.methods.probe.recipe import ProbeRecipe
from boutline.models.encoder import neighbors_within, runs_of
from boutline.models.heads import AttentiveClassifier, Classes, check_width

CHANNELS = 32
# Each vector is whitened to this many principal components. The departure keeps the first few.
COMPONENTS, DEPARTURE_COMPONENTS = 48, 16
# The kinds of input. Training drops each kind at times, so that any can be turned down afterwards.
SCENE, ATTENDED, FOREGROUND, CLOSE, DIRECTION, AMOUNT = range(6)


def context_of(recipe: ProbeRecipe) -> int:
    """Return the number of neighbors on each side, in a recipe that has none left at "auto"."""
    return int(recipe.head.neighbors)


def reach_of(recipe: ProbeRecipe) -> int:
    """Say how many samples on each side a score depends on."""
    return context_of(recipe) + movement_reach(context_of(recipe) + 1)


class TemporalNetwork(nn.Module):
    """Residual convolutions of width 3, whose dilations double until they add up to `context`.

    At the end of a run of samples the last one is repeated, so a still picture is a run of one.
    """

    def __init__(self, inputs: int, classes: int, context: int) -> None:
        super().__init__()
        self.dilations = [min(2**n, context + 1 - 2**n) for n in range(context.bit_length())]
        self.first, self.last = nn.Linear(inputs, CHANNELS), nn.Linear(CHANNELS, classes)
        self.layers = nn.ModuleList(nn.Linear(3 * CHANNELS, CHANNELS) for _ in self.dilations)

    def forward(self, inputs: Tensor, runs: Ints, masks: Tensor | None = None) -> Tensor:
        """Return logits. `runs` has the first and last row of each row's run.

        For dropout, `masks` has one for each convolution, and one more for the last layer.
        """
        hidden = self.first(inputs)
        masks = torch.ones(len(self.layers) + 1) if masks is None else masks
        for dilation, layer, mask in zip(self.dilations, self.layers, masks, strict=False):
            taps = torch.from_numpy(neighbors_within(runs, [-dilation, 0, dilation]).ravel())
            hidden = hidden + layer(hidden.index_select(0, taps).view(len(runs), -1)).relu() * mask
        logits: Tensor = self.last(hidden.relu() * masks[-1])
        return logits


class Head(nn.Module):
    """An attentive classifier reads each frame, and a few temporal networks read the sequence.

    A frame's vectors are its class token, its attentive reading, and those of any close view.
    `gains` says how much of each kind of input the networks get, and `frame_shares` how much a
    linear probe on those vectors counts in each class. `estimate_line` has the slope and intercept
    from the probe's logits to the final ones, for the coarse pass. Only a head that was trained on
    sorted clips alone has a `novelty`.
    """

    def __init__(self, width: int, classes: Classes, recipe: ProbeRecipe) -> None:
        super().__init__()
        settings = recipe.head
        check_width(width, settings.attention_heads)
        self.classes, self.context, self.reach = classes, context_of(recipe), reach_of(recipe)
        self.grid = recipe.backbone.grid
        self.whole_tokens = 1 + recipe.backbone.grid**2 + recipe.backbone.distinctive
        self.attentive = AttentiveClassifier(
            width, settings.attention_heads, classes.count, whole_block=settings.whole_block
        )
        of_frame = [SCENE, ATTENDED] + [CLOSE] * CLOSE_TOKENS * bool(recipe.frames.close_patches)
        self.probe = nn.Linear(len(of_frame) * width, classes.count).requires_grad_(False)
        self.components = components = min(COMPONENTS, width)
        self.frame_inputs = len(of_frame) * components
        self.vector_inputs = self.frame_inputs + components
        self.kinds = torch.cat(
            [
                torch.tensor([*of_frame, FOREGROUND]).repeat_interleave(components),
                torch.tensor(of_frame).repeat_interleave(min(DEPARTURE_COMPONENTS, width)),
                torch.tensor([DIRECTION] * DIRECTIONS + [AMOUNT] * AMOUNTS),
            ]
        )
        self.networks = nn.ModuleList(
            TemporalNetwork(len(self.kinds), classes.count, self.context)
            for _ in range(settings.networks)
        )
        # The foreground vector comes after those of the frame.
        self.vector_means = nn.Buffer(torch.zeros(len(of_frame) + 1, width))
        self.whitening = nn.Buffer(torch.zeros(len(of_frame) + 1, width, components))
        self.movement_mean = nn.Buffer(torch.zeros(DIRECTIONS + AMOUNTS))
        self.movement_scale = nn.Buffer(torch.zeros(DIRECTIONS + AMOUNTS))
        self.gains = nn.Buffer(torch.ones(AMOUNT + 1))
        self.frame_shares = nn.Buffer(torch.zeros(classes.count))
        self.bias = nn.Buffer(torch.zeros(classes.count))
        self.novelty: Novelty | None = None
        self.estimate_line = nn.Buffer(torch.zeros(2, classes.count))

    def frame_vectors(self, tokens: Tensor) -> Tensor:
        """Map (n, tokens, width) to (n, vectors, width)."""
        attended = self.attentive.pool(tokens[:, : self.whole_tokens])
        return torch.cat([tokens[:, :1], attended[:, None], tokens[:, self.whole_tokens :]], dim=1)

    def whiten(self, vectors: Tensor, which: slice = slice(-1)) -> Tensor:
        """Map (n, vectors, width) to (n, vectors, components)."""
        centered = vectors - self.vector_means[which]
        return torch.einsum("nvw,vwc->nvc", centered, self.whitening[which])

    def departure(self, frames: Tensor, runs: Ints) -> Tensor:
        """Return how far some whitened vectors are from those of the surrounding frames."""
        leading = frames[..., :DEPARTURE_COMPONENTS].flatten(1)
        around = neighbors_within(runs, range(-self.context - 1, self.context + 2))
        return leading - mean_over(leading, around)

    def inputs(self, frames: Tensor, foreground: Tensor, movement: Tensor, runs: Ints) -> Tensor:
        """Return what the networks read, given the whitened vectors of some samples' frames."""
        whitened = self.whiten(foreground[:, None], slice(-1, None))[:, 0]
        # Where nothing moves the foreground is arbitrary, and must not outweigh the other inputs.
        size = whitened.square().mean(1, keepdim=True).sqrt()
        columns = [
            frames.flatten(1),
            whitened / size.clamp(min=1) ** 2,
            self.departure(frames, runs),
            (movement - self.movement_mean) * self.movement_scale,
        ]
        return torch.cat(columns, dim=1)

    @torch.no_grad()
    def logits(
        self, inputs: Tensor, frame_logits: Tensor, runs: Ints, gains: Tensor | None = None
    ) -> Tensor:
        """Return the mean of the networks' logits, blended with the linear probe's."""
        weighed = inputs * (self.gains if gains is None else gains)[self.kinds]
        logits = torch.stack([network(weighed, runs) for network in self.networks]).mean(0)
        return self.classes.center_logits(logits).lerp(frame_logits, self.frame_shares) + self.bias

    def frame_logits(self, vectors: Tensor) -> Tensor:
        """Return the linear probe's logits, which need no other frame."""
        return self.classes.center_logits(self.probe(vectors.flatten(1)))

    def score(self, tokens: Tensor, spans_s: Spans) -> Tensor:
        """Return the scores of some samples, which hold for those that have all their context."""
        runs, vectors = runs_of(spans_s), self.frame_vectors(tokens)
        foreground, movement = measure_movement(tokens, self.grid, spans_s, self.context + 1)
        inputs = self.inputs(self.whiten(vectors), foreground, movement, runs)
        scores = self.classes.probabilities(self.logits(inputs, self.frame_logits(vectors), runs))
        if not self.novelty:
            return scores
        return self.novelty.apply_to(scores, self.novelty.distances(self.appearance(tokens)), runs)

    def appearance(self, tokens: Tensor) -> Tensor:
        """Return the class token and the close view's tokens, which no label has shaped."""
        return torch.cat([tokens[:, :1], tokens[:, self.whole_tokens :]], dim=1).flatten(1)

    def estimate(self, tokens: Tensor) -> Tensor:
        """Estimate each sample's scores without its neighbors."""
        return self.estimate_from(self.frame_logits(self.frame_vectors(tokens)))

    def estimate_from(self, frame_logits: Tensor) -> Tensor:
        """Do so from the linear probe's logits."""
        slope, intercept = self.estimate_line
        return self.classes.probabilities(frame_logits * slope + intercept)
