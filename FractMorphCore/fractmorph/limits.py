"""The largest inputs that are accepted. Anything larger is refused from its header or size, before it is loaded."""

from __future__ import annotations

import math
from collections.abc import Sequence

from .errors import InputError

MAX_VOXELS = 2**30
"""In one file or series, with all its frames and channels; a 1024 × 1024 × 1024 scan just fits."""

MAX_FRAMES = 1_000
"""Also of channels, and of a segmentation's layers."""

MAX_DICOM_IMAGES = 200_000
"""Files in a folder and its subfolders, and frames in one file."""

MAX_SEGMENTS = 10_000
MAX_TABLE_ROWS = 1_000_000
MAX_TEXT_BYTES = 250_000_000
MAX_TRANSFORM_TEXT_BYTES = 1_000_000_000

MAX_MODEL_LABELS = 255
MAX_WINDOW_VOXELS = 2**24
"""Of the window that a network works in; 256 × 256 × 256 just fits."""


def check_size(size: Sequence[int], name: str) -> None:
    """`size` is that of an image's three axes in space, and then of any others."""
    size = [int(length) for length in size]
    if not 0 < math.prod(size) <= MAX_VOXELS:
        raise InputError(
            f"The size of {name} is {' × '.join(map(str, size))}, where 1 to {MAX_VOXELS:,} voxels are possible."
        )
    if (frames := math.prod(size[3:])) > MAX_FRAMES:
        raise InputError(f"There are {frames:,} time frames or channels in {name}, and the limit is {MAX_FRAMES:,}.")
