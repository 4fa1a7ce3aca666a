"""Grids and matrices between VTK's conventions and the core's."""

from __future__ import annotations

from typing import Any

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import numpy_to_vtk, vtk_to_numpy

from fractmorph.spatial import LPS_TO_RAS, Grid
from fractmorph.spatial.grid import affine_matrix, apply_matrix

FLIP = np.diag(LPS_TO_RAS)[:3]
"""Multiplies points and vectors from RAS to LPS, and back."""

_REVERSED_AXES = [2, 1, 0, 3]


def gridOf(ijkToRAS: Any, extent: tuple[int, ...]) -> Grid:
    """Of VTK voxels, from their vtkMatrix4x4 and their extent."""
    first, last = np.reshape(extent, (3, 2))[::-1].T
    whole = Grid((1, 1, 1), (LPS_TO_RAS @ slicer.util.arrayFromVTKMatrix(ijkToRAS))[:, _REVERSED_AXES])
    return whole.region(first, last - first + 1)


def ijkToRAS(grid: Grid) -> Any:
    return slicer.util.vtkMatrixFromArray((LPS_TO_RAS @ grid.index_to_world)[:, _REVERSED_AXES])


def arrayOf(image: Any) -> np.ndarray:
    """A view of a vtkImageData's values, (k, j, i, components)."""
    return vtk_to_numpy(image.GetPointData().GetScalars()).reshape(*image.GetDimensions()[::-1], -1)


def fillImage(image: Any, array: np.ndarray, *, copy: bool = True) -> Any:
    """Give a vtkImageData the values of an array (k, j, i) or (k, j, i, components), and return it."""
    image.SetDimensions(array.shape[2::-1])
    image.GetPointData().SetScalars(numpy_to_vtk(array.reshape(-1, *array.shape[3:]), deep=copy))
    return image


def mapPoints(transform: Any, points: np.ndarray) -> np.ndarray:
    """LPS points (..., 3) through a VTK transform, which works in RAS."""
    given, mapped = vtk.vtkPoints(), vtk.vtkPoints()
    given.SetData(numpy_to_vtk(points.reshape(-1, 3) * FLIP, deep=True))
    mapped.SetDataTypeToDouble()
    transform.TransformPoints(given, mapped)
    return vtk_to_numpy(mapped.GetData()).reshape(points.shape) * FLIP


def linearMatrix(transform: Any) -> np.ndarray | None:
    """The LPS matrix of a VTK transform; None if it deforms."""
    linear = vtk.vtkTransform()
    if not slicer.vtkMRMLTransformNode.IsGeneralTransformLinear(transform, linear):
        return None
    return LPS_TO_RAS @ slicer.util.arrayFromVTKMatrix(linear.GetMatrix()) @ LPS_TO_RAS


def lattice(grid: Grid, count: int) -> np.ndarray:
    """Points (count³, 3) that are spread evenly over a grid's box, faces included."""
    return grid.region(-0.5, (count,) * 3, np.array(grid.shape) / (count - 1)).points().reshape(-1, 3)


def fittedMatrix(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """The affine matrix that comes nearest to mapping points (N, 3) to others."""
    solution = np.linalg.lstsq(np.column_stack([starts, np.ones(len(starts))]), ends, rcond=None)[0]
    return affine_matrix(solution[:3].T, solution[3])


def covering(grid: Grid, points: np.ndarray) -> Grid:
    """The part of a grid's endless lattice of voxels that just holds some points (N, 3)."""
    index = apply_matrix(grid.world_to_index, points)
    first, last = np.floor(index.min(0) + 0.501), np.ceil(index.max(0) - 0.501)
    return grid.region(first, (last - first + 1).clip(1).astype(int))
