"""Finding a grid that holds all of an image once a transform has moved it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from ..limits import check_size
from .grid import Grid, apply_matrix
from .images import Volume
from .spline import Spline
from .steps import Affine, DisplacementField
from .transform import Transform

_SAMPLES_PER_AXIS = 24
_MARGIN_SHARE, _MARGIN_VOXELS = 0.05, 2
_BACKGROUND, _CONTENT = 1, 1000


def grid_that_holds(transform: Transform, grid: Grid, content: np.ndarray, name: str) -> Grid:
    """The grid to warp an image onto, so that none of it is lost. `content` is true where it is not background.

    That is its own `grid` if all of the content stays there. Otherwise it is that grid, moved and resized by whole
    voxels to the box in which the image lands.
    """
    start, shape = _generous_box(transform, grid)
    check_size(shape[::-1].tolist(), f"{name} after the transform")
    marks = Volume(np.where(content, np.float32(_CONTENT), np.float32(_BACKGROUND)), grid, name)
    landed = transform.warp(marks, grid.region(start, shape)).array
    has_content = landed > 2 * _BACKGROUND
    if not has_content.any():
        return grid
    first, last = start + _bounds(has_content)
    if (first >= 0).all() and (last < grid.shape).all():
        return grid
    first, last = start + _bounds(landed > 0)
    return replace(grid.region(first, last - first + 1), dimension=grid.dimension if first[0] == last[0] == 0 else 3)


def _bounds(mask: np.ndarray) -> np.ndarray:
    """The first and the last index along each axis, (2, 3), at which a mask is true."""
    return np.transpose([np.flatnonzero(mask.any(others))[[0, -1]] for others in ((1, 2), (0, 2), (0, 1))])


def _generous_box(transform: Transform, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """The first index and the shape of a box that surely holds the points which the transform maps into a grid."""
    samples = grid.resized(np.minimum(grid.shape, _SAMPLES_PER_AXIS)).points().reshape(-1, 3)
    points = np.concatenate([samples, grid.corners()])
    for step in reversed(transform.steps):
        if isinstance(step, Affine):
            points = apply_matrix(np.linalg.inv(step.matrix), points)
        else:
            points = _roughly_unmapped(step, points)
    index = apply_matrix(grid.world_to_index, points)
    margin = _MARGIN_SHARE * np.ptp(index, axis=0) + _MARGIN_VOXELS
    first, last = np.floor(index.min(0) - margin), np.ceil(index.max(0) + margin)
    return first.astype(np.int64), (last - first + 1).astype(np.int64)


def _roughly_unmapped(step: DisplacementField | Spline, points: np.ndarray) -> np.ndarray:
    """Each point goes back by the displacement that ends nearest to it, and stays if none ends nearby.

    Inverting the step would be more exact, but can take seconds.
    """
    if isinstance(step, Spline):
        coarse = step.domain.resized([_SAMPLES_PER_AXIS] * 3)
    else:
        coarse = step.grid.resized(np.minimum(step.grid.shape, _SAMPLES_PER_AXIS))
    starts = coarse.points()
    ends = step.map_points(starts)
    gaps_mm = [np.linalg.norm(np.diff(ends, axis=axis), axis=-1).max(initial=0) for axis in range(3)]
    distances_mm, nearest = KDTree(ends.reshape(-1, 3)).query(points)
    is_reached = distances_mm <= np.linalg.norm(np.maximum(gaps_mm, coarse.spacing_mm))
    return points - (ends - starts).reshape(-1, 3)[nearest] * is_reached[:, None]
