"""Point lists and ROIs, in world space."""

from __future__ import annotations

import numpy as np
import slicer

from fractmorph.errors import InputError
from fractmorph.spatial import LPS_TO_RAS, Grid, LabelMap, Landmarks

from . import Node
from .Geometry import FLIP, mapPoints
from .Transforms import toWorld
from .Volumes import title

_ROI_DIVISIONS = 32


def readLandmarks(node: Node, below: Node = None) -> Landmarks:
    """The points that have been placed. `below` is as in `parentsOf`."""
    numbers = range(node.GetNumberOfControlPoints())
    defined = [n for n in numbers if node.GetNthControlPointPositionStatus(n) == node.PositionDefined]
    if not defined:
        raise InputError(f"There are no points in {title(node)}. Place some, or leave it out.")
    points = mapPoints(toWorld(node, below), slicer.util.arrayFromMarkupsControlPoints(node)[defined] * FLIP)
    return Landmarks(points, tuple(node.GetNthControlPointLabel(n) for n in defined), title(node))


def readROI(node: Node) -> LabelMap:
    """A mask that fills the box."""
    matrix = LPS_TO_RAS @ slicer.util.arrayFromVTKMatrix(node.GetObjectToWorldMatrix())
    edges = matrix[:3, :3] * node.GetSize()
    if not np.linalg.det(edges) or node.GetInsideOut():
        raise InputError(f"The ROI {title(node)} is empty or inside out. Draw a box around what should count.")
    grid = Grid.centred((_ROI_DIVISIONS,) * 3, edges / _ROI_DIVISIONS, matrix[:3, 3])
    return LabelMap(np.ones(grid.shape, np.uint8), grid, title(node))
