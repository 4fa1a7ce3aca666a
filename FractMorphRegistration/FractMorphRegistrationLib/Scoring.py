"""Scores and the Jacobian of any transform node, whichever program made it."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from fractmorph.errors import InputError
from fractmorph.evaluation import LandmarkScores, Scores
from fractmorph.evaluation.evaluating import both_or_neither, score_landmarks
from fractmorph.spatial import Grid

from .CheckedInputs import checkedSegmentation
from .Job import Pausable
from .Nodes import Node
from .Nodes.Geometry import mapPoints
from .Nodes.Markups import readLandmarks
from .Nodes.Results import allOrNothing, registrationRecord, relate, related
from .Nodes.Tables import addLandmarkTable, addScoreTable
from .Nodes.Transforms import fixedToMoving, sampled, sceneImage, toWorld, worldGrid
from .Nodes.Volumes import addVolume, volumeGrid
from .Process.WorkerClient import WORKER
from .Views import styleJacobian


def evaluate(
    fixedSegmentation: Node,
    movingSegmentation: Node,
    transform: Node,
    fixed: Node,
    *,
    fixedLandmarks: Node = None,
    movingLandmarks: Node = None,
    hd95: str = "larger",
) -> Pausable[Node]:
    both_or_neither(fixedSegmentation, movingSegmentation, "segmentations")
    both_or_neither(fixedLandmarks, movingLandmarks, "landmarks")
    grid, labels = shownGrid(fixed), []
    landmarks = _landmarkScores(fixedLandmarks, movingLandmarks, transform) if fixedLandmarks else None
    if fixedSegmentation:
        # Users put the moving side under a transform to look at it. That must not count twice.
        for node, below in ((fixedSegmentation, None), (movingSegmentation, transform)):
            segmentation = yield from checkedSegmentation(node, volumeGrid(fixed))
            labels.append((yield from sceneImage(segmentation, toWorld(node, below))))
    mapping = yield from sampled(fixedToMoving(transform), grid)
    scores = yield from WORKER.call("evaluate", labels=labels, transform=mapping, grid=grid, hd95=hd95)
    scores = replace(
        scores,
        landmarks=landmarks,
        labels_steered=_steered(transform, "labels", "Segmentation", {fixedSegmentation, movingSegmentation}),
        landmarks_steered=_steered(transform, "landmarks", "Landmarks", {fixedLandmarks, movingLandmarks}),
    )
    with allOrNothing():
        tables = addTables(scores, transform.GetName() if transform else "Unregistered")
    if registrationRecord(transform):
        relate(transform, **tables)
    return next(iter(tables.values()))


def jacobian(transform: Node, fixed: Node) -> Pausable[Node]:
    grid = shownGrid(fixed)
    mapping = yield from sampled(fixedToMoving(transform), grid)
    determinant = yield from WORKER.call("jacobian", transform=mapping, grid=grid)
    with allOrNothing():
        node = addVolume(determinant, f"{transform.GetName()} Jacobian")
        styleJacobian(node)
    if registrationRecord(transform):
        relate(transform, jacobian=node)
    return node


def shownGrid(volume: Node) -> Grid:
    if volume is None:
        raise InputError("Choose the fixed volume, whose voxels the result lies on.")
    return worldGrid(volumeGrid(volume), toWorld(volume))[0]


def addTables(scores: Scores, name: str) -> dict[str, Node]:
    """By their roles in a result."""
    tables = {}
    if scores.segments or scores.unpaired or not scores.landmarks:
        tables["scores"] = addScoreTable(scores, f"{name} scores")
    if scores.landmarks:
        tables["landmarkErrors"] = addLandmarkTable(scores, f"{name} landmark errors")
    return tables


def _landmarkScores(fixed: Node, moving: Node, transform: Node) -> LandmarkScores:
    """Slicer maps the points, so that those beyond the fixed volume are right too."""
    mapping = partial(mapPoints, fixedToMoving(transform))
    return score_landmarks(readLandmarks(fixed), readLandmarks(moving, transform), mapping)


def _steered(transform: Node, setting: str, kind: str, scored: set[Node]) -> bool:
    """Whether the nodes that are scored are ones that steered this result."""
    steering = {related(transform, side + kind) for side in ("fixed", "moving")} - {None}
    record = registrationRecord(transform)
    return bool(record and getattr(record.settings, f"steer_with_{setting}") and steering & scored)
