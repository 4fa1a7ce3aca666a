"""A DICOM file or folder in; volume and segmentation nodes out."""

from __future__ import annotations

from pathlib import Path

from fractmorph.spatial import Segmentation, Volume

from .Job import Pausable
from .Nodes import Node
from .Nodes.Results import allOrNothing
from .Nodes.Segmentations import addSegmentation
from .Nodes.Volumes import addVolume
from .Process.WorkerClient import WORKER


def loadDicom(path: str) -> Pausable[list[Node]]:
    """Read by the core, as the command line would read it. Each node's description has the notes on it."""
    found = yield from WORKER.call("readStudy", path=str(Path(path).absolute()))
    with allOrNothing():
        return [_addNode(content, name) for name, content in found.items()]


def _addNode(content: Volume | Segmentation, name: str) -> Node:
    if isinstance(content, Segmentation):
        node, notes = addSegmentation(content, name), content.layers[0].notes
    else:
        node, notes = addVolume(content, name), content.notes
    node.SetDescription(" ".join(notes))
    return node
