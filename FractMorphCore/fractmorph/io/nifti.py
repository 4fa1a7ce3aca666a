"""nibabel's images, and NIfTI files. ITK reads NaN and the missing end of a file as zeros, so nibabel reads voxels."""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from nibabel.arrayproxy import ArrayProxy
from nibabel.filebasedimages import ImageFileError
from nibabel.openers import ImageOpener
from nibabel.spatialimages import HeaderDataError
from nibabel.volumeutils import array_from_file

from ..errors import InputError
from ..spatial import LPS_TO_RAS, Grid
from ..spatial.grid import ROUNDING_DEGREES, check_square

_MM_PER_UNIT = {"meter": 1000.0, "micron": 0.001}
_SECONDS_PER_UNIT = {"msec": 1e-3, "usec": 1e-6}
_SCANNER_FRAME, _VECTOR_INTENT = 1, 1007
# One header field holds both the unit of length and the unit of time.
_LENGTH_BITS, _TIME_BITS = 0b000111, 0b111000


@contextmanager
def _undamaged(name: object) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, ValueError, KeyError, TypeError, zlib.error, ImageFileError, HeaderDataError) as error:
        raise InputError(f"{name} is damaged or cut short. Copy or export it again.") from error


def load(path: Path) -> Any:
    """A nibabel image, of which only the header has been read."""
    with _undamaged(path):
        return nibabel.load(path)


def array_of(image: Any, name: str) -> np.ndarray:
    """The voxels, indexed (k, j, i, further axes), in the type that ITK would give them."""
    with _undamaged(image.get_filename() or name):
        array = _from_file(image.dataobj) if type(image.dataobj) is ArrayProxy else np.asanyarray(image.dataobj)
    if array.dtype.names:
        array = np.stack([array[channel] for channel in array.dtype.names[:3]], -1)
    if array.dtype == bool or (array.dtype.kind == "f" and array.itemsize not in (4, 8)):
        array = array.astype(np.uint8 if array.dtype == bool else np.float32)
    array = array.reshape(*_spatial_shape(image), -1)
    return array.astype(array.dtype.newbyteorder("="), copy=False).swapaxes(0, 2)


def has_channels(image: Any) -> bool:
    """Whether its voxels are colours or vectors."""
    is_nifti = isinstance(image.header, nibabel.Nifti1Header)
    is_vector = is_nifti and image.header["intent_code"] == _VECTOR_INTENT and image.shape[3:4] == (1,)
    return bool(image.dataobj.dtype.names or is_vector)


def frame_interval(image: Any) -> float:
    """In seconds; 1 if the header does not say."""
    if not (isinstance(image.header, nibabel.Nifti1Header) and 0 < image.header["pixdim"][4] < np.inf):
        return 1.0
    return float(image.header["pixdim"][4]) * _SECONDS_PER_UNIT.get(_unit(image.header, _TIME_BITS), 1.0)


def _unit(header: Any, bits: int) -> str:
    """nibabel's own `get_xyzt_units` raises an error for a code that the standard does not know."""
    return nibabel.nifti1.unit_codes.label.get(int(header["xyzt_units"]) & bits, "unknown")


def _spatial_shape(image: Any) -> tuple[int, ...]:
    return (*image.shape, 1, 1)[:3]


def _from_file(proxy: ArrayProxy) -> np.ndarray:
    with ImageOpener(proxy.file_like) as file:
        array = array_from_file(proxy.shape, proxy.dtype, file, proxy.offset, proxy.order, mmap=False)
        # Only at its end does gzip compare its checksum.
        while file.read(1 << 20):
            pass
    if (proxy.slope, proxy.inter) == (1, 0) or array.dtype.names:
        return array
    scaled = array.astype(np.result_type(array.dtype, np.float32) if array.dtype.kind in "fc" else np.float32)
    scaled *= proxy.slope
    scaled += proxy.inter
    return scaled


def grid_of(image: Any, name: str) -> tuple[Grid, list[str]]:
    """As ITK would read it from a file, and notes."""
    if getattr(image, "affine", None) is None:
        raise InputError(f"There is no affine in {name}, so its voxel size is unknown.")
    matrix, notes = LPS_TO_RAS @ image.affine, []
    if isinstance(image.header, nibabel.Nifti1Header):
        qform, _ = image.header.get_qform(coded=True)
        sform, sform_code = image.header.get_sform(coded=True)
        if qform is not None and sform is not None and not np.allclose(qform, sform, atol=1e-3):
            _checked_shear_degrees(sform, name)
            used = "sform" if sform_code == _SCANNER_FRAME else "qform"
            matrix = LPS_TO_RAS @ (sform if used == "sform" else qform)
            notes.append(f"The qform and sform of {name} disagree. The {used} was used, as in Slicer.")
        # ITK, and so Slicer, believes the header's voxel sizes over an affine that has none.
        if np.allclose(np.linalg.norm(matrix[:3, :3], axis=0), 1):
            matrix[:3, :3] *= image.header["pixdim"][1:4]
        matrix[:3] *= _mm_per_unit(image.header)
    try:
        return Grid(_spatial_shape(image)[::-1], matrix[:, [2, 1, 0, 3]]), notes
    except ValueError as error:
        raise InputError(f"The header of {name} gives its voxels no size or place. Export it again.") from error


def _mm_per_unit(header: Any) -> float:
    return _MM_PER_UNIT.get(_unit(header, _LENGTH_BITS), 1.0)


def _checked_shear_degrees(sform: np.ndarray, name: str) -> float:
    usable = np.isfinite(sform).all() and np.linalg.det(sform) != 0
    return check_square(Grid((1, 1, 1), sform), name) if usable else 0


def header_notes(image: Any, grid: Grid, name: str) -> list[str]:
    """On a NIfTI file that ITK has put on `grid`. Raises `InputError` for shear, which ITK would pass over."""
    if not isinstance(image.header, nibabel.Nifti1Header):
        return [f"{name} is in the Analyze format, which does not tell left from right."]
    used = (LPS_TO_RAS @ grid.index_to_world)[:3, [2, 1, 0, 3]] / _mm_per_unit(image.header)
    with _undamaged(name):
        forms = {"sform": image.header.get_sform(coded=True)[0], "qform": image.header.get_qform(coded=True)[0]}
    stated = {kind: matrix for kind, matrix in forms.items() if matrix is not None}
    if not stated:
        return [f"{name} states no orientation. Its voxel sizes alone were used, as in Slicer."]
    if "sform" in stated and _checked_shear_degrees(stated["sform"], name) > ROUNDING_DEGREES:
        return [f"The sform of {name} has a trace of shear. The qform was used, as in Slicer."]
    agreeing = [
        kind for kind, matrix in stated.items() if np.allclose(matrix[:3], used, rtol=0, atol=1e-4 * used.std())
    ]
    if not agreeing:
        sizes = " × ".join(f"{size:.4g}" for size in grid.spacing_mm[::-1])
        return [
            f"The {' and '.join(stated)} of {name} did not fit its voxel sizes. As in Slicer, {sizes} mm were used."
        ]
    if len(agreeing) < len(stated):
        return [f"The qform and sform of {name} disagree. The {agreeing[0]} was used, as in Slicer."]
    return []
