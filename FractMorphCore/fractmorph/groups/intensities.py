"""Bringing the scans of a group to one scale of brightness."""

from __future__ import annotations

import numpy as np

from ..registration.scan import prepare
from ..spatial import Volume


def normalised(volume: Volume) -> tuple[Volume, tuple[float, float]]:
    """The scan in standard voxel order, with values from 0 to 1 and NaN for no data; and what 0 and 1 were."""
    scan = prepare(volume)
    values = scan.image.values[0].numpy()
    if scan.weight:
        values = np.where(scan.weight.values[0].numpy() > 0, values, np.float32(np.nan))
    standard = Volume(values, scan.grid, volume.name, volume.notes + scan.notes)
    return standard, scan.value_range
