"""Point lists and ROIs, in world space."""

from __future__ import annotations

import numpy as np
import slicer

from fractmorph.errors import InputError
from fractmorph.io.markups import Roi
from fractmorph.spatial import LPS_TO_RAS, Landmarks

from . import Node
from .Geometry import FLIP, mapPoints
from .Transforms import toWorld
from .Volumes import title


def readLandmarks(node: Node, below: Node = None) -> Landmarks:
    """`below` is as in `parentsOf`."""
    numbers = range(node.GetNumberOfControlPoints())
    defined = [n for n in numbers if node.GetNthControlPointPositionStatus(n) == node.PositionDefined]
    if not defined:
        raise InputError(f"There are no points in {title(node)}. Place some, or leave it out.")
    positions = np.full((len(numbers), 3), np.nan)
    positions[defined] = mapPoints(
        toWorld(node, below), slicer.util.arrayFromMarkupsControlPoints(node)[defined] * FLIP
    )
    return Landmarks.of_list(positions, [node.GetNthControlPointLabel(n) for n in numbers], title(node))


def readROI(node: Node) -> Roi:
    matrix = LPS_TO_RAS @ slicer.util.arrayFromVTKMatrix(node.GetObjectToWorldMatrix())
    return Roi(matrix[:3, :3] * node.GetSize(), matrix[:3, 3], bool(node.GetInsideOut()), title(node))
