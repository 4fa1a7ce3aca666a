"""Local volume change."""

from __future__ import annotations

import numpy as np

from ..threads import in_parts
from .grid import Grid
from .images import Volume
from .matrices import determinant
from .transform import Transform
from .voxel_map import VoxelMap, beats_itk, slices_at_once

# A slab also needs the slice on each side of it, so thin ones would waste much.
_LEAST_SLICES_PER_SLAB = 10


def jacobian_determinant(transform: Transform, grid: Grid) -> Volume:
    """Local volume change on a grid, by central differences: 1 keeps volume, 0 or less is a fold."""
    depth, height, width = grid.shape
    result = np.empty(grid.shape, np.float32)
    steps = grid.voxel_vectors.astype(np.float32).T.reshape(3, 3, 1, 1, 1)
    is_quick = transform.matrix is not None or beats_itk(transform.steps, grid)
    voxel_map = VoxelMap(transform.steps, grid) if is_quick else None

    def displacements(first: int, stop: int) -> np.ndarray:
        if voxel_map:
            return voxel_map(slice(first, stop))
        field = transform.flattened(grid.region((first, 0, 0), (stop - first, height, width)))
        return np.ascontiguousarray(np.moveaxis(field.vectors, -1, 0))

    def fill(slab: slice) -> None:
        first, stop = max(slab.start - 1, 0), min(slab.stop + 1, depth)
        vectors = displacements(first, stop)
        across = _derivative(vectors, 1)
        for start in range(slab.start, slab.stop, slices_at_once(grid)):
            end = min(start + slices_at_once(grid), slab.stop)
            part = np.s_[:, start - first : end - first]
            down, along = _derivative(vectors[part], 2), _derivative(vectors[part], 3)
            result[start:end] = determinant(steps[0] + across[part], steps[1] + down, steps[2] + along)

    in_parts(fill, depth, max(slices_at_once(grid), _LEAST_SLICES_PER_SLAB))
    result /= np.float32(np.linalg.det(grid.voxel_vectors))
    return Volume(result, grid, "the Jacobian determinant")


def _derivative(vectors: np.ndarray, axis: int) -> np.ndarray:
    return np.gradient(vectors, axis=axis) if vectors.shape[axis] > 1 else np.zeros_like(vectors)
