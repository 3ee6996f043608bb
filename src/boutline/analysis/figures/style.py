"""What all figures share."""

import re
from collections.abc import Callable, Iterator, Sequence
from io import BytesIO

from matplotlib import rc_context
from matplotlib.figure import Figure

FORMATS = ("svg", "pdf")
# Names stay text that can be edited, and a $ in one is no formula.
STYLE = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
# XML allows none of these, and matplotlib writes a name into an SVG as it is.
NOT_XML = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f]|\xef\xbf[\xbe\xbf]")


def file_names(*stems: str) -> list[str]:
    """Name the files of some figures."""
    return [f"{stem}.{suffix}" for stem in stems for suffix in FORMATS]


def as_files(
    stem: str, draw: Callable[[], Figure], formats: Sequence[str] = FORMATS
) -> Iterator[tuple[str, bytes]]:
    """Yield a figure's file name and content in each format."""
    with rc_context(STYLE):  # type: ignore[arg-type]
        figure = draw()
        for suffix in formats:
            figure.savefig(content := BytesIO(), format=suffix, bbox_inches="tight", dpi=110)
            drawn = content.getvalue()
            yield f"{stem}.{suffix}", NOT_XML.sub(b"?", drawn) if suffix == "svg" else drawn
