"""Trilinear sampling of tensors at voxel indices. Torch's normalised coordinates appear nowhere else."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from .constants import constant

_POINTS_PER_THREAD = 4096


def index_grid(shape: Sequence[int], like: Tensor, matrix: np.ndarray | None = None) -> Tensor:
    """Every voxel's own index, (3, D, H, W), or its image under a 4×4 matrix."""
    k, j, i = (torch.arange(n, device=like.device, dtype=torch.float32) for n in shape)
    if matrix is None:
        return torch.stack(torch.meshgrid(k, j, i, indexing="ij"))
    d, h, w, offset = torch.tensor(matrix[:3].T.copy(), device=like.device).float()[..., None, None, None]
    return (offset + d * k[:, None, None] + h * j[:, None]) + w * i


def map_vectors(matrix: np.ndarray, vectors: Tensor) -> Tensor:
    """Multiply vectors (3, ...) by the linear part of a matrix."""
    return (vectors.new_tensor(matrix[:3, :3].copy()) @ vectors.reshape(3, -1)).view(vectors.shape)


def sample(values: Tensor, index: Tensor) -> Tensor:
    """Interpolate `values` (C, D, H, W) at `index` (3, ...), giving (C, ...). The border repeats outwards."""
    points = index.reshape(3, -1)
    count = points.shape[1]
    # The CPU's sampler shares out its batch among threads, and nothing else.
    parts = max(1, min(torch.get_num_threads(), count // _POINTS_PER_THREAD))
    if count % parts:
        points = functional.pad(points, (0, -count % parts))
    blend = sample_each(values.contiguous().expand(parts, *values.shape), points.view(3, parts, -1).transpose(0, 1))
    return blend.transpose(0, 1).reshape(len(values), -1)[:, :count].reshape(len(values), *index.shape[1:])


def sample_each(values: Tensor, index: Tensor) -> Tensor:
    """`sample` for a batch: (B, C, D, H, W) at (B, 3, ...) gives (B, C, ...).

    Torch's 2D sampler is vectorised on the CPU and its 3D one is not. So the slices are laid end to end as one tall
    picture, which is sampled in the slice below each point and in the slice above.
    """
    batch, channels, depth, height, width = values.shape
    points = index.flatten(2).transpose(0, 1)
    level = points[0].clamp(0, depth - 1)
    below = level.detach().floor().clamp_(max=max(depth - 2, 0))
    rows = max(depth - 1, 1) * height
    plane = points[1:] * constant((2 / max(rows - 1, 1), 2 / max(width - 1, 1)), index.device).view(2, 1, 1)
    plane[0].clamp_(0, 2 * (height - 1) / max(rows - 1, 1)).add_(below, alpha=2 * height / max(rows - 1, 1))
    where = plane.sub_(1).permute(1, 2, 0)[:, None]
    # Two views of that picture, (B, C, 2, W, rows): one without its last slice, and one without its first.
    views = values.flatten(2, 3).unfold(2, rows, height).expand(-1, -1, 2, -1, -1)
    interpolate = partial(functional.grid_sample, grid=where, padding_mode="border", align_corners=True)
    if channels == 1:
        # Here the views can pass as two channels, which share the work of locating each point.
        lower, upper = interpolate(views[:, 0]).split(1, 1)
    else:
        lower, upper = map(interpolate, views.unbind(2))
    return torch.lerp(lower, upper, (level - below)[:, None, None]).view(batch, channels, *index.shape[2:])


def inside(shape: Sequence[int], index: Tensor, rim: Sequence[float] = (0, 0, 0)) -> Tensor:
    """1 where `index` (3, ...) lies among the voxel centres of an array, falling to 0 one voxel beyond them.

    `rim` moves that edge inwards by a number of voxels along each axis.
    """
    halves = [(n - 1) / 2 for n in shape]
    reaches = [half + 1 - width for half, width in zip(halves, rim, strict=True)]
    middle, reach = constant((*halves, *reaches), index.device).view(2, 3, *[1] * (index.ndim - 1))
    return (index - middle).abs_().neg_().add_(reach).amin(0).clamp_(0, 1)


def warp(values: Tensor, displacement: Tensor) -> Tensor:
    """Pull a batch (B, C, D, H, W) through displacements (B, 3, D, H, W) in voxels."""
    index = index_grid(displacement.shape[2:], displacement) + displacement
    return sample(values[0], index[0])[None] if len(values) == 1 else sample_each(values, index)
