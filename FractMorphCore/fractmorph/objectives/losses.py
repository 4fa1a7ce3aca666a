"""Differentiable terms for training. Images are (B, C, D, H, W); displacements are in voxels."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from ..spatial.jacobian import determinant

_SAFE_DETERMINANT = 0.2


def dice_loss(a: Tensor, b: Tensor) -> Tensor:
    """One minus the soft Dice of each channel, averaged. A structure that both lack counts as a match."""
    axes = (2, 3, 4)
    return ((a - b).square().sum(axes) / ((a.square() + b.square()).sum(axes) + 1)).mean()


def diffusion_loss(displacement: Tensor, spacing_mm: Sequence[float]) -> Tensor:
    """The mean squared derivative of the displacement, in mm per mm."""
    in_mm = displacement * displacement.new_tensor(list(spacing_mm)).view(3, 1, 1, 1)
    axes = [(axis, step) for axis, step in enumerate(spacing_mm, 2) if in_mm.shape[axis] > 1]
    return torch.stack([in_mm.diff(dim=axis).square().mean() / step**2 for axis, step in axes]).sum()


def folding_loss(displacement: Tensor) -> Tensor:
    """How far the Jacobian determinant falls below a safe value, at two opposite corners of every cell."""
    if min(displacement.shape[2:]) < 2:
        return displacement.new_zeros(())
    u = displacement.transpose(0, 1)
    unit = torch.eye(3, device=u.device).view(3, 3, 1, 1, 1, 1)
    d, h, w = (u.diff(dim=axis + 2) + unit[axis] for axis in range(3))
    corners = [determinant(d[..., s, s], h[..., s, :, s], w[..., s, s, :]) for s in (slice(-1), slice(1, None))]
    return (_SAFE_DETERMINANT - torch.stack(corners)).relu().mean()
