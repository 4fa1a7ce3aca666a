"""Arrays as PNG, and lines as SVG paths. A browser draws these, in a fraction of the time that a figure would take."""

from __future__ import annotations

import io
from collections.abc import Iterable

import contourpy
import numpy as np
from PIL import Image, ImageColor
from scipy import ndimage

from .page import data_uri

_SHADES = 255
_PADDING = 2
_TINT = 0.35

Colours = tuple[str, ...]
"""Evenly spaced from 0 to 1. Matplotlib's own maps would add its import to every registration."""

_GREYS = ("#000000", "#ffffff")


def picture(values: np.ndarray, colours: Colours = _GREYS) -> str:
    """Values from 0 to 1 as a data URI. NaN is black among greys, and else grey."""
    shades = np.where(np.isnan(values), _SHADES, np.rint(values.clip(0, 1) * (_SHADES - 1)))
    places, channels = np.linspace(0, len(colours) - 1, _SHADES), zip(*map(ImageColor.getrgb, colours), strict=True)
    palette = np.column_stack([np.interp(places, range(len(colours)), channel) for channel in channels])
    return _png(shades, palette.round().astype(np.uint8).tobytes() + bytes([0 if colours is _GREYS else 190] * 3))


def tinted(values: np.ndarray, labels: np.ndarray, colours: dict[int, str]) -> str:
    """Greys from 0 to 1 as a data URI, with the colour of each pixel's label shining through. Label 0 has none."""
    count = 256 // (max(colours) + 1)
    shades = np.rint(np.nan_to_num(values).clip(0, 1) * (count - 1)) + count * labels.astype(int)
    palette = np.tile(np.linspace(0, 255, count)[:, None], (max(colours) + 1, 1, 3))
    for label, colour in colours.items():
        palette[label] += _TINT * (np.array(ImageColor.getrgb(colour)) - palette[label])
    return _png(shades, palette.round().astype(np.uint8).tobytes())


def _png(shades: np.ndarray, palette: bytes) -> str:
    image = Image.fromarray(np.ascontiguousarray(shades, np.uint8))
    image.putpalette(palette)
    image.save(file := io.BytesIO(), "PNG", compress_level=3)
    return data_uri("image/png", file.getvalue())


def colour_bar(colours: Colours) -> str:
    return picture(np.linspace(0, 1, _SHADES)[None], colours)


def path(lines: Iterable[np.ndarray]) -> str:
    """Lines of points (N, 2) as SVG path data."""
    return "".join("M" + " ".join(map(str, line.round(2).ravel().tolist())) for line in lines)


def outline(mask: np.ndarray, pixel_mm: np.ndarray) -> str:
    """The border of a 2D mask as SVG path data, in mm from the mask's top left corner."""
    if not mask.any():
        return ""
    (box,) = ndimage.find_objects(mask.astype(np.uint8))
    inside = np.pad(mask[box], _PADDING).astype(float)
    # The blur rounds off the staircase, and weighs too little to move any pixel's centre across the line.
    soft = 0.51 * inside + 0.49 * ndimage.gaussian_filter(inside, 0.8)
    corner = np.array([box[1].start, box[0].start]) - _PADDING + 0.5
    lines = contourpy.contour_generator(z=soft, line_type="Separate").lines(0.5)
    return path((line + corner) * pixel_mm[::-1] for line in lines)
