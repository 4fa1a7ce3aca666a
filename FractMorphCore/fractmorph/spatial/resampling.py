"""Evaluating a chain of steps at the voxels of a grid, and pulling an image through it.

ITK interpolates the image. It maps the voxels too, except through splines, which take it ten times as long.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import SimpleITK as sitk

from .grid import Grid, apply_linear_part, apply_matrix
from .images import Image
from .spline import Spline
from .steps import Affine, Step

_VOXELS_PER_SLAB = 1_000_000
# Cubic interpolation filters the whole image anew for each call, so it takes all of a grid at once or not at all.
_MOST_CUBIC_VOXELS = 16_000_000


def has_splines(steps: Sequence[Step]) -> bool:
    return any(isinstance(step, Spline) for step in steps)


def _slabs(grid: Grid, voxels: int) -> list[tuple[slice, Grid]]:
    depth, height, width = grid.shape
    thickness = max(voxels // (height * width), 1)
    spans = [slice(start, min(start + thickness, depth)) for start in range(0, depth, thickness)]
    return [(span, grid.region((span.start, 0, 0), (span.stop - span.start, height, width))) for span in spans]


def displacements(steps: Sequence[Step], grid: Grid, dtype: type) -> np.ndarray:
    """(D, H, W, 3) in LPS mm: from each voxel to where the steps take it."""
    parts = [_slab_displacements(steps, slab, dtype) for _, slab in _slabs(grid, 2 * _VOXELS_PER_SLAB)]
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _slab_displacements(steps: Sequence[Step], grid: Grid, dtype: type) -> np.ndarray:
    # As long as the steps are linear, the voxels stay a lattice.
    lattice, rest = grid, list(steps)
    while rest and isinstance(first := rest[0], Affine):
        lattice, rest = Grid(grid.shape, first.matrix @ lattice.index_to_world), rest[1:]
    vectors = None
    if rest and isinstance(spline := rest[0], Spline):
        matrices = [step.matrix for step in rest[1:] if isinstance(step, Affine)]
        if len(matrices) == len(rest) - 1:
            after = np.linalg.multi_dot([np.eye(4), np.eye(4), *reversed(matrices)])
            vectors = spline.on_parallel(lattice, dtype)
            if vectors is not None:
                vectors = apply_linear_part(after, vectors)
                return _add_ramp(vectors, after @ lattice.index_to_world - grid.index_to_world)
        else:
            vectors = spline.on_parallel(lattice, np.float64)
    points = _add_ramp(np.zeros((*grid.shape, 3)) if vectors is None else vectors, lattice.index_to_world)
    for step in rest if vectors is None else rest[1:]:
        points = step.map_points(points)
    return _add_ramp(points, -grid.index_to_world).astype(dtype, copy=False)


def _add_ramp(vectors: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Add to each of the vectors (D, H, W, 3), in place, the image of its index under a 4×4 matrix."""
    if matrix[:3].any():
        depth, height, width, _ = vectors.shape
        plane = apply_matrix(matrix, np.moveaxis(np.indices((1, height, width)), 0, -1))[0].astype(vectors.dtype)
        # A whole row of the step between slices, since numpy is slow over a last axis of three.
        step = np.tile(matrix[:3, 0], (width, 1)).astype(vectors.dtype)
        for level in range(depth):
            vectors[level] += plane
            vectors[level] += level * step
    return vectors


def resampled(
    image: Image,
    onto: Grid,
    steps: Sequence[Step],
    itk_transform: Callable[[], sitk.Transform],
    outside: float,
    dtype: np.dtype,
    *,
    cubic: bool,
) -> np.ndarray:
    """The values of a finite image where the steps take a grid's voxels. `itk_transform` gives the same steps."""
    # ITK would cut off the fraction of an interpolated whole number, where rounding is right.
    rounded = image.interpolator == sitk.sitkLinear and dtype.kind in "iu"
    working = np.result_type(dtype, np.float32) if rounded else dtype
    source, interpolator = image.grid.sitk_image(image.array), sitk.sitkBSpline if cubic else image.interpolator
    through_field = has_splines(steps) and not (cubic and onto.voxel_count > _MOST_CUBIC_VOXELS)
    if through_field:
        # ITK's warp gives the type that it is given.
        source = sitk.Cast(source, _pixel_type(np.result_type(working, image.array.dtype)))

    def resample(slab: Grid) -> sitk.Image:
        size, origin, spacing, direction = geometry = slab.sitk_geometry()
        if through_field:
            field = slab.sitk_image(displacements(steps, slab, np.float64))
            return sitk.Warp(source, field, interpolator, *geometry, outside)
        pixel = _pixel_type(working)
        return sitk.Resample(source, size, itk_transform(), interpolator, origin, spacing, direction, outside, pixel)

    array = np.empty(onto.shape, dtype)
    for span, slab in _slabs(onto, onto.voxel_count if cubic else _VOXELS_PER_SLAB):
        values = sitk.GetArrayFromImage(resample(slab))
        if cubic:
            values = np.where(values == working.type(outside), values, _without_overshoot(values, image.array, dtype))
        array[span] = np.rint(values) if rounded else values
    return array


def _pixel_type(dtype: np.dtype) -> Any:
    return sitk.GetImageFromArray(np.zeros((1, 1), dtype)).GetPixelID()


def _without_overshoot(values: np.ndarray, source: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """A cubic spline overshoots at edges, which must not make a dose negative or wrap a whole number around."""
    limits = np.iinfo(dtype) if dtype.kind in "iu" else np.finfo(dtype)
    return values.clip(0 if source.min() >= 0 else float(limits.min), float(limits.max))
