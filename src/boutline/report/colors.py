"""A color stands for a behavior, by its place in the ethogram, on every page and figure."""

# The first are told apart with every common kind of color blindness (Okabe and Ito).
COLORS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#b98000", "#3c9bd0", "#6b5b95"),
    *("#882255", "#117733", "#332288", "#999933", "#44aa99", "#aa4499", "#8c510a"),
)
INK, GRAY, PALE = "#1d2730", "#8794a0", "#e9edf0"


def color_of(column: int) -> str:
    """No color is used twice, so any further behaviors go by their names alone."""
    return COLORS[column] if column < len(COLORS) else INK
