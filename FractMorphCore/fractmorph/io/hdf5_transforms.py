"""Writing transforms in ITK's HDF5 layout. SimpleITK would store them as uncompressed doubles."""

from __future__ import annotations

import io
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from ..spatial import Affine, DisplacementField, Spline, Transform, planar
from ..spatial.steps import Step
from ..threads import in_parts

_NUMBERS_PER_CHUNK = 1 << 17
_LEAST_COMPRESSED_NUMBERS = 1000


def write_hdf5_transform(transform: Transform, path: Path) -> None:
    """Every number keeps its own precision, so the file holds exactly this transform."""
    import h5py

    dimension = transform.dimension
    # Put together in memory: once a write has failed, the HDF5 library can crash the process.
    with h5py.File(content := io.BytesIO(), "w") as file:

        def add_group(kind: str) -> Any:
            group = file.create_group(f"TransformGroup/{len(file.get('TransformGroup', ()))}")
            group.create_dataset("TransformType", data=[kind], dtype=h5py.string_dtype("ascii"))
            return group

        if transform.matrix is None:
            add_group(f"CompositeTransform_double_{dimension}_{dimension}")
        steps = transform.steps if transform.matrix is None else (Affine(transform.matrix),)
        # ITK applies a composite from its last transform to its first.
        for step in reversed(steps):
            name, parameters, fixed_parameters = _in_3d(step) if dimension == 3 else _by_itk(planar.step_to_2d(step))
            order = f"_{step.order}" if isinstance(step, Spline) and step.order != 3 else ""
            group = add_group(f"{name}_double_{dimension}_{dimension}{order}")
            group["TransformFixedParameters"] = fixed_parameters
            _add_compressed(group, "TransformParameters", parameters)
    path.write_bytes(content.getbuffer())


def _in_3d(step: Step) -> tuple[str, np.ndarray, np.ndarray]:
    """ITK's name for a step's type, its parameters and its fixed parameters."""
    if isinstance(step, DisplacementField):
        return "DisplacementFieldTransform", step.vectors.ravel(), np.concatenate(step.grid.sitk_geometry())
    if isinstance(step, Spline):
        parameters = np.moveaxis(step.coefficients, -1, 0).ravel()
        return "BSplineTransform", parameters, np.concatenate(step.knots.sitk_geometry())
    return _by_itk(step.to_sitk())


def _by_itk(transform: Any) -> tuple[str, np.ndarray, np.ndarray]:
    return transform.GetName(), np.array(transform.GetParameters()), np.array(transform.GetFixedParameters())


def _add_compressed(group: Any, name: str, numbers: np.ndarray) -> None:
    """With HDF5's own shuffle and gzip filters, which every reader has. They are applied here, where it is quicker."""
    if len(numbers) < _LEAST_COMPRESSED_NUMBERS:
        group[name] = numbers
        return
    size, chunks = min(len(numbers), _NUMBERS_PER_CHUNK), {}

    def compress(part: slice) -> None:
        whole_chunk = np.pad(numbers[part], (0, size - len(numbers[part])))
        # Looking only for runs of one byte takes a third of the time, and finds nearly as much in these numbers.
        compressor, planes = zlib.compressobj(1, strategy=zlib.Z_RLE), whole_chunk.view(np.uint8).reshape(size, -1).T
        chunks[part.start] = compressor.compress(np.ascontiguousarray(planes).data) + compressor.flush()

    in_parts(compress, len(numbers), size)
    dataset = group.create_dataset(name, numbers.shape, numbers.dtype, chunks=(size,), shuffle=True, compression=1)
    for start in sorted(chunks):
        dataset.id.write_direct_chunk((start,), chunks[start])
