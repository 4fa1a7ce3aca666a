"""Pictures of a tracking."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..spatial import Volume

if TYPE_CHECKING:
    from .tracking import Tracking

_MARGIN_VOXELS = 10
_MOST_SLICES = 5


def plot_curves(tracking: Tracking, path: Path) -> None:
    """Volumes, and strain if there is any, against the frame."""
    fractions = tracking.ejection_fraction_pct
    volumes = {
        (s.name or f"Label {s.value}") + (f" (EF {fractions[s]:.1f}%)" if s in fractions else ""): ml
        for s, ml in tracking.volumes_ml.items()
    }
    panels = {"Volume (ml)": volumes} | ({"Green-Lagrange strain": tracking.strain} if tracking.strain else {})
    figure = Figure((5 * len(panels), 3.6), layout="constrained")
    for axes, (title, curves) in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True):
        lines = [axes.plot(curve, "o-", markersize=3)[0] for curve in curves.values()]
        axes.axvline(tracking.settings.reference_frame, color="0.6", linestyle=":")
        axes.set(xlabel="Frame (dotted: reference)", ylabel=title)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="y", color="0.92")
        for text in axes.legend(lines, list(curves), frameon=False).get_texts():
            text.set_parse_math(False)
    figure.savefig(path, dpi=150)


def plot_strain_maps(tracking: Tracking, path: Path) -> None:
    """The strain in the frame where the wall is most shortened or stretched, drawn on slices of the reference frame."""
    assert tracking.wall
    grid, frame = tracking.wall.grid, int(np.abs(tracking.strain["circumferential"]).argmax())
    image, wall = (Volume(array, grid).in_standard_order() for array in (tracking.reference.array, tracking.wall.mask))
    voxels = np.argwhere(wall.array)
    box = tuple(slice(max(0, axis.min() - _MARGIN_VOXELS), axis.max() + _MARGIN_VOXELS) for axis in voxels.T[1:])
    slices = np.unique(np.linspace(voxels[:, 0].min(), voxels[:, 0].max(), _MOST_SLICES + 2)[1:-1].round().astype(int))
    figure = Figure((2.1 * len(slices) + 1.2, 4.4), layout="constrained")
    figure.suptitle(f"Green-Lagrange strain in frame {frame}, on the reference frame")
    aspect = image.grid.spacing_mm[1] / image.grid.spacing_mm[2]
    for row, name in zip(figure.subplots(2, len(slices), squeeze=False), tracking.strain, strict=True):
        strain = Volume(tracking.strain_maps(name)[frame], grid).in_standard_order().array
        limit = max(float(np.percentile(np.abs(strain[wall.array]), 95)), 0.05)
        for axes, k in zip(row, slices, strict=True):
            axes.imshow(image.array[k][box], cmap="gray", aspect=aspect)
            overlay = np.ma.masked_array(strain[k], ~wall.array[k])[box]
            colours = axes.imshow(overlay, cmap="RdBu_r", vmin=-limit, vmax=limit, aspect=aspect)
            axes.set_axis_off()
        figure.colorbar(colours, ax=row, label=name.capitalize(), shrink=0.9)
    figure.savefig(path, dpi=150)
