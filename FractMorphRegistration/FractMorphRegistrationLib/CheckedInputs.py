"""Volumes, label maps and masks with what the command line would find in their files."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np

from fractmorph import io
from fractmorph.io.dicom import is_dicom
from fractmorph.io.units import unit_other_than_mm
from fractmorph.spatial import Grid, LabelMap, Segmentation, Volume

from .Job import Pausable
from .Nodes import Node
from .Nodes.Segmentations import readSegmentation
from .Nodes.Transforms import parentsOf
from .Nodes.Volumes import readVolume
from .Process.WorkerClient import WORKER


def checkedVolume(node: Node) -> Pausable[Volume]:
    """With its file's notes and NaN. Raises `InputError` if Slicer has straightened it, or made up a part of it."""
    volume = readVolume(node)
    files = _unchangedFiles(node)
    if len(files) == 1 and files[0].lower().endswith((".nii", ".nii.gz")):
        return (yield from _checkedNifti(volume, files[0]))
    # Slicer's DICOM module puts irregular slices in their places by a deforming parent transform.
    if _isDicomStack(files, volume.grid) and all(parent.IsLinear() for parent in parentsOf(node)):
        corrected = yield from WORKER.call("inspectDicom", files=files, grid=volume.grid, name=volume.name)
        return corrected or volume
    if files and (unit := unit_other_than_mm(Path(files[0]))):
        # Converted here, the volume would no longer lie where the scene shows it.
        note = f"Slicer takes the {unit} of {volume.name} for mm, so the results are in {unit} where they say mm."
        return replace(volume, notes=(*volume.notes, note))
    return volume


def _checkedNifti(volume: Volume, file: str) -> Pausable[Volume]:
    found = yield from WORKER.call("inspectNifti", file=file, grid=volume.grid, name=volume.name)
    array = volume.array
    if found["gaps"] is not None and array.dtype.kind == "f":
        array = array.copy()
        array.flat[found["gaps"]] = np.nan
    return replace(volume, array=array, notes=(*found["notes"], *volume.notes))


def checkedSegmentation(node: Node, reference: Grid) -> Pausable[Segmentation]:
    """As `readSegmentation`, with a label map's file checked in the same way."""
    if node.IsA("vtkMRMLSegmentationNode"):
        return readSegmentation(node, reference)
    return io.read_segmentation((yield from checkedVolume(node)))


def checkedMask(node: Node, reference: Grid) -> Pausable[LabelMap]:
    """1 in any segment of a segmentation node, or wherever a volume node is not zero."""
    if node.IsA("vtkMRMLSegmentationNode"):
        return io.read_mask(readSegmentation(node, reference))
    return io.read_mask((yield from checkedVolume(node)))


def _isDicomStack(files: list[str], grid: Grid) -> bool:
    """Whether a volume of several slices came from one DICOM file, or from one for each slice."""
    return grid.shape[0] > 1 and len(files) in (1, grid.shape[0]) and is_dicom(files[0])


def _unchangedFiles(node: Node) -> list[str]:
    """Those that a node was loaded from, if they are still there and it has not been changed since."""
    storage = node.GetStorageNode()
    if storage is None or not storage.GetFileName() or node.GetModifiedSinceRead():
        return []
    listed = map(storage.GetFullNameFromNthFileName, range(storage.GetNumberOfFileNames()))
    files = list(dict.fromkeys([storage.GetFullNameFromFileName(), *listed]))
    return files if all(Path(file).is_file() for file in files) else []
