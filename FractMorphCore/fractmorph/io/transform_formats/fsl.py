"""FLIRT's matrices and FNIRT's fields.

FSL ignores where an image lies in the scanner. It measures mm from a corner of the image along its axes, so that a
transform means nothing without the headers of the two images.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError
from ...spatial import Transform
from ...spatial.grid import apply_matrix
from ..images import ImageSource
from .nifti_frames import Placement, field_to, read_vectors

_FIELD_INTENT = 2006
_COEFFICIENT_INTENTS = (2007, 2008, 2009)
_TOPUP_INTENTS = (2016, 2017, 2018)


def is_fsl(header: Any) -> bool:
    return header["intent_code"] in (_FIELD_INTENT, *_COEFFICIENT_INTENTS, *_TOPUP_INTENTS)


def read_flirt(path: Path, matrix: np.ndarray, fixed: ImageSource | None, moving: ImageSource | None) -> Transform:
    """FLIRT's matrix maps the moving image (its -in) to the fixed one (its -ref)."""
    if fixed is None or moving is None:
        raise _needs_images(path, "a matrix from FSL's FLIRT", "--fixed and --moving")
    to_fixed_frame, to_moving_frame = (_world_to_fsl(_placement(path, image)) for image in (fixed, moving))
    return Transform.linear(np.linalg.inv(matrix @ to_moving_frame) @ to_fixed_frame)


def read_fnirt(path: Path, image: Any, moving: ImageSource | None) -> Transform:
    """A field on the fixed grid, whose vectors lead from FSL's frame of the fixed image to that of the moving one."""
    if image.header["intent_code"] in _TOPUP_INTENTS:
        raise InputError(f"{path} is an off-resonance field from FSL's topup, not a transform between two images.")
    if image.header["intent_code"] in _COEFFICIENT_INTENTS:
        raise InputError(
            f"{path} holds coefficients from FSL's FNIRT, which FractMorph cannot convert. "
            "Give the field that `fnirtfileutils --withaff` makes of them."
        )
    if moving is None:
        raise _needs_images(path, "a field from FSL's FNIRT", "--moving")
    vectors, place = read_vectors(image, path, "FSL")
    starts = apply_matrix(_world_to_fsl(place), place.grid.points())
    if _spread(vectors - starts) < _spread(vectors):
        raise InputError(
            f"{path} seems to be an FSL field of positions, and not of displacements. "
            "Give the field that `convertwarp --relout` makes of it."
        )
    to_world = np.linalg.inv(_world_to_fsl(_placement(path, moving)))
    return field_to(place.grid, apply_matrix(to_world, starts + vectors))


def _placement(path: Path, image: ImageSource) -> Placement:
    if place := Placement.of(image):
        return place
    raise InputError(f"{path} is from FSL, so the fixed and moving images must be the NIfTI files that it registered.")


def _spread(vectors: np.ndarray) -> float:
    return float(vectors.std((0, 1, 2)).sum())


def _world_to_fsl(place: Placement) -> np.ndarray:
    """FSL scales the indices by the voxel sizes, and reverses the first axis of a right-handed image."""
    voxel_to_fsl = np.diag([*np.abs(place.header["pixdim"][1:4]), 1.0])
    has_orientation = place.header["sform_code"] or place.header["qform_code"]
    if has_orientation and np.linalg.det(place.voxel_to_ras) > 0:
        width_mm = voxel_to_fsl[0, 0]
        voxel_to_fsl[0] = (-width_mm, 0, 0, width_mm * (place.grid.shape[2] - 1))
    return place.world_to(voxel_to_fsl)


def _needs_images(path: Path, what: str, flags: str) -> InputError:
    return InputError(
        f"{path} is {what}, which depends on the images that FSL registered. "
        f"Convert it on its own first: give `fractmorph apply` that file with {flags}, and write an .h5 file."
    )
