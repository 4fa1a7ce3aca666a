"""Volume nodes in; a transform node and all that belongs to it out."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import vtk

from fractmorph.errors import InputError
from fractmorph.models import find_model, shipped_models
from fractmorph.registration.record import Record
from fractmorph.settings import Settings
from fractmorph.spatial import Grid, Transform

from .Carrying import addLike
from .CheckedInputs import checkedMask, checkedSegmentation, checkedVolume
from .Job import Pausable
from .Nodes import Node
from .Nodes.Markups import readLandmarks, readROI
from .Nodes.Results import allOrNothing, relate, related, setRecord
from .Nodes.Transforms import addTransform, fixedToMoving, parentsOf, sampled, sceneImage, toWorld
from .Nodes.Volumes import addVolume, title
from .Process.WorkerClient import WORKER
from .Scoring import addTables
from .Views import styleVerified

OPTIONAL_NODES = (
    "fixedSegmentation",
    "movingSegmentation",
    "fixedLandmarks",
    "movingLandmarks",
    "fixedMask",
    "movingMask",
    "initialTransform",
)

_INITIAL_MARGIN_MM = 30
_MOST_INITIAL_SAMPLES = 1_000_000


def register(
    fixed: Node, moving: Node, *, inverse: bool = False, flat: bool = False, **keywords: Any
) -> Pausable[Node]:
    if fixed is None or moving is None:
        raise InputError("Choose a fixed and a moving volume.")
    nodes = {"fixed": fixed, "moving": moving} | {role: keywords.pop(role, None) for role in OPTIONAL_NODES}
    settings = withModelFound(Settings.of(keywords))
    notes = []
    if (initial := nodes["initialTransform"]) and initial in parentsOf(moving):
        notes.append(f"The moving volume is under {title(initial)} already, so that was not applied a second time.")
        nodes["initialTransform"] = None
    inputs = yield from _inputs(nodes)
    answer = yield from WORKER.call("register", inputs=inputs, settings=settings, inverse=inverse, flat=flat)
    answer["record"]["notes"] += notes
    with allOrNothing():
        return addResult(nodes, answer)


def withModelFound(settings: Any) -> dict[str, Any]:
    """Settings as keywords, with a model file's path made whole, since the worker has its own working folder."""
    if settings.model is not None and settings.model not in shipped_models():
        settings = replace(settings, model=str(Path(find_model(settings.model)).resolve()))
    return vars(settings)


def _inputs(nodes: dict[str, Node]) -> Pausable[dict[str, Any]]:
    inputs: dict[str, Any] = {}
    for side in ("fixed", "moving"):
        volume = yield from checkedVolume(nodes[side])
        inputs[side] = yield from sceneImage(volume, toWorld(nodes[side]))
        if node := nodes[side + "Segmentation"]:
            labels = yield from checkedSegmentation(node, volume.grid)
            inputs[side + "_labels"] = yield from sceneImage(labels, toWorld(node))
        if node := nodes[side + "Landmarks"]:
            inputs[side + "_landmarks"] = readLandmarks(node)
        if (node := nodes[side + "Mask"]) and node.IsA("vtkMRMLMarkupsROINode"):
            mask = readROI(node).mask(inputs[side].grid)
            inputs[side + "_mask"] = yield from sceneImage(mask, vtk.vtkGeneralTransform())
        elif node:
            mask = yield from checkedMask(node, volume.grid)
            inputs[side + "_mask"] = yield from sceneImage(mask, toWorld(node))
    if node := nodes["initialTransform"]:
        inputs["initial_transform"] = yield from _initialTransform(node, inputs["fixed"].grid)
    return inputs


def _initialTransform(node: Node, fixed: Grid) -> Pausable[Transform]:
    """The result leads into it, and may lead to points beyond the fixed volume."""
    margin = np.ceil(_INITIAL_MARGIN_MM / fixed.spacing_mm).astype(int)
    return sampled(fixedToMoving(node), fixed.region(-margin, fixed.shape + 2 * margin), _MOST_INITIAL_SAMPLES)


def addResult(nodes: dict[str, Node], answer: dict[str, Any]) -> Node:
    """The nodes for a worker's answer, given the input nodes by their roles."""
    fixed, moving = nodes["fixed"], nodes["moving"]
    result = addTransform(answer["transform"], f"{moving.GetName()} to {fixed.GetName()}")
    setRecord(result, answer["record"])
    relate(result, **nodes, warped=addVolume(answer["warped"], f"{moving.GetName()} registered", moving))
    if answer["verified"]:
        relate(result, verified=addVolume(answer["verified"], f"{result.GetName()} verified"))
        styleVerified(related(result, "verified"))
    if "inverse" in answer:
        relate(result, inverse=addTransform(answer["inverse"], f"{fixed.GetName()} to {moving.GetName()}"))
    if "warpedLabels" in answer:
        source = nodes["movingSegmentation"]
        relate(result, warpedSegmentation=addLike(source, answer["warpedLabels"], f"{source.GetName()} registered"))
    scores = Record.from_json(answer["record"]).scores
    if scores.landmarks or nodes.get("fixedSegmentation"):
        relate(result, **addTables(scores, result.GetName()))
    return result
