"""The report on a motion correction."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..report.drawing import picture
from ..report.page import data_uri, write_page
from ..report.planes import Plane, choose_planes
from ..spatial import Image, Transform

if TYPE_CHECKING:
    from .correction import MotionCorrection

# The variation over time is drawn this many times as bright as the images.
_VARIATION_GAIN = 4


def write_motion_report(correction: MotionCorrection, plot_png: bytes, path: Path) -> None:
    """One HTML file with the plot, the series before and after, and the table. Inputs appear without their folders."""

    def without_folders(text: str) -> str:
        for source in correction.paths.values():
            text = text.replace(str(source), source.name)
        series_name = correction.reference.name.partition(" of ")[2]
        return text.replace(series_name, Path(series_name).name) if series_name else text

    source = correction.paths.get("series")
    write_page(
        "motion",
        path,
        title=source.name if source else "Motion correction",
        correction=correction,
        settings=asdict(correction.settings),
        notes=[without_folders(note) for note in correction.notes],
        rows=[row | {"remarks": without_folders(str(row["remarks"]))} for row in correction.table()],
        plot=data_uri("image/png", plot_png),
        views=[_view(correction, plane) for plane in choose_planes(correction.reference.grid, None)],
        variation_gain=_VARIATION_GAIN,
    )


def _view(correction: MotionCorrection, plane: Plane) -> dict[str, Any]:
    """The mean and the standard deviation over time in one plane, before and after."""
    before, after = (_slices(frames, plane) for frames in (correction.frames, correction.corrected.layers))
    low, high = np.percentile(before, (0.5, 99.5))
    width = max(high - low, 1e-12)
    pictures = [picture((slices.mean(0) - low) / width) for slices in (before, after)]
    pictures += [picture(_VARIATION_GAIN * slices.std(0) / width) for slices in (before, after)]
    return {"plane": plane, "pictures": pictures}


def _slices(frames: Sequence[Image], plane: Plane) -> np.ndarray:
    """(frames, rows, columns), with 0 where there is no data."""
    slices = [Transform().warp(frame, plane.grid, dtype=np.float32).array[0] for frame in frames]
    return np.nan_to_num(slices, posinf=0, neginf=0)
