"""A volume node and atlases in; a segmentation node and a map of the atlases' agreement out."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from fractmorph.errors import InputError
from fractmorph.settings import SegmentSettings

from .Job import Steps
from .Loaded import loadedSegmentation, loadedVolume
from .Nodes import Node
from .Nodes.Results import allOrNothing, relate, setRecord
from .Nodes.Segmentations import addSegmentation
from .Nodes.Transforms import placed, toWorld
from .Nodes.Volumes import addVolume
from .Process.Worker import SHARED
from .Registration import withModelFound


def segment(volumeNode: Node, atlasNodes: Sequence[tuple[Node, Node]], **keywords: Any) -> Steps[Node]:
    settings = withModelFound(SegmentSettings.of(keywords))
    if volumeNode is None or not atlasNodes or not all(image and labels for image, labels in atlasNodes):
        raise InputError("Choose a volume to label, and atlases that each have a volume and a segmentation.")
    scan = yield from placed((yield from loadedVolume(volumeNode)), toWorld(volumeNode))
    atlases = []
    for imageNode, labelsNode in atlasNodes:
        image = yield from loadedVolume(imageNode)
        labels = yield from loadedSegmentation(labelsNode, image.grid)
        placedImage = yield from placed(image, toWorld(imageNode))
        placedLabels = yield from placed(labels, toWorld(labelsNode))
        atlases.append((imageNode.GetName(), placedImage, placedLabels))
    answer = yield from SHARED.call("segment", scan=scan, atlases=atlases, settings=settings)
    with allOrNothing():
        result = addSegmentation(answer["labels"], f"{volumeNode.GetName()} segments")
        setRecord(result, answer["record"])
        relate(result, fixed=volumeNode, agreement=addVolume(answer["agreement"], f"{volumeNode.GetName()} agreement"))
        return result
