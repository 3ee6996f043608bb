"""A video backbone's tokens: one pass over a clip gives a record for each of its time steps."""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from boutline.core.recipe import TokenRecipe
from boutline.core.spans import EPSILON_S, Flags, Floats
from boutline.models.backbone import Backbone, VideoBackbone
from boutline.models.token_encoder import TokenEncoder
from boutline.video.index import VideoIndex
from boutline.video.sampling import Sample

BLOCK_CLIPS = 2


class ClipEncoder(TokenEncoder):
    """The stride is rounded to whole frames of each file, since uneven steps look like jerks."""

    backbone: VideoBackbone
    framewise = False

    def frame_step(self, index: VideoIndex) -> int:
        """Return how many frames of a file lie between two samples."""
        return max(round(self.recipe.frames.stride_s / index.frame_s), 1)

    def stride_in(self, index: VideoIndex) -> float:
        return self.frame_step(index) * index.frame_s

    def forecast_s(self, records: float) -> float:
        backbone = self.backbone
        side, _ = backbone.picture_size((1, 1), self.recipe.frames.patches)
        return backbone.seconds_for(records * backbone.step / backbone.frames, side)

    def records_in(self, seconds: float, frames_per_s: float) -> float:
        return super().records_in(seconds, frames_per_s) / self.backbone.step

    def block_edges(self, index: VideoIndex) -> Floats:
        """The last block holds at least a whole clip, so that its last one can reach back."""
        clip = self.backbone.frames * self.frame_step(index)
        firsts = np.arange(0, max(len(index.shown_s) - clip + 1, 1), BLOCK_CLIPS * clip)
        return np.append(index.shown_s[firsts], index.duration_s + 2 * EPSILON_S)

    def most_records(self, index: VideoIndex, start_s: float, end_s: float) -> int:
        frames = int(np.diff(index.shown_s.searchsorted([start_s, end_s]))[0])
        steps = self.backbone.frames // self.backbone.step
        inside_s = end_s - self.stride_in(index) / 2
        views = self.views_of(index, inside_s).stop - self.views_of(index, start_s).start
        return math.ceil(frames / self.frame_step(index) / self.backbone.step) + views * steps

    def due(self, index: VideoIndex) -> Flags:
        return np.asarray(np.arange(len(index.shown_s)) % self.frame_step(index) == 0)

    def clips(self, samples: Iterable[Sample]) -> Iterator[tuple[Sequence[Sample], range]]:
        """No clip spans a gap. A run's last clip overlaps the one before, or repeats its end."""
        runs: list[list[Sample]] = []
        for sample in samples:
            if not runs or sample.start_s > runs[-1][-1].end_s + EPSILON_S:
                runs.append([])
            runs[-1].append(sample)
        step, steps = self.backbone.step, self.backbone.frames // self.backbone.step
        for run in runs:
            count = math.ceil(len(run) / step)
            for done in range(0, count, steps):
                first = max(min(done, count - steps), 0)
                numbers = range(first * step, (first + steps) * step)
                clip = [run[min(number, len(run) - 1)] for number in numbers]
                yield clip, range(done - first, min(count - first, steps))

    def _seed(self, index: VideoIndex, view: int) -> tuple[int, int]:
        # Odd views are mirrored, and a short file may get only one.
        file, _ = super()._seed(index, view)
        return file, view + file % 2


def encoder_for(backbone: Backbone, recipe: TokenRecipe) -> TokenEncoder:
    """Any recipe that caches tokens works with either kind of backbone."""
    kind = ClipEncoder if isinstance(backbone, VideoBackbone) else TokenEncoder
    return kind(backbone, recipe)
