"""Transform nodes to and from the core's transforms, and where nodes show in the world."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import slicer
import vtk
from scipy.linalg import polar

from fractmorph.spatial import LPS_TO_RAS, Affine, DisplacementField, Grid, Segmentation, Spline, Transform
from fractmorph.spatial.grid import apply_matrix

from ..Job import Pausable
from ..Process.SceneImage import SceneImage
from . import Node
from .Fields import exactStep, gridTransform, splineTransform
from .Geometry import covering, fittedMatrix, lattice, linearMatrix, mapPoints

_POINTS_PER_STEP = 20_000
_MOST_SAMPLES = 12_000_000
_LARGEST_SHEAR = 2e-3


def parentsOf(node: Node, below: Node = None) -> list[Node]:
    """A node's parent transforms, nearest first; if `below` is among them, only those under it."""
    parent = node.GetParentTransformNode()
    return [] if parent is None or parent is below else [parent, *parentsOf(parent, below)]


def toWorld(node: Node, below: Node = None) -> Any:
    """The VTK transform of `parentsOf`."""
    chain = vtk.vtkGeneralTransform()
    chain.PostMultiply()
    for parent in parentsOf(node, below):
        chain.Concatenate(parent.GetTransformToParent())
    return chain


def fixedToMoving(transformNode: Node) -> Any:
    """The VTK transform that resamples whatever is put under a node, the node's own parents included."""
    chain = vtk.vtkGeneralTransform()
    if transformNode:
        transformNode.GetTransformFromWorld(chain)
    return chain


def sampled(transform: Any, grid: Grid, mostSamples: int = _MOST_SAMPLES) -> Pausable[Transform]:
    """Any VTK transform as the core's, exact at a grid's voxels, unless the grid is too large to sample them all.

    Slicer evaluates it, so that splines, inverses and cubic interpolation mean just what the views show.
    """
    if (matrix := linearMatrix(transform)) is not None:
        return Transform.linear(matrix)
    if exact := exactly(transform):
        return exact
    spacing = grid.spacing_mm.min()
    while grid.voxel_count > mostSamples:
        spacing *= 1.25
        grid = grid.coarsened(spacing)
    # The linear part is kept apart, since a field ends at its grid and a large shift must not.
    probes = lattice(grid, 5)
    matrix = fittedMatrix(probes, mapPoints(transform, probes))
    vectors, back = np.empty((grid.voxel_count, 3), np.float32), np.linalg.inv(matrix)
    for start in range(0, len(vectors), _POINTS_PER_STEP):
        yield "Reading transforms", 0.0
        part = np.arange(start, min(start + _POINTS_PER_STEP, len(vectors)))
        points = apply_matrix(grid.index_to_world, np.column_stack(np.unravel_index(part, grid.shape)))
        vectors[part] = apply_matrix(back, mapPoints(transform, points)) - points
    return Transform((DisplacementField(vectors.reshape(*grid.shape, 3), grid), Affine(matrix)))


def exactly(transform: Any) -> Transform | None:
    """A chain of matrices, plain fields and splines, such as a fresh result, needs no sampling, which takes seconds."""
    parts, steps = vtk.vtkCollection(), []
    slicer.vtkMRMLTransformNode.FlattenGeneralTransform(parts, transform)
    for part in parts:
        matrix = linearMatrix(part)
        if (step := exactStep(part) if matrix is None else Affine(matrix)) is None:
            return None
        steps.append(step)
    return Transform(tuple(steps))


def worldGrid(grid: Grid, contentToWorld: Any) -> tuple[Grid, bool]:
    """The rectangular grid on which a grid shows, and whether it has the very same voxels."""
    if (matrix := linearMatrix(contentToWorld)) is not None:
        moved = Grid(grid.shape, matrix @ grid.index_to_world)
        if np.abs(moved.directions.T @ moved.directions - np.eye(3)).max() < _LARGEST_SHEAR:
            return moved, True
    probes = lattice(grid, 13)
    shown = mapPoints(contentToWorld, probes)
    moved = Grid(grid.shape, fittedMatrix(probes, shown) @ grid.index_to_world)
    return covering(Grid.centred(grid.shape, polar(moved.directions)[0] * moved.spacing_mm, moved.centre), shown), False


def sceneImage(content: Any, contentToWorld: Any) -> Pausable[SceneImage]:
    """A volume, label map or segmentation in a node's own coordinates, as it shows through a VTK transform."""
    grid, sameVoxels = worldGrid(content.grid, contentToWorld)
    if not sameVoxels:
        return SceneImage(content, grid, (yield from sampled(contentToWorld.GetInverse(), grid)))
    if isinstance(content, Segmentation):
        content = replace(content, layers=tuple(replace(layer, grid=grid) for layer in content.layers))
        return SceneImage(content, grid, Transform())
    return SceneImage(replace(content, grid=grid), grid, Transform())


def setTransform(node: Node, transform: Transform) -> None:
    """Always as FromParent, the one direction in which other programs read a saved field correctly."""
    if transform.matrix is not None:
        node.SetMatrixTransformFromParent(_rasMatrix(transform.matrix))
    elif len(transform.steps) == 1:
        node.SetAndObserveTransformFromParent(_vtkStep(transform.steps[0]))
    else:
        chain = vtk.vtkGeneralTransform()
        chain.PostMultiply()
        for step in transform.steps:
            chain.Concatenate(_vtkStep(step))
        node.SetAndObserveTransformFromParent(chain)


def addTransform(transform: Transform, name: str) -> Node:
    isOneField = [type(step) for step in transform.steps] == [DisplacementField]
    kind = "Linear" if transform.matrix is not None else "Grid" if isOneField else ""
    node = slicer.mrmlScene.AddNewNodeByClass(f"vtkMRML{kind}TransformNode", slicer.mrmlScene.GenerateUniqueName(name))
    setTransform(node, transform)
    return node


def _rasMatrix(matrix: np.ndarray) -> Any:
    return slicer.util.vtkMatrixFromArray(LPS_TO_RAS @ matrix @ LPS_TO_RAS)


def _vtkStep(step: Any) -> Any:
    if isinstance(step, Spline):
        return splineTransform(step)
    if isinstance(step, DisplacementField):
        return gridTransform(step)
    linear = vtk.vtkTransform()
    linear.SetMatrix(_rasMatrix(step.matrix))
    return linear
