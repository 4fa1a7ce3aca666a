"""nibabel's images, and the faults of NIfTI files that ITK passes over in silence."""

from __future__ import annotations

import zlib
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from nibabel.filebasedimages import ImageFileError

from ..errors import InputError
from ..spatial import LPS_TO_RAS, Grid
from ..spatial.grid import check_square

_MM_PER_UNIT = {"meter": 1000.0, "micron": 0.001}
_SCANNER_FRAME = 1


def from_nibabel(image: Any, name: str) -> tuple[np.ndarray, Grid, list[str]]:
    """The voxels, indexed (k, j, i, further axes), their grid as ITK would read it from a file, and notes."""
    array = np.asanyarray(image.dataobj)
    if array.dtype.names:
        array = np.stack([array[channel] for channel in array.dtype.names[:3]], -1).mean(-1, dtype=np.float32)
    if array.dtype == bool or (array.dtype.kind == "f" and array.itemsize not in (4, 8)):
        array = array.astype(np.uint8 if array.dtype == bool else np.float32)
    array = np.atleast_3d(array.astype(array.dtype.newbyteorder("="), copy=False)).swapaxes(0, 2)
    if image.affine is None:
        raise InputError(f"There is no affine in {name}, so its voxel size is unknown.")
    matrix, notes = LPS_TO_RAS @ image.affine, []
    if isinstance(image.header, nibabel.Nifti1Header):
        qform, (sform, sform_code) = image.header.get_qform(coded=True)[0], image.header.get_sform(coded=True)
        if qform is not None and sform is not None and not np.allclose(qform, sform, atol=1e-3):
            check_square(Grid(array.shape[:3], sform), name)
            used = "sform" if sform_code == _SCANNER_FRAME else "qform"
            matrix = LPS_TO_RAS @ (sform if used == "sform" else qform)
            notes.append(f"The qform and sform of {name} disagree. The {used} was used, as in Slicer.")
        # ITK, and so Slicer, believes the header's voxel sizes over an affine that has none.
        if np.allclose(np.linalg.norm(matrix[:3, :3], axis=0), 1):
            matrix[:3, :3] *= image.header["pixdim"][1:4]
        matrix[:3] *= _MM_PER_UNIT.get(image.header.get_xyzt_units()[0], 1.0)
    return array, Grid(array.shape[:3], matrix[:, [2, 1, 0, 3]]), notes


def check_file(path: Path, grid: Grid) -> list[str]:
    """Notes on a NIfTI file that ITK has read onto `grid`. Raises `InputError` if it is cut short or sheared."""
    try:
        image = nibabel.load(path)
        # ITK fills what is missing from a truncated file with zeros.
        image.dataobj[(-1,) * len(image.shape)]
    except (OSError, EOFError, ValueError, zlib.error, ImageFileError) as error:
        raise InputError(f"{path} is cut short or damaged. Copy or export it again.") from error
    if not isinstance(image.header, nibabel.Nifti1Header):
        return [f"{path} is in the Analyze format, which does not tell left from right."]
    used = (LPS_TO_RAS @ grid.index_to_world)[:, [2, 1, 0, 3]]
    forms = {"sform": image.header.get_sform(coded=True)[0], "qform": image.header.get_qform(coded=True)[0]}
    stated = {kind: matrix for kind, matrix in forms.items() if matrix is not None}
    if "sform" in stated and abs(np.linalg.det(stated["sform"])) > 0:
        check_square(Grid(grid.shape, stated["sform"]), str(path))
    agreeing = [kind for kind, matrix in stated.items() if np.allclose(matrix, used, rtol=0, atol=1e-4 * used.std())]
    if not stated:
        return [f"{path} states no orientation. Its voxel sizes alone were used, as in Slicer."]
    if not agreeing:
        sizes = " × ".join(f"{size:.4g}" for size in grid.spacing_mm[::-1])
        return [
            f"The {' and '.join(stated)} of {path} did not fit its voxel sizes. As in Slicer, {sizes} mm were used."
        ]
    if len(agreeing) < len(stated):
        return [f"The qform and sform of {path} disagree. The {agreeing[0]} was used, as in Slicer."]
    return []
