"""A model's preprocessing: the part of a scan that its network sees, and the scaling of its values."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from ..spatial import Grid
from ..spatial.raster import Raster
from .card import Preprocessing

# Blending thick slices blurs them, so they are kept as they are when within these multiples of the model's own.
_OWN_SLICES = (0.45, 2.0)
# Only a scan this much finer than the window would alias. The others are sampled directly.
_FINEST_SAMPLED = 0.6


def window_grid(preprocessing: Preprocessing, scan: Grid, centre: np.ndarray, depth: int | None = None) -> Grid:
    """The network's grid around a world point, along the axes of a scan in standard order.

    `depth` sets the number of thick slices, which otherwise follows the scan if the network allows it.
    """
    spacing, shape = np.array(preprocessing.spacing_mm), np.array(preprocessing.shape)
    if preprocessing.thick_slices:
        depth_mm = spacing[0] * shape[0]
        fits = preprocessing.any_depth or scan.spacing_mm[0] * shape[0] >= 0.99 * min(depth_mm, scan.extent_mm[0])
        if fits and _OWN_SLICES[0] <= scan.spacing_mm[0] / spacing[0] <= _OWN_SLICES[1]:
            spacing[0] = scan.spacing_mm[0]
        slices = max(1, round(scan.extent_mm[0] / spacing[0]))
        if preprocessing.any_depth:
            shape[0] = depth or min(slices, round(depth_mm / spacing[0]))
        # Move along the stack to the nearest place where the window's slices are among the scan's, or include them.
        offset = scan.directions[:, 0] @ (centre - scan.centre) / spacing[0]
        spare = abs(slices - shape[0]) / 2
        snapped = np.clip(np.rint(offset + spare), 0, 2 * spare) - spare
        centre = centre + scan.directions[:, 0] * spacing[0] * (snapped - offset)
    return Grid.centred(shape, scan.directions * spacing, centre)


def window_source(preprocessing: Preprocessing, image: Raster, value_range: tuple[float, float]) -> Raster:
    """A whole scan, ready to cut windows from. Its 0 and 1 stand for the two ends of `value_range`."""
    finest_mm = min(preprocessing.spacing_mm)
    if image.grid.spacing_mm.min() < _FINEST_SAMPLED * finest_mm:
        image = image.coarsened(finest_mm)
    if preprocessing.hounsfield is None:
        return image
    (low, high), (zero, one) = preprocessing.hounsfield, value_range
    return Raster(((image.values * (one - zero) + zero - low) / (high - low)).clamp_(0, 1), image.grid)


def scale_windows(preprocessing: Preprocessing, windows: Tensor) -> Tensor:
    """Each of (B, 1, D, H, W) from 0 to 1: clipped at the model's percentiles, unless its units are CT's."""
    if preprocessing.hounsfield is not None:
        return windows.clamp(0, 1)
    some = windows[..., ::2, ::2].flatten(1)
    lowest, highest = preprocessing.percentiles
    low, high = (
        torch.topk(some, 1 + int(some.shape[1] * pct / 100), largest=largest).values[:, -1].view(-1, 1, 1, 1, 1)
        for pct, largest in ((lowest, False), (100 - highest, True))
    )
    return ((windows - low) / (high - low).clamp(min=1e-6)).clamp_(0, 1)
