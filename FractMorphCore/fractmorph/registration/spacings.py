"""Choosing the voxel sizes that the stages work at."""

from __future__ import annotations

import numpy as np

from ..spatial import Grid

# The larger of two scans may have this many times the voxels that are asked of the smaller.
_LARGER_SCAN_ALLOWANCE = 12


def spacing_for(grid: Grid, voxels: float) -> float:
    """The finest spacing in mm, no finer than the grid's own, at which `Grid.coarsened` has about this many voxels."""
    candidates = finest_spacing(grid) * 1.02 ** np.arange(400)
    counts = np.clip(grid.extent_mm / candidates[:, None], 1, grid.shape).prod(1)
    return float(candidates[np.argmax(counts <= voxels)])


def shared_spacing(one: Grid, other: Grid, voxels: float) -> float:
    """The spacing in mm at which to compare two scans, so that the smaller has about this many voxels."""
    small, large = sorted((one, other), key=lambda grid: grid.extent_mm.prod())
    return max(spacing_for(small, voxels), spacing_for(large, _LARGER_SCAN_ALLOWANCE * voxels))


def finest_spacing(grid: Grid) -> float:
    """Leaves out an axis with a single voxel, whose spacing may be anything."""
    return float(min((mm for mm, n in zip(grid.spacing_mm, grid.shape, strict=True) if n > 1), default=1.0))


def longest_side(grid: Grid) -> float:
    """In mm. It too leaves out an axis with a single voxel."""
    return float(max((mm for mm, n in zip(grid.extent_mm, grid.shape, strict=True) if n > 1), default=1.0))
