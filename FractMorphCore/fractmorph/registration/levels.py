"""Choosing the grids that the stages work on."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..spatial import Grid
from ..spatial.raster import Raster
from .intensities import Scan

_FOREGROUND = 0.02
_MARGIN, _LEAST_MARGIN_VOXELS = 0.05, 3


def spacing_for(grid: Grid, voxels: float) -> float:
    """The finest spacing in mm, no finer than the grid's own, at which `Grid.coarsened` has about this many voxels."""
    candidates = finest_spacing(grid) * 1.02 ** np.arange(400)
    counts = np.clip(grid.extent_mm / candidates[:, None], 1, grid.shape).prod(1)
    return float(candidates[np.argmax(counts <= voxels)])


def finest_spacing(grid: Grid) -> float:
    """Leaves out an axis with a single voxel, whose spacing may be anything."""
    return float(min((mm for mm, n in zip(grid.spacing_mm, grid.shape, strict=True) if n > 1), default=1.0))


def cropped(scan: Scan) -> Scan:
    """Without the empty or masked-out space around the anatomy, but for a margin."""
    grid = scan.image.grid
    filled = scan.image.values[0] if scan.weight is None else scan.image.values[0] * scan.weight.values[0]
    rows, columns = filled.amax(2), filled.amax(0).amax(0)
    spans = [(profile > _FOREGROUND).nonzero() for profile in (rows.amax(1), rows.amax(0), columns)]
    if not len(spans[0]):
        return scan
    first, last = (np.array([int(span[end]) for span in spans]) for end in (0, -1))
    margin = (
        np.ceil(_MARGIN * ((last - first) * grid.spacing_mm).max() / grid.spacing_mm)
        .astype(int)
        .clip(_LEAST_MARGIN_VOXELS)
    )
    start, stop = np.maximum(first - margin, 0), np.minimum(last + 1 + margin, grid.shape)
    box = (slice(None), *map(slice, start, stop))

    def crop(raster: Raster) -> Raster:
        return Raster(raster.values[box].contiguous(), grid.region(start, stop - start))

    return replace(scan, image=crop(scan.image), weight=scan.weight and crop(scan.weight))
