"""Writers that fail when a file is not whole. On a full disk, ITK's leave half a file and report success."""

from __future__ import annotations

import gzip
import io
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike

from ..spatial import Affine, DisplacementField, Transform, planar
from ..spatial.steps import Spline, Step

_NIFTI_HEADER_BYTES = 352


def write_itk_image(image: sitk.Image, path: Path) -> None:
    """Raises `RuntimeError`, as ITK does."""
    sitk.WriteImage(image, str(path), path.suffix != ".nii", 1)
    values = sitk.GetArrayViewFromImage(image)
    if ".nii" in path.suffixes:
        # ITK would read what is missing as zeros.
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            try:
                whole = file.seek(0, io.SEEK_END) >= _NIFTI_HEADER_BYTES + values.nbytes
            except EOFError:
                whole = False
    else:
        whole = np.array_equal(sitk.GetArrayFromImage(sitk.ReadImage(str(path))), values, equal_nan=True)
    if not whole:
        raise RuntimeError(f"{path} is incomplete.")


def write_itk_transform(transform: sitk.Transform, path: Path) -> None:
    """As `.tfm`, `.txt` or `.mat`. Raises `RuntimeError`, as ITK does."""
    sitk.WriteTransform(transform, str(path))
    # Of a composite, these are the numbers that end the file.
    written, wanted = ((t.GetParameters(), t.GetFixedParameters()) for t in (sitk.ReadTransform(str(path)), transform))
    if written != wanted or not (path.suffix == ".mat" or path.read_bytes().endswith(b"\n")):
        raise RuntimeError(f"{path} is incomplete.")


def write_hdf5_transform(transform: Transform, path: Path) -> None:
    """In ITK's layout, with each field in its own precision. SimpleITK writes only doubles, at twice the size."""
    import h5py

    dimension = transform.dimension
    if transform.matrix is not None:
        parts = [_stored(Affine(transform.matrix), dimension)]
    else:
        # ITK applies a composite from its last transform to its first.
        parts = [(f"CompositeTransform_double_{dimension}_{dimension}", {})]
        parts += [_stored(step, dimension) for step in reversed(transform.steps)]
    # Put together in memory: once a write has failed, the HDF5 library can crash the process.
    with h5py.File(content := io.BytesIO(), "w") as file:
        for number, (kind, numbers) in enumerate(parts):
            group = file.create_group(f"TransformGroup/{number}")
            group.create_dataset("TransformType", data=[kind], dtype=h5py.string_dtype("ascii"))
            group.update(numbers)
    path.write_bytes(content.getbuffer())


def _stored(step: Step, dimension: int) -> tuple[str, dict[str, ArrayLike]]:
    """ITK's name for a step's type, and its numbers."""
    if isinstance(step, DisplacementField) and dimension == 3:
        name, free, fixed = (
            "DisplacementFieldTransform",
            step.vectors.ravel(),
            np.concatenate(step.grid.sitk_geometry()),
        )
    else:
        other = step.to_sitk() if dimension == 3 else planar.step_to_2d(step)
        name, free, fixed = other.GetName(), other.GetParameters(), other.GetFixedParameters()
    order = step.transform.GetOrder() if isinstance(step, Spline) else 3
    kind = f"{name}_double_{dimension}_{dimension}" + f"_{order}" * (order != 3)
    return kind, {"TransformParameters": free, "TransformFixedParameters": fixed}
