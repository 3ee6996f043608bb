"""Boxes and captions on a picture."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from boutline.core.boxes import Boxes
from boutline.video.frames import Picture


@dataclass(frozen=True)
class Mark:
    """A caption, on a box in the picture's own pixels or else in the corner."""

    caption: str
    color: str
    box: Boxes | None = None


@cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    # Pillow's own font has hardly any accented letters.
    path = files("matplotlib") / "mpl-data" / "fonts" / "ttf" / "DejaVuSans.ttf"
    return ImageFont.truetype(str(path), size)


def marked(picture: Picture, marks: Sequence[Mark]) -> Picture:
    """Return a copy with the marks drawn on it."""
    image = Image.fromarray(picture)
    pen, size = ImageDraw.Draw(image), max(max(image.size) // 55, 10)
    line, corner = round(1.35 * size), 0
    for mark in marks:
        caption = f" {' '.join(mark.caption.split())} "
        width = pen.textlength(caption, _font(size))
        if mark.box is None:
            left, top, corner = 0.0, float(corner), corner + line
        else:
            pen.rectangle(mark.box.tolist(), outline=mark.color, width=max(size // 5, 2))
            left, top = max(min(mark.box[0], image.width - width), 0), max(mark.box[1] - line, 0)
        pen.rectangle((left, top, left + width, top + line), fill=mark.color)
        pen.text((left, top + line / 2), caption, "white", _font(size), anchor="lm")
    return np.asarray(image)
