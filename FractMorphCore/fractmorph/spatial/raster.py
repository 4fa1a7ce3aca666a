"""Tensors that know where they lie: the working form of images and fields."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from .filters import Filter
from .grid import Grid, apply_matrix
from .images import Image
from .sampling import index_grid, inside, sample

_QUANTILE_SAMPLES = 50_000


@dataclass(frozen=True, eq=False)
class Raster:
    """Float32 channels (C, D, H, W) on a grid."""

    values: Tensor
    grid: Grid

    @classmethod
    def of(cls, image: Image, device: torch.device | str = "cpu") -> Raster:
        """A copy of an image, as one channel."""
        return cls(torch.from_numpy(np.array(image.array, np.float32, order="C"))[None].to(device), image.grid)

    def on_parallel(self, grid: Grid, sigma_mm: ArrayLike = 0.0) -> Raster:
        """Blurred, then interpolated on a grid with the same axes."""
        return Raster(Filter.between(self.grid, grid, self.values.device, sigma_mm)(self.values), grid)

    def blurred(self, sigma_mm: ArrayLike) -> Raster:
        return self.on_parallel(self.grid, sigma_mm) if np.any(sigma_mm) else self

    def shrunk_to(self, grid: Grid) -> Raster:
        """On a coarser grid with the same axes, without aliasing."""
        return self.on_parallel(grid, 0.4 * np.sqrt(np.maximum(grid.spacing_mm**2 - self.grid.spacing_mm**2, 0)))

    def coarsened(self, spacing_mm: ArrayLike) -> Raster:
        grid = self.grid.coarsened(spacing_mm)
        return self if grid.shape == self.grid.shape else self.shrunk_to(grid)

    def resampled(self, grid: Grid, grid_to_raster: np.ndarray | None = None, *, zero_outside: bool = False) -> Raster:
        """Interpolated on any grid, through a linear world transform if one is given."""
        index = index_grid(grid.shape, self.values, grid.index_to(self.grid, grid_to_raster))
        values = sample(self.values, index)
        return Raster(values * inside(self.grid.shape, index) if zero_outside else values, grid)

    def profiles(self) -> list[np.ndarray]:
        """The mass along each axis, over all channels. It is even if they are all zero."""
        mass = self.values.sum(0)
        return [mass.sum(others).cpu().numpy().astype(float) + 1e-12 for others in ((1, 2), (0, 2), (0, 1))]

    def centre_of_mass(self) -> np.ndarray:
        """In world mm, over all channels, which must not be negative. The middle of the grid if they are all zero."""
        profiles = self.profiles()
        return apply_matrix(self.grid.index_to_world, [np.average(np.arange(len(p)), weights=p) for p in profiles])


def subsample(values: Tensor) -> np.ndarray:
    """An even selection of the values, enough for quantiles."""
    flat = values.detach().reshape(-1)
    if len(flat) > _QUANTILE_SAMPLES:
        flat = flat.index_select(0, _even_places(len(flat)).to(flat.device))
    return flat.cpu().numpy()


@lru_cache(maxsize=4)
@torch.inference_mode(False)
def _even_places(count: int) -> Tensor:
    # Steps of the golden ratio never fall in with the length of a row.
    steps = torch.arange(_QUANTILE_SAMPLES, dtype=torch.float64).mul_(0.6180339887498949)
    return steps.frac_().mul_(count).long()
