"""The few tokens that are kept of each frame, and how they are stored."""

from collections.abc import Iterable, Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from boutline.core import spans
from boutline.core.recipe import BackboneSettings
from boutline.core.spans import Ints, Spans

# One record for each sampled frame or view of it. Every layout starts with the same fields.
Records = NDArray[np.void]
TIME_FIELDS: list[tuple[str, str] | tuple[str, str, tuple[int, ...]]] = [
    ("time_s", "<f8"),
    ("span_s", "<f8", (2,)),
    ("is_view", "?"),
]


def record_type(settings: BackboneSettings, width: int) -> np.dtype[np.void]:
    """The class token comes first, then the grid row by row, then the distinctive patches."""
    count = 1 + settings.grid**2 + settings.distinctive
    return np.dtype(
        [*TIME_FIELDS, ("scales", "<f4", (count,)), ("tokens", "i1", (count, width))], align=True
    )


def condense(whole: Tensor, patches: Tensor, settings: BackboneSettings) -> Tensor:
    """Keep the scene as a coarse grid, and what stands out from it, often the animal, in full."""
    grid = functional.adaptive_avg_pool2d(patches.permute(0, 3, 1, 2), settings.grid)
    chosen = distinctive_patches(patches, settings)
    distinctive = patches.flatten(1, 2).take_along_dim(chosen[..., None], dim=1)
    return torch.cat([whole[:, None], grid.flatten(2).transpose(1, 2), distinctive], dim=1)


def distinctive_patches(patches: Tensor, settings: BackboneSettings) -> Tensor:
    """Number the patches of each picture that are least like its median."""
    flat = patches.flatten(1, 2)
    usual = flat[:, ::5].median(dim=1, keepdim=True).values
    order = (flat - usual).square().sum(-1).argsort(dim=1, descending=True)
    return order[:, torch.arange(settings.distinctive, device=order.device) % order.shape[1]]


def cell_shares(patches: int, grid: int) -> Tensor:
    """Return (grid, patches): how much each patch along one side counts in each cell."""
    return functional.adaptive_avg_pool1d(torch.eye(patches), grid).T


def pack(tokens: Tensor, records: Records) -> None:
    """Store tokens at one byte a value."""
    scales = tokens.abs().amax(-1).clamp(min=1e-6) / 127
    records["scales"] = scales.numpy()
    records["tokens"] = (tokens / scales[..., None]).round().to(torch.int8).numpy()


def unpack(records: Records) -> Tensor:
    """Return (n, tokens, width) in float32."""
    tokens, scales = (torch.from_numpy(records[name].copy()) for name in ("tokens", "scales"))
    return tokens.float().mul_(scales[..., None])


def shifted(records: Records, offset_s: float) -> Records:
    """Return a copy whose times count from the start of the recording, not of the file."""
    moved = np.array(records)
    moved["time_s"] += offset_s
    moved["span_s"] += offset_s
    return moved


def neighbors(spans_s: Spans, reach: int) -> Ints:
    """Index the samples around each. At a gap or an end, the nearest one is repeated."""
    at = np.arange(len(spans_s))
    run = np.cumsum(spans_s[:, 0] > np.r_[-np.inf, spans_s[:-1, 1]] + spans.EPSILON_S)
    first, last = run.searchsorted(run, "left"), run.searchsorted(run, "right") - 1
    around: Ints = at[:, None] + np.arange(-reach, reach + 1)
    return around.clip(first[:, None], last[:, None])


def with_margins(blocks: Iterable[Records], margin: int) -> Iterator[tuple[Records, slice]]:
    """Yield windows and their middles. Each record is in one middle, with `margin` around it."""
    window, done = None, 0
    for block in blocks:
        window = block if window is None else np.concatenate([window, block], dtype=block.dtype)
        ready = len(window) - margin
        if ready > done:
            yield window, slice(done, ready)
            dropped = max(ready - margin, 0)
            window, done = window[dropped:], ready - dropped
    if window is not None and len(window) > done:
        yield window, slice(done, len(window))
