"""Where in a scan a model's window belongs. Training and registering both place it by these functions."""

from __future__ import annotations

import numpy as np

from ..spatial.grid import apply_matrix
from ..spatial.raster import Raster
from .card import Preprocessing

# As shares of the window's width: the voxels at which two scans are compared, and the blur of their difference.
_VOXEL_SHARE, _BLUR_SHARE = 1 / 30, 1 / 8
# A blurred difference below this share of the largest is taken for noise.
_NOISE_SHARE = 0.3
_VOXELS_ACROSS_A_SCAN = 80


def window_centre(
    preprocessing: Preprocessing, fixed: Raster, moving: Raster, fixed_to_moving: np.ndarray
) -> np.ndarray:
    """In the fixed scan's world mm, for a model that does not look for its anatomy."""
    if preprocessing.placement == "motion":
        return centre_of_motion(preprocessing, fixed, moving, fixed_to_moving)
    return fixed.centre_of_mass()


def centre_of_motion(
    preprocessing: Preprocessing, fixed: Raster, moving: Raster, fixed_to_moving: np.ndarray
) -> np.ndarray:
    """The centre of the region in which two scans differ. Between frames of one series, that is where things move."""
    width_mm = preprocessing.spacing_mm[2] * preprocessing.shape[2]
    difference = _difference(fixed, moving, fixed_to_moving, _VOXEL_SHARE * width_mm).blurred(_BLUR_SHARE * width_mm)
    excess = (difference.values - _NOISE_SHARE * difference.values.max()).clamp_(min=0)
    return Raster(excess, difference.grid).centre_of_mass()


def extent_of_motion_mm(fixed: Raster, moving: Raster, fixed_to_moving: np.ndarray) -> np.ndarray:
    """Along each axis, the length that holds nine tenths of two scans' squared difference."""
    difference = _difference(fixed, moving, fixed_to_moving, fixed.grid.extent_mm.max() / _VOXELS_ACROSS_A_SCAN)
    ends = _ends(Raster(difference.values.square(), difference.grid), left_out=0.05)
    return np.ptp(ends, axis=1) * difference.grid.spacing_mm


def middle_of(anatomy: Raster) -> np.ndarray:
    """The centre of the box that holds nearly all of a mask, in world mm."""
    return apply_matrix(anatomy.grid.index_to_world, _ends(anatomy, left_out=0.02).mean(1))


def _difference(fixed: Raster, moving: Raster, fixed_to_moving: np.ndarray, voxel_mm: float) -> Raster:
    target = fixed.coarsened(voxel_mm)
    source = moving.coarsened(voxel_mm).resampled(target.grid, fixed_to_moving)
    return Raster((target.values - source.values).abs_(), target.grid)


def _ends(mass: Raster, left_out: float) -> np.ndarray:
    """(3, 2): along each axis, the two indices beyond each of which this share of the mass lies."""
    ends = []
    for profile in mass.profiles():
        shares_before_faces = np.r_[0, profile.cumsum()] / profile.sum()
        faces = np.arange(len(profile) + 1) - 0.5
        ends.append(np.interp((left_out, 1 - left_out), shares_before_faces, faces))
    return np.array(ends)
