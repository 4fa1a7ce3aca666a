"""A volume sequence in; sequences of transforms and segmentations that play with it, and charts, out."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import slicer
import vtk

from fractmorph.errors import InputError
from fractmorph.settings import TrackingSettings

from .Job import Steps
from .Nodes import Node
from .Nodes.Plots import addChart
from .Nodes.Results import allOrNothing, relate, setRecord
from .Nodes.Segmentations import readSegmentation, setSegmentation, showAsOutlines
from .Nodes.Tables import addTable, storable
from .Nodes.Transforms import placed, setTransform, toWorld
from .Nodes.Volumes import readVolume, title
from .Process.Worker import SHARED
from .Registration import withModelFound

_STRAIN_COLOURS = {"radial": "0.85 0.33 0.1", "circumferential": "0.1 0.45 0.75"}


def track(sequence: Node, segmentation: Node = None, **keywords: Any) -> Steps[Node]:
    settings = withModelFound(TrackingSettings.of(keywords))
    if sequence is None or not sequence.IsA("vtkMRMLSequenceNode") or sequence.GetNumberOfDataNodes() < 2:
        raise InputError("Choose a sequence of volumes. Load a 4D file as a volume sequence to get one.")
    volumes = [readVolume(sequence.GetNthDataNode(n)) for n in range(sequence.GetNumberOfDataNodes())]
    browser = _browserOf(sequence)
    proxy = browser and browser.GetProxyNode(sequence)
    frames, labels = [], None
    for volume in volumes:
        frames.append((yield from placed(volume, toWorld(proxy) if proxy else vtk.vtkGeneralTransform())))
    if segmentation:
        labels = yield from placed(readSegmentation(segmentation, volumes[0].grid), toWorld(segmentation))
    answer = yield from SHARED.call("track", frames=frames, labels=labels, settings=settings)
    if not slicer.mrmlScene.IsNodePresent(sequence) or sequence.GetNumberOfDataNodes() != len(frames):
        raise InputError(f"{title(sequence)} was changed or deleted while it was tracked. Track it again.")
    with allOrNothing():
        return _addResult(sequence, answer)


def _browserOf(sequence: Node) -> Node:
    return slicer.modules.sequences.logic().GetFirstBrowserNodeForSequenceNode(sequence)


def _addResult(sequence: Node, answer: dict[str, Any]) -> Node:
    scene, name, browser = slicer.mrmlScene, sequence.GetName(), _browserOf(sequence)
    if browser is None:
        browser = scene.AddNewNodeByClass("vtkMRMLSequenceBrowserNode", f"{name} browser")
        browser.SetAndObserveMasterSequenceNodeID(sequence.GetID())
    result = _addSequence(f"{name} motion", sequence, slicer.vtkMRMLTransformNode, setTransform, answer["transforms"])
    setRecord(result, answer["record"])
    relate(result, volumes=sequence, browser=browser)
    browser.AddSynchronizedSequenceNodeID(result.GetID())
    if answer["labels"]:
        kind = slicer.vtkMRMLSegmentationNode
        moving = _addSequence(f"{name} segments", sequence, kind, setSegmentation, answer["labels"])
        browser.AddSynchronizedSequenceNodeID(moving.GetID())
        relate(result, segmentations=moving, **_addCurves(name, answer))
    slicer.modules.sequences.logic().UpdateProxyNodesFromSequences(browser)
    if answer["labels"]:
        browser.GetProxyNode(moving).CreateDefaultDisplayNodes()
        showAsOutlines(browser.GetProxyNode(moving))
    return result


def _addSequence(name: str, like: Node, kind: type, fill: Callable[[Node, Any], None], contents: list[Any]) -> Node:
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


def _addCurves(name: str, answer: dict[str, Any]) -> dict[str, Node]:
    volumes: dict[str, str | None] = {}
    for segment, _ in answer["volumes"]:
        # A chart finds its columns by name, and two segments may share one.
        column = f"{storable(segment.title)} (ml)"
        volumes[f"{column} {len(volumes) + 1}" if column in volumes else column] = segment.properties.get("Color")
    strain = {f"{kind.capitalize()} strain": _STRAIN_COLOURS.get(kind) for kind in answer["strain"]}
    curves = [*(ml for _, ml in answer["volumes"]), *answer["strain"].values()]
    rows = [(frame, *values) for frame, values in enumerate(zip(*curves, strict=True))]
    table = addTable(f"{name} curves", ["Frame", *volumes, *strain], rows, answer["record"]["remarks"])
    nodes = {"curves": table, "volumeChart": addChart(f"{name} volumes", table, volumes, "Volume (ml)")}
    if strain:
        nodes["strainChart"] = addChart(f"{name} strain", table, strain, "Green-Lagrange strain")
    return nodes
