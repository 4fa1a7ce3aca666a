"""Cutting away the parts of a scan that a registration need not look at."""

from __future__ import annotations

import numpy as np

from ..spatial import Grid
from ..spatial.grid import apply_matrix
from .scan import Scan

_FOREGROUND = 0.02
_MARGIN, _LEAST_MARGIN_VOXELS = 0.05, 3
_MOTION_MARGIN = 0.15


def cropped(scan: Scan) -> Scan:
    """Without the empty or masked-out space around the anatomy, but for a margin."""
    grid = scan.image.grid
    filled = scan.image.values[0] if scan.weight is None else scan.image.values[0] * scan.weight.values[0]
    rows, columns = filled.amax(2), filled.amax(0).amax(0)
    spans = [(profile > _FOREGROUND).nonzero() for profile in (rows.amax(1), rows.amax(0), columns)]
    if not len(spans[0]):
        return scan
    first, last = (np.array([int(span[end]) for span in spans]) for end in (0, -1))
    length_mm = ((last - first) * grid.spacing_mm).max()
    margin = np.ceil(_MARGIN * length_mm / grid.spacing_mm).astype(int).clip(_LEAST_MARGIN_VOXELS)
    return scan.region(np.maximum(first - margin, 0), np.minimum(last + 1 + margin, grid.shape))


def around(scan: Scan, other: Grid, scan_to_other: np.ndarray) -> Scan:
    """The part of a scan that another grid covers, with a margin for motion. All of it, if they do not meet."""
    corners = apply_matrix(scan.grid.world_to_index @ np.linalg.inv(scan_to_other), other.corners())
    margin = _MOTION_MARGIN * np.ptp(corners, axis=0) + _LEAST_MARGIN_VOXELS
    start = np.rint(corners.min(0) - margin).clip(0, scan.grid.shape).astype(int)
    stop = np.rint(corners.max(0) + margin).clip(0, scan.grid.shape).astype(int)
    return scan.region(start, stop) if (stop > start).all() and (stop - start < scan.grid.shape).any() else scan
