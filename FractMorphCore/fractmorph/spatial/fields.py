"""Displacement fields as tensors (3, D, H, W), in voxels of their own grid."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from .constants import constant
from .filters import Filter
from .grid import Grid
from .raster import Raster
from .sampling import index_grid, map_vectors, sample
from .steps import DisplacementField


def resize_displacement(displacement: Tensor, shape: Sequence[int]) -> Tensor:
    """The same motion (..., 3, D, H, W) on another division of the same box, in its voxels."""
    old = displacement.shape[-3:]
    scale = constant(tuple(n / m for n, m in zip(shape, old, strict=True)), displacement.device).view(3, 1, 1, 1)
    return Filter.resizing(old, shape, displacement.device)(displacement * scale)


def on_parallel(field: Raster, grid: Grid) -> Raster:
    """The same motion on a grid with the same axes, in its voxels."""
    return Raster(map_vectors(field.grid.index_to(grid), field.on_parallel(grid).values), grid)


def compose(first: Tensor, second: Tensor) -> Tensor:
    """The displacement of moving by one field and then by another."""
    return sample(second, index_grid(first.shape[1:], first).add_(first)).add_(first)


def from_world(field: DisplacementField) -> Raster:
    vectors = torch.from_numpy(np.ascontiguousarray(np.moveaxis(field.vectors, -1, 0), np.float32))
    return Raster(map_vectors(field.grid.world_to_index, vectors), field.grid)
