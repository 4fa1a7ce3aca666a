"""Arrays as compact text for a page. static/slices.js reads them back."""

from __future__ import annotations

import base64
import io
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image

_JPEG_QUALITY, _JPEG_BLOCK = 82, 8


def jpeg_sheet(shades: np.ndarray) -> str:
    """Slices of bytes (slices, rows, columns), one below the other in a JPEG picture, as a data URI."""
    # Each slice fills whole blocks, so that nothing of it bleeds into the next one.
    padded = np.pad(shades, ((0, 0), (0, -shades.shape[1] % _JPEG_BLOCK), (0, 0)), "edge")
    return jpeg(padded.reshape(-1, shades.shape[2]))


def jpeg(shades: np.ndarray) -> str:
    """A picture of bytes (rows, columns) as a data URI."""
    file = io.BytesIO()
    Image.fromarray(np.ascontiguousarray(shades)).save(file, "JPEG", quality=_JPEG_QUALITY)
    return "data:image/jpeg;base64," + base64.b64encode(file.getvalue()).decode()


def label_runs(labels: np.ndarray, numbers: Mapping[int, int] | None = None) -> dict[str, Any]:
    """Labels (slices, rows, columns) without loss: the length of each run of equal ones, and then the value of each.

    With `numbers`, each label is replaced by its number, or by 0 if it has none.
    """
    flat = labels.ravel()
    starts = np.append(0, np.flatnonzero(flat[1:] != flat[:-1]) + 1)
    values = flat[starts]
    if numbers is not None:
        distinct, places = np.unique(values, return_inverse=True)
        values = np.array([numbers.get(value, 0) for value in distinct.tolist()])[places]
    runs = np.concatenate([np.diff(starts, append=flat.size), values]).astype("<u4")
    # The lowest bytes of all the numbers come first. The higher ones are nearly all zero, and compress to nothing.
    by_significance = runs.view(np.uint8).reshape(-1, 4).T.tobytes()
    return {"shape": labels.shape, "runs": base64.b64encode(zlib.compress(by_significance, 1)).decode()}
