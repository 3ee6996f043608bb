"""The files that show how a training went."""

import pandas as pd

from boutline.analysis.figures.losses import draw_losses
from boutline.analysis.figures.style import as_files, file_names

LOSS_FILES = ("loss.csv", *file_names("loss"))


def loss_files(losses: pd.DataFrame | None) -> dict[str, bytes | pd.DataFrame]:
    """Return a training's log and its plot, if it kept one."""
    if losses is None:
        return {}
    return {"loss.csv": losses, **dict(as_files("loss", lambda: draw_losses(losses)))}
