"""A volume sequence in; sequences of transforms and segmentations that play with it, and charts, out."""

from __future__ import annotations

from typing import Any

import slicer

from fractmorph.settings import TrackingSettings

from .Job import Pausable
from .Nodes import Node
from .Nodes.Plots import addChart
from .Nodes.Results import allOrNothing, relate, setRecord
from .Nodes.Segmentations import readSegmentation, setSegmentation, showAsOutlines
from .Nodes.Sequences import addSequence, browserFor, checkUnchanged, sceneFrames
from .Nodes.Tables import addTable, storable
from .Nodes.Transforms import sceneImage, setTransform, toWorld
from .Nodes.Volumes import volumeGrid
from .Process.WorkerClient import WORKER
from .Registration import withModelFound

_STRAIN_COLOURS = {"radial": "0.85 0.33 0.1", "circumferential": "0.1 0.45 0.75"}


def track(sequence: Node, segmentation: Node = None, **keywords: Any) -> Pausable[Node]:
    settings = withModelFound(TrackingSettings.of(keywords))
    frames = yield from sceneFrames(sequence)
    labels = None
    if segmentation:
        grid = volumeGrid(sequence.GetNthDataNode(0))
        labels = yield from sceneImage(readSegmentation(segmentation, grid), toWorld(segmentation))
    answer = yield from WORKER.call("track", frames=frames, labels=labels, settings=settings)
    checkUnchanged(sequence, len(frames))
    with allOrNothing():
        return _addResult(sequence, answer)


def _addResult(sequence: Node, answer: dict[str, Any]) -> Node:
    name, browser = sequence.GetName(), browserFor(sequence)
    result = addSequence(f"{name} motion", sequence, slicer.vtkMRMLTransformNode, setTransform, answer["transforms"])
    setRecord(result, answer["record"])
    relate(result, volumes=sequence, browser=browser)
    browser.AddSynchronizedSequenceNodeID(result.GetID())
    updateProxies = slicer.modules.sequences.logic().UpdateProxyNodesFromSequences
    if not answer["labels"]:
        updateProxies(browser)
        return result
    if answer["modelLabelled"]:
        name += " model-labelled"
    segments = addSequence(
        f"{name} segments", sequence, slicer.vtkMRMLSegmentationNode, setSegmentation, answer["labels"]
    )
    browser.AddSynchronizedSequenceNodeID(segments.GetID())
    relate(result, segmentations=segments, **_addCurves(name, answer))
    updateProxies(browser)
    browser.GetProxyNode(segments).CreateDefaultDisplayNodes()
    showAsOutlines(browser.GetProxyNode(segments))
    return result


def _addCurves(name: str, answer: dict[str, Any]) -> dict[str, Node]:
    volumes: dict[str, str | None] = {}
    for segment, _ in answer["volumes"]:
        # A chart finds its columns by name, and two segments may share one.
        column = f"{storable(segment.title)} (ml)"
        if column in volumes:
            column += f" {len(volumes) + 1}"
        volumes[column] = segment.properties.get("Color")
    strain = {f"{kind.capitalize()} strain": _STRAIN_COLOURS.get(kind) for kind in answer["strain"]}
    curves = [*(ml for _, ml in answer["volumes"]), *answer["strain"].values()]
    rows = [(frame, *values) for frame, values in enumerate(zip(*curves, strict=True))]
    table = addTable(f"{name} curves", ["Frame", *volumes, *strain], rows, answer["record"]["remarks"])
    nodes = {"curves": table, "volumeChart": addChart(f"{name} volumes", table, volumes, "Volume (ml)")}
    if strain:
        nodes["strainChart"] = addChart(f"{name} strain", table, strain, "Green-Lagrange strain")
    if answer["ahaSegments"]:
        header = ["Segment", "Name", "Radial strain", "Circumferential strain"]
        nodes["ahaSegments"] = addTable(
            f"{name} AHA segments", header, answer["ahaSegments"], answer["record"]["remarks"]
        )
    return nodes
