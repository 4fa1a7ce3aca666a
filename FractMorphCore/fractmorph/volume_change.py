"""The map of local volume change that `fractmorph jacobian` writes."""

from __future__ import annotations

import numpy as np

from . import io
from .io.arrays import place_arrays
from .spatial import Grid, Volume, jacobian_determinant

_PROBE_VOXELS = 0.25


def jacobian(
    transform: io.TransformSource,
    reference: io.ImageSource | Grid,
    *,
    log: bool = False,
    spacing_mm: io.SpacingMm | None = None,
) -> Volume:
    """Map the local change in volume: the Jacobian determinant of a transform.

    It is the volume that tissue has in the moving image over the volume that it has in the fixed one. So 1 is no
    change, 1.1 is a tenth larger in the moving image, and 0 or less is a fold.

    Args:
        transform: A fixed-to-moving transform, in any form that `apply` takes.
        reference: The fixed image, whose grid the map gets.
        log: Give the natural logarithm instead, with NaN at folds.
        spacing_mm: The size of the voxels, (z, y, x), if the reference is an array or a tensor.

    Returns:
        The map, with a note that counts any folds.
    """
    mapping = io.read_transform(transform)
    (reference,) = place_arrays({"the reference image": reference}, spacing_mm)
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
