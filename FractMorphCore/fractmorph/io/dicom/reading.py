"""From the path of a DICOM file or folder to its voxels."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...errors import InputError
from ...spatial import Grid
from ..voxels import Voxels
from .contours import read_structure_set
from .frames import Frame
from .headers import Header, undamaged
from .scans import read_frames, read_scan
from .seg import read_seg
from .study import IMAGE, SEGMENTATION, STRUCTURE_SET, series_at, series_in

# A label map can be stored as an ordinary series. A scan has more values.
_MOST_LABELS_IN_A_SLICE = 128


def read_dicom(path: Path, *, labels: bool = False, image_grid: Grid | None = None) -> Voxels:
    """The keywords are those of `read_voxels`."""
    with undamaged(path):
        series = series_at(path, labels=labels)
        if series.kind == STRUCTURE_SET:
            return read_structure_set(series.first, str(path), image_grid)
        if series.kind == SEGMENTATION:
            return read_seg(series.first, str(path), image_grid)
        voxels = read_scan(series, path)
    middle_slice = voxels.array[len(voxels.array) // 2]
    if labels and path.is_dir() and len(np.unique(middle_slice)) > _MOST_LABELS_IN_A_SLICE:
        raise InputError(f"The folder {path} holds no readable structure set or segmentation. Give the labels' file.")
    return voxels


def read_dicom_frames(path: Path) -> Voxels:
    """With a layer for each time point."""
    with undamaged(path):
        return read_frames(path)


def doses_and_structures_in(folder: Path) -> list[Path]:
    """The files of each dose, structure set and segmentation in a folder and its subfolders."""
    with undamaged(folder):
        return [series.first.path for series in series_in(folder, below=True) if series.kind != IMAGE]


def slice_positions(files: Sequence[Path]) -> np.ndarray:
    """(files, 3): where the first pixel of each lies, in LPS mm."""
    with undamaged(files[0].parent):
        return np.array([Frame(Header(file)).position for file in files])
