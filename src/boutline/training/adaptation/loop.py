"""The steps of an adaptation. A step is the same however many processes and pieces share it."""

import math
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import astuple
from functools import lru_cache
from itertools import islice

import numpy as np
import torch
from torch import Tensor, nn

from boutline.core.adaptation import AdaptRecipe
from boutline.core.errors import InputError, UnreadableVideoError
from boutline.core.spans import Ints
from boutline.models.device import is_out_of_memory
from boutline.models.network import normalize
from boutline.models.weights import Weights
from boutline.training.adaptation.masks import draw_masks
from boutline.training.adaptation.objective import Objective
from boutline.training.adaptation.schedules import rates_at
from boutline.training.adaptation.snippets import FRAMES, Snippet, draw_clip
from boutline.training.checkpoints import Checkpoint
from boutline.training.readers import in_threads
from boutline.training.team import Team

COLUMNS = ("loss", "spread", "learning_rate", "weight_decay", "momentum", "unreadable")
CPU_PIECE = 2
# With less memory than this, a GPU works each block out again instead of keeping its insides.
ROOMY_GPU_BYTES = 38e9
MOST_UNREADABLE = 20
# Features have collapsed when they differ this much less between clips than they did at first.
COLLAPSED, JUDGED_OVER_STEPS = 0.1, 10
ORDER, CLIPS, MASKS = range(3)


