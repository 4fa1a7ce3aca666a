"""Differentiable terms for training. Images are (B, C, D, H, W); displacements are in voxels."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from ..spatial.filters import Filter
from ..spatial.matrices import determinant

_SAFE_DETERMINANT = 0.2
_FEW_VOXELS = 100
# For images from 0 to 1. It keeps flat regions, where the correlation is undefined, from counting.
_VARIANCE_FLOOR = 1e-4


def correlation_loss(a: Tensor, b: Tensor, widths: Sequence[int] = (9, 9, 9)) -> Tensor:
    """One minus the mean squared correlation in a box of voxels around each one: from 0 to 1."""
    mean = Filter.box(a.shape[2:], widths, a.device)
    mean_a, mean_b = mean(a), mean(b)
    covariance = mean(a * b) - mean_a * mean_b
    variance_a, variance_b = ((mean(x * x) - m * m).relu() + _VARIANCE_FLOOR for x, m in ((a, mean_a), (b, mean_b)))
    return 1 - (covariance.square() / (variance_a * variance_b)).clamp(max=1).mean()


def dice_loss(a: Tensor, b: Tensor) -> Tensor:
    """One minus the soft Dice of each channel, averaged. A structure that both lack counts as a match."""
    axes = (2, 3, 4)
    return ((a - b).square().sum(axes) / ((a.square() + b.square()).sum(axes) + 1)).mean()


def diffusion_loss(displacement: Tensor, spacing: Tensor) -> Tensor:
    """The mean squared derivative of the displacement, summed over the axes. `spacing` (B, 3) gives the unit."""
    steps = spacing[..., None, None, None]
    scaled, axes = displacement * steps, [axis for axis in range(3) if displacement.shape[axis + 2] > 1]
    return torch.stack([(scaled.diff(dim=n + 2) / steps[:, n : n + 1]).square().mean() for n in axes]).sum()


def volume_loss(displacement: Tensor, fixed: Tensor, moving: Tensor) -> Tensor:
    """How far the volume that the motion gives each fixed structure is from the moving one's, as a share of both.

    Overlap alone can be won by jumps between thick slices, which keep no volume.
    """
    if min(displacement.shape[2:]) < 2:
        return displacement.new_zeros(())
    unit = torch.eye(3, device=displacement.device).view(3, 3, 1, 1, 1, 1)
    slopes = torch.gradient(displacement.transpose(0, 1), dim=(2, 3, 4))
    change = determinant(*(slope + own for slope, own in zip(slopes, unit, strict=True)))[:, None]
    before, after, wanted = (volume.sum((2, 3, 4)) for volume in (fixed, fixed * change, moving))
    return (2 * (after - wanted).abs() / (before + wanted + _FEW_VOXELS)).mean()


def folding_loss(displacement: Tensor) -> Tensor:
    """How far the Jacobian determinant falls below a safe value, at two opposite corners of every cell."""
    if min(displacement.shape[2:]) < 2:
        return displacement.new_zeros(())
    u = displacement.transpose(0, 1)
    unit = torch.eye(3, device=u.device).view(3, 3, 1, 1, 1, 1)
    d, h, w = (u.diff(dim=axis + 2) + unit[axis] for axis in range(3))
    corners = [determinant(d[..., s, s], h[..., s, :, s], w[..., s, s, :]) for s in (slice(-1), slice(1, None))]
    return (_SAFE_DETERMINANT - torch.stack(corners)).relu().mean()
