"""What Slicer's readers pass over in silence: odd headers, shear, NaN, a file's missing end, DICOM's geometry."""

from __future__ import annotations

import importlib.util
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fractmorph.errors import InputError
from fractmorph.io import read_segmentation
from fractmorph.io.images import read_voxels
from fractmorph.progress import Progress
from fractmorph.spatial import Grid, LabelMap, Segmentation, Transform, Volume

from . import Packages

# Scanners round positions, so a slice may be off its place by this share of the gap between slices.
_ROUNDING_OF_GAP = 0.1
_REMEDY = "Load it with Load DICOM in the FractMorph Registration module."


def inspectNifti(progress: Progress, file: str, grid: Grid, name: str) -> dict[str, Any]:
    """The `notes` on a file, and its `gaps` without data as flat indices of the grid that Slicer loaded it on."""
    progress.part(0, 1, "Checking files").report(0)
    # Install brings nibabel, but a registration must not need it.
    if not importlib.util.find_spec("nibabel"):
        return {"notes": [], "gaps": None}
    voxels = read_voxels(file, name)
    gaps = LabelMap((~np.isfinite(voxels.array)).any(-1).view(np.uint8), voxels.grid)
    return {
        "notes": [note.replace(voxels.name, name) for note in voxels.notes],
        "gaps": np.flatnonzero(Transform().warp(gaps, grid).array) if gaps.array.any() else None,
    }


def inspectDicom(progress: Progress, files: list[str], grid: Grid, name: str) -> Volume | None:
    """The true voxels of a single file, such as a dose, which Slicer may have scaled wrongly. None for a series.

    Raises `InputError` if Slicer has misplaced an image: whatever was drawn on it would be misplaced too.
    """
    progress.part(0, 1, "Checking files").report(0)
    Packages.requireDicom()
    from fractmorph.io.dicom.reading import read_dicom, slice_positions

    paths = [Path(file) for file in files]
    if len(paths) > 1:
        _checkSlices(slice_positions(paths), grid, name)
        return None
    voxels = read_dicom(paths[0])
    volume = replace(voxels, name=name, notes=[note.replace(voxels.name, name) for note in voxels.notes]).volume()
    if not (voxels.is_dose or _standard(volume.grid).matches(_standard(grid))):
        raise InputError(f"Slicer has not put the frames of {name} where its DICOM file says. {_REMEDY}")
    return volume


def _standard(grid: Grid) -> Grid:
    return Volume(np.broadcast_to(0, grid.shape), grid).in_standard_order().grid


def _checkSlices(positions: np.ndarray, grid: Grid, name: str) -> None:
    """That slices, in any order, are evenly spaced along the first axis of a grid."""
    across = grid.directions[:, 0]
    positions = positions[np.argsort(positions @ across)]
    heights = (positions - positions[0]) @ across
    gaps = np.diff(heights)
    if gaps.min() < 1e-3:
        raise InputError(f"The DICOM series {name} has several images at one place. {_REMEDY}")
    if np.abs(heights - np.linspace(0, heights[-1], len(heights))).max() > _ROUNDING_OF_GAP * gaps.min():
        raise InputError(
            f"The DICOM series {name} has a missing slice or uneven gaps ({gaps.min():.3g} to {gaps.max():.3g} mm), "
            f"which Slicer has evened out. {_REMEDY}"
        )
    if np.linalg.norm(positions - positions[0] - np.outer(heights, across), axis=1).max() > grid.spacing_mm.min() / 2:
        raise InputError(f"The DICOM series {name} has gantry tilt, which Slicer has straightened. {_REMEDY}")


def readStudy(progress: Progress, path: str) -> dict[str, Volume | Segmentation]:
    """What a DICOM file stands for; or a folder's scan, doses and structures. Each is under a name for its node."""
    progress.part(0, 1, "Reading DICOM").report(0)
    Packages.requireDicom()
    from fractmorph.io.dicom.reading import doses_and_structures_in

    given, found = Path(path), {}
    for source in [given, *(doses_and_structures_in(given) if given.is_dir() else [])]:
        voxels = read_voxels(source, path)
        hasSegments = "Segment0_Name" in voxels.header
        # A folder with no scan stands for its one dose or structure set, which is listed after it.
        if source.is_dir() and (hasSegments or voxels.is_dose):
            continue
        name = given.name
        if source != given:
            name += " " + source.relative_to(given).with_suffix("").as_posix()
        found[name] = read_segmentation(voxels) if hasSegments else voxels.volume()
    return found
