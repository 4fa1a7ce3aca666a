"""The core's displacement fields as VTK grid transforms."""

from __future__ import annotations

from typing import Any

import numpy as np
import slicer
import vtk
from numpy.typing import ArrayLike

from fractmorph.spatial import LPS_TO_RAS, DisplacementField
from fractmorph.spatial.grid import affine_matrix

from .Geometry import FLIP, arrayOf, fillImage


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
    grid, transform = fine.grid, slicer.vtkOrientedGridTransform()
    image = fillImage(vtk.vtkImageData(), fine.vectors, copy=False)
    image.SetSpacing(grid.spacing_mm[::-1])
    image.SetOrigin(grid.index_to_world[:3, 3] * FLIP)
    transform.SetDisplacementGridData(image)
    axes = LPS_TO_RAS @ affine_matrix(grid.directions[:, ::-1])
    transform.SetGridDirectionMatrix(slicer.util.vtkMatrixFromArray(axes))
    return transform
