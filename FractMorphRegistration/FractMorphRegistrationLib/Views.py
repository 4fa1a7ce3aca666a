"""Showing a result in the slice views. Only the views and the result's own nodes are changed."""

from __future__ import annotations

import slicer

from fractmorph.registration.evidence import MAP_LEGEND

from .Nodes import Node
from .Nodes.Results import related

VIEWS = {"before": "moving", "after": "warped", "jacobian": "jacobian", "verified": "verified"}
"""The role of the volume that each lays over the fixed one."""


def show(transform: Node, view: str = "after", *, fit: bool = False) -> None:
    """Show one of `VIEWS`. With `fit`, which needs the application, the views also move to a new fixed volume."""
    fixed = related(transform, "fixed")
    layers = slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLSliceCompositeNode")
    fit = bool(fit and fixed and layers and layers.GetBackgroundVolumeID() != fixed.GetID())
    overlay = related(transform, VIEWS[view])
    if view == "verified":
        slicer.util.setSliceViewerLayers(background=fixed, foreground=None, label=overlay, labelOpacity=0.35, fit=fit)
    else:
        # A label map that the user has chosen stays.
        label = None if _showsMapOfVerification(layers) else "keep-current"
        slicer.util.setSliceViewerLayers(
            background=fixed, foreground=overlay, label=label, foregroundOpacity=0.5, fit=fit
        )
    for node in slicer.util.getNodesByClass("vtkMRMLTransformNode"):
        segmentation = related(node, "warpedSegmentation")
        if segmentation and segmentation.IsA("vtkMRMLSegmentationNode"):
            segmentation.SetDisplayVisibility(node is transform and view == "after")


def shownView(transform: Node) -> str | None:
    """Which of `VIEWS` the first slice view shows now."""
    layers = slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLSliceCompositeNode")
    for view, role in VIEWS.items():
        node = related(transform, role)
        if layers and node and node.GetID() in (layers.GetForegroundVolumeID(), layers.GetLabelVolumeID()):
            return view
    return None


def _showsMapOfVerification(layers: Node) -> bool:
    maps = (related(node, "verified") for node in slicer.util.getNodesByClass("vtkMRMLTransformNode"))
    return bool(layers) and any(node and node.GetID() == layers.GetLabelVolumeID() for node in maps)


def styleVerified(node: Node) -> None:
    """Names and colours the labels of a map of verification."""
    colours = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLColorTableNode", "Verification colours")
    colours.SetTypeToUser()
    colours.SetNumberOfColors(max(MAP_LEGEND) + 1)
    colours.SetColor(0, "No structure", 0, 0, 0, 0)
    for label, (name, colour) in MAP_LEGEND.items():
        red, green, blue = bytes.fromhex(colour.removeprefix("#"))
        colours.SetColor(label, name, red / 255, green / 255, blue / 255, 1)
    node.GetDisplayNode().SetAndObserveColorNodeID(colours.GetID())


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
