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


def draw_adaptation(log: pd.DataFrame) -> Figure:
    """Draw the loss, and under it how much the features differ between clips."""
    figure = Figure(figsize=(5.5, 4.2))
    panels = figure.subplots(2, sharex=True)
    for axes, column, label in zip(
        panels, ("loss", "spread"), ("Loss", "Spread of the features"), strict=True
    ):
        mean = log[column].rolling(max(len(log) // 25, 1), min_periods=1, center=True).mean()
        axes.plot(log["step"], log[column], color=COLORS[0], linewidth=0.6, alpha=0.35)
        axes.plot(log["step"], mean, color=COLORS[0], linewidth=1.4)
        axes.set_ylabel(label)
    panels[1].set(xlabel="Step", xlim=(0, None), ylim=(0, None))
    return figure
