"""A folder of DICOM slices as one image. No patient field is kept."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ..errors import InputError
from .itk import failing_with

_POSITION = "0020|0032"
# Scanners round positions, so a slice may be off its place by this share of the gap between slices.
_POSITION_TOLERANCE = 0.1


def read_series(path: Path) -> sitk.Image:
    """The only series in a folder, or the series that one of its files belongs to."""
    return read_stack(path, _series_files(path))


def series_in(folder: Path) -> list[tuple[str, ...]]:
    """The files of each series directly in a folder, in the order of their slices."""
    with failing_with(f"The DICOM files in {folder} cannot be read. Export them again."):
        series = sitk.ImageSeriesReader.GetGDCMSeriesIDs(str(folder))
        return [sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder), uid) for uid in series]


def read_stack(path: Path, files: Sequence[str]) -> sitk.Image:
    """Slices in order, as one image. `path` stands for them in messages."""
    with failing_with(f"The DICOM series at {path} is damaged or incomplete. Export it again."):
        if len(files) == 1:
            return sitk.ReadImage(files[0])
        reader = sitk.ImageSeriesReader()
        reader.SetFileNames(files)
        reader.MetaDataDictionaryArrayUpdateOn()
        # Slices can each have their own rescale slope, so the first one's type may not hold them all.
        reader.SetOutputPixelType(sitk.sitkFloat32)
        image = reader.Execute()
        positions = np.array([reader.GetMetaData(n, _POSITION).split("\\") for n in range(len(files))], float)
    _check_stack(path, image, positions)
    return image


def _series_files(path: Path) -> tuple[str, ...]:
    series = series_in(path if path.is_dir() else path.parent)
    if not path.is_dir():
        return next((files for files in series if path.name in (Path(file).name for file in files)), (str(path),))
    if not series:
        raise InputError(f"The folder {path} holds no DICOM images. Give an image file, or the folder of one series.")
    if len(series) > 1:
        raise InputError(f"The folder {path} holds {len(series)} DICOM series. Give one file of the series you want.")
    return series[0]


def _check_stack(path: Path, image: sitk.Image, positions: np.ndarray) -> None:
    """ITK puts slices on a regular grid wherever they lie, which would misplace the anatomy."""
    normal = np.reshape(image.GetDirection(), (3, 3))[:, 2]
    offsets = positions - positions[0]
    heights = offsets @ normal
    gaps = np.diff(np.sort(heights))
    if gaps.min() < 1e-3:
        raise InputError(f"The DICOM series at {path} has several images at one place. Export one frame, or track it.")
    tolerance = _POSITION_TOLERANCE * gaps.min()
    if np.abs(heights - np.linspace(0, heights[-1], len(heights))).max() > tolerance:
        raise InputError(
            f"The DICOM series at {path} has a missing slice or uneven gaps ({gaps.min():.3g} to {gaps.max():.3g} mm). "
            "Export it again, or resample it in Slicer."
        )
    if np.linalg.norm(offsets - np.outer(heights, normal), axis=1).max() > 0.5 * min(image.GetSpacing()):
        raise InputError(f"The DICOM series at {path} has gantry tilt. Load it in Slicer and harden its transform.")
