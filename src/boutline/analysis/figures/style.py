"""What all figures share."""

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
            yield f"{stem}.{suffix}", content.getvalue()
