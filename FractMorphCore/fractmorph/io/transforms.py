"""Transforms in and out: chains of them, other programs' files, and ITK's formats for Slicer and SimpleITK."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from ..errors import InputError
from ..files import PathLike
from ..safe_writing import written_whole
from ..settings import TRANSFORM_FORMATS
from ..spatial import Affine, DisplacementField, Grid, Transform, planar
from .hdf5_transforms import write_hdf5_transform
from .images import ImageSource, write_image
from .itk import failing_with
from .itk_writers import write_itk_transform
from .transform_formats import elastix
from .transform_formats.detection import Hints, is_elastix_file, read_transform_file

TransformSource = Any
"""A path, a SimpleITK transform or a `Transform`; or a list of them, in the order that a fixed point passes them."""

_HDF5_SUFFIXES = (".h5", ".hdf5")
_ITK_SUFFIXES = (*_HDF5_SUFFIXES, ".tfm", ".txt", ".mat")
_ANTS_INVERSE_PAIR = re.compile(r"(.*)\d+GenericAffine\.mat\n\1\d+InverseWarp\.nii(\.gz)?")


def read_transform(
    source: TransformSource,
    *,
    format: str | None = None,
    fixed: ImageSource | None = None,
    moving: ImageSource | None = None,
) -> Transform:
    """A transform that maps fixed points to moving points, from ITK, ANTs, elastix, FSL or NiftyReg.

    `format` is 'fsl', 'niftyreg' or 'itk', for a file that does not say which it is, such as a bare 4×4 matrix.
    FSL's transforms need the `fixed` and `moving` NIfTI images that it registered, and so cannot be read in a list.
    """
    if format not in (None, *TRANSFORM_FORMATS):
        raise InputError(f"The format of a transform must be one of {', '.join(TRANSFORM_FORMATS)}, not {format!r}.")
    links = list(source) if isinstance(source, list | tuple) else [source]
    if not links:
        raise InputError("The list of transforms is empty. Give at least one.")
    # Within a chain, the two images need not be those that any one of its transforms was made for.
    hints = Hints(format, fixed, moving) if len(links) == 1 else Hints(format, is_in_chain=True)
    parts = [_read_link(links, place, hints) for place in range(len(links))]
    if len({part.dimension for part in parts if part.steps}) > 1:
        raise InputError("The chain has both 2D and 3D transforms. Give only one kind.")
    return functools.reduce(Transform.then, parts)


def files_of(source: TransformSource) -> list[Path]:
    """Every file that a transform is read from, including those that elastix's files link to."""
    links = source if isinstance(source, list | tuple) else [source]
    files = []
    for place in range(len(links)):
        if (path := _path_at(links, place)) and is_elastix_file(path):
            files += [stage.path for stage in elastix.linked_stages(path, _elastix_stage_at(links, place - 1))]
        elif path:
            files.append(path)
    return files


def _read_link(links: Sequence[TransformSource], place: int, hints: Hints) -> Transform:
    link, path = links[place], _path_at(links, place)
    if isinstance(link, Transform):
        return link
    if isinstance(link, sitk.Transform):
        return _usable(Transform.from_sitk(link), "the transform")
    if path is None:
        raise InputError(f"Give a transform as a path or a SimpleITK transform, not as {type(link).__name__}.")
    if is_elastix_file(path):
        return _usable(elastix.read_elastix(path, _elastix_stage_at(links, place - 1)), str(path))
    transform = _usable(read_transform_file(path, hints), str(path))
    # ANTs saves no inverse matrix. ANTsPy lists the forward one before the inverse warp, and inverts it when applying.
    is_before_inverse_warp = _ANTS_INVERSE_PAIR.fullmatch(f"{path}\n{_path_at(links, place + 1)}")
    return transform.inverse() if is_before_inverse_warp else transform


def _path_at(links: Sequence[TransformSource], place: int) -> Path | None:
    return Path(links[place]) if 0 <= place < len(links) and isinstance(links[place], str | os.PathLike) else None


def _elastix_stage_at(links: Sequence[TransformSource], place: int) -> elastix.Stage | None:
    path = _path_at(links, place)
    return elastix.Stage.read(path) if path and is_elastix_file(path) else None


def _usable(transform: Transform, name: str) -> Transform:
    for step in transform.steps:
        if isinstance(step, Affine):
            if not (np.isfinite(step.matrix).all() and abs(np.linalg.det(step.matrix)) > 1e-9):
                raise InputError(f"The matrix of {name} flattens space or is not finite, so it cannot be used.")
        elif not np.isfinite(step.vectors if isinstance(step, DisplacementField) else step.coefficients).all():
            raise InputError(f"There are displacements in {name} that are not finite, so it cannot be used.")
    return transform


def write_transform(transform: Transform, path: PathLike, grid: Grid | None = None) -> None:
    """Write an ITK transform (`.h5`, `.tfm`), or one flat displacement field on `grid` (`.nrrd`, `.nii.gz`, `.mha`).

    Fields are subdivided where Slicer would otherwise read them differently from ITK, as across thick slices.
    """
    path = Path(path)
    if path.suffix.lower() in _ITK_SUFFIXES:
        if path.suffix not in _ITK_SUFFIXES or (path.suffix == ".mat" and transform.matrix is None):
            raise InputError(f"ITK cannot write this transform as {path}. End the name in .h5, in lower case.")
        with written_whole(path) as draft, failing_with(f"Could not write {path}. Check that the disk is not full."):
            if path.suffix in _HDF5_SUFFIXES:
                write_hdf5_transform(transform.for_any_interpolation(), draft)
            else:
                write_itk_transform(transform.for_any_interpolation().to_sitk(), draft)
    elif grid is None:
        raise InputError(f"A flat field such as {path} needs a reference image to lie on. Give one, or write .h5.")
    else:
        transform.check_acts_on(grid, "the reference image")
        field = transform.flattened(grid).for_any_interpolation()
        is_2d = transform.dimension == 2
        write_image(planar.field_image_2d(field, np.float32) if is_2d else field.grid.sitk_image(field.vectors), path)
