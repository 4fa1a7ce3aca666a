"""Label maps, Slicer's `.seg.nrrd` segmentations, DICOM's structure sets and segmentations, and masks."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..files import PathLike
from ..limits import MAX_SEGMENTS, MAX_VOXELS
from ..spatial import Grid, Image, LabelMap, Segment, Segmentation
from ..spatial.grid import apply_matrix
from .images import Voxels, read_voxels, write_image
from .markups import read_roi
from .units import nrrd_header_lines

LabelsSource = Any
"""A path, a SimpleITK or nibabel image, a `LabelMap` or a `Segmentation`."""

_SAMPLED_VOXELS = 500_000


def read_segmentation(source: LabelsSource, name: str = "the labels", image_grid: Grid | None = None) -> Segmentation:
    """Read a label map, a Slicer `.seg.nrrd`, or a DICOM structure set or segmentation.

    `image_grid` is the grid of the scan that they belong to. Only DICOM structures have a use for it.
    """
    if isinstance(source, Segmentation):
        return source
    voxels = read_label_voxels(source, name, image_grid)
    segments = _slicer_segments(voxels)
    voxels = _uncropped(voxels)
    arrays = np.moveaxis(voxels.array, -1, 0) if segments else [voxels.single()]
    layers = tuple(
        LabelMap(_whole(array, voxels.name), voxels.grid, voxels.name, tuple(voxels.notes)) for array in arrays
    )
    if segments:
        return Segmentation(layers, segments)
    # A scan that is given for labels shows it in a few of its voxels, and sorting them all would take long.
    odd_stride = voxels.grid.voxel_count // _SAMPLED_VOXELS | 1
    sampled_values = np.unique(layers[0].array.flat[::odd_stride])
    _check_count(len(sampled_values) - 1, voxels.name)
    segmentation = Segmentation.of(layers[0])
    _check_count(len(segmentation.segments), voxels.name)
    return segmentation


def read_label_voxels(source: LabelsSource, name: str, image_grid: Grid | None) -> Voxels:
    """The labels as they are stored, with all their layers or frames."""
    if isinstance(source, str | os.PathLike) and str(source).lower().endswith(".nrrd") and Path(source).is_file():
        _check_listed_count(Path(source))
    return read_voxels(source, name, labels=True, image_grid=image_grid)


def _check_count(labels: int, name: str) -> None:
    if labels > MAX_SEGMENTS:
        raise InputError(f"There are over {MAX_SEGMENTS:,} labels in {name}. Give a label map with fewer.")


def _check_listed_count(path: Path) -> None:
    """ITK takes minutes over a header that lists too many segments."""
    _check_count(sum(bool(re.match(rb"Segment\d+_Name:=", line)) for line in nrrd_header_lines(path)), str(path))


def check_lie_on(labels: Segmentation, grid: Grid, image_name: str, *, may_be_empty: bool = False) -> None:
    """Raises `InputError` unless a labelled voxel touches an image's grid."""
    to_image, found = labels.grid.index_to(grid), False
    # How far beyond the image's outer voxel centres a labelled voxel can lie and still overlap them.
    reach = 0.5 + 0.499 * np.abs(to_image[:3, :3]).sum(1)
    for layer in labels.layers:
        for k, plane in enumerate(layer.array):
            index = apply_matrix(to_image, np.argwhere(plane[None]) + np.array([k, 0, 0]))
            if ((index > -reach) & (index < np.array(grid.shape) - 1 + reach)).all(1).any():
                return
            found |= bool(len(index))
    if found or not may_be_empty:
        raise InputError(f"No label of {labels.name} lies on {image_name}. Check that the two belong together.")


