"""How far the anatomy has moved in each frame."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from ..spatial import Transform, Volume
from ..spatial.grid import apply_matrix

TRANSLATIONS = ("left_mm", "posterior_mm", "superior_mm")
ROTATIONS = ("about_left_deg", "about_posterior_deg", "about_superior_deg")
DISPLACEMENTS = ("mean_displacement_mm", "largest_displacement_mm", "framewise_displacement_mm", "non_rigid_mm")

_AXES = ("left", "posterior", "superior")
CHARTS = {
    "Translation (mm)": {name: f"To {axis}" for name, axis in zip(TRANSLATIONS, _AXES, strict=True)},
    "Rotation (°)": {name: f"About {axis}" for name, axis in zip(ROTATIONS, _AXES, strict=True)},
    "Mean displacement (mm)": {
        "mean_displacement_mm": "From the reference",
        "framewise_displacement_mm": "From the frame before",
        "non_rigid_mm": "Beyond rigid motion",
    },
}
"""The title of each chart's axis, and the curves that it shows, with their labels."""

_MOST_POINTS = 20_000


def tissue_points(volume: Volume) -> np.ndarray:
    """(N, 3) in LPS mm: an even sample of the voxels that are brighter than the background, by Otsu's threshold."""
    volume = volume.in_standard_order()
    known = np.isfinite(volume.array)
    # A few extreme voxels, or a CT's padding far below air, must not take the threshold for themselves.
    low, high = np.percentile(volume.array[known], (0.5, 99.5))
    values = np.where(known, volume.array, low).clip(max(low, min(-1000, high)), high).astype(np.float32)
    bright = sitk.GetArrayFromImage(sitk.OtsuThreshold(sitk.GetImageFromArray(values), 0, 1))
    voxels = np.flatnonzero(bright if bright.any() else known)
    chosen = np.random.default_rng(0).choice(voxels, min(len(voxels), _MOST_POINTS), replace=False)
    return apply_matrix(volume.grid.index_to_world, np.column_stack(np.unravel_index(chosen, volume.grid.shape)))


def measure_motion(reference_to_frame: Sequence[Transform], points: np.ndarray) -> dict[str, np.ndarray]:
    """A curve for each of `TRANSLATIONS`, `ROTATIONS` and `DISPLACEMENTS`, from points of the reference frame.

    The translation and the rotation vector are those of the rigid motion that fits best, about the points' centre.
    """
    centre, rows, previous = points.mean(0), [], None
    for transform in reference_to_frame:
        moved = transform.map_points(points)
        translation = moved.mean(0) - centre
        rotation = Rotation.align_vectors(moved - moved.mean(0), points - centre)[0]
        rigidly_moved = rotation.apply(points - centre) + centre + translation
        from_reference, from_previous, from_rigid = (
            np.linalg.norm(moved - other, axis=1)
            for other in (points, moved if previous is None else previous, rigidly_moved)
        )
        displacements = from_reference.mean(), from_reference.max(), from_previous.mean(), from_rigid.mean()
        rows.append([*translation, *rotation.as_rotvec(degrees=True), *displacements])
        previous = moved
    return dict(zip((*TRANSLATIONS, *ROTATIONS, *DISPLACEMENTS), np.array(rows).T, strict=True))
