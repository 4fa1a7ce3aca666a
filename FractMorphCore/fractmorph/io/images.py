"""Images in and out: any file that ITK reads, DICOM series, and SimpleITK and nibabel objects."""

from __future__ import annotations

import math
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from ..errors import InputError
from ..files import PathLike
from ..limits import check_size
from ..safe_writing import written_whole
from ..spatial import Grid, Image, Segmentation, Stack, Volume
from ..spatial.grid import ROUNDING_DEGREES, affine_matrix, check_square
from .dicom import is_dicom
from .itk import failing_with, read_header, size_with_channels
from .itk_writers import write_itk_image
from .pictures import PICTURE_SUFFIXES, as_picture
from .units import in_millimetres
from .voxels import Voxels

ImageSource = Any
"""A file, a DICOM folder, or a SimpleITK, nibabel or FractMorph image; or an array, where there is a `spacing_mm`."""

_WRITTEN_SUFFIXES = (".nii.gz", ".nii", ".nrrd", ".mha")
_NIBABEL_SUFFIXES = (".nii", ".nii.gz", ".hdr", ".img", ".img.gz", ".mgz", ".mgh")
_WHOLE_SUFFIXES = (*_WRITTEN_SUFFIXES, ".mgz", ".mgh")
_SURFACE_SUFFIXES = (".vtm", ".vtp", ".stl", ".obj", ".ply")
# The most that the deflate format can achieve.
_MOST_COMPRESSION = 1032


def read_volume(source: ImageSource, name: str = "the image") -> Volume:
    """Read a scan from a file, a DICOM folder, or a SimpleITK or nibabel image. Messages call the last two `name`."""
    return source if isinstance(source, Volume) else read_voxels(source, name).volume()


def read_grid(source: ImageSource | Grid, name: str = "the reference image") -> Grid:
    return read_reference(source, name)[0]


def read_reference(source: ImageSource | Grid, name: str = "the reference image") -> tuple[Grid, list[str]]:
    """An image's grid, and notes on what reading it involved."""
    if isinstance(source, Grid):
        return source, []
    source = source.layers[0] if isinstance(source, Stack) else source
    voxels = read_voxels(source, name)
    return voxels.grid, list(voxels.notes)


def read_voxels(source: ImageSource, name: str, *, labels: bool = False, image_grid: Grid | None = None) -> Voxels:
    """With `labels`, a DICOM study's folder stands for its structure set or segmentation, and not for its scan.

    Contours have no voxels of their own. They are filled on `image_grid` if their images do not lie near them.
    """
    if isinstance(source, Voxels):
        return source
    if isinstance(source, Image):
        is_unnamed = source.name == Image.name
        return Voxels(source.array[..., None], source.grid, name if is_unnamed else source.name, list(source.notes))
    if isinstance(source, str | os.PathLike):
        voxels = _read_file(Path(source), labels, image_grid)
    elif isinstance(source, sitk.Image):
        voxels = _from_sitk(source, name)
    elif hasattr(source, "dataobj"):
        voxels = _from_nibabel(source, name)
    else:
        advice = " An array becomes an image through fractmorph.io.from_array." if hasattr(source, "shape") else ""
        kind = type(source).__name__
        raise InputError(f"Give {name} as a path, or a SimpleITK or nibabel image, not as {kind}.{advice}")
    if voxels.array.dtype.kind == "c":
        raise InputError(f"There are complex numbers in {voxels.name}. Save its magnitude.")
    return _squared(voxels)


def _squared(voxels: Voxels) -> Voxels:
    """With a trace of shear taken out, since ITK's files cannot hold any."""
    grid = voxels.grid
    if check_square(grid, voxels.name) < ROUNDING_DEGREES:
        return voxels
    left, _, right = np.linalg.svd(grid.directions)
    square = Grid(grid.shape, affine_matrix(left @ right * grid.spacing_mm, grid.index_to_world[:3, 3]))
    note = f"The axes of {voxels.name} had a trace of shear. The nearest axes at right angles were used."
    return replace(voxels, grid=square, notes=[*voxels.notes, note])


def _read_file(path: Path, labels: bool, image_grid: Grid | None) -> Voxels:
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if path.suffix.lower() in _SURFACE_SUFFIXES:
        raise InputError(f"{path} holds surfaces, not voxels. Use the Slicer module, or save it there as .seg.nrrd.")
    if is_dicom(path):
        from .dicom.reading import read_dicom

        return read_dicom(path, labels=labels, image_grid=image_grid)
    with failing_with(f"{path} is damaged, or is not an image. Give a NIfTI, NRRD or MHA file, or a DICOM folder."):
        if not path.name.lower().endswith(_NIBABEL_SUFFIXES):
            header = read_header(path)
            _check_room(path, math.prod(header.GetSize()))
            return in_millimetres(_from_sitk(header.Execute(), str(path)), path)
        return _read_nifti(path)


