"""The video transformer of V-JEPA 1 and 2. They differ only in how a token knows its place."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

NORM_EPS = 1e-6
ROTARY_BASE = 10000


@dataclass(frozen=True)
class Shape:
    """`table` is the grid of V-JEPA 1's stored positions. Without one, positions are rotary."""

    width: int
    hidden: int
    blocks: int
    heads: int
    patch: int
    tubelet: int
    table: tuple[int, int, int] | None = None


def rotation(places: Tensor, head_width: int) -> tuple[Tensor, Tensor]:
    """From each token's time, row and column, return the cosines and sines of V-JEPA 2.

    The two channels that turn together get different frequencies. That is a slip in the original,
    which the published weights depend on.
    """
    half = head_width // 6
    rates = ROTARY_BASE ** -(torch.arange(half, device=places.device).repeat(2) / half)
    angles = functional.pad((places[..., None] * rates).flatten(-2), (0, head_width - 6 * half))
    return angles.cos(), angles.sin()


class Block(nn.Module):
    """Self-attention and an MLP, each after a norm."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.heads, width = shape.heads, shape.width
        self.norm1, self.norm2 = nn.LayerNorm(width, NORM_EPS), nn.LayerNorm(width, NORM_EPS)
        self.qkv, self.proj = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.fc1, self.fc2 = nn.Linear(width, shape.hidden), nn.Linear(shape.hidden, width)

    def forward(self, tokens: Tensor, turn: tuple[Tensor, Tensor] | None) -> Tensor:
        """Map (n, tokens, width) to the same."""
        qkv = self.qkv(self.norm1(tokens)).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        qk = qkv[:2]
        if turn:
            quarter_turned = torch.stack([-qk[..., 1::2], qk[..., ::2]], dim=-1).flatten(-2)
            qk = qk * turn[0].to(qk.dtype) + quarter_turned * turn[1].to(qk.dtype)
        mixed = functional.scaled_dot_product_attention(qk[0], qk[1], qkv[2])
        tokens = tokens + self.proj(mixed.transpose(1, 2).flatten(2))
        result: Tensor = tokens + self.fc2(functional.gelu(self.fc1(self.norm2(tokens))))
        return result


class VideoTransformer(nn.Module):
    """Positions are taken from the input's own grid, so any size of clip is right."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.embed = nn.Linear(3 * shape.tubelet * shape.patch**2, shape.width)
        self.blocks = nn.ModuleList(Block(shape) for _ in range(shape.blocks))
        self.norm = nn.LayerNorm(shape.width, NORM_EPS)
        if shape.table:
            self.table = nn.Buffer(torch.empty(*shape.table, shape.width))

    def forward(self, clips: Tensor) -> Tensor:
        """Map (n, frames, 3, h, w) to (n, steps, rows, columns, width)."""
        shape, (count, frames, _, height, width) = self.shape, clips.shape
        steps, rows, columns = grid = (
            frames // shape.tubelet,
            height // shape.patch,
            width // shape.patch,
        )
        pieces = clips.reshape(count, steps, -1, 3, rows, shape.patch, columns, shape.patch)
        tokens = self.embed(pieces.permute(0, 1, 4, 6, 3, 2, 5, 7).flatten(4).flatten(1, 3))
        turn = None
        if shape.table:
            stored = self.table.float().permute(3, 0, 1, 2)[None]
            sized = functional.interpolate(stored, grid, mode="trilinear")
            tokens = tokens + sized.flatten(2).mT.to(tokens.dtype)
        else:
            axes = (torch.arange(side, device=clips.device) for side in grid)
            turn = rotation(torch.cartesian_prod(*axes), shape.width // shape.heads)
        for block in self.blocks:
            tokens = block(tokens, turn)
        result: Tensor = self.norm(tokens).view(count, *grid, -1)
        return result
