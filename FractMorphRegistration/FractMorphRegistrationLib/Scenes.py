"""A Slicer scene of a result that the command line saved."""

from __future__ import annotations

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import slicer

from fractmorph.errors import WriteError
from fractmorph.files import sha256_of
from fractmorph.manifest import Manifest
from fractmorph.output_folders import OutputFolder, any_of
from fractmorph.registration.record import RECORD
from fractmorph.registration.result_files import SCENE_MANIFEST

from . import Views
from .Job import Job
from .Nodes.Segmentations import addSegmentation
from .Nodes.Volumes import addVolume
from .Process.WorkerClient import WORKER
from .Registration import addResult

_VIEWS = {"Red": "Axial", "Green": "Coronal", "Yellow": "Sagittal"}
_VIEW_PIXELS = (512, 512)
_SCENE = "scene.mrb"


def writeScene(folder: Path) -> None:
    """Write scene.mrb beside a result, unless there is none or it has its scene. This clears the current scene."""
    if not (folder / RECORD).is_file():
        return
    resultDigest = sha256_of(folder / RECORD)
    earlier = Manifest.read(folder / SCENE_MANIFEST)
    if (folder / _SCENE).exists() and earlier and earlier.content.get("result") == resultDigest:
        return
    output = OutputFolder(folder, SCENE_MANIFEST, any_of(_SCENE))
    output.check()
    answer = Job(WORKER.call("readResult", folder=str(folder))).wait()
    if answer is None:
        return
    slicer.mrmlScene.Clear()
    nodes = {}
    for side in ("fixed", "moving"):
        nodes[side] = addVolume(answer["inputs"][side], side)
        if labels := answer["inputs"][f"{side}_labels"]:
            nodes[f"{side}Segmentation"] = addSegmentation(labels, f"{side} labels")
    result = addResult(nodes, answer)

    def write(draft: Path) -> dict[str, Any]:
        if not (slicer.mrmlScene.WriteToMRB(str(draft / _SCENE)) and zipfile.is_zipfile(draft / _SCENE)):
            raise WriteError(f"Could not write {folder / _SCENE}. Check that the disk is not full.")
        return {"result": resultDigest}

    with _sliceViews() as views:
        Views.show(result)
        for view in views:
            view.FitSliceToAll()
        output.save(write)


@contextmanager
def _sliceViews() -> Iterator[list[Any]]:
    """The logics of the three usual views. Slicer makes no views without its main window, so these are added."""
    scene = slicer.mrmlScene
    views, added = [], []
    if not scene.GetDefaultNodeByClass("vtkMRMLSliceNode"):
        slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(scene)
    for name, orientation in _VIEWS.items():
        view = slicer.vtkMRMLSliceLogic()
        views.append(view)
        view.SetMRMLScene(scene)
        if existing := scene.GetSingletonNode(name, "vtkMRMLSliceNode"):
            view.SetSliceNode(existing)
        else:
            view.AddSliceNode(name).SetOrientation(orientation)
            view.ResizeSliceNode(*_VIEW_PIXELS)
            added += [view.GetSliceNode(), view.GetSliceCompositeNode()]
    try:
        yield views
    finally:
        for view in views:
            view.SetMRMLScene(None)
        for node in added:
            scene.RemoveNode(node)