def _read_nifti(path: Path) -> Voxels:
    """Placed by ITK, and so as in Slicer, unless ITK cannot read it: MGZ, NIfTI-2, or an sform with any shear."""
    # nibabel takes a tenth of a second to import, and Slicer does not have it.
    from . import nifti

    image, name = nifti.load(path), str(path)
    check_size(image.shape, name)
    _check_room(path, math.prod(map(int, image.shape)))
    try:
        header = read_header(path)
    except RuntimeError:
        return _from_nibabel(image, name)
    if header.GetDimension() < 3:
        # ITK would lose where the slice lies in space.
        return _from_nibabel(image, name)
    grid = _grid_of(header, name)
    notes, array = nifti.header_notes(image, grid, name), nifti.array_of(image, name)
    # ITK knows which kinds of vector are stored in RAS.
    if header.GetNumberOfComponents() > 1 and array.dtype.kind != "c":
        return replace(_from_sitk(header.Execute(), name), notes=notes)
    return Voxels(array, grid, name, notes, frame_interval=nifti.frame_interval(image))


def _check_room(path: Path, voxel_count: int) -> None:
    """Readers allocate all that a header claims before they find that the file lacks it."""
    if path.name.lower().endswith(_WHOLE_SUFFIXES) and voxel_count > _MOST_COMPRESSION * path.stat().st_size:
        raise InputError(f"{path} is damaged or cut short: it is too small for its {voxel_count:,} voxels.")


def _from_nibabel(image: Any, name: str) -> Voxels:
    from . import nifti

    check_size(image.shape, name)
    grid, notes = nifti.grid_of(image, name)
    has_channels, interval = nifti.has_channels(image), nifti.frame_interval(image)
    if grid.lies_in_xy_plane and (len(image.shape) == 2 or (has_channels and len(image.shape) == 5)):
        grid = replace(grid, dimension=2)
    return Voxels(nifti.array_of(image, name), grid, name, notes, has_channels=has_channels, frame_interval=interval)


def _grid_of(image: sitk.Image | sitk.ImageFileReader, name: str) -> Grid:
    try:
        return Grid.from_sitk(image)
    except ValueError as error:
        raise InputError(f"The header of {name} gives its voxels no size or place. Export it again.") from error


def _from_sitk(image: sitk.Image, name: str) -> Voxels:
    channels = image.GetNumberOfComponentsPerPixel()
    check_size(size_with_channels(image.GetSize(), channels), name)
    header = {key: image.GetMetaData(key) for key in image.GetMetaDataKeys() if key.startswith("Segment")}
    grid, time_axes = _grid_of(image, name), max(image.GetDimension() - 3, 0)
    # SimpleITK's arrays have their frames first, and `Voxels` has them last.
    frames_last = np.moveaxis(sitk.GetArrayFromImage(image), range(time_axes), range(-time_axes, 0))
    layers = frames_last.reshape(*grid.shape, -1)
    interval = image.GetSpacing()[3] if time_axes else 1.0
    return Voxels(layers, grid, name, header=header, has_channels=channels > 1, frame_interval=interval)


def write_image(image: Image | Stack | Segmentation | sitk.Image, path: PathLike) -> None:
    """Write a `.nii.gz`, `.nii`, `.nrrd`, `.mha`, `.png` or `.tif` file, whole or not at all."""
    path, suffixes = Path(path), _WRITTEN_SUFFIXES + PICTURE_SUFFIXES
    suffix = next((suffix for suffix in suffixes if path.name.lower().endswith(suffix)), None)
    if suffix is None:
        raise InputError(f"Cannot write {path}. End the name of an image in one of {', '.join(suffixes)}.")
    if isinstance(image, Segmentation) and len(image.layers) > 1:
        raise InputError(
            f"The segments of {image.name} overlap, so {path} must end in .seg.nrrd. "
            "In Python, write it with write_segmentation."
        )
    if not isinstance(image, Image | Stack | Segmentation | sitk.Image):
        raise InputError(f"Cannot write {type(image).__name__} as an image. For an array, see io.from_array.")
    image = image if isinstance(image, sitk.Image) else image.to_sitk()
    if suffix in PICTURE_SUFFIXES:
        image = as_picture(image, path)
    with written_whole(path) as draft, failing_with(f"Could not write {path}. Check that the disk is not full."):
        # ITK knows its formats by their lower-case suffixes only.
        plain = draft.with_name(f"image{suffix}")
        write_itk_image(image, plain)
        plain.replace(draft)
