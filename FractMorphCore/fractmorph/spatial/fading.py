"""Ending a displacement field at zero.

Beyond a field ITK reads zero and Slicer repeats the rim, so they agree only on a field that ends at zero.
"""

from __future__ import annotations

import numpy as np

from .grid import Grid, apply_linear_part

# The width over which a field fades, as multiples of its motion at the rim. Only outward motion squeezes the padding.
_FADE_PER_OUTWARD_MM, _FADE_PER_MM = 1.6, 0.8


def ends_at_zero(vectors: np.ndarray, layers: int = 1) -> bool:
    """Whether so many of the outermost layers of vectors (D, H, W, 3) are zero, on all six sides."""
    sides = (np.moveaxis(vectors, axis, 0)[::direction] for axis in range(3) for direction in (1, -1))
    return not any(side[:layers].any() for side in sides)


def faded(values: np.ndarray, grid: Grid, margin: int = 1) -> tuple[np.ndarray, Grid]:
    """Pad a field (3, D, H, W), in its own voxels, to keep its rim's value for `margin` nodes and then fall to zero."""
    pads = [[_fading_nodes(values, grid, axis, end) + margin for end in (0, -1)] for axis in range(3)]
    padded = np.pad(values, [(0, 0), *pads], mode="edge")
    for axis, (before, after) in enumerate(pads):
        layers = np.moveaxis(padded, axis + 1, -1)
        for side, width in ((layers, before - margin), (layers[..., ::-1], after - margin)):
            side[..., :width] *= np.arange(width, dtype=values.dtype) / width
    return padded, grid.region([-before for before, _ in pads], padded.shape[1:])


def faded_in_world(vectors: np.ndarray, grid: Grid, margin: int = 1) -> tuple[np.ndarray, Grid]:
    """`faded` for vectors (D, H, W, 3) in LPS mm."""
    in_voxels = apply_linear_part(grid.world_to_index, vectors)
    values, padded = faded(np.moveaxis(in_voxels, -1, 0), grid, margin)
    return apply_linear_part(padded.index_to_world, np.moveaxis(values, 0, -1)), padded


def _fading_nodes(values: np.ndarray, grid: Grid, axis: int, end: int) -> int:
    face_mm = np.moveaxis(values, axis + 1, 0)[end] * grid.spacing_mm[:, None, None]
    outward_mm = face_mm[axis].max() if end else -face_mm[axis].min()
    longest_mm = np.linalg.norm(face_mm, axis=0).max()
    return int(max(_FADE_PER_OUTWARD_MM * outward_mm, _FADE_PER_MM * longest_mm) / grid.spacing_mm[axis]) + 1
