"""Telling by its content whose transform a file holds. Suffixes do not tell: FLIRT and ANTs share `.mat`."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...errors import InputError
from ...spatial import Transform
from ..images import ImageSource
from . import elastix, itk_files
from .itk_fields import read_itk_field
from .itk_parameters import damaged
from .text import read_text

_START_BYTES = 1 << 16
_TEXT_SUFFIXES = (".tfm", ".txt", ".mat")
_OTHERS_BY_SUFFIX = {
    ".1d": "an AFNI matrix",
    ".dcm": "a DICOM file",
    ".lta": "a FreeSurfer LTA transform",
    ".m3z": "a FreeSurfer morph",
    ".mif": "an MRtrix image or warp",
    ".x5": "an X5 transform",
}
_OTHERS_BY_CONTENT = {
    rb"\AMNI Transform File": "an MNI transform",
    rb"\AMGH_GPUIT_BSP": "a Plastimatch B-spline",
    rb"\AMATLAB \d": "a MATLAB or SPM file",
    rb"\A.{128}DICM": "a DICOM file",
    rb"\A#.*command_history": "an MRtrix matrix",
}


@dataclass(frozen=True)
class Hints:
    """What the user has said about a file; see `read_transform`."""

    format: str | None = None
    fixed: ImageSource | None = None
    moving: ImageSource | None = None
    is_in_chain: bool = False
    """Then the format may be meant for another of the chain's files."""


def is_elastix_file(path: Path) -> bool:
    return path.is_file() and elastix.is_elastix(_text_at(_start_of(path)))


def read_transform_file(path: Path, hints: Hints) -> Transform:
    """Any file but elastix's, whose reading depends on the chain around it."""
    if not path.is_file():
        raise InputError(f"{path} does not exist, or is not a file.")
    start, suffix = _start_of(path), path.suffix.lower()
    known = (name for pattern, name in _OTHERS_BY_CONTENT.items() if re.search(pattern, start, re.S))
    if other := next(known, _OTHERS_BY_SUFFIX.get(suffix)):
        raise _unconvertible(path, other)
    if not start:
        raise damaged(path, "it is empty")
    if suffix in (".h5", ".hdf5"):
        return itk_files.read_itk_hdf5(path)
    if path.name.lower().endswith((".nii", ".nii.gz", ".hdr", ".img")):
        return _read_nifti(path, hints)
    text = _text_at(start)
    if itk_files.is_itk_text(text):
        return itk_files.read_itk_text(path, read_text(path))
    if (matrix := _matrix_in(text)) is not None:
        return _read_matrix(path, matrix, hints)
    if suffix == ".mat" and not text:
        return itk_files.read_itk_matlab(path)
    if suffix in _TEXT_SUFFIXES:
        raise InputError(f"{path} is not a whole transform from ITK, ANTs, elastix, FSL or NiftyReg.")
    return _read_field(path, hints)


def _read_field(path: Path, hints: Hints) -> Transform:
    """One that does not say whose it is."""
    if hints.format in ("fsl", "niftyreg") and not hints.is_in_chain:
        raise InputError(
            f"{path} is not a field as the format {hints.format} stores them. "
            "Give the file that the program wrote; or, for a field from ITK or ANTs, leave out --format."
        )
    return read_itk_field(path, is_declared=hints.format == "itk")


def _start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_START_BYTES)


def _text_at(start: bytes) -> str:
    """Empty for a binary file, and for the header of a MetaImage or NRRD image."""
    is_binary = b"\0" in start or start.startswith((b"NRRD", b"ObjectType"))
    return "" if is_binary else start.decode("utf-8-sig", "replace")


def _unconvertible(path: Path, what: str) -> InputError:
    return InputError(
        f"{path} is {what}, which FractMorph cannot use as a transform. "
        "Export it as an ITK transform or displacement field, from its own program or from Slicer."
    )


def _matrix_in(text: str) -> np.ndarray | None:
    """Of a file that is nothing but a 4×4 affine matrix."""
    rows = [line.split() for line in text.splitlines() if line.strip()]
    try:
        # FLIRT can write hexadecimal numbers.
        matrix = np.array([[float.fromhex(word) if "x" in word else float(word) for word in row] for row in rows])
    except ValueError:
        return None
    return matrix if matrix.shape == (4, 4) and np.allclose(matrix[3], (0, 0, 0, 1), atol=1e-4) else None


def _read_matrix(path: Path, matrix: np.ndarray, hints: Hints) -> Transform:
    # These need nibabel, which takes a tenth of a second to import, and which Slicer does not have.
    from . import fsl, niftyreg

    if not (np.isfinite(matrix).all() and abs(np.linalg.det(matrix)) > 1e-9):
        raise InputError(f"The matrix of {path} flattens space or is not finite, so it cannot be used.")
    matrix[3] = (0, 0, 0, 1)
    if hints.format == "fsl":
        return fsl.read_flirt(path, matrix, hints.fixed, hints.moving)
    if hints.format == "niftyreg":
        return niftyreg.read_niftyreg_matrix(matrix, hints.fixed, hints.moving)
    raise InputError(
        f"{path} is a bare 4×4 matrix, which FSL's FLIRT and NiftyReg both write with different meanings. Give it to "
        "`fractmorph apply` with --format niftyreg, or with --format fsl, --fixed and --moving."
    )


def _read_nifti(path: Path, hints: Hints) -> Transform:
    from .. import nifti
    from . import fsl, niftyreg

    image = nifti.load(path)
    # The older Analyze format has no field that says what an image holds.
    if "intent_code" in image.header:
        if niftyreg.is_niftyreg(image.header):
            return niftyreg.read_niftyreg_image(path, image, hints.moving)
        if fsl.is_fsl(image.header) or (hints.format == "fsl" and image.shape[3:] == (3,)):
            return fsl.read_fnirt(path, image, hints.moving)
        if image.header["intent_name"] == b"Mapping" or image.header["descrip"].item().startswith(b"Deformation"):
            raise _unconvertible(path, "a deformation field from SPM")
    return _read_field(path, hints)
