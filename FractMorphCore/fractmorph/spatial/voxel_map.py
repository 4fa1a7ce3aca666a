"""Where a chain of steps takes the voxels of a grid, a few slices at a time. ITK takes far longer over a spline."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy import sparse

from .grid import Grid, apply_linear_part
from .spline import Spline
from .steps import Affine, DisplacementField, Step

_VOXELS_AT_ONCE = 65_536
"""So few that the arrays in between stay in the processor's cache."""
_IDENTITY = np.eye(4)


def slices_at_once(grid: Grid) -> int:
    return max(_VOXELS_AT_ONCE // (grid.shape[1] * grid.shape[2]), 1)


def has_splines(steps: Sequence[Step]) -> bool:
    return any(isinstance(step, Spline) for step in steps)


def beats_itk(steps: Sequence[Step], grid: Grid) -> bool:
    """Whether a `VoxelMap` is the quicker: through any spline, or through one field that lies on this very grid."""
    if has_splines(steps):
        return True
    starts_on_grid = bool(steps) and isinstance(steps[0], DisplacementField) and steps[0].grid.matches(grid)
    return starts_on_grid and all(isinstance(step, Affine) for step in steps[1:])


class VoxelMap:
    """Call it with a run of n slices to get a vector for each of their voxels, as (3, n, H, W).

    The vectors are displacements in LPS mm. Given a `target`, they are the indices in that grid where the voxels land.
    """

    def __init__(self, steps: Sequence[Step], grid: Grid, target: Grid | None = None) -> None:
        to_output = target.world_to_index if target else _IDENTITY
        origin = np.zeros((4, 4)) if target else grid.index_to_world
        # As long as the steps are linear, the voxels stay a lattice, on which a spline can be evaluated axis by axis.
        leading = next((number for number, step in enumerate(steps) if not isinstance(step, Affine)), len(steps))
        lattice = Grid(grid.shape, _product(steps[:leading]) @ grid.index_to_world)
        rest = list(steps[leading:])
        on_lattice = _on_lattice(rest[0], lattice) if rest else None
        rest = rest[1:] if on_lattice else rest
        self._point_by_point: list[Callable[[np.ndarray], np.ndarray]] = []
        if all(isinstance(step, Affine) for step in rest):
            after = to_output @ _product(rest)
            self._ramp = _Ramp(after @ lattice.index_to_world - origin, grid, np.float32)
        else:
            after = _IDENTITY
            self._point_by_point = [_point_map(step, grid) for step in (*rest, Affine(to_output))]
            self._ramp = _Ramp(lattice.index_to_world, grid, np.float64)
            self._origin = _Ramp(origin, grid, np.float64)
        self._deformation = on_lattice(after) if on_lattice else None

    def __call__(self, span: slice) -> np.ndarray:
        vectors = self._ramp(span)
        if self._deformation:
            vectors += self._deformation(span)
        if not self._point_by_point:
            return vectors
        points = np.moveaxis(vectors, 0, -1)
        for point_map in self._point_by_point:
            points = point_map(points)
        return np.subtract(np.moveaxis(points, -1, 0), self._origin(span), out=np.empty(vectors.shape, np.float32))


def _on_lattice(step: Step, lattice: Grid) -> Callable[[np.ndarray], Callable[[slice], np.ndarray]] | None:
    """The quick way to a step's displacements, given the matrix to multiply them by. None if there is none."""
    if isinstance(step, Spline) and (bases := step.bases_along(lattice)):
        return partial(_SeparableSpline, *bases)
    if isinstance(step, DisplacementField) and step.grid.matches(lattice):
        return partial(_StoredField, step.vectors)
    return None


def _point_map(step: Step, grid: Grid) -> Callable[[np.ndarray], np.ndarray]:
    if isinstance(step, Spline):
        return partial(step.map_points, sampler=step.sampler(grid.voxel_count))
    return step.map_points


def _product(steps: Sequence[Step]) -> np.ndarray:
    """The 4×4 matrix of linear steps."""
    matrix = _IDENTITY
    for step in steps:
        assert isinstance(step, Affine)
        matrix = step.matrix @ matrix
    return matrix


class _Ramp:
    """The image of each voxel's index under a 4×4 matrix."""

    def __init__(self, matrix: np.ndarray, grid: Grid, dtype: type) -> None:
        across, down, along, offset = matrix[:3].T[..., None, None, None]
        k, j, i = np.indices(grid.shape, sparse=True)
        self._first_slice = (offset + down * j + along * i).astype(dtype)
        self._shifts = (across * k).astype(dtype)

    def __call__(self, span: slice) -> np.ndarray:
        return np.add(self._first_slice, self._shifts[:, span], order="C")


class _StoredField:
    """A field's own vectors, multiplied by the linear part of a 4×4 matrix."""

    def __init__(self, vectors: np.ndarray, matrix: np.ndarray) -> None:
        self._vectors, self._matrix = vectors, matrix

    def __call__(self, span: slice) -> np.ndarray:
        return np.moveaxis(apply_linear_part(self._matrix, self._vectors[span]), -1, 0)


class _SeparableSpline:
    """A spline's displacements on a parallel lattice, multiplied by the linear part of a 4×4 matrix.

    Each voxel draws on four knots along each axis, so the work is three products with sparse matrices.
    """

    def __init__(self, coefficients: np.ndarray, bases: list[np.ndarray], matrix: np.ndarray) -> None:
        self._across, self._down, self._along = (sparse.csr_array(basis.astype(np.float32)) for basis in bases)
        vectors = apply_linear_part(matrix, coefficients.astype(np.float32))
        self._coefficients = np.ascontiguousarray(vectors.transpose(0, 2, 1, 3))

    def __call__(self, span: slice) -> np.ndarray:
        depth, width, height, _ = self._coefficients.shape
        planes = self._across[span] @ self._coefficients.reshape(depth, -1)
        count = len(planes)
        # A sparse matrix acts on the first axis, so each axis is brought to the front in turn.
        by_column = planes.reshape(count, width, -1).swapaxes(0, 1)
        rows = self._along @ by_column.reshape(width, -1)
        by_row = rows.reshape(-1, count, height, 3).transpose(2, 3, 1, 0)
        voxels = self._down @ by_row.reshape(height, -1)
        return voxels.reshape(len(voxels), 3, count, -1).transpose(1, 2, 0, 3)
