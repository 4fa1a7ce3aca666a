"""Trilinear sampling of tensors at voxel indices. Torch's normalised coordinates appear nowhere else."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

_POINTS_PER_THREAD = 4096


def index_grid(shape: Sequence[int], like: Tensor, matrix: np.ndarray | None = None) -> Tensor:
    """Every voxel's own index, (3, D, H, W), or its image under a 4×4 matrix."""
    columns = torch.tensor((np.eye(4) if matrix is None else matrix)[:3].T.copy(), device=like.device).float()
    d, h, w, offset = columns[..., None, None, None]
    k, j, i = (torch.arange(n, device=like.device, dtype=torch.float32) for n in shape)
    return (offset + d * k[:, None, None] + h * j[:, None]) + w * i


def map_vectors(matrix: np.ndarray, vectors: Tensor) -> Tensor:
    """Multiply vectors (3, ...) by the linear part of a matrix."""
    return (vectors.new_tensor(matrix[:3, :3].copy()) @ vectors.reshape(3, -1)).view(vectors.shape)


def sample(values: Tensor, index: Tensor) -> Tensor:
    """Interpolate `values` (C, D, H, W) at `index` (3, ...), giving (C, ...). The border repeats outwards.

    Torch's 2D sampler is vectorised on the CPU and its 3D one is not. So the slices are laid end to end as one tall
    picture, which is sampled in the slice below each point and in the slice above.
    """
    channels, depth, height, width = values.shape
    points = index.reshape(3, -1)
    count = points.shape[1]
    # The sampler shares out its batch among threads, and nothing else.
    parts = max(1, min(torch.get_num_threads(), count // _POINTS_PER_THREAD))
    if count % parts:
        points = functional.pad(points, (0, -count % parts))
    level = points[0].clamp(0, depth - 1)
    below = level.detach().floor().clamp_(max=max(depth - 2, 0))
    rows = max(depth - 1, 1) * height
    plane = points[1:] * points.new_tensor([[2 / max(rows - 1, 1)], [2 / max(width - 1, 1)]])
    plane[0].clamp_(0, 2 * (height - 1) / max(rows - 1, 1)).add_(below, alpha=2 * height / max(rows - 1, 1))
    where = plane.sub_(1).view(2, parts, 1, -1).permute(1, 2, 3, 0)
    tall = values.reshape(1, channels, depth * height, width).transpose(2, 3).expand(parts, -1, -1, -1)
    lower, upper = (
        functional.grid_sample(picture, where, padding_mode="border", align_corners=True)
        for picture in (tall[..., :rows], tall[..., -rows:])
    )
    blend = torch.lerp(lower, upper, (level - below).view(parts, 1, 1, -1))
    return blend.transpose(0, 1).reshape(channels, -1)[:, :count].reshape(channels, *index.shape[1:])


def inside(shape: Sequence[int], index: Tensor, rim: Sequence[float] = (0, 0, 0)) -> Tensor:
    """1 where `index` (3, ...) lies among the voxel centres of an array, falling to 0 one voxel beyond them.

    `rim` moves that edge inwards by a number of voxels along each axis.
    """
    half = index.new_tensor([(n - 1) / 2 for n in shape]).view(3, *[1] * (index.ndim - 1))
    return (index - half).abs_().neg_().add_(half + 1 - index.new_tensor(rim).view(half.shape)).amin(0).clamp_(0, 1)


def warp(values: Tensor, displacement: Tensor) -> Tensor:
    """Pull a batch (B, C, D, H, W) through displacements (B, 3, D, H, W) in voxels."""
    index = index_grid(displacement.shape[2:], displacement) + displacement
    return torch.stack([sample(item, where) for item, where in zip(values, index, strict=True)])
