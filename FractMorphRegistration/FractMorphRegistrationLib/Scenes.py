"""A Slicer scene of a result that the command line saved."""

from __future__ import annotations

from pathlib import Path

import slicer

from fractmorph.errors import FractMorphError
from fractmorph.files import written_whole

from . import Views
from .Job import Job
from .Nodes.Segmentations import addSegmentation
from .Nodes.Volumes import addVolume
from .Process.Worker import SHARED
from .Registration import addResult


def writeScene(folder: Path) -> None:
    """Write scene.mrb beside a result, unless there is none or the scene is newer. This clears the current scene."""
    path, record = folder / "scene.mrb", folder / "result.json"
    if not record.is_file() or (path.exists() and path.stat().st_mtime > record.stat().st_mtime):
        return
    answer = Job(SHARED.call("readResult", folder=str(folder))).wait()
    if answer is None:
        return
    slicer.mrmlScene.Clear()
    nodes = {}
    for side in ("fixed", "moving"):
        nodes[side] = addVolume(answer["inputs"][side], side)
        if labels := answer["inputs"][f"{side}_labels"]:
            nodes[f"{side}Segmentation"] = addSegmentation(labels, f"{side} labels")
    Views.show(addResult(nodes, answer))
    with written_whole(path) as draft:
        if not slicer.mrmlScene.WriteToMRB(str(draft)):
            raise FractMorphError(f"Could not write {path}. Check that the disk is not full.")
