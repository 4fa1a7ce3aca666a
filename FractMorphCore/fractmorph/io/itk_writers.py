"""Writers that fail when a file is not whole. On a full disk, ITK's leave half a file and report success."""

from __future__ import annotations

import gzip
import io
from pathlib import Path

import numpy as np
import SimpleITK as sitk

_NIFTI_HEADER_BYTES = 352


def write_itk_image(image: sitk.Image, path: Path) -> None:
    """Raises `RuntimeError`, as ITK does."""
    # Compressing a displacement field takes seconds, and saves less than a tenth.
    is_field = image.GetPixelID() in (sitk.sitkVectorFloat32, sitk.sitkVectorFloat64)
    compress = path.suffix == ".gz" or (path.suffix != ".nii" and not is_field)
    sitk.WriteImage(image, str(path), compress, 1)
    values = sitk.GetArrayViewFromImage(image)
    if ".nii" in path.suffixes:
        # ITK would read what is missing as zeros.
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            try:
                whole = file.seek(0, io.SEEK_END) >= _NIFTI_HEADER_BYTES + values.nbytes
            except EOFError:
                whole = False
    else:
        written = sitk.ReadImage(str(path))
        # As bytes, so that NaN equals NaN.
        whole = np.array_equal(sitk.GetArrayViewFromImage(written).view(np.uint8), values.view(np.uint8))
    if not whole:
        raise RuntimeError(f"{path} is incomplete.")


def write_itk_transform(transform: sitk.Transform, path: Path) -> None:
    """As `.tfm`, `.txt` or `.mat`. Raises `RuntimeError`, as ITK does."""
    sitk.WriteTransform(transform, str(path))
    # Of a composite, these are the numbers that end the file.
    written, wanted = ((t.GetParameters(), t.GetFixedParameters()) for t in (sitk.ReadTransform(str(path)), transform))
    if written != wanted or not (path.suffix == ".mat" or path.read_bytes().endswith(b"\n")):
        raise RuntimeError(f"{path} is incomplete.")
