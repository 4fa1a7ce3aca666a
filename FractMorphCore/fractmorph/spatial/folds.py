"""Removing the folds of a cubic B-spline, by smoothing it just where it folds."""

from __future__ import annotations

import itertools
from functools import cache

import numpy as np
import torch
from torch import Tensor

from ..progress import SILENT, Progress
from .bsplines import basis_matrix
from .matrices import determinant
from .spline import STILL_LAYERS

SMALLEST_DETERMINANT = 0.05
"""No probed point may shrink below this share of its volume. The margin covers the points between the probes."""

_PROBES = np.array([0.1, 0.5, 0.9])
# The spline is smoother than the mesh of its coefficients. It is probed in the cells where that shrinks to so little.
_SUSPECT_DETERMINANT = 0.15
_CELLS_AT_ONCE = 4096
_ROUNDS_PER_WIDENING, _ROUNDS = 12, 120
_RELAXATION, _SHRINKING = 0.6, 0.9


def unfold(
    coefficients: Tensor, spacing_mm: list[float], has_every_voxel: tuple[bool, ...], progress: Progress = SILENT
) -> float:
    """Mend contiguous coefficients (3, D, H, W), in units of their knots, in place. The still layers stay zero.

    `has_every_voxel` marks the axes along which each of the scan's voxels has a knot.
    Returns the factor by which all of them had to shrink, which is mostly 1.
    """
    factor = 1.0
    while not _Relaxation(coefficients, spacing_mm, has_every_voxel).run(progress):
        # Shrinking any spline far enough unfolds it; this is for motion too tangled to mend in place.
        coefficients *= _SHRINKING
        factor *= _SHRINKING
    return factor


class _Relaxation:
    """Moves the knots of folded cells towards their neighbours. A knot is a flat index; a cell, its first knot."""

    def __init__(self, coefficients: Tensor, spacing_mm: list[float], has_every_voxel: tuple[bool, ...]) -> None:
        self._coefficients, self._flat = coefficients, coefficients.view(3, -1)
        device = coefficients.device
        self._derivatives = _derivatives(has_every_voxel, device)
        self._strides = torch.tensor(coefficients.stride()[1:], device=device)
        self._corners, self._support = self._block(0, 2), self._block(-1, 3)
        self._neighbours = torch.cat([self._strides, -self._strides])[:, None]
        # Across thick slices the neighbours are far away and count for less, but enough to part slices that cross.
        self._weights = (1 / coefficients.new_tensor(spacing_mm * 2)).view(6, 1)
        self._weights /= self._weights.sum()
        self._movable, self._cells = self._box(STILL_LAYERS, -STILL_LAYERS), self._box(1, -2)

    def _block(self, start: int, stop: int) -> Tensor:
        """A column of the offsets from a knot to a cube of knots around it."""
        steps = torch.tensor(list(itertools.product(range(start, stop), repeat=3)), device=self._strides.device)
        return (steps * self._strides).sum(1, keepdim=True)

    def _box(self, start: int, stop: int) -> Tensor:
        inside = torch.zeros_like(self._coefficients[0], dtype=torch.bool)
        inside[start:stop, start:stop, start:stop] = True
        return inside.view(-1)

    def run(self, progress: Progress) -> bool:
        """Returns whether every fold has gone."""
        rim = STILL_LAYERS - 1
        mesh = self._coefficients[:, rim:-rim, rim:-rim, rim:-rim]
        suspects = (_worst_corner(mesh) < max(_SUSPECT_DETERMINANT, SMALLEST_DETERMINANT)).nonzero() + rim
        folded, moved = self._folded((suspects * self._strides).sum(1)), []
        for done in range(_ROUNDS):
            if not len(folded):
                return True
            progress.report(done / _ROUNDS)
            moved.append(self._relax(folded, done // _ROUNDS_PER_WIDENING))
            folded = self._folded(folded)
            if not len(folded):
                # Mending one cell can fold another that draws on the same knots.
                folded = self._folded(self._cells_that_draw_on(torch.cat(moved).unique()))
                moved = []
        return not len(folded)

    def _relax(self, cells: Tensor, widenings: int) -> Tensor:
        """Returns the knots that moved."""
        knots = self._movable_among(cells + self._corners)
        for _ in range(widenings):
            knots = self._movable_among(torch.cat([knots[None], knots + self._neighbours]))
        around = (self._flat[:, knots + self._neighbours] * self._weights).sum(1)
        self._flat[:, knots] = torch.lerp(self._flat[:, knots], around, _RELAXATION)
        return knots

    def _movable_among(self, knots: Tensor) -> Tensor:
        knots = knots.unique()
        return knots[self._movable[knots]]

    def _cells_that_draw_on(self, knots: Tensor) -> Tensor:
        # Marking them is quicker than sorting out so many repeats.
        marked = torch.zeros_like(self._cells)
        marked[knots - self._support] = True
        return marked.logical_and_(self._cells).nonzero()[:, 0]

    def _folded(self, cells: Tensor) -> Tensor:
        """Those of some cells in which the Jacobian determinant is too small at any probe."""
        found, probes = [], len(self._derivatives) // 3
        for part in cells.split(_CELLS_AT_ONCE):
            support = self._flat.index_select(1, (part + self._support).view(-1)).view(3, len(self._support), len(part))
            columns = (self._derivatives @ support).view(3, 3, probes, len(part)).unbind(1)
            for axis, column in enumerate(columns):
                column[axis] += 1
            found.append(part[determinant(*columns).amin(0) < SMALLEST_DETERMINANT])
        return torch.cat(found)


@cache
@torch.inference_mode(False)
def _derivatives(has_every_voxel: tuple[bool, ...], device: torch.device) -> Tensor:
    """(3 × probes, 64): from the coefficients that a cell draws on to the derivative along each axis at each probe."""
    rows = [_probe_rows(between_voxels) for between_voxels in has_every_voxel]
    factors = ([slopes if n == axis else values for n, (values, slopes) in enumerate(rows)] for axis in range(3))
    matrix = np.concatenate([np.kron(across, np.kron(down, along)) for across, down, along in factors])
    return torch.tensor(matrix, dtype=torch.float32, device=device)


def _probe_rows(between_voxels: bool) -> tuple[np.ndarray, np.ndarray]:
    """Two matrices (probes, 4): from a cell's coefficients along one axis to its probes' values and slopes."""
    values = basis_matrix(1 + _PROBES, 4)
    # The derivative of a cubic spline is the quadratic spline of its coefficients' differences.
    slopes = basis_matrix(0.5 + _PROBES, 3, order=2) @ np.diff(np.eye(4), axis=0)
    if not between_voxels:
        return values, slopes
    # Programs take the Jacobian from the differences of neighbouring voxels, and must find no fold that way either.
    ends = basis_matrix(np.array([1.0, 2.0]), 4)
    return np.r_[values, ends], np.r_[slopes, np.diff(ends, axis=0).repeat(2, 0)]


def _worst_corner(mesh: Tensor) -> Tensor:
    """The least Jacobian determinant at the corners of each cell of a mesh: (3, D, H, W) gives (D-1, H-1, W-1)."""
    d, h, w = (mesh.diff(dim=axis) for axis in (1, 2, 3))
    for axis, edges in enumerate((d, h, w)):
        edges[axis] += 1
    worst = None
    for k, j, i in itertools.product((slice(-1), slice(1, None)), repeat=3):
        value = determinant(d[:, :, j, i], h[:, k, :, i], w[:, k, j, :])
        worst = value if worst is None else torch.minimum(worst, value, out=worst)
    assert worst is not None
    return worst
