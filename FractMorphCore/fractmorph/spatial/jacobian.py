"""Local volume change."""

from __future__ import annotations

import numpy as np

from .grid import Grid
from .images import Volume
from .matrices import determinant
from .transform import Transform

_VOXELS_PER_SLAB = 1_500_000


def jacobian_determinant(transform: Transform, grid: Grid) -> Volume:
    """Local volume change on a grid, by central differences: 1 keeps volume, 0 or less is a fold."""
    depth, height, width = grid.shape
    result = np.empty(grid.shape, np.float32)
    steps = grid.steps.astype(np.float32).T.reshape(3, 3, 1, 1, 1)
    slab = max(4, _VOXELS_PER_SLAB // (height * width))
    for start in range(0, depth, slab):
        first, last = max(start - 1, 0), min(start + slab + 1, depth)
        vectors = transform.flattened(grid.region((first, 0, 0), (last - first, height, width))).vectors
        u = np.ascontiguousarray(np.moveaxis(vectors, -1, 0))
        columns = [step + (np.gradient(u, axis=n) if u.shape[n] > 1 else 0 * u) for n, step in enumerate(steps, 1)]
        result[start : start + slab] = determinant(*columns)[start - first :][:slab]
    result /= np.linalg.det(grid.steps)
    return Volume(result, grid, "the Jacobian determinant")
