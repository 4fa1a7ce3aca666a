"""Smoothing and resizing as one matrix product per axis, which on a CPU beats pooling and convolution."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn import functional

from .grid import Grid

# A band spans about this many voxels of the longer side of its matrix. With fewer rows, products are inefficient.
_BAND_VOXELS, _LEAST_BAND_ROWS = 32, 16


@dataclass(frozen=True)
class BandedMatrix:
    """A matrix that is mostly zeros, held as runs of rows. Each run keeps only the columns that it uses."""

    bands: tuple[tuple[int, Tensor], ...]
    """Each is the first of its columns, and its values."""
    rows: int
    columns: int

    @classmethod
    def of(cls, matrix: np.ndarray, device: torch.device) -> BandedMatrix:
        count = min(max(matrix.shape) // _BAND_VOXELS, len(matrix) // _LEAST_BAND_ROWS)
        bands = []
        # A GPU multiplies zeros sooner than it starts another product.
        for rows in np.array_split(matrix, max(count, 1) if device.type == "cpu" else 1):
            used = np.flatnonzero(rows.any(0))
            start, stop = int(used[0]), int(used[-1]) + 1
            bands.append((start, torch.tensor(rows[:, start:stop], dtype=torch.float32, device=device)))
        return cls(tuple(bands), *matrix.shape)

    def along(self, values: Tensor, axis: int) -> Tensor:
        """The product with the lines of a tensor that run along one of its axes, which is counted from the end."""
        before, after = values.shape[:axis], values.shape[axis:][1:]
        lines = values.reshape(-1, self.columns, after.numel()) if after else values.reshape(-1, self.columns)
        parts = []
        for start, band in self.bands:
            used = lines.narrow(1, start, band.shape[1]) if band.shape[1] < self.columns else lines
            parts.append(
                torch.bmm(band.expand(lines.shape[0], -1, -1), used) if after else functional.linear(used, band)
            )
        return (torch.cat(parts, 1) if len(parts) > 1 else parts[0]).view(*before, self.rows, *after)


@lru_cache(maxsize=512)
@torch.inference_mode(False)
def _axis_matrix(
    size: int, count: int, start: float, step: float, sigma: float, device: torch.device
) -> BandedMatrix | None:
    """(count, size): blur by `sigma` voxels, then interpolate linearly at `start + step * n`. None for no change."""
    if sigma < 0.25 and (count, start, step) == (size, 0, 1):
        return None
    source = np.arange(size)
    matrix = np.maximum(1 - np.abs(np.clip(start + step * np.arange(count), 0, size - 1)[:, None] - source), 0)
    if sigma >= 0.25:
        distance = np.abs(source[:, None] - source) / sigma
        # Cut off, because the far tail would be denormal numbers, which are very slow.
        blur = np.exp(-0.5 * np.minimum(distance, 4) ** 2) * (distance < 4)
        matrix = np.asarray(torch.from_numpy(matrix) @ torch.from_numpy(blur / blur.sum(1, keepdims=True)))
    return BandedMatrix.of(matrix, device)


# Networks and losses use these two, whose results must last as long as those of `constant`.
@cache
def _resizing_matrix(size: int, count: int, device: torch.device) -> BandedMatrix | None:
    return _axis_matrix(size, count, (size / count - 1) / 2, size / count, 0.0, device)


@cache
@torch.inference_mode(False)
def _box_matrix(size: int, width: int, device: torch.device) -> BandedMatrix:
    near = np.abs(np.arange(size)[:, None] - np.arange(size)) <= width // 2
    return BandedMatrix.of(near / near.sum(1, keepdims=True), device)


@dataclass(frozen=True)
class Filter:
    """A separable linear map over the last three axes of a tensor."""

    matrices: tuple[BandedMatrix | None, ...]

    @classmethod
    def between(cls, source: Grid, target: Grid, device: torch.device, sigma_mm: ArrayLike = 0.0) -> Filter:
        """Blur on one grid with a Gaussian, then interpolate linearly on a parallel grid."""
        to_source, sigmas = target.index_to(source).round(6), (sigma_mm / source.spacing_mm).round(3)
        starts, steps = to_source[:3, 3].tolist(), to_source.diagonal()[:3].tolist()
        axes = zip(source.shape, target.shape, starts, steps, sigmas.tolist(), strict=True)
        return cls(tuple(_axis_matrix(*axis, device) for axis in axes))

    @classmethod
    def resizing(cls, source: Sequence[int], target: Sequence[int], device: torch.device) -> Filter:
        """Interpolate linearly between two divisions of the same box."""
        return cls(tuple(_resizing_matrix(m, n, device) for m, n in zip(source, target, strict=True)))

    @classmethod
    def box(cls, shape: Sequence[int], widths: Sequence[int], device: torch.device) -> Filter:
        """The mean over an odd number of voxels along each axis, or over those of them that the array has."""
        axes = zip(shape, widths, strict=True)
        return cls(tuple(_box_matrix(n, width, device) if width > 1 else None for n, width in axes))

    @cached_property
    def _steps(self) -> list[tuple[int, BandedMatrix]]:
        steps = [(axis, matrix) for axis, matrix in enumerate(self.matrices, -3) if matrix is not None]
        # Shrink first and enlarge last, so that the other products see the fewest voxels. Among equals, the last axis
        # is the slowest, so it gets the fewest too.
        growth = {axis: round(matrix.rows / matrix.columns, 1) for axis, matrix in steps}
        return sorted(steps, key=lambda step: (growth[step[0]], -step[0] if growth[step[0]] > 1 else step[0]))

    def __call__(self, values: Tensor) -> Tensor:
        for axis, matrix in self._steps:
            values = matrix.along(values, axis)
        return values


def differences(values: Tensor, out: Tensor | None = None) -> Tensor:
    """The next voxel less the previous one, along each of the last three axes: (...) gives (3, ...).

    At the ends it is twice the one-sided difference.
    """
    result = values.new_empty(3, *values.shape) if out is None else out
    for axis, along in zip((-3, -2, -1), result, strict=True):
        n = values.shape[axis]
        if n == 1:
            along.zero_()
            continue
        torch.sub(values.narrow(axis, 2, n - 2), values.narrow(axis, 0, n - 2), out=along.narrow(axis, 1, n - 2))
        for end, first in ((0, 0), (n - 1, n - 2)):
            torch.sub(values.select(axis, first + 1), values.select(axis, first), out=along.select(axis, end)).mul_(2)
    return result


def gradient(values: Tensor, spacing: Sequence[float] = (1.0, 1.0, 1.0)) -> Tensor:
    """Central differences along the last three axes, one-sided at the ends: (...) gives (3, ...)."""
    return differences(values).mul_(values.new_tensor([0.5 / step for step in spacing]).view(3, *[1] * values.ndim))
