"""Telling where a scan measured nothing from where it measured background.

A cone-beam CT, or any resampled scan, is filled with one value beyond its field of view. That edge cuts through the
anatomy, and must not be matched with anything. A masked brain is filled the same way, but its edge is anatomy. The
other scan tells which it is: beyond a cut, its tissue goes on.
"""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from ..spatial.raster import Raster
from .intensities import Scan
from .levels import spacing_for

_VOXELS = 20_000
# Outlines of two people, rigidly aligned, can lie this many of those voxels apart.
_SLACK_VOXELS = 2
_LEAST_TISSUE_BEYOND = 0.008
_TISSUE, _MOSTLY = 0.1, 0.6


def is_cut_off(scan: Scan, other: Scan, scan_to_other: np.ndarray) -> bool:
    """Whether the other scan, rigidly aligned, has tissue where this one has only filling."""
    if scan.fill is None:
        return False
    spacing_mm = spacing_for(scan.grid, _VOXELS)
    measured = Raster((scan.image.values != scan.fill).float(), scan.grid).coarsened(spacing_mm)
    # The scan was cropped to its content, and is filling beyond.
    margin = (_SLACK_VOXELS + 2) * (np.array(measured.grid.shape) > 1)
    grid = measured.grid.region(-margin, measured.grid.shape + 2 * margin)
    content = measured.on_parallel(grid).values[0].cpu().numpy() > 0.3
    seen = other.coarsened(spacing_mm)
    counted = Raster(seen.image.values * seen.weight.values, seen.grid) if seen.weight else seen.image
    tissue, or_at_its_border = (
        counted.resampled(grid, scan_to_other, zero_outside=zero).values[0].cpu().numpy() > _TISSUE
        for zero in (True, False)
    )
    far_beyond = tissue & ~ndimage.binary_dilation(content, iterations=_SLACK_VOXELS)
    # A thin strip of filling is a cut too, if the other scan shows hardly any background there or next to there.
    in_filling = or_at_its_border[~content]
    return bool(far_beyond.sum() > _LEAST_TISSUE_BEYOND * content.sum() or in_filling.sum() > _MOSTLY * len(in_filling))
