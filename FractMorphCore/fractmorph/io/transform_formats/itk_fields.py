"""Displacement fields that are stored as images, as ITK, ANTs, transformix and Slicer write them."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np

from ...errors import InputError
from ...spatial import DisplacementField, Grid, Transform, jacobian_determinant, planar
from ..images import Voxels, read_voxels

_NRRD_HEADER_BYTES = 1 << 14
_SAMPLED_NODES, _SAMPLED_NODES_PER_AXIS = 100_000, 16
_ALIKE_CORRELATION, _MOST_FOLDED_SHARE = 0.5, 0.2
_POSITION_SPREAD = 0.25


def read_itk_field(path: Path, *, is_declared: bool) -> Transform:
    """An image of vectors in LPS mm. Unless the user `is_declared` it to be one, the file itself must show that."""
    voxels = read_voxels(path, str(path))
    dimension = voxels.array.shape[3]
    fits_grid = dimension == 3 or (dimension == 2 and voxels.grid.lies_in_xy_plane)
    if not fits_grid or voxels.array.dtype.kind != "f":
        raise InputError(f"{path} is an image, not a displacement field. Give a transform, such as transform.h5.")
    # A field's vectors are in the unit of its grid.
    vectors_mm = planar.with_z(voxels.array * np.array(voxels.mm_per_unit[:dimension], voxels.array.dtype))
    transform = Transform((DisplacementField(vectors_mm, voxels.grid),), dimension)
    if not is_declared and (not _holds_vectors(path, voxels) or _is_a_scan(voxels, transform)):
        raise InputError(
            f"{path} is an image of {dimension} frames, not a displacement field as ITK saves them. If it is a field "
            "from FSL, add --format fsl; if it holds displacements in LPS mm, add --format itk."
        )
    if not is_declared and _holds_positions(vectors_mm, voxels.grid):
        raise InputError(
            f"{path} seems to hold positions, as NiftyReg's and SPM's deformation fields do, and not displacements. "
            "Give the file that the program wrote; or, if it does hold displacements in LPS mm, add --format itk."
        )
    return transform


def _holds_positions(vectors_mm: np.ndarray, grid: Grid) -> bool:
    """Whether the vectors follow their nodes' own positions, in LPS or RAS. As motion, that doubles or collapses."""
    strides = np.array(grid.shape) // _SAMPLED_NODES_PER_AXIS + 1
    vectors = vectors_mm[:: strides[0], :: strides[1], :: strides[2]]
    nodes = grid.region(0, vectors.shape[:3], strides).points()
    if not np.isfinite(vectors).all():
        return False
    spreads = [(vectors - nodes * signs).std((0, 1, 2)).sum() for signs in ((1, 1, 1), (-1, -1, 1))]
    return bool(min(spreads) < _POSITION_SPREAD * nodes.std((0, 1, 2)).sum())


def _holds_vectors(path: Path, voxels: Voxels) -> bool:
    if path.suffix.lower() not in (".nrrd", ".nhdr"):
        return voxels.has_channels
    # Slicer saves time frames as a list, which ITK takes for a vector.
    with path.open("rb") as file:
        return voxels.has_channels and not re.search(rb"^kinds:.*(list|color)", file.read(_NRRD_HEADER_BYTES), re.M)


def _is_a_scan(voxels: Voxels, transform: Transform) -> bool:
    """Frames can be saved as vectors. Unlike a field's components they are alike, and as motion they fold all over."""
    nodes = voxels.array.reshape(-1, voxels.array.shape[3])
    nodes = nodes[:: len(nodes) // _SAMPLED_NODES | 1]
    if not np.isfinite(nodes).all() or not nodes.std(0).all() or np.corrcoef(nodes.T).min() < _ALIKE_CORRELATION:
        return False
    determinant = jacobian_determinant(transform, voxels.grid).array
    return bool(np.mean(determinant[voxels.array.any(-1)] <= 0) > _MOST_FOLDED_SHARE)
