"""Records that hold a frozen backbone's tokens."""

from typing import Self

from torch import Tensor

from boutline.core.errors import InputError
from boutline.core.recipe import TokenRecipe
from boutline.models.backbone import Backbone
from boutline.models.encoder import Encoder, Stills, as_pixels, batches
from boutline.models.tokens import Records, condense, pack, record_type
from boutline.models.views import alter, view_numbers
from boutline.video.index import VideoIndex
from boutline.video.sampling import Sample


class TokenEncoder(Encoder):
    """A backbone with a recipe's settings."""

    recipe: TokenRecipe

    def __init__(self, backbone: Backbone, recipe: TokenRecipe) -> None:
        super().__init__(recipe)
        self.backbone = backbone
        self.record_type = record_type(recipe.backbone, backbone.width)
        self.margin = recipe.head.neighbors + 1

    @property
    def doing(self) -> str:
        return f"Running the backbone ({self.backbone.runs_on}) on"

    def made_from(self) -> list[object]:
        return [
            self.backbone.weights.source.fingerprint,
            str(self.backbone.dtype),
            self.recipe.frames.model_dump(),
            self.recipe.backbone.model_dump(exclude={"name"}),
            self.recipe.views.model_dump(),
        ]

    def coarser(self) -> Self | None:
        kept = self.recipe.backbone
        fewer = {"grid": max(kept.grid * 3 // 4, 2), "distinctive": kept.distinctive // 2}
        if (smaller := kept.model_copy(update=fewer)) == kept:
            return None
        return type(self)(self.backbone, self.recipe.model_copy(update={"backbone": smaller}))

    def views_of(self, index: VideoIndex, time_s: float) -> range:
        stride_s = self.stride_in(index)
        samples = max(round(index.duration_s / stride_s), 1)
        return view_numbers(self.recipe.views, int(time_s / stride_s), samples)

    def take(self, stills: Stills, sample: Sample, views_from: VideoIndex | None) -> None:
        size = (
            _size(stills)
            if stills.pictures
            else self.backbone.picture_size(sample.frame.size, self.recipe.frames.patches)
        )
        if views_from and (numbers := self.views_of(views_from, sample.time_s)):
            width, height = (round(side * self.recipe.views.zoom[1]) for side in size)
            stills.view_of += [len(stills.times)] * len(numbers)
            stills.view_sources += [sample.frame.picture(width, height)] * len(numbers)
            stills.view_seeds += [(int(views_from.fingerprint[:15], 16), n) for n in numbers]
        super().take(stills, sample, views_from)
        stills.pictures.append(sample.frame.picture(*size))

    def encode(self, stills: Stills) -> Records:
        records, count = super().encode(stills), len(stills.times)
        frames, views = records[:count], records[count:]
        for part in batches(count, self.backbone.device):
            self._run(as_pixels(stills.pictures[part]), frames[part])
        for part in batches(len(views), self.backbone.device):
            sources, seeds = as_pixels(stills.view_sources[part]), stills.view_seeds[part]
            self._run(alter(sources, seeds, _size(stills), self.recipe.views), views[part])
        return records

    def _run(self, pixels: Tensor, records: Records) -> None:
        # Pooling to a grid that does not divide the patches is not implemented on Apple GPUs.
        whole, patches = (part.cpu() for part in self.backbone(pixels.to(self.backbone.device)))
        if not patches.sum().isfinite():
            raise InputError("The backbone gave no finite numbers. Try --precision float32.")
        pack(condense(whole, patches, self.recipe.backbone), records)


def _size(stills: Stills) -> tuple[int, int]:
    height, width, _ = stills.pictures[0].shape
    return width, height
