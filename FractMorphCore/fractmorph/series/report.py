"""The report on a motion correction."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..registration import findings
from ..report.page import write_page
from ..report.pictures import StackPictures, Window, within_size_limit
from ..report.plots import LineChart
from ..report.slices import Focus, ShownStack, choose_stacks
from ..spatial import Image
from .corrected import CorrectedSeries
from .measures import CHARTS

# The variation over time is drawn this many times as bright as the images.
_VARIATION_GAIN = 4


def write_motion_report(correction: CorrectedSeries, path: Path) -> None:
    """One HTML file with the plot, the series before and after, and the table. Inputs appear without their folders."""

    def without_folders(text: str) -> str:
        for source in correction.paths.values():
            text = text.replace(str(source), source.name)
        series_name = correction.reference.name.partition(" of ")[2]
        return text.replace(series_name, Path(series_name).name) if series_name else text

    source, warnings = correction.paths.get("series"), correction.warnings
    write_page(
        "motion",
        path,
        title=source.name if source else "Motion correction",
        verdict=findings.verdict(None, warnings) if warnings else "Verified: every frame matches after correction.",
        correction=correction,
        notes=[without_folders(note) for note in correction.notes],
        rows=[row | {"remarks": without_folders(str(row["remarks"]))} for row in correction.table()],
        charts=[
            LineChart.of(title, {label: correction.motion[name] for name, label in curves.items()})
            for title, curves in CHARTS.items()
        ],
        pictures=within_size_limit(lambda most_pixels: _pictures(correction, most_pixels)),
        variation_gain=_VARIATION_GAIN,
    )


def _pictures(correction: CorrectedSeries, most_pixels: int) -> dict[str, Any]:
    """The mean and the standard deviation over time, before and after."""
    grid = correction.reference.grid
    stacks = choose_stacks(grid, Focus.on_middle(grid), most_pixels)
    window = Window.of([stack.sample(correction.reference) for stack in stacks])
    variation_window = Window(0, (window.high - window.low) / _VARIATION_GAIN)
    drawn = []
    for stack in stacks:
        pictures = StackPictures(stack)
        for when, frames in (("before", correction.frames), ("after", correction.corrected.layers)):
            mean, deviation = _mean_and_deviation(frames, stack)
            pictures.add_image(f"mean_{when}", window.shades(mean))
            pictures.add_image(f"variation_{when}", variation_window.shades(deviation))
        drawn.append(pictures.to_json())
    return {"regions": [{"stacks": drawn}], "colours": [], "scales": {}}


def _mean_and_deviation(frames: Sequence[Image], stack: ShownStack) -> tuple[np.ndarray, np.ndarray]:
    """Frame by frame, so that a long series needs little memory. A voxel with no data counts as 0."""
    total, total_of_squares = np.zeros((2, *stack.grid.shape))
    for frame in frames:
        values = np.nan_to_num(stack.sample(frame).astype(float), posinf=0, neginf=0)
        total += values
        total_of_squares += np.square(values)
    mean = total / len(frames)
    return mean, np.sqrt((total_of_squares / len(frames) - np.square(mean)).clip(0))
