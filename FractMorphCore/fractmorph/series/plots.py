"""The plot of a series' motion."""

from __future__ import annotations

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from .corrected import CorrectedSeries
from .measures import CHARTS


def plot_motion(correction: CorrectedSeries, path: Path) -> None:
    """Translation, rotation and displacement against the frame."""
    figure = Figure((9, 6.6), layout="constrained")
    for axes, (title, curves) in zip(figure.subplots(len(CHARTS), sharex=True), CHARTS.items(), strict=True):
        for name, label in curves.items():
            axes.plot(correction.motion[name], "o-", markersize=3, label=label)
        axes.axvline(correction.settings.reference_frame, color="0.6", linestyle=":")
        for number in correction.doubtful_frames:
            axes.axvspan(number - 0.5, number + 0.5, color="#ffe3b3", linewidth=0)
        axes.set_ylabel(title)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="y", color="0.92")
        axes.legend(frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
    axes.set_xlabel("Frame (dotted: reference; shaded: doubtful)")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.savefig(path, dpi=130)
