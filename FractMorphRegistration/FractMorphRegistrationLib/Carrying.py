"""Copies of volumes, dose grids, segmentations, markups and models on the other side of a transform."""

from __future__ import annotations

from typing import Any

import slicer
import vtk

from fractmorph.errors import InputError
from fractmorph.spatial import LabelMap, Segmentation

from .CheckedInputs import checkedVolume
from .Job import Pausable
from .Nodes import Node
from .Nodes.Results import allOrNothing
from .Nodes.Segmentations import addSegmentation, readSegmentation, showAsOutlines
from .Nodes.Transforms import exactly, fixedToMoving, sampled, sceneImage, toWorld, worldGrid
from .Nodes.Volumes import addVolume, title, volumeGrid
from .Process.WorkerClient import WORKER


def carry(node: Node, transform: Node, reference: Node, *, to: str = "fixed") -> Pausable[Node]:
    if node is None or transform is None:
        raise InputError("Choose a transform, and a node to carry through it.")
    if to not in ("fixed", "moving"):
        raise InputError(f"'to' must be fixed or moving, not {to!r}.")
    name = f"{node.GetName()} on {to}"
    gridToSource = fixedToMoving(transform) if to == "fixed" else fixedToMoving(transform).GetInverse()
    # What is under the transform already counts from where it would show without it.
    nodeToWorld = toWorld(node, transform if to == "fixed" else None)
    if node.IsA("vtkMRMLMarkupsNode") or node.IsA("vtkMRMLModelNode"):
        nodeToWorld.Concatenate(gridToSource.GetInverse())
        with allOrNothing():
            return _addMovedPoints(node, nodeToWorld, name)
    if reference is None:
        raise InputError(f"Choose the {to} volume, whose voxels the copy of {title(node)} will lie on.")
    grid = worldGrid(volumeGrid(reference), toWorld(reference, transform if to == "moving" else None))[0]
    if node.IsA("vtkMRMLSegmentationNode"):
        content: Any = readSegmentation(node, volumeGrid(reference))
    else:
        content = yield from checkedVolume(node)
        if node.IsA("vtkMRMLLabelMapVolumeNode"):
            content = LabelMap(content.array, content.grid, content.name)
    source = yield from sceneImage(content, nodeToWorld)
    forward = exactly(fixedToMoving(transform)) if to == "moving" else None
    # Slicer would invert a deformation voxel by voxel, which takes it several times as long as the core.
    invert = forward is not None and forward.matrix is None
    mapping = forward if invert else (yield from sampled(gridToSource, grid))
    carried = yield from WORKER.call("resample", source=source, transform=mapping, grid=grid, invert=invert)
    with allOrNothing():
        return addLike(node, carried, name)


def addLike(source: Node, content: Any, name: str) -> Node:
    """A node of the same kind as the one that the content came from."""
    if source.IsA("vtkMRMLSegmentationNode"):
        node = addSegmentation(content, name)
        showAsOutlines(node)
        return node
    return addVolume(content.layers[0] if isinstance(content, Segmentation) else content, name, source)


def _addMovedPoints(source: Node, transform: vtk.vtkGeneralTransform, name: str) -> Node:
    node = slicer.mrmlScene.AddNewNodeByClass(source.GetClassName(), slicer.mrmlScene.GenerateUniqueName(name))
    node.CopyContent(source)
    node.ApplyTransform(transform)
    node.CreateDefaultDisplayNodes()
    if source.GetDisplayNode():
        node.GetDisplayNode().CopyContent(source.GetDisplayNode())
    return node
