"""The core's displacement fields and splines to and from VTK's grid and B-spline transforms."""

from __future__ import annotations

from typing import Any

import numpy as np
import slicer
import vtk
from numpy.typing import ArrayLike

from fractmorph.spatial import LPS_TO_RAS, DisplacementField, Grid, Spline
from fractmorph.spatial.grid import affine_matrix

from .Geometry import FLIP, arrayOf, fillImage, gridOf


class _Field(DisplacementField):
    """Subdivided by VTK, which is quicker at it than numpy, because the window waits meanwhile."""

    def subdivided(self, factors: ArrayLike) -> DisplacementField:
        counts = np.broadcast_to(factors, 3)
        grid = self.grid.region(0, (np.array(self.grid.shape) - 1) * counts + 1, 1 / counts)
        resize, linear = vtk.vtkImageResize(), vtk.vtkImageInterpolator()
        linear.SetInterpolationModeToLinear()
        resize.SetInterpolator(linear)
        resize.SetInputData(fillImage(vtk.vtkImageData(), self.vectors))
        resize.SetOutputDimensions(grid.shape[::-1])
        resize.Update()
        return DisplacementField(arrayOf(resize.GetOutput()), grid)


def gridTransform(field: DisplacementField) -> Any:
    """Fine enough to mean the same once Slicer has reloaded it, with cubic interpolation."""
    fine = _Field(field.vectors * FLIP.astype(np.float32), field.grid).for_any_interpolation()
    transform = slicer.vtkOrientedGridTransform()
    transform.SetDisplacementGridData(_imageOf(fine.vectors, fine.grid))
    transform.SetGridDirectionMatrix(_directionsOf(fine.grid))
    return transform


def splineTransform(spline: Spline) -> Any:
    """Slicer has only cubic splines, and lets them fade out beyond their domain, where ITK cuts them off."""
    if spline.order != 3 or not spline.ends_at_zero:
        return gridTransform(DisplacementField.of_spline(spline))
    transform = slicer.vtkOrientedBSplineTransform()
    transform.SetCoefficientData(_imageOf(spline.coefficients * FLIP, spline.knots))
    transform.SetGridDirectionMatrix(_directionsOf(spline.knots))
    transform.SetBorderModeToZero()
    return transform


def exactStep(transform: Any) -> DisplacementField | Spline | None:
    """Of a grid or B-spline transform that ITK reads as Slicer does: not inverted, and zero at its rim."""
    transform.Update()
    step: DisplacementField | Spline | None = None
    if transform.IsA("vtkOrientedGridTransform"):
        isLinear = transform.GetInterpolationMode() == vtk.VTK_LINEAR_INTERPOLATION
        if isLinear and not transform.GetDisplacementShift():
            found = _vectorsOf(transform, transform.GetDisplacementGrid())
            step = DisplacementField(*found) if found else None
    elif transform.IsA("vtkOrientedBSplineTransform") and _hasNoBulkTransform(transform):
        found = _vectorsOf(transform, transform.GetCoefficientData())
        step = Spline(*found) if found else None
    return step if step and step.ends_at_zero and not transform.GetInverseFlag() else None


def _hasNoBulkTransform(transform: Any) -> bool:
    bulk = transform.GetBulkTransformMatrix()
    return bulk is None or bool(bulk.IsIdentity())


def _vectorsOf(transform: Any, image: Any) -> tuple[np.ndarray, Grid] | None:
    """The LPS vectors in the image of a grid or B-spline transform, and where they lie."""
    axes = transform.GetGridDirectionMatrix()
    if not (image and axes):
        return None
    matrix = affine_matrix(slicer.util.arrayFromVTKMatrix(axes)[:3, :3] * image.GetSpacing(), image.GetOrigin())
    grid = gridOf(slicer.util.vtkMatrixFromArray(matrix), image.GetExtent())
    return np.multiply(arrayOf(image), FLIP * transform.GetDisplacementScale(), dtype=np.float32), grid


def _imageOf(vectorsInRAS: np.ndarray, grid: Grid) -> Any:
    image = fillImage(vtk.vtkImageData(), vectorsInRAS, copy=False)
    image.SetSpacing(grid.spacing_mm[::-1])
    image.SetOrigin(grid.index_to_world[:3, 3] * FLIP)
    return image


def _directionsOf(grid: Grid) -> Any:
    return slicer.util.vtkMatrixFromArray(LPS_TO_RAS @ affine_matrix(grid.directions[:, ::-1]))
