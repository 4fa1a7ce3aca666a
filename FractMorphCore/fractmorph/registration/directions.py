"""The directions of a scan's edges, which are the same in any contrast and under any shading.

These are the normalised gradient fields of Haber and Modersitzki (MICCAI 2006).
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from ..spatial.filters import gradient
from ..spatial.raster import Raster, subsample
from .scan import Scan
from .spacings import spacing_for

_BINS, _TABLE_SIZE = 256, 4096
_BACKGROUND = 0.02
_MOST_VOXELS = 8e6


def equalised(scan: Scan) -> Scan:
    """With values halfway between linear and equalised, so that soft tissue shows beside bone or a hot spot.

    A very large scan is coarsened first, since its edges are never compared at its own resolution.
    """
    if scan.grid.voxel_count > 2 * _MOST_VOXELS:
        scan = scan.coarsened(spacing_for(scan.grid, _MOST_VOXELS))
    values = scan.image.values
    counts = np.histogram(subsample(values), _BINS, (_BACKGROUND, 1))[0].astype(float)
    # The last bin holds everything that was clipped.
    counts[-1] = min(counts[-1], counts.mean())
    ranks = np.r_[0, np.cumsum(counts)] / max(counts.sum(), 1)
    linear = np.linspace(0, 1, _TABLE_SIZE)
    even = np.interp(linear, np.linspace(_BACKGROUND, 1, _BINS + 1), ranks)
    table = values.new_tensor((linear + even) / 2)
    entries = values.mul(_TABLE_SIZE - 1).round_().int().flatten()
    return replace(scan, image=Raster(table.index_select(0, entries).view(values.shape), scan.grid))


def gradient_directions(image: Raster, weight: Tensor, sigma_mm: float = 0.0) -> Tensor:
    """(3, D, H, W) along the grid's axes: of length 1 at strong edges, and short where the gradient is below its mean.

    That mean is weighted by `weight` (D, H, W).
    """
    slopes = gradient(image.blurred(sigma_mm).values[0], image.grid.spacing_mm.tolist())
    squared = slopes.square().sum(0)
    noise = squared.sqrt().mul_(weight).sum() / (weight.sum() + 1e-6)
    return slopes.mul_(squared.add_(noise.square() + 1e-12).rsqrt_())


def orientations(directions: Tensor) -> Tensor:
    """Five channels (5, ...) that describe directions (3, ...) whatever their sign.

    The dot product of two is (a·b)² − |a|²|b|²/3: the squared cosine of the edges, less its value by chance.
    """
    _, y, z = directions
    xx, yy, zz = directions.square()
    scaled = directions[:2] * 2**0.5
    return torch.stack([scaled[0] * y, scaled[0] * z, scaled[1] * z, (xx - yy) * 0.5**0.5, (xx + yy - 2 * zz) / 6**0.5])
