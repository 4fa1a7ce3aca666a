"""A volume node and atlases in; a segmentation node and a map of the atlases' agreement out."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from fractmorph.errors import InputError
from fractmorph.settings import SegmentSettings

from .CheckedInputs import checkedSegmentation, checkedVolume
from .Job import Pausable
from .Nodes import Node
from .Nodes.Results import allOrNothing, relate, setRecord
from .Nodes.Segmentations import addSegmentation
from .Nodes.Transforms import sceneImage, toWorld
from .Nodes.Volumes import addVolume
from .Process.WorkerClient import WORKER
from .Registration import withModelFound


def segment(volumeNode: Node, atlasNodes: Sequence[tuple[Node, Node]], **keywords: Any) -> Pausable[Node]:
    settings = withModelFound(SegmentSettings.of(keywords))
    if volumeNode is None or not atlasNodes or not all(image and labels for image, labels in atlasNodes):
        raise InputError("Choose a volume to label, and atlases that each have a volume and a segmentation.")
    volume = yield from checkedVolume(volumeNode)
    scan = yield from sceneImage(volume, toWorld(volumeNode))
    atlases = []
    for imageNode, labelsNode in atlasNodes:
        image = yield from checkedVolume(imageNode)
        labels = yield from checkedSegmentation(labelsNode, image.grid)
        shownImage = yield from sceneImage(image, toWorld(imageNode))
        shownLabels = yield from sceneImage(labels, toWorld(labelsNode))
        atlases.append((imageNode.GetName(), shownImage, shownLabels))
    answer = yield from WORKER.call("segment", scan=scan, atlases=atlases, settings=settings)
    with allOrNothing():
        result = addSegmentation(answer["labels"], f"{volumeNode.GetName()} segments")
        setRecord(result, answer["record"])
        relate(result, fixed=volumeNode, agreement=addVolume(answer["agreement"], f"{volumeNode.GetName()} agreement"))
        return result
