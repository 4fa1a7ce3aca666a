"""The core's generated heart as nodes, for trying the module with no data at hand."""

from __future__ import annotations

from fractmorph.phantom import heart_phantom
from fractmorph.spatial import Segment, Segmentation

from .Nodes import Node
from .Nodes.Segmentations import addSegmentation
from .Nodes.Volumes import addVolume

_SEGMENTS = (
    Segment(1, 0, "Right ventricle", {"Color": "0.3 0.6 1"}),
    Segment(2, 0, "Myocardium", {"Color": "0.4 0.85 0.4"}),
    Segment(3, 0, "Left cavity", {"Color": "1 0.4 0.3"}),
)


def addPhantom() -> dict[str, Node]:
    """The nodes fixed, moving, fixedSegmentation and movingSegmentation."""
    heart, nodes = heart_phantom(), {}
    for side, name in (("fixed", "Diastole"), ("moving", "Systole")):
        nodes[side] = addVolume(getattr(heart, side), name)
        labels = Segmentation((getattr(heart, f"{side}_labels"),), _SEGMENTS)
        nodes[f"{side}Segmentation"] = addSegmentation(labels, f"{name} segments")
    return nodes
