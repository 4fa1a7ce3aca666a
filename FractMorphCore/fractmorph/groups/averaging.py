"""The mean shape and the mean image of scans that are registered to one image. Both take one scan at a time."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from ..spatial import Affine, DisplacementField, Grid, Transform, Volume
from ..spatial.grid import affine_matrix, apply_matrix
from .intensities import normalised

_FITTED_POINTS = 20_000


def to_mean_shape(fixed: Volume, transforms: Iterable[Transform]) -> Transform:
    """From the fixed image to the group's mean shape, in its mean pose. The transforms lead from there to each scan.

    Each scan's pose is taken out first, since the plain mean of scans that are turned apart is too small.
    """
    grid = fixed.grid.coarsened(2 * fixed.grid.spacing_mm.min())
    points = grid.points().reshape(-1, 3)
    values = np.nan_to_num(Transform().warp(fixed, grid).array).ravel()
    anatomy = np.flatnonzero(values >= values.mean())
    anatomy = anatomy[:: len(anatomy) // _FITTED_POINTS + 1]
    centre = points[anatomy].mean(0)
    shape, turns, places, count = np.zeros_like(points), np.zeros((3, 3)), np.zeros(3), 0
    for transform in transforms:
        mapped = points + transform.flattened(grid).vectors.reshape(-1, 3)
        place = mapped[anatomy].mean(0)
        turn = _nearest_rotation((mapped[anatomy] - place).T @ (points[anatomy] - centre))
        shape += (mapped - place) @ turn
        turns, places, count = turns + turn, places + place, count + 1
    shape = shape / count @ _nearest_rotation(turns).T + places / count
    # A field fades beyond its grid, so the linear part is kept apart from it.
    stretch = np.linalg.lstsq(points[anatomy] - centre, shape[anatomy] - places / count, rcond=None)[0].T
    linear = affine_matrix(stretch, places / count - stretch @ centre)
    rest = apply_matrix(np.linalg.inv(linear), shape) - points
    return Transform((DisplacementField(rest.reshape(*grid.shape, 3).astype(np.float32), grid), Affine(linear)))


def _nearest_rotation(matrix: np.ndarray) -> np.ndarray:
    left, _, right = np.linalg.svd(matrix)
    return left * [1, 1, np.linalg.det(left @ right)] @ right


def grid_around(grid: Grid, linear: np.ndarray, spacing_mm: np.ndarray) -> Grid:
    """With the axes of a grid and another spacing, it holds what a matrix makes of that grid."""
    edges_mm = grid.directions.T @ linear[:3, :3] @ grid.directions * grid.extent_mm
    shape = np.ceil(np.abs(edges_mm).sum(1) / spacing_mm - 1e-3).astype(int)
    return Grid.centred(shape, grid.directions * spacing_mm, apply_matrix(linear, grid.centre))


class Average:
    """Of scans on one scale of brightness. Each voxel is the mean of the scans that have data there."""

    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self._sum, self._squares, self._count = (np.zeros(grid.shape, np.float32) for _ in range(3))
        self._ranges: list[tuple[float, float]] = []

    def add(self, scan: Volume, template_to_scan: Transform) -> None:
        scaled, value_range = normalised(scan)
        values = template_to_scan.warp(scaled, self._grid, outside=np.nan).array
        self._count += np.isfinite(values)
        values = np.nan_to_num(values)
        self._sum += values
        self._squares += values**2
        self._ranges.append(value_range)

    def image(self) -> Volume:
        """With the brightness of a typical scan, and its darkest value where none has data."""
        low, high = np.median(self._ranges, 0).tolist()
        return Volume(low + (high - low) * self._mean(self._sum), self._grid, "the template")

    def spread(self) -> Volume:
        """The standard deviation, as a share of the range of brightness."""
        return Volume(np.sqrt((self._mean(self._squares) - self._mean(self._sum) ** 2).clip(0)), self._grid)

    def _mean(self, total: np.ndarray) -> np.ndarray:
        return total / np.maximum(self._count, 1)
