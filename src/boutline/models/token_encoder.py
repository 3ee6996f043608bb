"""Records that hold a frozen backbone's tokens."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import Self

import numpy as np
from torch import Tensor

from boutline.core.errors import InputError
from boutline.core.recipe import TokenRecipe
from boutline.models.backbone import Backbone
from boutline.models.encoder import Encoder, Stills, as_pixels
from boutline.models.tokens import Records, condense, pack, record_type
from boutline.models.views import alter, view_numbers
from boutline.video.frames import Frame, Picture
from boutline.video.index import VideoIndex
from boutline.video.sampling import Feed, Sample


class TokenEncoder(Encoder):
    """A backbone with a recipe's settings. Each sample is a clip of its own."""

    recipe: TokenRecipe

    def __init__(self, backbone: Backbone, recipe: TokenRecipe) -> None:
        super().__init__(recipe)
        self.backbone = backbone
        self.record_type = record_type(recipe.backbone, backbone.width)
        self.margin = (recipe.head.neighbors + 1) * backbone.step

    @property
    def doing(self) -> str:
        return f"Running the backbone ({self.backbone.engine.runs_on}) on"

    def made_from(self) -> list[object]:
        return [
            self.backbone.weights.source.fingerprint,
            str(self.backbone.dtype),
            *super().made_from(),
            self.recipe.backbone.model_dump(exclude={"name"}),
            self.recipe.views.model_dump(),
        ]

    def coarser(self) -> Self | None:
        kept = self.recipe.backbone
        fewer = {"grid": max(kept.grid * 3 // 4, 2), "distinctive": kept.distinctive // 2}
        if (smaller := kept.model_copy(update=fewer)) == kept:
            return None
        return type(self)(self.backbone, self.recipe.model_copy(update={"backbone": smaller}))

    def most_records(self, index: VideoIndex, start_s: float, end_s: float) -> int:
        views = self.views_of(index, end_s).stop - self.views_of(index, start_s).start
        return super().most_records(index, start_s, end_s) + views

    def views_of(self, index: VideoIndex, time_s: float) -> range:
        """Number the views of the clip at some time."""
        length_s = self.stride_in(index) * self.backbone.frames
        clips = max(round(index.duration_s / length_s), 1)
        return view_numbers(self.recipe.views, int(time_s / length_s), clips)

    def size_for(self, feed: Feed, frame: Frame) -> tuple[int, int]:
        """Return the width and height at which the backbone sees a frame, or an animal in it."""
        shown = (1, 1) if feed.track else frame.size
        return self.backbone.picture_size(shown, self.recipe.frames.patches)

    def clips(self, samples: Iterable[Sample]) -> Iterator[tuple[Sequence[Sample], range]]:
        """Yield each clip's samples, and which of its steps give records."""
        return (([sample], range(1)) for sample in samples)

    def prepare(
        self, stills: Stills, feed: Feed, samples: Sequence[Sample], *, views: bool
    ) -> None:
        step = self.backbone.step
        for clip, steps in self.clips(samples):
            frames = [sample.frame for sample in clip]
            size = self.size_for(feed, frames[0])
            region, first = self.region(feed, frames), len(stills.times)
            for own in (clip[at * step : (at + 1) * step] for at in steps):
                middle_s = sum(sample.time_s for sample in own) / step
                stills.times.append((middle_s, own[0].start_s, own[-1].end_s))
            stills.rows += [len(stills.pictures) // step + at for at in steps]
            stills.pictures += [frame.picture(*size, region) for frame in frames]
            if views and (numbers := self.views_of(feed.index, clip[steps[0] * step].time_s)):
                width, height = (round(side * self.recipe.views.zoom[1]) for side in size)
                sources = [frame.picture(width, height, region) for frame in frames]
                for number in numbers:
                    stills.view_of += range(first, len(stills.times))
                    stills.view_rows += [len(stills.view_sources) // step + at for at in steps]
                    stills.view_sources += sources
                    stills.view_seeds += [self._seed(feed.index, number)] * len(frames)

    def encode(self, stills: Stills) -> Records:
        records, count = super().encode(stills), len(stills.times)

        def plain(part: slice) -> Tensor:
            return as_pixels(stills.pictures[part], self.backbone.device)

        def altered(part: slice) -> Tensor:
            sources, views = as_pixels(stills.view_sources[part]), self.recipe.views
            height, width = (round(side / views.zoom[1]) for side in sources.shape[2:])
            return alter(sources, stills.view_seeds[part], (width, height), views)

        self._run(plain, stills.pictures, stills.rows, records[:count])
        self._run(altered, stills.view_sources, stills.view_rows, records[count:])
        return records

    def _seed(self, index: VideoIndex, view: int) -> tuple[int, int]:
        return int(index.fingerprint[:15], 16), view

    def _run(
        self,
        pixels: Callable[[slice], Tensor],
        pictures: list[Picture],
        rows: list[int],
        records: Records,
    ) -> None:
        def kept(part: slice) -> Tensor:
            whole, patches = self.backbone(pixels(part))
            if patches.is_mps:
                # Pooling to a grid that does not divide the patches is not implemented there.
                whole, patches = whole.cpu(), patches.cpu()
            return condense(whole, patches, self.recipe.backbone)

        # A file's pictures can change shape part-way.
        runs = [len(list(alike)) for _, alike in groupby(pictures, np.shape)]
        if runs:
            tokens = self.backbone.engine.map(kept, runs, self.backbone.frames)
            if not tokens.sum().isfinite():
                raise InputError("The backbone gave no finite numbers. Try --precision float32.")
            pack(tokens[np.array(rows)], records)
