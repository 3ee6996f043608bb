"""The course of a training."""

from itertools import cycle

import pandas as pd
from matplotlib.figure import Figure

from boutline.analysis.report.page import COLORS


def draw_losses(losses: pd.DataFrame) -> Figure:
    """Draw a line for each training."""
    figure = Figure(figsize=(5.5, 3))
    axes = figure.subplots()
    for (name, own), color in zip(losses.groupby("training", sort=False), cycle(COLORS)):
        axes.plot(own["epoch"], own["loss"], color=color, linewidth=1, label=name)
    axes.set(xlabel="Epoch", ylabel="Training loss", xlim=(0, None), ylim=(0, None))
    if losses["training"].nunique() <= len(COLORS):
        axes.legend()
    return figure
