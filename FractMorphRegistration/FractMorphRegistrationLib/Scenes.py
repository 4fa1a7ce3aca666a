"""A Slicer scene of a result that the command line saved."""

from __future__ import annotations

import zipfile
from pathlib import Path
from typing import Any

import slicer

from fractmorph.errors import WriteError
from fractmorph.files import sha256_of
from fractmorph.manifest import Manifest
from fractmorph.output_folders import OutputFolder, any_of
from fractmorph.registration.record import RECORD

from . import Views
from .Job import Job
from .Nodes.Segmentations import addSegmentation
from .Nodes.Volumes import addVolume
from .Process.Worker import SHARED
from .Registration import addResult

_SCENE = "scene.mrb"
_MANIFEST = ".fractmorph_scene.json"
"""Tells the scene that was written here from one that a user has saved, and names the result that it shows."""


def writeScene(folder: Path) -> None:
    """Write scene.mrb beside a result, unless there is none or it has its scene. This clears the current scene."""
    if not (folder / RECORD).is_file():
        return
    resultDigest, earlier = sha256_of(folder / RECORD), Manifest.read(folder / _MANIFEST)
    if (folder / _SCENE).exists() and earlier and earlier.content.get("result") == resultDigest:
        return
    output = OutputFolder(folder, _MANIFEST, any_of(_SCENE))
    output.check()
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

    def write(draft: Path) -> dict[str, Any]:
        if not (slicer.mrmlScene.WriteToMRB(str(draft / _SCENE)) and zipfile.is_zipfile(draft / _SCENE)):
            raise WriteError(f"Could not write {folder / _SCENE}. Check that the disk is not full.")
        return {"result": resultDigest}

    output.save(write)
