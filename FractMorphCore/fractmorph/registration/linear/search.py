"""Finding rough rigid poses from any start: each of a few rotations, with every translation at once by FFT."""

from __future__ import annotations

import numpy as np
import torch
from scipy import fft
from scipy.spatial.transform import Rotation
from torch import Tensor

from ...spatial import Grid
from ...spatial.grid import affine_matrix
from ...spatial.sampling import index_grid, sample
from ..directions import orientations
from ..scan import Scan
from .fit import world_directions

_AXES = (-3, -2, -1)
_TILT_DEGREES = 30
# Where little of the larger scan is covered, its edges count as if there were this share of the most anywhere.
_LEAST_ENERGY = 0.3


def rough_poses(small: Scan, large: Scan, spacing_mm: float) -> tuple[np.ndarray, np.ndarray]:
    """For each rotation, the best pose (4, 4) from the smaller scan to the larger; and the poses' scores."""
    small, large = small.coarsened(spacing_mm), large.coarsened(spacing_mm)
    grid, rotations = large.grid, _rotations(small.grid, large.grid)
    sides = np.rint(small.grid.extent_mm.max() / grid.spacing_mm).clip(1, grid.shape)
    canvas = Grid.centred(sides.astype(int), grid.voxel_vectors, small.grid.centre)
    to_small = [affine_matrix(rotation.T, canvas.centre - rotation.T @ canvas.centre) for rotation in rotations]
    directions = world_directions(small, spacing_mm)
    index = torch.stack([index_grid(canvas.shape, directions, canvas.index_to(small.grid, m)) for m in to_small], 1)
    turned = torch.einsum("rij,jr...->ir...", directions.new_tensor(rotations), sample(directions, index))
    # Shifts that leave less than half of the smaller scan overlapping may wrap around; they score poorly anyway.
    size = [fft.next_fast_len(n + m // 2, real=True) for n, m in zip(grid.shape, canvas.shape, strict=True)]
    scores = _scores(turned, small.weight_at(index), world_directions(large, spacing_mm) * large.voxel_weights(), size)
    best, places = scores.flatten(1).max(1)
    shifts = np.stack(np.unravel_index(places.cpu().numpy(), size), 1)
    centred = (np.array(grid.shape) - canvas.shape) / 2
    shifts -= np.rint((shifts - centred) / size).astype(int) * size
    poses = [
        grid.index_to_world @ affine_matrix(np.eye(3), shift) @ canvas.world_to_index @ np.linalg.inv(matrix)
        for shift, matrix in zip(shifts, to_small, strict=True)
    ]
    return np.array(poses), best.cpu().numpy()


def _rotations(small: Grid, large: Grid) -> np.ndarray:
    """No rotation, tilts about each axis, and the 24 ways to lay one scan's voxel axes along the other's."""
    axes, other_axes = (grid.directions * np.sign(np.linalg.det(grid.directions)) for grid in (small, large))
    if small.shape[0] == large.shape[0] == 1:
        # Two pictures can only turn within their plane.
        return Rotation.from_rotvec(np.arange(0, 360, _TILT_DEGREES)[:, None] * axes[:, 0], degrees=True).as_matrix()
    tilts = _TILT_DEGREES * np.r_[np.zeros((1, 3)), axes.T, -axes.T]
    quarter_turns = other_axes @ Rotation.create_group("O").as_matrix() @ axes.T
    return np.r_[Rotation.from_rotvec(tilts, degrees=True).as_matrix(), quarter_turns]


def _scores(turned: Tensor, weight: Tensor, large: Tensor, size: list[int]) -> Tensor:
    """The correlation of the edges' orientations, for each rotation (R, ...) of the smaller scan and each shift."""

    def spectrum(values: Tensor) -> Tensor:
        return torch.fft.rfftn(values, size, _AXES)

    own, other = orientations(turned).mul_(weight), orientations(large)
    products = torch.fft.irfftn((spectrum(own).conj() * spectrum(other)[:, None]).sum(0), size, _AXES)
    energy = torch.fft.irfftn(spectrum(weight).conj() * spectrum(other.square().sum(0)), size, _AXES)
    energy.clamp_(min=_LEAST_ENERGY * float(energy.max()))
    return products * (energy * own.square().sum((0, *_AXES))[:, None, None, None] + 1e-9).rsqrt()
