"""The map of local volume change that `fractmorph jacobian` writes."""

from __future__ import annotations

import numpy as np

from . import io
from .spatial import Grid, Volume, jacobian_determinant

_PROBE_VOXELS = 0.25


def jacobian(transform: io.TransformSource, reference: io.ImageSource | Grid, *, log: bool = False) -> Volume:
    """The Jacobian determinant of a fixed-to-moving transform, on the grid of the fixed image `reference`.

    It is the volume that tissue has in the moving image over the volume that it has in the fixed one: 1 is no change,
    and 0 or less is a fold. With `log` it is the natural logarithm of that, and NaN at folds.
    """
    mapping = io.read_transform(transform)
    grid, notes = io.read_reference(reference)
    mapping.check_acts_on(grid, "the reference image")
    # A derivative across a single slice needs points on both sides of it.
    is_flat = np.equal(grid.shape, 1)
    shape, step = np.where(is_flat, 3, grid.shape), np.where(is_flat, _PROBE_VOXELS, 1)
    probed = jacobian_determinant(mapping, grid.region(-_PROBE_VOXELS * is_flat, shape, step)).array
    values = probed[tuple(slice(1, 2) if flat else slice(None) for flat in is_flat)]
    if folds := np.count_nonzero(values <= 0):
        notes.append(f"The transform folds at {folds:,} voxels" + (", where the logarithm is NaN." if log else "."))
    if log:
        values = np.log(np.where(values > 0, values, np.float32(np.nan)))
    return Volume(values, grid, "the Jacobian determinant", tuple(notes))
