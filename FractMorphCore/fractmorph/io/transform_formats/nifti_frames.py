"""What FSL's and NiftyReg's transforms share: both describe positions by way of NIfTI headers."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nibabel
import numpy as np

from ...errors import InputError
from ...limits import check_size
from ...spatial import LPS_TO_RAS, Affine, DisplacementField, Grid, Transform
from ...spatial.grid import affine_matrix, apply_matrix
from .. import nifti
from ..images import ImageSource, read_grid

_FITTED_NODES_PER_AXIS = 16


@dataclass(frozen=True)
class Placement:
    """Where a NIfTI image lies: on `grid` for FractMorph, and by its `header` for FSL and NiftyReg."""

    grid: Grid
    header: Any

    @classmethod
    def of(cls, source: ImageSource) -> Placement | None:
        """None unless the source is a NIfTI file, or nibabel's image of one."""
        is_path = isinstance(source, str | os.PathLike)
        if is_path and not str(source).lower().endswith((".nii", ".nii.gz", ".hdr", ".img")):
            return None
        grid = read_grid(source)
        image = nifti.load(Path(source)) if is_path else source
        return cls(grid, image.header) if isinstance(image, nibabel.Nifti1Pair) else None

    @property
    def voxel_to_ras(self) -> np.ndarray:
        """From NIfTI's indices (i, j, k), by the sform if there is one. ITK often prefers the qform."""
        if self.header["sform_code"] or self.header["qform_code"]:
            return self.header.get_best_affine()
        return np.diag([*self.header["pixdim"][1:4], 1.0])

    def world_to(self, voxel_to_frame: np.ndarray) -> np.ndarray:
        """The matrix from LPS mm to another frame, given the one from NIfTI's indices (i, j, k) to that frame."""
        return voxel_to_frame[:, [2, 1, 0, 3]] @ self.grid.world_to_index

    @property
    def world_to_ras(self) -> np.ndarray:
        """The usual change of signs, unless the header has two orientations and ITK chose the qform."""
        matrix = self.world_to(self.voxel_to_ras)
        return LPS_TO_RAS if np.allclose(matrix, LPS_TO_RAS, rtol=0, atol=1e-4) else matrix


def read_vectors(image: Any, path: Path, program: str) -> tuple[np.ndarray, Placement]:
    """The vectors (D, H, W, 3) of a NIfTI file exactly as they are stored, and their place."""
    check_size(image.shape, str(path))
    if image.shape[3:] not in ((3,), (1, 3)):
        raise InputError(f"{path} is not one of {program}'s 3D fields, which alone can be converted.")
    vectors = nifti.array_of(image, str(path))
    if not np.isfinite(vectors).all():
        raise InputError(f"There are displacements in {path} that are not finite, so it cannot be used.")
    return vectors, Placement(nifti.grid_of(image, str(path))[0], image.header)


def fitted_matrix(grid: Grid, ends: np.ndarray) -> np.ndarray:
    """The affine matrix that best takes a grid's nodes to their `ends` (D, H, W, 3); a shift if none is invertible."""
    strides = np.array(grid.shape) // _FITTED_NODES_PER_AXIS + 1
    sampled_ends = ends[:: strides[0], :: strides[1], :: strides[2]]
    starts = grid.region(0, sampled_ends.shape[:3], strides).points().reshape(-1, 3)
    motion, centre = sampled_ends.reshape(-1, 3) - starts, starts.mean(0)
    linear = np.eye(3) + np.linalg.lstsq(starts - centre, motion, rcond=1e-6)[0].T
    if abs(np.linalg.det(linear)) < 1e-3:
        linear = np.eye(3)
    return affine_matrix(linear, centre + motion.mean(0) - linear @ centre)


def field_to(grid: Grid, ends: np.ndarray) -> Transform:
    """Maps a grid's nodes to `ends` in LPS mm, as a field and then a matrix.

    These programs fold their alignment into the field. Taken out of it, the alignment also holds beyond the grid.
    """
    matrix = fitted_matrix(grid, ends)
    vectors = apply_matrix(np.linalg.inv(matrix), ends) - grid.points()
    return Transform((DisplacementField(vectors.astype(np.float32), grid), Affine(matrix)))
