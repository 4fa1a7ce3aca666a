"""The one value with which a scan is filled where it measured nothing, or where its background was removed.

A cone-beam CT, or any resampled scan, is filled beyond its field of view. That edge cuts through the anatomy, and must
not be matched with anything. A masked brain is filled in the same way, but its edge is anatomy. The alignment tells
which it is, by whether the scans agree better without that edge.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import torch
from scipy import ndimage

from ..spatial import Grid
from ..spatial.raster import Raster, subsample
from .scan import Scan, value_range

_MOST_UNFILLED = 0.98
# A voxel no longer counts where this share of its surroundings is filling.
_NEAR_FILLING = 0.15


def fill_value(scan: Scan) -> float | None:
    """The value that most corners have, if a fair part of the image has it too."""
    values = scan.image.values
    fill = float(values[0][np.ix_(*[(0, -1)] * 3)].flatten().mode()[0])
    some = subsample(values)
    rest = some[some != fill]
    # A plain shape has nothing but its outline to go by.
    textured = len(rest) > 50 and np.mean(rest == np.median(rest)) < 0.3
    return fill if textured and len(rest) < _MOST_UNFILLED * len(some) else None


def clear_of_filling(scan: Scan, grid: Grid, spacing_mm: float) -> Raster | None:
    """On a coarse, parallel grid: weights that are 0 in the filling and at its edge. None if there is no filling."""
    fill = fill_value(scan)
    if fill is None:
        return None
    share = Raster((scan.image.values == fill).float(), scan.grid).on_parallel(grid, spacing_mm)
    return Raster((1 - share.values / _NEAR_FILLING).clamp_(min=0), grid)


def without_filling(scan: Scan) -> Scan:
    """With no data in the filling, nor at its rim, which was interpolated with it."""
    values, size = scan.image.values, np.where(np.array(scan.grid.shape) > 16, 3, 1)
    # Single voxels among the data can happen to have the fill value.
    content = ndimage.maximum_filter(values[0].cpu().numpy() != fill_value(scan), size)
    known = torch.from_numpy(ndimage.minimum_filter(content, 2 * size - 1))[None].to(values.device)
    if not known.any():
        return scan
    # The filling took part in setting the range of values, and may have lain far outside the tissue's.
    low, high = value_range(subsample(values)[subsample(known)], values)
    scaled = ((values - low) / max(high - low, 1e-6)).clamp_(0, 1)
    return replace(scan, image=Raster(scaled, scan.grid)).only(known)
