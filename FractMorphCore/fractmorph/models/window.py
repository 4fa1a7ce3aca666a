"""A model's preprocessing: the part of a scan that its network sees, and the scaling of its values."""

from __future__ import annotations

import numpy as np
from torch import Tensor

from ..spatial import Grid
from ..spatial.raster import thinned
from .card import Preprocessing

# Blending thick slices blurs them, so they are kept as they are when within these multiples of the model's own.
_OWN_SLICES = (0.45, 2.0)


def window_grid(preprocessing: Preprocessing, scan: Grid, centre: np.ndarray) -> Grid:
    """The network's grid around a world point, along the axes of a scan in standard order."""
    spacing, shape = np.array(preprocessing.spacing_mm), np.array(preprocessing.shape)
    if preprocessing.thick_slices:
        depth_mm = spacing[0] * shape[0]
        if _OWN_SLICES[0] <= scan.spacing_mm[0] / spacing[0] <= _OWN_SLICES[1]:
            spacing[0] = scan.spacing_mm[0]
        slices = max(1, round(scan.extent_mm[0] / spacing[0]))
        shape[0] = min(slices, round(depth_mm / spacing[0]))
        # Move along the stack to the nearest place where the window's slices are among the scan's.
        offset = scan.directions[:, 0] @ (centre - scan.centre) / spacing[0]
        spare = (slices - shape[0]) / 2
        snapped = np.clip(np.rint(offset + spare), 0, 2 * spare) - spare
        centre = centre + scan.directions[:, 0] * spacing[0] * (snapped - offset)
    return Grid.centred(shape, scan.directions * spacing, centre)


def scale_window(preprocessing: Preprocessing, values: Tensor) -> Tensor:
    """A window's values, clipped at the model's percentiles and brought to the range 0 to 1."""
    low, high = np.percentile(thinned(values), preprocessing.percentiles).tolist()
    return ((values - low) / max(high - low, 1e-6)).clamp_(0, 1)
