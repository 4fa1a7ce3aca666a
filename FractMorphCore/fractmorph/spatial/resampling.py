"""Pulling an image through a chain of steps.

ITK does it, except through splines, where it takes twenty times as long as `VoxelMap` and `Interpolator` do.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import SimpleITK as sitk

from ..threads import in_parts
from .grid import Grid
from .images import Image, LabelMap
from .interpolation import Interpolator
from .steps import Step
from .voxel_map import VoxelMap, beats_itk, has_splines, slices_at_once

_VOXELS_PER_SLAB = 1_000_000
# Cubic interpolation filters the whole image anew for each call, so it takes all of a grid at once or not at all.
_MOST_CUBIC_VOXELS = 16_000_000


def _slabs(grid: Grid, voxels: int) -> list[tuple[slice, Grid]]:
    depth, height, width = grid.shape
    thickness = max(voxels // (height * width), 1)
    spans = [slice(start, min(start + thickness, depth)) for start in range(0, depth, thickness)]
    return [(span, grid.region((span.start, 0, 0), (span.stop - span.start, height, width))) for span in spans]


def displacements(steps: Sequence[Step], grid: Grid, dtype: type) -> np.ndarray:
    """(D, H, W, 3) in LPS mm: from each voxel to where the steps take it."""
    vectors: np.ndarray = np.empty((*grid.shape, 3), dtype)
    voxel_map = VoxelMap(steps, grid)

    def fill(span: slice) -> None:
        np.stack(list(voxel_map(span)), -1, out=vectors[span])

    in_parts(fill, grid.shape[0], slices_at_once(grid))
    return vectors


def _interpolated(image: Image, onto: Grid, steps: Sequence[Step], outside: float, dtype: np.dtype) -> np.ndarray:
    array = np.empty(onto.shape, dtype)
    interpolator = Interpolator(image, outside, dtype)
    voxel_map = VoxelMap(steps, onto, interpolator.grid)

    def fill(span: slice) -> None:
        array[span] = interpolator(voxel_map(span))

    in_parts(fill, onto.shape[0], slices_at_once(onto))
    return array


def _whole_voxel_shift(grid: Grid, other: Grid) -> np.ndarray | None:
    """The index in the other grid of a grid's first voxel, if both are parts of one lattice; else None."""
    shift = np.rint(grid.index_to(other)[:3, 3]).astype(int)
    return shift if other.region(shift, grid.shape).matches(grid) else None


def _cropped_or_padded(source: np.ndarray, shift: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The target, filled where it overlaps the source. Its first voxel lies at the index `shift` of the source."""
    start = np.maximum(shift, 0)
    stop = np.maximum(np.minimum(shift + target.shape, source.shape), start)
    target[tuple(map(slice, start - shift, stop - shift))] = source[tuple(map(slice, start, stop))]
    return target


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
    if not steps and dtype == image.array.dtype and (shift := _whole_voxel_shift(onto, image.grid)) is not None:
        return _cropped_or_padded(image.array, shift, np.full(onto.shape, outside, dtype))
    if beats_itk(steps, onto) and not cubic:
        return _interpolated(image, onto, steps, outside, dtype)
    if cubic and 2 in image.grid.shape:
        # Along an axis of two voxels, ITK's cubic interpolator reads memory beyond the image.
        values = resampled(_mirrored_to_three_voxels(image), onto, steps, itk_transform, outside, dtype, cubic=True)
        ones = LabelMap(np.ones(image.grid.shape, np.uint8), image.grid)
        values[resampled(ones, onto, steps, itk_transform, 0, ones.array.dtype, cubic=False) == 0] = outside
        return values
    # ITK would cut off the fraction of an interpolated whole number, where rounding is right.
    needs_rounding = image.interpolator == sitk.sitkLinear and dtype.kind in "iu"
    working = np.result_type(dtype, np.float32) if needs_rounding else dtype
    source = image.grid.sitk_image(image.array)
    interpolator = sitk.sitkBSpline if cubic else image.interpolator
    through_field = has_splines(steps) and onto.voxel_count <= _MOST_CUBIC_VOXELS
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
        array[span] = np.rint(values) if needs_rounding else values
    return array


def _mirrored_to_three_voxels(image: Image) -> Image:
    """A cubic spline mirrors an image at its edges anyway, so its values stay the same."""
    array = np.pad(image.array, [(0, int(size == 2)) for size in image.grid.shape], mode="reflect")
    return replace(image, array=array, grid=image.grid.region(0, array.shape))


def _pixel_type(dtype: np.dtype) -> Any:
    return sitk.GetImageFromArray(np.zeros((1, 1), dtype)).GetPixelID()


def _without_overshoot(values: np.ndarray, source: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """A cubic spline overshoots at edges, which must not make a dose negative or wrap a whole number around."""
    limits = np.iinfo(dtype) if dtype.kind in "iu" else np.finfo(dtype)
    return values.clip(0 if source.min() >= 0 else float(limits.min), float(limits.max))
