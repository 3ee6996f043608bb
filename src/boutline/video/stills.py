"""A picture as a video of one frame."""

import io
import struct
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

STILL_SUFFIXES = frozenset({".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"})
FORMATS = ("BMP", "JPEG", "PNG", "TIFF", "WEBP")
UNREADABLE = (OSError, ValueError, SyntaxError, struct.error, Image.DecompressionBombError)


def is_still(path: Path) -> bool:
    """Whether a file is named like a picture."""
    return path.suffix.lower() in STILL_SUFFIXES


def as_plain_bitmap(path: Path) -> io.BytesIO:
    """Return the upright picture as PPM, or raise one of `UNREADABLE`.

    FFmpeg would take a camera's embedded preview for a second frame, fill a cut file with green,
    and decode some TIFFs as black.
    """
    with Image.open(path, formats=FORMATS) as stored:
        stored.load()
        # Pillow keeps the tags that it has read. It would also write them anew, which fails on a
        # damaged one.
        stored.getexif()
        stored.info.clear()
        picture = ImageOps.exif_transpose(stored)
    if picture.mode.startswith("I"):
        picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
    picture.convert("RGB").save(content := io.BytesIO(), "PPM")
    content.seek(0)
    return content
