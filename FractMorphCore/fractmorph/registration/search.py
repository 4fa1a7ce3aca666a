"""Finding rough rigid poses from any start: a few rotations, each with every translation at once by FFT."""

from __future__ import annotations

import numpy as np
import torch
from scipy import fft
from scipy.spatial.transform import Rotation
from torch import Tensor

from ..spatial import Grid
from ..spatial.filters import gradient
from ..spatial.grid import affine_matrix, apply_matrix
from ..spatial.raster import Raster
from ..spatial.sampling import index_grid, sample
from .intensities import Scan
from .levels import spacing_for

_AXES = (-3, -2, -1)
_VOXELS, _SURROUNDINGS_VOXELS = 3000, 3.0
# Scanners mostly agree about which way is up, so a turned pose must score a little better to win.
_TURNED_DISCOUNT = 0.95


def _rotations(fixed: Grid) -> np.ndarray:
    """None first, then 27° about axes spread evenly; for a stack of thick slices, mostly about its normal."""
    if fixed.has_thick_slices or fixed.shape[0] == 1:
        vectors = [(0, 0, 0), *((angle, 0, 0) for angle in (-40, -20, 20, 40))]
        if fixed.shape[0] > 1:
            vectors += [(0, 25, 0), (0, -25, 0), (0, 0, 25), (0, 0, -25)]
    else:
        corners = [np.roll((0, a, b * 1.618), shift) for a in (-1, 1) for b in (-1, 1) for shift in range(3)]
        vectors = [(0, 0, 0), *(27 * corner / np.linalg.norm(corner) for corner in corners)]
    return Rotation.from_rotvec(np.array(vectors) @ fixed.directions.T, degrees=True).as_matrix()


def _features(scan: Scan, spacing_mm: float) -> Raster:
    """Brightness and edge strength, each less its surroundings and of unit variance; then the weight."""
    image = scan.image
    edges = gradient(image.values, image.grid.spacing_mm.tolist()).square_().sum(0).pow_(0.25)
    both = Raster(torch.cat([image.values, edges]), image.grid).coarsened(spacing_mm)
    weight = scan.weight.shrunk_to(both.grid).values if scan.weight else torch.ones_like(both.values[:1])
    around = (
        Raster(torch.cat([both.values * weight, weight]), both.grid).blurred(_SURROUNDINGS_VOXELS * spacing_mm).values
    )
    detail = (both.values - around[:2] / (around[2] + 1e-6)) * weight
    detail /= (detail.square().sum(_AXES, keepdim=True) / (weight.sum() + 1e-6)).sqrt() + 1e-6
    return Raster(torch.cat([detail, weight]), both.grid)


def rough_poses(fixed: Scan, moving: Scan, count: int) -> list[np.ndarray]:
    """The most promising fixed-to-moving matrices, best first."""
    spacing = max(spacing_for(fixed.grid, _VOXELS), spacing_for(moving.grid, 8 * _VOXELS))
    target, source = _features(fixed, spacing), _features(moving, spacing)
    grid = target.grid
    reach = np.ptp(apply_matrix(grid.world_to_index, source.grid.corners()), axis=0)
    canvas = Grid.centred(np.rint(reach).clip(1).astype(int), grid.steps, source.grid.centre)
    rotations = _rotations(fixed.grid)
    turns = [affine_matrix(rotation, canvas.centre - rotation @ canvas.centre) for rotation in rotations]
    index = torch.stack(
        [index_grid(canvas.shape, source.values, canvas.index_to(source.grid, turn)) for turn in turns], 1
    )
    turned = sample(source.values, index) * Scan(source, None).weight_at(index)
    # Shifts that leave less than a third of the smaller image overlapping may wrap around; they score poorly anyway.
    size = [fft.next_fast_len(n + m - min(n, m) // 3, real=True) for n, m in zip(grid.shape, canvas.shape, strict=True)]
    scores = _scores(target.values, turned, size)
    best, places = scores.flatten(1).max(1)
    best[1:] *= _TURNED_DISCOUNT
    poses = []
    for number in best.argsort(descending=True, stable=True)[:count].tolist():
        shift = np.array(np.unravel_index(int(places[number]), size))
        middle = (np.array(canvas.shape) - grid.shape) / 2
        shift -= np.rint((shift - middle) / size).astype(int) * size
        poses.append(turns[number] @ canvas.index_to_world @ affine_matrix(np.eye(3), shift) @ grid.world_to_index)
    return poses


def _scores(target: Tensor, turned: Tensor, size: list[int]) -> Tensor:
    """For each rotation and shift, the features' correlation times the root of the overlap: its significance."""
    products = torch.fft.rfftn(turned, size, _AXES) * torch.fft.rfftn(target, size, _AXES).conj()[:, None]
    agreement, overlap = torch.fft.irfftn(torch.stack([products[0] + products[1], products[2]]), size, _AXES)
    return agreement / overlap.clamp_(min=0.2 * float(overlap.max()) + 1e-6).sqrt_()
