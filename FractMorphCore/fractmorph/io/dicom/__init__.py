"""DICOM images, doses, structure sets and segmentations. No patient field is kept.

Only the modules within import pydicom, which takes a tenth of a second, so they are imported where they are needed.
"""

from __future__ import annotations

import re
from pathlib import Path

_PREAMBLE_BYTES = 128
# Old exports have no preamble. They begin with an early tag of group 2 or 8, and then its type or a short length.
_FIRST_ELEMENT = re.compile(rb"[\x02\x08]\x00[\x00-\x18]\x00(?:[A-Z]{2}|[\x02-\x7e]\x00\x00\x00)")


def is_dicom(path: Path | str) -> bool:
    """Whether a file begins as DICOM does, whatever its name. A folder can be an image only as DICOM."""
    if not Path(path).is_file():
        return Path(path).is_dir()
    with Path(path).open("rb") as file:
        start = file.read(_PREAMBLE_BYTES + 4)
    return start[_PREAMBLE_BYTES:] == b"DICM" or bool(_FIRST_ELEMENT.match(start))
