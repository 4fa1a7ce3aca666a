"""Finding where a frame's brightness has changed, which a deformation must not take for motion."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from ..spatial import LabelMap, Volume

# A change counts from this share of the reference frame's range of values.
_LEAST_CHANGE = 0.3
# The solver compares windows, so a change draws on the field from this far away.
_MARGIN_VOXELS = 4
_MOST_OF_TISSUE = 0.6


def changed_region(reference: Volume, corrected: Volume) -> LabelMap | None:
    """Where a frame that is in the reference's pose is much brighter or darker, with a margin. None if nowhere.

    A gain of the whole frame is no change. Nor is there a region if too little of the tissue lies outside it.
    """
    grid, known = reference.grid, np.isfinite(reference.array) & np.isfinite(corrected.array)
    if not known.any():
        return None
    before, after = (np.where(known, volume.array, 0).astype(np.float32) for volume in (reference, corrected))
    (low, high), (floor, _) = (np.percentile(values[known], (0.5, 99.5)) for values in (before, after))
    tissue = known & (before > low + _LEAST_CHANGE * (high - low))
    if not tissue.any():
        return None
    # Most of the tissue may enhance, so the gain is only what nearly all of it shares.
    gain = np.clip(1, *np.percentile((after[tissue] - floor) / (before[tissue] - low), (10, 90)))
    if gain <= 0:
        return None
    change = known * ((after - floor) / gain - (before - low)) / (high - low)
    spacings_mm = grid.spacing_mm[np.array(grid.shape) > 1]
    voxel_mm = spacings_mm.prod() ** (1 / len(spacings_mm))
    changed = np.abs(ndimage.gaussian_filter(change, voxel_mm / grid.spacing_mm)) > _LEAST_CHANGE
    if not changed.any():
        return None
    region = ndimage.distance_transform_edt(~changed, grid.spacing_mm) <= _MARGIN_VOXELS * voxel_mm
    return LabelMap(region.astype(np.uint8), grid) if region[tissue].mean() < _MOST_OF_TISSUE else None
