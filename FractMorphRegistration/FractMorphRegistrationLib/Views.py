"""Showing a result in the slice views. Only the views and the result's own nodes are changed."""

from __future__ import annotations

import slicer

from .Nodes import Node
from .Nodes.Results import related

VIEWS = {"before": "moving", "after": "warped", "jacobian": "jacobian"}
"""The role of the volume that each lays over the fixed one."""


def show(transform: Node, view: str = "after", *, fit: bool = False) -> None:
    """Show one of `VIEWS`. With `fit`, which needs the application, the views also move to a new fixed volume."""
    fixed, layers = related(transform, "fixed"), slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLSliceCompositeNode")
    fit = bool(fit and fixed and layers and layers.GetBackgroundVolumeID() != fixed.GetID())
    overlay = related(transform, VIEWS[view])
    slicer.util.setSliceViewerLayers(background=fixed, foreground=overlay, foregroundOpacity=0.5, fit=fit)
    for node in slicer.util.getNodesByClass("vtkMRMLTransformNode"):
        segmentation = related(node, "warpedSegmentation")
        if segmentation and segmentation.IsA("vtkMRMLSegmentationNode"):
            segmentation.SetDisplayVisibility(node is transform and view == "after")


def shownView(transform: Node) -> str | None:
    """Which of `VIEWS` the first slice view shows now."""
    layers = slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLSliceCompositeNode")
    for view, role in VIEWS.items():
        if layers and (node := related(transform, role)) and layers.GetForegroundVolumeID() == node.GetID():
            return view
    return None


def showGrid(transform: Node, visible: bool) -> None:
    """Draw a square grid of the moving side as the transform deforms it."""
    if visible and not transform.GetDisplayNode():
        transform.CreateDefaultDisplayNodes()
    if display := transform.GetDisplayNode():
        if visible:
            display.SetVisualizationMode(display.VIS_MODE_GRID)
            display.SetGridSpacingMm(10)
            display.SetGridResolutionMm(2.5)
            display.SetGridLineDiameterMm(0.6)
            display.SetVisibility3D(False)
        display.SetVisibility2D(visible)
        display.SetVisibility(visible)


def gridIsShown(transform: Node) -> bool:
    display = transform and transform.GetDisplayNode()
    return bool(display and display.GetVisibility() and display.GetVisibility2D())


def styleJacobian(node: Node) -> None:
    """Blue where the moving anatomy is smaller than the fixed, red where it is larger, and pale at 1."""
    display = node.GetDisplayNode()
    display.SetAndObserveColorNodeID(_blueWhiteRed().GetID())
    display.SetAutoWindowLevel(False)
    display.SetWindowLevelMinMax(0, 2)
    if slicer.mrmlScene.IsNodeClassRegistered("vtkMRMLColorLegendDisplayNode"):
        slicer.vtkSlicerColorLogic.AddDefaultColorLegendDisplayNode(node).SetTitleText("Volume ratio")


def _blueWhiteRed() -> Node:
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLProceduralColorNode", "Jacobian colours")
    node.SetType(node.User)
    for point in ((0, 0.0, 0.2, 1.0), (127.5, 1.0, 1.0, 1.0), (255, 1.0, 0.1, 0.0)):
        node.GetColorTransferFunction().AddRGBPoint(*point)
    return node
