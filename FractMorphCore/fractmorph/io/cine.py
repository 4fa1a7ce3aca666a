"""A series in time, such as a cine, as volumes on one grid."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..limits import check_size
from ..spatial import Segmentation, Stack, Transform, Volume
from .dicom import is_dicom
from .images import read_volume, read_voxels
from .segmentations import LabelsSource, check_lie_on, read_label_voxels, read_segmentation
from .voxels import Voxels

CineSource = Any
"""A 4D file, a DICOM folder or file, a 4D SimpleITK or nibabel image, or a list of 3D images."""


def read_cine(source: CineSource) -> list[Volume]:
    """Read a series as a list of frames, from a 4D file, a DICOM folder, or a 4D SimpleITK or nibabel image."""
    return read_series(source)[0]


def read_series(source: CineSource) -> tuple[list[Volume], float]:
    """The frames, and the time from one to the next. That is in seconds if the source states it, and else 1."""
    name, interval = str(source) if isinstance(source, str | os.PathLike) else "the series", 1.0
    if isinstance(source, Stack):
        source, interval = source.layers, source.frame_interval
    if isinstance(source, list | tuple):
        check_size((1, 1, 1, len(source) or 1), name)
        frames = [read_volume(frame, f"frame {number}") for number, frame in enumerate(source)]
    else:
        voxels = _read_layers(source, name)
        arrays, interval = np.moveaxis(voxels.array, -1, 0), voxels.frame_interval
        frames = [Volume(a, voxels.grid, f"frame {n} of {name}", tuple(voxels.notes)) for n, a in enumerate(arrays)]
    if len(frames) < 2:
        raise InputError(f"A series needs at least 2 time frames, and {name} has {len(frames)}.")
    if not all(frame.grid.matches(frames[0].grid) for frame in frames):
        raise InputError(f"The frames of {name} lie on different grids. Resample them to one first.")
    return frames, interval


def read_frame_labels(source: LabelsSource, frames: list[Volume], number: int) -> Segmentation:
    """The labels of one frame, on its grid. They may be stored alone, or in a 4D label map of the whole series."""
    grid = frames[number].grid
    if not isinstance(source, Segmentation):
        source = read_label_voxels(source, "the labels", grid)
        if source.array.shape[3] > 1 and not source.header:
            source = _one_frame_of(source, number, len(frames))
    labels = read_segmentation(source)
    check_lie_on(labels, grid, "the cine series")
    on_grid = Transform().warp_segmentation(labels, grid)
    if not any(layer.array.any() for layer in on_grid.layers):
        raise InputError(f"No voxel of the series lies within {labels.name}. Draw the labels on the series itself.")
    return on_grid


def _one_frame_of(labels: Voxels, number: int, frame_count: int) -> Voxels:
    if labels.array.shape[3] != frame_count:
        raise InputError(
            f"There are {labels.array.shape[3]} frames in {labels.name}, and {frame_count} in the series. "
            "Give the labels of the reference frame alone."
        )
    if not labels.array[..., number].any():
        labelled = ", ".join(map(str, np.flatnonzero(labels.array.any((0, 1, 2))))) or "none"
        raise InputError(
            f"Frame {number} of {labels.name} is empty. Make a frame with labels the reference frame: {labelled}."
        )
    note = f"Of the frames in {labels.name}, only the labels of frame {number}, the reference, were used."
    return replace(labels, array=labels.array[..., number, None], notes=[*labels.notes, note])


def _read_layers(source: CineSource, name: str) -> Voxels:
    if isinstance(source, str | os.PathLike) and is_dicom(Path(source)):
        from .dicom.reading import read_dicom_frames

        return read_dicom_frames(Path(source))
    return read_voxels(source, name)
