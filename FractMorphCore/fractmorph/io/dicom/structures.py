"""What structure sets and segmentations share: structures drawn slice by slice, and put on an image's grid."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from ... import limits
from ...errors import InputError
from ...spatial import Grid
from ...spatial.grid import apply_matrix
from ..voxels import Voxels
from .stacks import SliceStack
from .study import images_near

MARGIN_MM = 40
"""Around structures whose images are not at hand, so that what spills over them still counts against a score."""


@dataclass(frozen=True)
class Structure:
    number: int
    name: str
    colour: Sequence[float]
    """Red, green and blue from 0 to 1, or empty."""
    masks: Iterable[tuple[float, np.ndarray]]
    """For each slice that it is drawn on: the slice's level on the canvas, and a mask of the canvas's pixels."""


@dataclass(frozen=True, eq=False)
class Canvas:
    """A grid, and the slices that could be drawn on. Each plane of the grid shows the slice that is nearest to it."""

    grid: Grid
    levels: np.ndarray
    """Of the slices, rising, as indices along the grid's first axis. They need not be whole."""

    @cached_property
    def _slice_of_plane(self) -> np.ndarray:
        # A plane that is just halfway takes the lower slice, however the positions were rounded.
        return np.searchsorted((self.levels[1:] + self.levels[:-1]) / 2, np.arange(self.grid.shape[0]) - 0.01)

    def to_index(self, points: np.ndarray) -> np.ndarray:
        return apply_matrix(self.grid.world_to_index, points)

    def planes_at(self, level: float) -> np.ndarray:
        if not self.levels[0] - 0.5 <= level <= self.levels[-1] + 0.5:
            return np.empty(0, int)
        return np.flatnonzero(self._slice_of_plane == np.abs(self.levels - level).argmin())

    def has_slices_at(self, levels: np.ndarray) -> bool:
        return all(np.abs(self.levels - level).min() < 0.25 for level in levels)


def canvas_of_images(file: Path, series_uids: set[str]) -> Canvas | None:
    """Of the images that a file was drawn on, if they lie near it."""
    with suppress(InputError):
        if series := images_near(file, series_uids):
            stack = SliceStack.of(series.all_frames(), str(file))
            return Canvas(stack.grid, stack.heights_mm / stack.grid.spacing_mm[0])
    return None


def check_frame_of_reference(drawn_in: str, image_grid: Grid | None, name: str) -> None:
    """Two studies of one patient have much the same coordinates, so where structures lie cannot tell them apart."""
    if drawn_in and image_grid and image_grid.frame_of_reference not in ("", drawn_in):
        raise InputError(
            f"{name} was drawn in another DICOM frame of reference than the scan that it is given with. "
            "Give that scan's own structures, or carry these over to it with `fractmorph apply`."
        )


def check_count(structures: int, name: str) -> None:
    if structures > limits.MAX_SEGMENTS:
        raise InputError(f"There are over {limits.MAX_SEGMENTS:,} structures in {name}. Export fewer.")


def _check_layers(layers: int, grid: Grid, name: str) -> None:
    if layers * grid.voxel_count > limits.MAX_VOXELS or layers > limits.MAX_FRAMES:
        raise InputError(
            f"The structures of {name} overlap in over {layers - 1} layers, the most that fit on its images. "
            "Export only those that you need."
        )


def _first_free_layer(layers: list[np.ndarray], pieces: list[tuple[int, np.ndarray]]) -> int:
    """That has nothing at these planes and pixels; the number of a new layer if none is free."""
    for number, layer in enumerate(layers):
        if not any(layer[plane][pixels].any() for plane, pixels in pieces):
            return number
    return len(layers)


def as_layers(structures: Sequence[Structure], canvas: Canvas, name: str, notes: list[str]) -> Voxels:
    """As the voxels of a `.seg.nrrd`: each structure is in the first layer where it overlaps no other."""
    values = [structure.number for structure in structures]
    if min(values) < 1 or len(set(values)) < len(values):
        values = list(range(1, len(values) + 1))
    layers: list[np.ndarray] = []
    header: dict[str, str] = {}
    lost: list[str] = []
    for place, (structure, value) in enumerate(zip(structures, values, strict=True)):
        drawn = [(canvas.planes_at(level), np.flatnonzero(mask)) for level, mask in structure.masks]
        pieces = [(plane, pixels) for planes, pixels in drawn for plane in planes if len(pixels)]
        number = _first_free_layer(layers, pieces)
        if number == len(layers):
            _check_layers(number + 1, canvas.grid, name)
            depth, rows, columns = canvas.grid.shape
            layers.append(np.zeros((depth, rows * columns), np.min_scalar_type(max(values))))
        for plane, pixels in pieces:
            layers[number][plane][pixels] = value
        fields = {"Name": structure.name or str(value), "LabelValue": str(value), "Layer": str(number)}
        if len(structure.colour) == 3:
            fields["Color"] = " ".join(f"{part:.4g}" for part in structure.colour)
        header |= {f"Segment{place}_{key}": field for key, field in fields.items()}
        if drawn and not pieces:
            lost.append(fields["Name"])
    if lost:
        notes = [*notes, f"These structures of {name} cover no voxel of its images: {', '.join(lost)}."]
    array = np.moveaxis(np.stack(layers).reshape(-1, *canvas.grid.shape), 0, -1)
    return Voxels(array, canvas.grid, name, notes, header)
