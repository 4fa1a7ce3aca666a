"""The moving scan laid over the fixed one by a transform, and how well the directions of their edges then agree."""

from __future__ import annotations

import copy
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ..spatial import Grid
from ..spatial.raster import Raster
from ..spatial.sampling import inside, sample
from .cropping import around
from .directions import gradient_directions, orientations
from .scan import Scan
from .spacings import finest_spacing, shared_spacing

_WINDOW_VOXELS = 3.0
# A window with less than this share of the mean edge energy agrees with anything.
_FAINT = 0.1


class EdgePair:
    """Two equalised scans at one resolution, where a rough pose makes them overlap."""

    def __init__(self, fixed: Scan, moving: Scan, pose: np.ndarray, voxels: float, blur_voxels: float = 0.5) -> None:
        self.smaller_volume_mm3 = min(fixed.volume_mm3, moving.volume_mm3)
        finer_mm, coarser_mm = sorted(finest_spacing(scan.grid) for scan in (fixed, moving))
        self.voxel_ratio = coarser_mm / finer_mm
        fixed, moving = around(fixed, moving.grid, pose), around(moving, fixed.grid, np.linalg.inv(pose))
        self.spacing_mm = shared_spacing(fixed.grid, moving.grid, voxels)
        self.fixed, self.moving = fixed.coarsened(self.spacing_mm), moving.coarsened(self.spacing_mm)
        self.sigma_mm = blur_voxels * self.spacing_mm
        self.weight = self.fixed.voxel_weights()
        self.directions = gradient_directions(self.fixed.image, self.weight, self.sigma_mm)
        self.orientations = orientations(self.directions)
        self.energy = self.orientations.square().sum(0)
        self._linear_edges: dict[bytes, tuple[Tensor, ...]] = {}

    @property
    def grid(self) -> Grid:
        return self.fixed.grid

    def with_moving(self, moving: Scan) -> EdgePair:
        """For another frame of a series, in the same place as the fixed scan. The fixed scan's edges are kept."""
        pair = copy.copy(self)
        pair.moving, pair._linear_edges = moving.coarsened(self.spacing_mm), {}
        return pair

    def overlay(self, linear: np.ndarray, field: Raster | None = None) -> Overlay:
        """Through a displacement field, in its own voxels, and then a fixed-to-moving matrix."""
        if field is not None:
            return Overlay(self, *self._moving_edges(linear, field))
        # Assessing and verifying ask for the same few linear ones.
        key = linear.tobytes()
        if key not in self._linear_edges:
            self._linear_edges[key] = self._moving_edges(linear, None)
        return Overlay(self, *self._linear_edges[key])

    def _moving_edges(self, linear: np.ndarray, field: Raster | None) -> tuple[Tensor, ...]:
        index = self.moving.indices_of(self.grid, linear, field)
        weight = self.moving.weight_at(index)
        warped = Raster(sample(self.moving.image.values, index), self.grid)
        covered = inside(self.moving.grid.shape, index)
        directions = gradient_directions(warped, weight, self.sigma_mm).mul_(covered)
        return directions, orientations(directions), covered, weight


@dataclass(frozen=True, eq=False)
class Overlay:
    """The moving scan's edges on the pair's grid."""

    pair: EdgePair
    directions: Tensor
    orientations: Tensor
    covered: Tensor
    """1 within the moving scan's grid, and 0 beyond."""
    weight: Tensor
    """The same, but also 0 where the moving scan is masked out or has no data."""

    @cached_property
    def shared_weight(self) -> Tensor:
        return self.weight * self.pair.weight

    @cached_property
    def energy(self) -> Tensor:
        return self.orientations.square().sum(0)

    @cached_property
    def _products(self) -> Tensor:
        """Of the orientations: fixed with moving, fixed with itself, and moving with itself."""
        own, other = self.pair.orientations, self.orientations
        products = torch.stack([(own * other).sum(0), self.pair.energy, self.energy])
        return products.mul_(self.shared_weight)

    @cached_property
    def agreement(self) -> float:
        """The correlation of the orientations where the scans overlap: 1 for a perfect match, and 0 by chance."""
        product, own, other = self._products.flatten(1).sum(1).tolist()
        return product / (own * other + 1e-9) ** 0.5

    @property
    def overlap(self) -> float:
        """The share of the smaller scan that the other one covers."""
        shared_mm3 = float(self.shared_weight.sum()) * self.pair.grid.voxel_volume_mm3
        return min(shared_mm3 / self.pair.smaller_volume_mm3, 1)

    @cached_property
    def local_agreement(self) -> Raster:
        """The same in a Gaussian window around each voxel, at half the resolution."""
        grid, spacing_mm = self.pair.grid, self.pair.spacing_mm
        windows = Raster(self._products, grid).on_parallel(grid.coarsened(2 * spacing_mm), _WINDOW_VOXELS * spacing_mm)
        product, own, other = windows.values + (_FAINT * windows.values[1].mean() + 1e-9)
        return Raster((product * (own * other).rsqrt())[None], windows.grid)
