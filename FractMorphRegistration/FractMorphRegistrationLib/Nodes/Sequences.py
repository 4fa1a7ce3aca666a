"""Sequence nodes, and the browsers that play them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import slicer
import vtk

from fractmorph.errors import InputError

from ..Job import Pausable
from ..Process.SceneImage import SceneImage
from . import Node
from .Results import related
from .Transforms import sceneImage, toWorld
from .Volumes import readVolume, title


def sceneFrames(sequence: Node) -> Pausable[list[SceneImage]]:
    """The volumes of a sequence, where its browser shows them."""
    if sequence is None or not sequence.IsA("vtkMRMLSequenceNode") or sequence.GetNumberOfDataNodes() < 2:
        raise InputError("Choose a sequence of volumes. Load a 4D file as a volume sequence to get one.")
    volumes = [readVolume(sequence.GetNthDataNode(n)) for n in range(sequence.GetNumberOfDataNodes())]
    browser = _browserOf(sequence)
    proxy = browser and browser.GetProxyNode(sequence)
    frames = []
    for volume in volumes:
        frames.append((yield from sceneImage(volume, toWorld(proxy) if proxy else vtk.vtkGeneralTransform())))
    return frames


def checkUnchanged(sequence: Node, frameCount: int) -> None:
    if not slicer.mrmlScene.IsNodePresent(sequence) or sequence.GetNumberOfDataNodes() != frameCount:
        raise InputError(f"{title(sequence)} was changed or deleted while its motion was being found. Start again.")


def latestResultOf(sequence: Node, role: str) -> Node:
    """The newest sequence that has the given one in a role, or None."""
    sequences = slicer.util.getNodesByClass("vtkMRMLSequenceNode")
    results = [node for node in sequences if sequence and related(node, role) is sequence]
    return results[-1] if results else None


def _browserOf(sequence: Node) -> Node:
    return slicer.modules.sequences.logic().GetFirstBrowserNodeForSequenceNode(sequence)


def browserFor(sequence: Node) -> Node:
    """The browser that plays a sequence. One is added if it has none."""
    browser = _browserOf(sequence)
    if browser is None:
        browser = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSequenceBrowserNode", f"{sequence.GetName()} browser")
        browser.SetAndObserveMasterSequenceNodeID(sequence.GetID())
    return browser


def addSequence(name: str, like: Node, kind: type, fill: Callable[[Node, Any], None], contents: list[Any]) -> Node:
    """With the index of `like`, so that one browser plays both."""
    sequence = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSequenceNode", slicer.mrmlScene.GenerateUniqueName(name))
    sequence.SetIndexName(like.GetIndexName())
    sequence.SetIndexUnit(like.GetIndexUnit())
    sequence.SetIndexType(like.GetIndexType())
    for number, content in enumerate(contents):
        node = kind()
        node.SetName(f"Frame {number}")
        fill(node, content)
        sequence.SetDataNodeAtValue(node, like.GetNthIndexValue(number))
    return sequence
