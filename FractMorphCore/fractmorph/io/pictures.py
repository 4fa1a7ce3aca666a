"""What PNG and TIFF files can hold. ITK would drop slices, or fail without saying why."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ..errors import InputError
from ..spatial import Grid

_TYPES = {
    ".png": (np.uint8, np.uint16),
    ".tif": (np.uint8, np.int8, np.uint16, np.int16, np.float32),
    ".tiff": (np.uint8, np.int8, np.uint16, np.int16, np.float32),
}
PICTURE_SUFFIXES = tuple(_TYPES)


def as_picture(image: sitk.Image, path: Path) -> sitk.Image:
    """The image with a type that the file can hold. Raises `InputError` if any value, slice or frame would be lost."""
    suffix, channels = path.suffix.lower(), image.GetNumberOfComponentsPerPixel()
    remedy = "End the name in .nii.gz or .nrrd."
    if image.GetDimension() == 3 and image.GetDepth() == 1:
        image = sitk.Extract(
            image, (*image.GetSize()[:2], 0), (0, 0, 0), sitk.ExtractImageFilter.DIRECTIONCOLLAPSETOGUESS
        )
    if image.GetDimension() > (2 if suffix == ".png" else 3):
        raise InputError(f"{path} cannot hold a {image.GetDimension()}D image. {remedy}")
    if channels > 4:
        raise InputError(f"{path} cannot hold {channels} channels. {remedy}")
    values = sitk.GetArrayViewFromImage(image)
    if values.dtype in _TYPES[suffix]:
        return image
    for dtype in _TYPES[suffix]:
        with np.errstate(invalid="ignore", over="ignore"):
            converted = values.astype(dtype)
        # TIFF has no doubles, and nobody misses their last digits.
        if np.array_equal(converted, values) or (dtype == np.float32 and values.dtype == np.float64):
            picture = sitk.GetImageFromArray(converted, isVector=channels > 1)
            picture.CopyInformation(image)
            return picture
    raise InputError(f"{path} cannot hold these {values.dtype} values without changing them. {remedy}")


def notes_on_picture(grid: Grid, path: Path) -> list[str]:
    """A picture starts at the origin, with its axes along x, y and z, and with slices 1 mm apart."""
    _, origin, spacing, direction = grid.sitk_geometry()
    is_kept = np.allclose([*origin, spacing[2], *direction], [0, 0, 0, 1, *np.eye(3).ravel()], atol=1e-6)
    if is_kept or path.suffix.lower() not in PICTURE_SUFFIXES:
        return []
    return [f"{path} cannot hold where the image lies in space. To keep that, write .nii.gz or .nrrd."]
