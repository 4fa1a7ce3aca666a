"""What belongs to a registration hangs on its transform node, and so is saved and reopened with the scene."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import slicer

from . import Node

if TYPE_CHECKING:
    from fractmorph.registration.record import Record

_PREFIX = "FractMorph."


def related(node: Node, role: str) -> Node:
    """The node in a role of a transform node, or None.

    The inputs have the names of their keywords: fixed, moving, fixedSegmentation and so on. The outputs are warped,
    warpedSegmentation, verified, inverse, jacobian, scores and landmarkErrors.
    """
    return node.GetNodeReference(_PREFIX + role) if node else None


def relate(node: Node, **roles: Node) -> None:
    for role, other in roles.items():
        # An input may have been deleted while the job ran.
        if other and slicer.mrmlScene.IsNodePresent(other):
            node.SetNodeReferenceID(_PREFIX + role, other.GetID())


def recordOf(node: Node) -> dict[str, Any]:
    """What result.json would hold of a result, or the findings of a tracking; empty for any other node."""
    return json.loads((node and node.GetAttribute(_PREFIX + "Record")) or "{}")


def registrationRecord(node: Node) -> Record | None:
    """The typed record of a registration's transform node; None for any other node."""
    # Slicer imports this file as it starts, and these bring SimpleITK and scipy with them.
    from fractmorph.json_form import from_json
    from fractmorph.registration.record import Record

    stored = recordOf(node)
    if "measure" not in stored:
        return None
    if "format_version" in stored:
        return Record.from_json(stored)
    # Scenes of version 0.1 hold no scores here, and one time for all stages.
    versions, seconds = {"fractmorph": stored["version"]}, {"register": stored["seconds"]}
    return from_json(Record, stored | {"versions": versions, "seconds": seconds})


def setRecord(node: Node, record: dict[str, Any]) -> None:
    node.SetAttribute(_PREFIX + "Record", json.dumps(record))


@contextmanager
def allOrNothing() -> Iterator[None]:
    """Remove the nodes that the block added, if it fails."""
    scene = slicer.mrmlScene
    before = set(scene.GetNodes())
    try:
        yield
    except BaseException:
        for node in set(scene.GetNodes()) - before:
            if scene.IsNodePresent(node):
                scene.RemoveNode(node)
        raise
