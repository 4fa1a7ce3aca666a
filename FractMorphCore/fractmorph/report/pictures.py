"""The slices of a report, in the form that its script draws. Drawing in the browser keeps a report quick to write."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from ..spatial import Segment, Segmentation
from . import encoding
from .slices import ShownStack

MOST_PIXELS = 3_600_000
"""In all the slices of one image."""

# This leaves room for the tables and the stills within 3 MB.
_MOST_BYTES, _FEWEST_PIXELS = 2_100_000, 10_000
_WINDOW_SAMPLES = 20_000
_SEGMENT_COLOURS = (
    *("#56b4e9", "#f0c419", "#ff6b6b", "#2fd39a", "#d98cf0", "#ff9a3c"),
    *("#a6e22e", "#7c8cff", "#ff8fc0", "#35d6e0", "#c9a27a", "#b5c7d3"),
)


@dataclass(frozen=True)
class Window:
    """The values that are drawn as black and as white, or as the two ends of a colour scale."""

    low: float
    high: float

    @classmethod
    def of(cls, stacks: Sequence[np.ndarray]) -> Window:
        """One that spans all but the most extreme values."""
        values = some_values(stacks).astype(float)
        values = values[np.isfinite(values)]
        # The lowest value is often padding, far below the anatomy.
        values = values[values > values.min(initial=np.inf)]
        low, high = np.percentile(values, (0.5, 99.5)).tolist() if values.size else (0, 1)
        return cls(low, high) if high > low else cls(low - 1, high)

    def shades(self, values: np.ndarray) -> np.ndarray:
        """Bytes from 0 to 255. NaN is 0."""
        scaled = np.subtract(values, self.low, dtype=np.float32, order="C")
        scaled *= 255 / (self.high - self.low)
        scaled += 0.5
        np.fmax(scaled, 0, out=scaled)
        return np.minimum(scaled, 255, out=scaled).astype(np.uint8)


def some_values(stacks: Sequence[np.ndarray]) -> np.ndarray:
    """Some thousands of values, from all over these stacks of slices."""
    step = max(round((sum(stack.size for stack in stacks) / _WINDOW_SAMPLES) ** 0.5), 1)
    return np.concatenate([stack[:, ::step, ::step].ravel() for stack in stacks])


@dataclass(frozen=True)
class ColourScale:
    """Both the colours and the ticks are evenly spaced over the window."""

    colours: tuple[str, ...]
    ticks: tuple[str, ...]


@dataclass
class StackPictures:
    """What can be drawn on one stack of slices, by the names that a page's views use."""

    stack: ShownStack
    images: dict[str, str] = field(default_factory=dict)
    maps: dict[str, Any] = field(default_factory=dict)
    contours: dict[str, list[Any]] = field(default_factory=dict)
    """For each image, a map of the segments' numbers for each layer."""
    points: dict[str, list[Any]] = field(default_factory=dict)
    """In mm on the page."""

    def add_image(self, name: str, shades: np.ndarray) -> None:
        self.images[name] = encoding.jpeg_sheet(shades)

    def add_map(self, name: str, labels: np.ndarray) -> None:
        """It covers the stack's slices, and may have coarser pixels."""
        self.maps[name] = encoding.label_runs(labels)

    def add_contours(self, name: str, labels: Segmentation, segments: Sequence[Segment | None]) -> None:
        """Outline these segments on the image of that name, each in the colour at its place in the list."""
        self.contours[name] = []
        for place, layer in enumerate(labels.layers):
            numbers = {s.value: number for number, s in enumerate(segments, 1) if s and s.layer == place}
            if numbers:
                self.contours[name].append(encoding.label_runs(self.stack.sample(layer), numbers))

    def add_points(self, name: str, points: np.ndarray) -> None:
        """World points (..., 3)."""
        self.points[name] = self.stack.on_page(points).round(2).tolist()

    def to_json(self) -> dict[str, Any]:
        stack = self.stack
        return {
            "name": stack.name,
            "top": stack.top,
            "left": stack.left,
            "sizeMm": stack.size_mm,
            "shape": stack.grid.shape,
            "start": stack.start,
            "numbers": [index + 1 for index in stack.voxels[0]],
            "total": stack.scan_grid.shape[stack.axes[0]],
            "images": self.images,
            "maps": self.maps,
            "contours": self.contours,
            "points": self.points,
        }


def within_size_limit(draw: Callable[[int], dict[str, Any]]) -> dict[str, Any]:
    """Call `draw` with a number of pixels, and again with fewer while noise or fine labels make its data too large."""
    most_pixels = MOST_PIXELS
    while True:
        data = draw(most_pixels)
        size = len(json.dumps(data, default=asdict))
        if size <= _MOST_BYTES or most_pixels <= _FEWEST_PIXELS:
            return data
        most_pixels = int(most_pixels * min(0.9 * _MOST_BYTES / size, 0.7))


def segment_colour(segment: Segment | None, number: int) -> str:
    """The segment's own, if Slicer gave it one."""
    try:
        red, green, blue = (float(part) for part in (segment.properties if segment else {})["Color"].split())
    except (KeyError, ValueError):
        return _SEGMENT_COLOURS[number % len(_SEGMENT_COLOURS)]
    return f"rgb({red:.0%},{green:.0%},{blue:.0%})"
