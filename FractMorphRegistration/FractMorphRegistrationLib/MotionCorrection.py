"""A volume sequence in; the corrected sequence, its transforms, a table and charts out."""

from __future__ import annotations

from typing import Any

import slicer

from fractmorph.series.measures import CHARTS
from fractmorph.settings import MotionSettings

from .Job import Pausable
from .Nodes import Node
from .Nodes.Plots import addChart
from .Nodes.Results import allOrNothing, relate, setRecord
from .Nodes.Sequences import addSequence, browserFor, checkUnchanged, sceneFrames
from .Nodes.Tables import addTable
from .Nodes.Transforms import setTransform
from .Nodes.Volumes import copyMeaning, setVolume
from .Process.WorkerClient import WORKER

_CHART_ROLES = ("translationChart", "rotationChart", "displacementChart")


def correctMotion(sequence: Node, **keywords: Any) -> Pausable[Node]:
    settings = MotionSettings.of(keywords)
    frames = yield from sceneFrames(sequence)
    answer = yield from WORKER.call("correctMotion", frames=frames, settings=vars(settings))
    checkUnchanged(sequence, len(frames))
    with allOrNothing():
        return _addResult(sequence, answer)


def _addResult(sequence: Node, answer: dict[str, Any]) -> Node:
    name, browser = sequence.GetName(), browserFor(sequence)
    result = addSequence(f"{name} corrected", sequence, slicer.vtkMRMLScalarVolumeNode, setVolume, answer["corrected"])
    transforms = addSequence(
        f"{name} correction", sequence, slicer.vtkMRMLTransformNode, setTransform, answer["transforms"]
    )
    setRecord(result, answer["record"])
    relate(result, uncorrected=sequence, browser=browser, transforms=transforms, **_addCurves(name, answer))
    for added in (result, transforms):
        browser.AddSynchronizedSequenceNodeID(added.GetID())
    slicer.modules.sequences.logic().UpdateProxyNodesFromSequences(browser)
    browser.GetProxyNode(result).CreateDefaultDisplayNodes()
    copyMeaning(browser.GetProxyNode(sequence), browser.GetProxyNode(result))
    return result


def _addCurves(name: str, answer: dict[str, Any]) -> dict[str, Node]:
    rows = [[float("nan") if cell is None else cell for cell in row.values()] for row in answer["table"]]
    table = addTable(f"{name} motion table", list(answer["table"][0]), rows, answer["record"]["remarks"])
    charts = {
        role: addChart(f"{name} {role.removesuffix('Chart')}", table, dict.fromkeys(columns), title)
        for role, (title, columns) in zip(_CHART_ROLES, CHARTS.items(), strict=True)
    }
    return {"curves": table, **charts}
