"""NiftyReg's matrices, fields and control point grids. All map fixed points to moving points in RAS mm."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError
from ...spatial import LPS_TO_RAS, Affine, Spline, Transform
from ...spatial.grid import apply_matrix
from ..images import ImageSource
from .nifti_frames import Placement, field_to, fitted_matrix, read_vectors

# The header's intent_p1 says which kind a file is.
_POSITIONS, _DISPLACEMENTS, _CUBIC_SPLINE = 0, 1, 2


def is_niftyreg(header: Any) -> bool:
    return _intent_name(header).startswith(b"NREG_")


def _intent_name(header: Any) -> bytes:
    return header["intent_name"].item().split(b"\0")[0]


def read_niftyreg_matrix(matrix: np.ndarray, fixed: ImageSource | None, moving: ImageSource | None) -> Transform:
    return Transform.linear(np.linalg.inv(_world_to_ras(moving)) @ matrix @ _world_to_ras(fixed))


def read_niftyreg_image(path: Path, image: Any, moving: ImageSource | None) -> Transform:
    # Version 1.3 has other names, and does not state the kind.
    kind = image.header["intent_p1"] if _intent_name(image.header) == b"NREG_TRANS" else None
    # In the extensions of a control point grid, NiftyReg keeps further matrices to apply.
    is_plain_spline = kind == _CUBIC_SPLINE and not image.header.extensions and min(image.shape[:3]) > 3
    if kind not in (_POSITIONS, _DISPLACEMENTS) and not is_plain_spline:
        raise InputError(
            f"{path} is a velocity field or a kind of grid from NiftyReg that FractMorph cannot convert. "
            "Give the deformation field that `reg_transform -def` makes of it."
        )
    vectors, place = read_vectors(image, path, "NiftyReg")
    if kind == _DISPLACEMENTS:
        vectors = vectors + apply_matrix(place.world_to_ras, place.grid.points())
    ends = apply_matrix(np.linalg.inv(_world_to_ras(moving)), vectors)
    if not is_plain_spline:
        return field_to(place.grid, ends)
    # A B-spline reproduces any affine mapping, so the control points' positions split as a field's do.
    matrix = fitted_matrix(place.grid, ends)
    coefficients = apply_matrix(np.linalg.inv(matrix), ends) - place.grid.points()
    # The image's first voxels lie on the very edge of the spline's domain, and ITK moves nothing beyond that.
    padded = np.pad(coefficients, [(1, 1)] * 3 + [(0, 0)], "edge")
    return Transform((Spline(padded, place.grid.region(-1, padded.shape[:3]), 3), Affine(matrix)))


def _world_to_ras(image: ImageSource | None) -> np.ndarray:
    """An image matters only if its qform and sform disagree, since NiftyReg and ITK may then choose differently."""
    place = None if image is None else Placement.of(image)
    return place.world_to_ras if place else LPS_TO_RAS
