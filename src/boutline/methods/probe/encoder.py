"""Records that hold a few of a frozen backbone's tokens, for each frame and its augmentations."""

import math
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from boutline.core.messages import InputError
from boutline.core.spans import EPSILON_S, Flags, Floats
from boutline.methods.probe.close_view import attended_boxes, cut_out
from boutline.methods.probe.recipe import BackboneSettings, ProbeRecipe, ViewSettings
from boutline.models.backbone import Backbone, VideoBackbone
from boutline.models.encoder import TIME_FIELDS, Encoder, FrameBatch, TokenArray, as_pixels
from boutline.runtime.fast_layers import class_attention
from boutline.video.frames import Frame, Picture
from boutline.video.index import VideoIndex
from boutline.video.sampling import Sample, SubjectView, frames_on_grid

BLOCK_CLIPS = 2
MAX_VIEWS_PER_FRAME = 2
STRETCH = 0.15
# The frames of each of these strides are also frames of all the shorter ones.
NESTED_STRIDES_S = tuple(2**doublings / 15 for doublings in range(5))
# A close view is cut from a picture that is up to this many times as wide as the backbone's.
CLOSE_ZOOM = 3
# Of a close view, the class token and the mean of the patches are kept.
CLOSE_TOKENS = 2


class TokenEncoder(Encoder):
    """A backbone with a recipe's settings. Each sample is a clip of its own."""

    recipe: ProbeRecipe

    def __init__(self, backbone: Backbone, recipe: ProbeRecipe, reach: int = 0) -> None:
        """`reach` is how many records on each side a score depends on."""
        self._reach = reach
        super().__init__(recipe)
        self.backbone, self.margin = backbone, (reach + 1) * backbone.step
        self.record_type = record_type(recipe, backbone.width)

    @property
    def doing(self) -> str:
        return f"Running the backbone ({self.backbone.runner.runs_on}) on"

    def key_parts(self) -> list[object]:
        return [
            self.backbone.weights.source.fingerprint,
            str(self.backbone.dtype),
            *super().key_parts(),
            self.recipe.backbone.model_dump(exclude={"name"}),
            self.recipe.views.model_dump(),
        ]

    def coarser(self) -> Self | None:
        settings = self.recipe.backbone
        fewer = {"grid": max(settings.grid * 3 // 4, 2), "distinctive": settings.distinctive // 2}
        if (smaller := settings.model_copy(update=fewer)) == settings:
            return None
        return type(self)(
            self.backbone, self.recipe.model_copy(update={"backbone": smaller}), self._reach
        )

    def overlapping(self) -> list[Encoder]:
        frames = self.recipe.frames
        strides_s = NESTED_STRIDES_S if frames.stride_s in NESTED_STRIDES_S else ()
        others = (frames.model_copy(update={"stride_s": stride_s}) for stride_s in strides_s)
        recipes = (self.recipe.model_copy(update={"frames": other}) for other in others)
        return [type(self)(self.backbone, recipe) for recipe in recipes if recipe != self.recipe]

    def selected_frames(self, index: VideoIndex) -> Flags:
        if (stride_s := self.recipe.frames.stride_s) in NESTED_STRIDES_S:
            return frames_on_grid(index, stride_s, NESTED_STRIDES_S[0] / 2)
        return super().selected_frames(index)

    def view_count(self, index: VideoIndex, time_s: float) -> int:
        return len(self.views_of(index, time_s))

    def max_records(self, index: VideoIndex, start_s: float, end_s: float) -> int:
        views = self.views_of(index, end_s).stop - self.views_of(index, start_s).start
        return super().max_records(index, start_s, end_s) + views

    def views_of(self, index: VideoIndex, time_s: float) -> range:
        """Number the views (augmentations) of the clip at some time."""
        length_s = self.stride_in(index) * self.backbone.frames
        clips = max(round(index.duration_s / length_s), 1)
        # Frames count from 0, so that nested strides view the same ones. Clips are costly, so they
        # count from 1, which gives a short file no more views than it is due.
        return view_numbers(self.recipe.views, int(time_s / length_s) + (not self.framewise), clips)

    def size_for(self, subject_view: SubjectView, frame: Frame) -> tuple[int, int]:
        """Return the width and height at which the backbone sees a frame, or an animal in it."""
        shown = (1, 1) if subject_view.track else frame.size
        return self.backbone.picture_size(shown, self.recipe.frames.patches)

    def source_size(self, subject_view: SubjectView, frame: Frame) -> tuple[int, int]:
        """Return the size at which a frame is decoded, which is larger if it gets a close view."""
        width, height = self.size_for(subject_view, frame)
        zoom = min(math.ceil(frame.size[1] / height), CLOSE_ZOOM) if self.close_side else 1
        return width * zoom, height * zoom

    @property
    def close_side(self) -> int:
        """The side of the close view in pixels, or 0 if there is none."""
        return round(math.sqrt(self.recipe.frames.close_patches)) * self.backbone.patch

    def look(self, pixels: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        """Return the backbone's tokens of some pictures, and the boxes of their close views."""
        if not self.close_side:
            return *self.backbone(pixels), None
        patch, (height, width) = self.backbone.patch, pixels.shape[2:]
        # The zoom is a whole number, and the patches are within a row of what the recipe asks.
        zoom = round(math.sqrt(height * width / patch**2 / self.recipe.frames.patches))
        whole, patches = self.backbone(functional.avg_pool2d(pixels, zoom))
        rows, columns = patches.shape[1:3]
        attention = class_attention()[:, -rows * columns :].reshape(-1, rows, columns)
        return whole, patches, attended_boxes(attention)

    def clips(self, samples: Iterable[Sample]) -> Iterator[tuple[Sequence[Sample], range]]:
        """Yield each clip's samples, and which of its steps give records."""
        return (([sample], range(1)) for sample in samples)

    def prepare(
        self, batch: FrameBatch, subject_view: SubjectView, samples: list[Sample], *, views: bool
    ) -> None:
        step = self.backbone.step
        for clip, steps in self.clips(samples):
            frames = [sample.frame for sample in clip]
            size = self.source_size(subject_view, frames[0])
            region, first = self.region(subject_view, frames), len(batch.times)
            for step_samples in (clip[row * step : (row + 1) * step] for row in steps):
                middle_s = sum(sample.time_s for sample in step_samples) / step
                batch.times.append((middle_s, step_samples[0].start_s, step_samples[-1].end_s))
            batch.rows += [len(batch.pictures) // step + row for row in steps]
            batch.pictures += [frame.picture(*size, region) for frame in frames]
            time_s = clip[steps[0] * step].time_s
            if views and (numbers := self.views_of(subject_view.index, time_s)):
                width, height = (round(side * self._view_zoom) for side in size)
                sources = [frame.picture(width, height, region) for frame in frames]
                for seed in self._seeds(subject_view.index, frames[0], numbers):
                    batch.view_of += range(first, len(batch.times))
                    batch.view_rows += [len(batch.view_sources) // step + row for row in steps]
                    batch.view_sources += sources
                    batch.view_seeds += [seed] * len(frames)

    def encode(self, batch: FrameBatch) -> TokenArray:
        records, count = super().encode(batch), len(batch.times)

        def plain(part: slice) -> Tensor:
            return as_pixels(batch.pictures[part], self.backbone.device)

        def augmented(part: slice) -> Tensor:
            sources, views = as_pixels(batch.view_sources[part]), self.recipe.views
            height, width = (round(side / self._view_zoom) for side in sources.shape[2:])
            return augment_frames(sources, batch.view_seeds[part], (width, height), views)

        self._run(plain, batch.pictures, batch.rows, records[:count])
        self._run(augmented, batch.view_sources, batch.view_rows, records[count:])
        return records

    @property
    def _view_zoom(self) -> float:
        """A view is made from a larger picture, unless the close view has asked for one already."""
        return 1 if self.close_side else self.recipe.views.zoom[1]

    def _seeds(self, index: VideoIndex, frame: Frame, views: range) -> list[tuple[int, int]]:
        """A frame's views are the same at any stride."""
        first = zlib.crc32(frame.number.to_bytes(8))
        return [(int(index.fingerprint[:15], 16), first + view) for view in range(len(views))]

    def _run(
        self,
        pixels: Callable[[slice], Tensor],
        pictures: list[Picture],
        rows: list[int],
        records: TokenArray,
    ) -> None:
        def pooled(part: slice) -> Tensor:
            whole, patches, boxes = self.look(sources := pixels(part))
            if patches.is_mps:
                # Pooling to a grid that does not divide the patches is not implemented there.
                whole, patches = whole.cpu(), patches.cpu()
            tokens = pool_tokens(whole, patches, self.recipe.backbone)
            if boxes is None:
                return tokens
            close = cut_out(sources, boxes, self.close_side)
            whole, patches = self.backbone(close, counted=False)
            return torch.cat([tokens, torch.stack([whole, patches.mean((1, 2))], 1).to(tokens)], 1)

        # A file's pictures can change shape part-way.
        runs = [len(list(alike)) for _, alike in groupby(pictures, np.shape)]
        if runs:
            tokens = self.backbone.runner.map(pooled, runs, self.backbone.frames)
            if not tokens.sum().isfinite():
                raise InputError("The backbone gave no finite numbers. Try --precision float32.")
            pack(tokens[np.array(rows)], records)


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

    def max_records(self, index: VideoIndex, start_s: float, end_s: float) -> int:
        frames = int(np.diff(index.shown_s.searchsorted([start_s, end_s]))[0])
        steps = self.backbone.frames // self.backbone.step
        inside_s = end_s - self.stride_in(index) / 2
        views = self.views_of(index, inside_s).stop - self.views_of(index, start_s).start
        return math.ceil(frames / self.frame_step(index) / self.backbone.step) + views * steps

    def selected_frames(self, index: VideoIndex) -> Flags:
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

    def overlapping(self) -> list[Encoder]:
        return []

    def _seeds(self, index: VideoIndex, frame: Frame, views: range) -> list[tuple[int, int]]:
        # Odd views are mirrored, and a short file may get only one.
        file = int(index.fingerprint[:15], 16)
        return [(file, view + file % 2) for view in views]


def encoder_for(backbone: Backbone, recipe: ProbeRecipe, reach: int = 0) -> TokenEncoder:
    """Return the encoder for an image or a video backbone. Any recipe works with either."""
    kind = ClipEncoder if isinstance(backbone, VideoBackbone) else TokenEncoder
    return kind(backbone, recipe, reach)


def record_type(recipe: ProbeRecipe, width: int) -> np.dtype[np.void]:
    """The class token comes first, then the grid row by row, the salient patches, and last the
    tokens of any close view."""
    close = CLOSE_TOKENS if recipe.frames.close_patches else 0
    count = 1 + recipe.backbone.grid**2 + recipe.backbone.distinctive + close
    return np.dtype(
        [*TIME_FIELDS, ("scales", "<f4", (count,)), ("tokens", "i1", (count, width))], align=True
    )


def pool_tokens(whole: Tensor, patches: Tensor, settings: BackboneSettings) -> Tensor:
    """Keep the scene as a coarse grid, and what stands out from it, often the animal, in full."""
    grid = functional.adaptive_avg_pool2d(patches.permute(0, 3, 1, 2), settings.grid)
    chosen = salient_patches(patches, settings)
    salient = patches.flatten(1, 2).take_along_dim(chosen[..., None], dim=1)
    return torch.cat([whole[:, None], grid.flatten(2).transpose(1, 2), salient], dim=1)


def salient_patches(patches: Tensor, settings: BackboneSettings) -> Tensor:
    """Number the patches of each picture that are least like its median."""
    flat = patches.flatten(1, 2)
    usual = flat[:, ::5].median(dim=1, keepdim=True).values
    order = (flat - usual).square().sum(-1).argsort(dim=1, descending=True)
    return order[:, torch.arange(settings.distinctive, device=order.device) % order.shape[1]]


def cell_shares(patches: int, grid: int) -> Tensor:
    """Return (grid, patches): how much each patch along one side counts in each cell."""
    return functional.adaptive_avg_pool1d(torch.eye(patches), grid).T


def pack(tokens: Tensor, records: TokenArray) -> None:
    """Store tokens at one byte a value."""
    scales = tokens.abs().amax(-1).clamp(min=1e-6) / 127
    records["scales"] = scales.numpy()
    records["tokens"] = (tokens / scales[..., None]).round().to(torch.int8).numpy()


def unpack(records: TokenArray) -> Tensor:
    """Return (n, tokens, width) in float32."""
    tokens, scales = (torch.from_numpy(records[name].copy()) for name in ("tokens", "scales"))
    return tokens.float().mul_(scales[..., None])


def view_numbers(settings: ViewSettings, sample: int, samples_in_file: float) -> range:
    """Number the views of one sample. Labels play no part, so editing them needs no new tokens."""
    min_rate = min(settings.least_per_file / samples_in_file, MAX_VIEWS_PER_FRAME)
    rate = max(settings.per_frame, min_rate)
    return range(math.floor((sample - 1) * rate + 1e-6) + 1, math.floor(sample * rate + 1e-6) + 1)


def augment_frames(
    pixels: Tensor, seeds: Sequence[tuple[int, int]], size: tuple[int, int], settings: ViewSettings
) -> Tensor:
    """Return an augmentation of each picture. A seed is the file's number and the view's."""
    width, height = size
    maps, lights = [], []
    for seed in seeds:
        random = np.random.default_rng(seed)
        zoom = math.exp(random.uniform(*np.log(settings.zoom)))
        stretch, turn, across, down, gamma, gain = random.uniform(-1, 1, 6)
        side = -1 if settings.mirror and seed[1] % 2 else 1
        x, y = side * math.exp(STRETCH * stretch) / zoom, 1 / zoom
        angle = math.radians(settings.turn_degrees * turn)
        cos, sin = math.cos(angle), math.sin(angle)
        room = 0.6 * abs(1 - 1 / zoom) + 2 * settings.shift
        x_row = [x * cos, -y * sin * height / width, room * across]
        y_row = [x * sin * width / height, y * cos, room * down]
        maps.append([x_row, y_row])
        lights.append(np.exp(settings.light * np.array([gamma, 0.75 * gain])).tolist())
    grid = functional.affine_grid(torch.tensor(maps).float(), [len(maps), 3, height, width], False)
    moved = functional.grid_sample(pixels, grid, padding_mode="border", align_corners=False)
    gammas, gains = torch.tensor(lights).T[..., None, None, None]
    return torch.clamp(moved**gammas * gains, 0, 1)


def with_margins(blocks: Iterable[TokenArray], margin: int) -> Iterator[tuple[TokenArray, slice]]:
    """Yield windows and their middles. Each record is in one middle, with `margin` around it."""
    window, done = None, 0
    for block in blocks:
        window = block if window is None else np.concatenate([window, block], dtype=block.dtype)
        stop = len(window) - margin
        if stop > done:
            yield window, slice(done, stop)
            dropped = max(stop - margin, 0)
            window, done = window[dropped:], stop - dropped
    if window is not None and len(window) > done:
        yield window, slice(done, len(window))
