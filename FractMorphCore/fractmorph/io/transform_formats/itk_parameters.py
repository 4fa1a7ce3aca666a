"""Transforms from the lists of numbers by which ITK and elastix describe them.

ITK's own readers do not count these numbers: they make up those that are missing, and allocate whatever a file claims.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ...errors import InputError
from ...spatial import DisplacementField, Grid, Spline, Transform, planar
from ...spatial.grid import affine_matrix
from ...spatial.steps import Step

_LINEAR: dict[str, Callable[[int], sitk.Transform]] = {
    "Affine": sitk.AffineTransform,
    "Euler2D": lambda _: sitk.Euler2DTransform(),
    "Euler3D": lambda _: sitk.Euler3DTransform(),
    "QuaternionRigid": lambda _: sitk.Transform(3, sitk.sitkQuaternionRigid),
    "Scale": sitk.ScaleTransform,
    "ScaleLogarithmic": lambda dimension: sitk.Transform(dimension, sitk.sitkScaleLogarithmic),
    "ScaleSkewVersor3D": lambda _: sitk.ScaleSkewVersor3DTransform(),
    "ScaleVersor3D": lambda _: sitk.ScaleVersor3DTransform(),
    "Similarity2D": lambda _: sitk.Similarity2DTransform(),
    "Similarity3D": lambda _: sitk.Similarity3DTransform(),
    "Translation": sitk.TranslationTransform,
    "Versor": lambda _: sitk.VersorTransform(),
    "VersorRigid3D": lambda _: sitk.VersorRigid3DTransform(),
}
_SAME_NUMBERS_AS = {
    "BSplineSmoothingOnUpdateDisplacementField": "DisplacementField",
    "GaussianSmoothingOnUpdateDisplacementField": "DisplacementField",
    "MatrixOffsetBase": "Affine",
    "Rigid2D": "Euler2D",
    "Rigid3D": "Affine",
}


def damaged(path: Path, fault: str) -> InputError:
    return InputError(f"{path} is damaged or cut short: {fault}. Copy or export it again.")


def is_supported(kind: str) -> bool:
    """`kind` is the name of ITK's class without the word Transform, such as 'Euler3D'."""
    return kind in (*_LINEAR, *_SAME_NUMBERS_AS, "BSpline", "DisplacementField", "Identity")


def from_parameters(
    path: Path, kind: str, dimension: int, parameters: np.ndarray, fixed: np.ndarray, spline_order: int = 3
) -> Transform:
    """Of a supported `kind`, with what ITK calls its parameters and its fixed parameters."""
    kind = _SAME_NUMBERS_AS.get(kind, kind)
    if kind == "Identity":
        return Transform((), dimension)
    if kind in _LINEAR:
        return Transform.from_sitk(_linear(path, kind, dimension, parameters, fixed))
    grid = _grid(path, dimension, fixed)
    _check_count(path, kind, len(parameters), dimension * grid.voxel_count)
    step: Step
    if kind == "DisplacementField":
        step = DisplacementField(planar.with_z(parameters.reshape(*grid.shape, dimension)), grid)
    else:
        if min(grid.shape[-dimension:]) <= spline_order:
            raise damaged(path, "its B-spline has too few nodes")
        coefficients = np.moveaxis(parameters.reshape(dimension, *grid.shape), 0, -1)
        step = (Spline if dimension == 3 else planar.spline_from_2d)(coefficients, grid, spline_order)
    return Transform((step,), dimension)


def _linear(path: Path, kind: str, dimension: int, parameters: np.ndarray, fixed: np.ndarray) -> sitk.Transform:
    transform = _LINEAR[kind](dimension)
    _check_count(path, kind, len(parameters), len(transform.GetParameters()))
    if kind == "Euler3D" and len(fixed) == 3:
        # Older files lack the last number, which is 1 if the rotations are in the order ZYX.
        fixed = np.append(fixed, 0)
    if kind != "Translation":
        # Older files give a scaling no centre.
        fixed = np.zeros(dimension) if kind in ("Scale", "ScaleLogarithmic") and not len(fixed) else fixed
        if len(fixed) != len(transform.GetFixedParameters()):
            raise damaged(path, f"the centre of its {kind} transform has {len(fixed)} numbers")
        transform.SetFixedParameters(fixed.tolist())
    try:
        transform.SetParameters(parameters.tolist())
    except RuntimeError as error:
        raise damaged(path, f"the numbers of its {kind} transform are impossible") from error
    return transform


def _check_count(path: Path, kind: str, count: int, needed: int) -> None:
    if count != needed:
        raise damaged(path, f"its {kind} transform has {count:,} numbers, and needs {needed:,}")


def _grid(path: Path, dimension: int, fixed: np.ndarray) -> Grid:
    """The fixed parameters of a field or a B-spline are its size, origin, spacing and direction."""
    fault = damaged(path, "the size, spacing or direction of its grid is missing or impossible")
    if len(fixed) != dimension * (dimension + 3) or not all(map(math.isfinite, fixed)):
        raise fault
    size, origin, spacing, direction = np.split(fixed, [dimension, 2 * dimension, 3 * dimension])
    steps = np.eye(3)
    steps[:dimension, :dimension] = direction.reshape(dimension, dimension) * spacing
    try:
        return Grid((*size, 1)[2::-1], affine_matrix(steps[:, ::-1], (*origin, 0)[:3]))
    except ValueError as error:
        raise fault from error
