"""Pictures of a tracking."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..spatial import Volume
from .aha import LEVELS
from .measurements import MeasuredMotion

_MARGIN_VOXELS = 10
_MOST_SLICES = 5
# The same colours mean the same strain in every bull's-eye, so that two can be compared.
_BULLS_EYE_LIMITS = {"radial": 1.0, "circumferential": 0.25}


def plot_curves(tracking: MeasuredMotion, path: Path) -> None:
    """Volumes, and strain if there is any, against the frame."""
    fractions = tracking.ejection_fraction_pct
    volumes = {
        (s.name or f"Label {s.value}") + (f" (EF {fractions[s]:.1f}%)" if s in fractions else ""): ml
        for s, ml in tracking.volumes_ml.items()
    }
    panels = {"Volume (ml)": volumes} | ({"Green-Lagrange strain": tracking.strain} if tracking.strain else {})
    figure = Figure((5.6 * len(panels), 4.2), layout="constrained")
    for axes, (title, curves) in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True):
        lines = [axes.plot(curve, "o-", markersize=3)[0] for curve in curves.values()]
        axes.axvline(tracking.reference_frame, color="0.6", linestyle=":")
        axes.set(xlabel="Frame (dotted: reference)", ylabel=title)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="y", color="0.92")
        legend = axes.legend(lines, list(curves), frameon=False, loc="lower left", bbox_to_anchor=(0, 1), ncols=2)
        for text in legend.get_texts():
            text.set_parse_math(False)
    _save(figure, tracking, path)


def plot_strain_maps(tracking: MeasuredMotion, path: Path) -> None:
    """The strain at end-systole, drawn on slices of the reference frame."""
    assert tracking.wall
    grid, frame = tracking.wall.grid, tracking.pictured_frame
    image, wall = (Volume(array, grid).in_standard_order() for array in (tracking.reference.array, tracking.wall.mask))
    voxels = np.argwhere(wall.array)
    box = tuple(slice(max(0, axis.min() - _MARGIN_VOXELS), axis.max() + _MARGIN_VOXELS) for axis in voxels.T[1:])
    slices = np.unique(np.linspace(voxels[:, 0].min(), voxels[:, 0].max(), _MOST_SLICES + 2)[1:-1].round().astype(int))
    figure = Figure((max(2.1 * len(slices) + 1.2, 7.5), 4.4), layout="constrained")
    figure.suptitle(f"{_title(tracking)}, on the reference frame")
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
    _save(figure, tracking, path)


def plot_bulls_eye(tracking: MeasuredMotion, path: Path) -> None:
    """The 16 AHA segments at end-systole, as seen from the apex, which is in the middle."""
    figure = Figure((11, 5.2), layout="constrained")
    figure.suptitle(f"{_title(tracking)}, in the 16 AHA segments")
    both = figure.subplots(1, 2, subplot_kw={"projection": "polar"})
    for axes, (name, strain) in zip(both, tracking.segment_strain.items(), strict=True):
        colours = ScalarMappable(Normalize(-_BULLS_EYE_LIMITS[name], _BULLS_EYE_LIMITS[name]), "RdBu_r")
        _draw_bulls_eye(axes, strain[tracking.pictured_frame], colours)
        axes.set_title("Radial" if name == "radial" else "Circumferential, mid-wall")
        figure.colorbar(colours, ax=axes, shrink=0.7, pad=0.08, extend="both")
    _save(figure, tracking, path)


def _draw_bulls_eye(axes: Axes, values: np.ndarray, colours: ScalarMappable) -> None:
    sectors = [(ring, n, len(sides)) for ring, sides in enumerate(LEVELS.values()) for n in range(len(sides))]
    for number, ((ring, place, count), value) in enumerate(zip(sectors, values, strict=True), 1):
        angle, radius = np.pi / 2 + 2 * np.pi * place / count, len(LEVELS) - ring
        colour = colours.to_rgba(np.array([value]))[0]
        axes.bar(angle, 1, 2 * np.pi / count, radius - 0.5, color=colour, edgecolor="0.3", linewidth=0.8)
        ink = "white" if colour[:3].mean() < 0.45 else "black"
        axes.text(angle, radius, f"{number}\n{value:+.2f}", ha="center", va="center", fontsize=9, color=ink)
    axes.set(ylim=(0, len(LEVELS) + 0.5), yticks=[])
    axes.set_xticks(np.arange(4) * np.pi / 2, ["Lateral", "Anterior", "Septal", "Inferior"])
    axes.tick_params(pad=10)
    axes.grid(visible=False)


def _title(tracking: MeasuredMotion) -> str:
    phase = "end-systole" if tracking.pictured_frame == tracking.end_systole else "end-diastole"
    return f"Green-Lagrange strain at {phase} (frame {tracking.pictured_frame})"


def _save(figure: Figure, tracking: MeasuredMotion, path: Path) -> None:
    if tracking.model_labelled:
        figure.supxlabel("The labels are model-labelled.", fontsize=9, color="0.35")
    figure.savefig(path, dpi=150)