def _uncropped(voxels: Voxels) -> Voxels:
    """Slicer can crop a segmentation to its segments. Scored on that grid, whatever spills over would go unseen."""
    offset = voxels.header.get("Segmentation_ReferenceImageExtentOffset", "").split()
    parameters = voxels.header.get("Segmentation_ConversionParameters", "")
    geometry = re.search(r"Reference image geometry\|(?:[^;|]+;){16}((?:-?\d+;){6})", parameters)
    if not geometry or len(offset) != 3:
        return voxels
    # The header gives the first and the last index of the whole image along x, y and z.
    extent_xyz = np.array(geometry[1].split(";")[:6], int).reshape(3, 2)
    first, last = extent_xyz[::-1].T - np.array(offset[::-1], int)
    before, after = np.maximum(-first, 0), np.maximum(last + 1 - voxels.grid.shape, 0)
    grid = voxels.grid.region(-before, voxels.grid.shape + before + after)
    if grid.voxel_count * voxels.array.shape[3] > MAX_VOXELS:
        return voxels
    return replace(voxels, array=np.pad(voxels.array, [*zip(before, after, strict=True), (0, 0)]), grid=grid)


def _whole(array: np.ndarray, name: str) -> np.ndarray:
    if array.dtype.kind == "f" and not np.array_equal(array, np.rint(array)):
        raise InputError(f"There are fractions or NaN in {name}, where labels must be whole numbers. Give a label map.")
    return array.view(np.uint8) if array.dtype == bool else array


def _slicer_segments(voxels: Voxels) -> tuple[Segment, ...]:
    segments = []
    by_number: dict[int, dict[str, str]] = defaultdict(dict)
    for key, text in voxels.header.items():
        if match := re.fullmatch(r"Segment(\d+)_(.+)", key):
            by_number[int(match[1])][match[2]] = text
    _check_count(len(by_number), voxels.name)
    for number, fields in sorted(by_number.items()):
        fields.pop("Extent", None)
        # Slicer 4 gave every segment a layer of its own, and stored neither number.
        value, layer = fields.pop("LabelValue", "1"), fields.pop("Layer", str(number))
        is_whole_number = value.removeprefix("-").isdecimal()
        if not (is_whole_number and layer.isdecimal() and int(layer) < voxels.array.shape[3]):
            raise InputError(f"The list of segments in {voxels.name} is damaged. Save it from Slicer again.")
        segments.append(Segment(int(value), int(layer), fields.pop("Name", None), fields))
    return tuple(segments)


def write_segmentation(segmentation: Segmentation | Image, path: PathLike) -> None:
    """Write a label map, or a `.seg.nrrd`, which alone keeps names, colours and overlaps."""
    segmentation, file_name = read_segmentation(segmentation), str(path).lower()
    lists_segments = file_name.endswith(".seg.nrrd") or any(segment.name for segment in segmentation.segments)
    is_plain_label_map = len(segmentation.layers) == 1 and not lists_segments
    if is_plain_label_map or not file_name.endswith(".nrrd"):
        write_image(segmentation, path)
        return
    arrays = [layer.array for layer in segmentation.layers]
    image = segmentation.grid.sitk_image(np.stack(arrays, -1) if len(arrays) > 1 else arrays[0])
    if lists_segments:
        extent = " ".join(f"0 {size - 1}" for size in image.GetSize())
        for number, segment in enumerate(segmentation.segments):
            place = {"Name": segment.title, "LabelValue": segment.value, "Layer": segment.layer, "Extent": extent}
            for key, text in ({"ID": f"Segment_{number + 1}"} | segment.properties | place).items():
                image.SetMetaData(f"Segment{number}_{key}", str(text))
    write_image(image, path)


def read_mask(source: LabelsSource, name: str = "the mask", image_grid: Grid | None = None) -> LabelMap:
    """1 wherever an image or any segment is not zero, or in the region of a Slicer ROI (`.mrk.json`)."""
    if isinstance(source, str | os.PathLike) and Path(source).suffix.lower() == ".json":
        return read_roi(Path(source)).mask(image_grid)
    if isinstance(source, Segmentation):
        is_set = np.any([layer.array for layer in source.layers], 0)
        mask = replace(source.layers[0], array=is_set.view(np.uint8))
    else:
        voxels = read_voxels(source, name, labels=True, image_grid=image_grid)
        is_set = (np.abs(voxels.array) > 0).any(-1)
        mask = LabelMap(is_set.view(np.uint8), voxels.grid, voxels.name, tuple(voxels.notes))
    if not mask.array.any():
        raise InputError(f"There is nothing in {mask.name}: every voxel is zero. Fill it, or leave the mask out.")
    return mask
