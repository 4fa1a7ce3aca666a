"""What belongs to a registration hangs on its transform node, and so is saved and reopened with the scene."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import slicer

from . import Node

_PREFIX = "FractMorph."


def related(node: Node, role: str) -> Node:
    """The node in a role of a transform node, or None.

    The inputs have the names of their keywords: fixed, moving, fixedSegmentation and so on. The outputs are warped,
    warpedSegmentation, inverse, jacobian, scores and landmarkErrors.
    """
    return node.GetNodeReference(_PREFIX + role) if node else None


def relate(node: Node, **roles: Node) -> None:
    for role, other in roles.items():
        # An input may have been deleted while the job ran.
        if other and slicer.mrmlScene.IsNodePresent(other):
            node.SetNodeReferenceID(_PREFIX + role, other.GetID())


def recordOf(node: Node) -> dict[str, Any]:
    """The settings, measure, device, seconds, notes and warnings of a result; empty for any other node."""
    return json.loads((node and node.GetAttribute(_PREFIX + "Record")) or "{}")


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