class Adaptation:
    """`rows` has the `COLUMNS` of each step so far. All that is random follows from its number."""

    def __init__(
        self,
        objective: Objective,
        weights: Weights,
        snippets: Sequence[Snippet],
        recipe: AdaptRecipe,
        team: Team,
        dtype: torch.dtype,
    ) -> None:
        self.objective, self._weights = objective.to(team.device), weights
        self.snippets, self._recipe, self._team = snippets, recipe, team
        # float16 gradients vanish unless the loss is scaled.
        self._halves = dtype == torch.bfloat16
        self._parts = objective.moving(objective.context), objective.predictor
        self._trained = [one for part in self._parts for one in part.parameters()]
        self._optimizer = torch.optim.AdamW([p for p in self._trained if p.ndim > 1], fused=True)
        undecayed = [one for one in self._trained if one.ndim == 1]
        self._optimizer.add_param_group({"params": undecayed, "weight_decay": 0})
        self._order = lru_cache(4)(self._shuffled)
        self._piece = recipe.masks.drawn_for if team.device.type == "cuda" else CPU_PIECE
        if team.device.type == "cuda":
            memory = torch.cuda.get_device_properties(team.device).total_memory
            objective.context.recompute = objective.predictor.recompute = memory < ROOMY_GPU_BYTES
        self.rows: list[list[float]] = []

    def restore(self, checkpoint: Checkpoint) -> None:
        """Go on from it, if it is there."""
        self.rows = checkpoint.restore(self.objective.changing(), self._optimizer)

    def save(self, checkpoint: Checkpoint) -> None:
        """Store the state after the last step."""
        checkpoint.save(self.objective.changing(), self._optimizer, self.rows)

    @property
    def trouble(self) -> str | None:
        """Say what has gone wrong, if the last steps were no good."""
        if not self.rows:
            return None
        if not math.isfinite(self.rows[-1][0]):
            return "the loss is no longer a number"
        # A collapse can begin at once, so the mean of the first steps would already hold it.
        first = max(row[1] for row in self.rows[:JUDGED_OVER_STEPS])
        last = np.mean(
            [row[1] for row in self.rows[-min(JUDGED_OVER_STEPS, len(self.rows) // 2) :]]
        )
        collapsed = f"the features collapsed, from a spread of {first:.2g} to {last:.2g}"
        return collapsed if last < COLLAPSED * first else None

    def steps(self, readers: int) -> Generator[None]:
        """Take the steps that are left, pausing after each."""
        settings = self._recipe.training
        own = self._team.share(settings.batch)
        numbers = (
            step * settings.batch + at
            for step in range(len(self.rows), settings.steps)
            for at in own
        )
        with closing(in_threads(self._clip, numbers, readers, len(own))) as stream:
            while len(self.rows) < settings.steps:
                self._step(list(islice(stream, len(own))), own)
                yield

    def _shuffled(self, epoch: int) -> Ints:
        return self._random(ORDER, epoch).permutation(len(self.snippets))

    def _random(self, *numbers: int) -> np.random.Generator:
        return np.random.default_rng([self._recipe.training.seed, *numbers])

    def _clip(self, number: int) -> tuple[Tensor, int]:
        """Return a clip, and how many snippets had to be passed over because of damage."""
        random, passed = self._random(CLIPS, number), 0
        epoch, place = divmod(number, len(self.snippets))
        snippet = self.snippets[self._order(epoch)[place]]
        while True:
            try:
                return draw_clip(snippet, self._recipe.snippets, random), passed
            except UnreadableVideoError:
                # A file that is gone is a drive that came loose, and no damage to pass over.
                if (passed := passed + 1) == MOST_UNREADABLE or not snippet.index.path.is_file():
                    raise
                snippet = self.snippets[int(random.integers(len(self.snippets)))]

    def _step(self, drawn: list[tuple[Tensor, int]], own: range) -> None:
        settings, rates = self._recipe.training, rates_at(len(self.rows) + 1, self._recipe.training)
        while True:
            try:
                sums = self._gradients([clip for clip, _ in drawn], own)
                break
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                self._piece //= 2
                if not self._piece:
                    raise InputError(
                        "The GPU has too little free memory for one clip. Try --recipe light."
                    ) from error
        sums.append(sums[0].new_tensor(sum(passed for _, passed in drawn)))
        self._team.add_up([*sums, *(one.grad for one in self._trained if one.grad is not None)])
        loss, mean, square = (one / settings.batch for one in sums[:3])
        # Across clips at one place: features that say only where they are have collapsed too.
        spread = (square - mean.square()).clamp(min=0).mean().sqrt()
        limit = settings.clip_norm if rates.clips else math.inf
        norms = sum(nn.utils.clip_grad_norm_(part.parameters(), limit) for part in self._parts)
        row = [float(loss) if math.isfinite(norms) else math.nan, float(spread)]
        self.rows.append([*row, *astuple(rates)[:3], float(sums[3])])
        for group in self._optimizer.param_groups:
            group["lr"] = rates.learning_rate
        self._optimizer.param_groups[0]["weight_decay"] = rates.weight_decay
        self._optimizer.step()
        self.objective.follow(rates.momentum)

    def _gradients(self, clips: list[Tensor], own: range) -> list[Tensor]:
        """Return the sums of the losses, of the target's tokens, and of their squares."""
        self._optimizer.zero_grad()
        device, sums = self._team.device, list[Tensor]()
        for part, masks in self._pieces(own):
            pixels = normalize(torch.stack(clips[part]).to(device), self._weights)
            with torch.autocast(device.type, torch.bfloat16, enabled=self._halves):
                losses, tokens = self.objective(pixels, masks)
            torch.autograd.backward(losses.sum() / self._recipe.training.batch)
            new = [losses.detach().sum(), tokens.sum(0), tokens.square().sum(0)]
            sums = [a + b for a, b in zip(sums, new, strict=True)] if sums else new
        return sums

    def _pieces(self, own: range) -> Iterator[tuple[slice, list[tuple[Tensor, Tensor]]]]:
        """Divide a share of the batch into runs that fit the memory and were masked together."""
        recipe, shape, together = (
            self._recipe,
            self.objective.target.shape,
            self._recipe.masks.drawn_for,
        )
        grid = FRAMES // shape.tubelet, recipe.snippets.side // shape.patch
        for group in range(own.start // together, math.ceil(own.stop / together)):
            masks = draw_masks(recipe.masks, grid, self._random(MASKS, len(self.rows), group))
            start, stop = max(own.start, group * together), min(own.stop, (group + 1) * together)
            for first in range(start, stop, self._piece):
                last = min(first + self._piece, stop)
                rows = slice(first - group * together, last - group * together)
                lists = [
                    [torch.from_numpy(one[rows]).to(self._team.device) for one in m] for m in masks
                ]
                yield slice(first - own.start, last - own.start), [(a, b) for a, b in lists]
