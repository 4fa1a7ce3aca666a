"""The pictures of a deformation: a bent grid, and the local change of volume."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..spatial import Transform, Volume, jacobian_determinant
from ..spatial.rigid import nearest_rigid
from .pictures import ColourScale, StackPictures, Window
from .slices import ShownStack

_JACOBIAN_COLOURS = ("#083264", "#6aacd0", "#f7f7f7", "#e58268", "#6a0420")
_GRID_CELLS, _POINTS_PER_LINE = 20, 41
_SMALLEST_DETERMINANT = 1e-3


@dataclass(frozen=True)
class DeformationPictures:
    stacks: list[dict[str, Any]]
    """With the images 'rigid' and 'jacobian', and the points 'grid'."""
    cell_mm: float
    scale: ColourScale


def draw_deformation(transform: Transform, moving: Volume, stacks: Sequence[ShownStack]) -> DeformationPictures:
    """On the first slice of each stack. The grid lies on the moving image, less the overall shift and rotation."""
    planes = [stack.only_start() for stack in stacks]
    cell_mm = _round_length(max(max(plane.size_mm) for plane in planes) / _GRID_CELLS)
    grids = [_grid_lines(plane, cell_mm) for plane in planes]
    bent_grids = [transform.map_points(grid) for grid in grids]
    starts, ends = (np.concatenate(lines).reshape(-1, 3) for lines in (grids, bent_grids))
    rigid = Transform.linear(nearest_rigid(starts, ends))
    backgrounds = [rigid.warp(moving, plane.grid, outside=np.nan, dtype=np.float32).array for plane in planes]
    window = Window.of(backgrounds)
    changes = [_log2_jacobian(transform, plane) for plane in planes]
    doublings = 2 if max(np.percentile(np.abs(change), 99) for change in changes) > 1 else 1
    drawn = []
    for plane, bent_grid, background, change in zip(planes, bent_grids, backgrounds, changes, strict=True):
        pictures = StackPictures(plane)
        pictures.add_image("rigid", window.shades(background))
        pictures.add_image("jacobian", Window(-doublings, doublings).shades(change))
        pictures.add_points("grid", rigid.inverse().map_points(bent_grid))
        drawn.append(pictures.to_json())
    ticks = tuple(f"{2.0**power:g}" for power in range(-doublings, doublings + 1))
    return DeformationPictures(drawn, cell_mm, ColourScale(_JACOBIAN_COLOURS, ticks))


def _log2_jacobian(transform: Transform, plane: ShownStack) -> np.ndarray:
    with_neighbours = plane.grid.region((-1, 0, 0), (3, *plane.grid.shape[1:]))
    return np.log2(jacobian_determinant(transform, with_neighbours).array[1:2].clip(_SMALLEST_DETERMINANT))


def _grid_lines(plane: ShownStack, cell_mm: float) -> np.ndarray:
    """A regular grid over a plane: (lines, points, 3) in world mm."""
    lines = []
    for axis, (across, along) in enumerate((plane.size_mm, plane.size_mm[::-1])):
        places = np.arange(across % cell_mm / 2, across, cell_mm)
        points = np.stack(np.meshgrid(places, np.linspace(0, along, _POINTS_PER_LINE), indexing="ij"), -1)
        lines.append(points[..., ::-1] if axis else points)
    return plane.in_world(np.concatenate(lines))


def _round_length(length: float) -> float:
    decade = 10.0 ** math.floor(math.log10(length))
    return min((step * decade for step in (1, 2, 3, 5, 7.5, 10)), key=lambda nice: abs(math.log(nice / length)))
