"""Choosing the three planes that a report shows."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

import numpy as np

from ..spatial import Grid
from ..spatial.grid import apply_matrix

# For each view: the LPS axis that it looks along, and the axis and sign that run down and rightwards on the page.
_VIEWS = {"Axial": (2, (1, 1), (0, 1)), "Coronal": (1, (2, -1), (0, 1)), "Sagittal": (0, (2, -1), (1, 1))}
_SIDES = {(0, 1): "R", (1, 1): "A", (2, -1): "S"}
_OBLIQUE_COSINE = np.cos(np.radians(15))
_MARGIN_MM = 18


@dataclass(frozen=True)
class Plane:
    """One slice of an image's voxels, as a grid of shape (1, rows, columns) that is seen as radiologists see it."""

    name: str
    grid: Grid
    top: str
    left: str
    """The patient's side at these edges: a letter of RLAPSI."""

    @property
    def size_mm(self) -> tuple[float, float]:
        """Width and height."""
        return float(self.grid.extent_mm[2]), float(self.grid.extent_mm[1])

    def on_page(self, points: np.ndarray) -> np.ndarray:
        """World points (..., 3), projected to mm rightwards and down from the top left corner."""
        return ((apply_matrix(self.grid.world_to_index, points) + 0.5) * self.grid.spacing_mm)[..., :0:-1]

    def in_world(self, points: np.ndarray) -> np.ndarray:
        """The opposite of `on_page`, for points (..., 2) in the plane."""
        index = points[..., ::-1] / self.grid.spacing_mm[1:] - 0.5
        return apply_matrix(self.grid.index_to_world, np.insert(index, 0, 0, axis=-1))


def choose_planes(grid: Grid, interest: np.ndarray | None) -> list[Plane]:
    """Along the grid's own axes: through and around the voxels of `interest`, or through the middle of it all.

    An image of one slice has one plane.
    """
    centre, start, stop = np.array(grid.shape) // 2, np.zeros(3, int), np.array(grid.shape)
    if interest is not None and interest.any():
        centre, start, stop = _focus(grid, interest)
    axes = max(itertools.permutations(range(3)), key=lambda order: np.abs(grid.directions[range(3), order]).sum())
    planes = []
    for name, (normal, down, right) in _VIEWS.items():
        first, matrix = centre.copy(), grid.index_to_world[:, [axes[normal], axes[down[0]], axes[right[0]], 3]]
        shape = [1]
        for column, (world_axis, sign) in enumerate((down, right), 1):
            axis = axes[world_axis]
            backwards = grid.directions[world_axis, axis] * sign < 0
            first[axis] = stop[axis] - 1 if backwards else start[axis]
            matrix[:, column] *= -1 if backwards else 1
            shape.append(stop[axis] - start[axis])
        matrix[:3, 3] = apply_matrix(grid.index_to_world, first)
        title = f"{name}, oblique" if abs(grid.directions[normal, axes[normal]]) < _OBLIQUE_COSINE else name
        planes.append(Plane(title, Grid(tuple(shape), matrix), _SIDES[down], _SIDES[right]))
    return [plane for plane in planes if min(plane.grid.shape[1:]) > 1] or planes


def _focus(grid: Grid, interest: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The voxel of interest that is nearest to their mean, and a box around them all."""
    voxels = np.argwhere(interest)
    centre = voxels[np.square((voxels - voxels.mean(0)) * grid.spacing_mm).sum(1).argmin()]
    low, high = voxels.min(0), voxels.max(0) + 1
    side_mm = ((high - low) * grid.spacing_mm).max()
    half = (side_mm / 2 + _MARGIN_MM) / grid.spacing_mm
    start, stop = np.floor((low + high) / 2 - half), np.ceil((low + high) / 2 + half)
    return centre, start.clip(0).astype(int), np.minimum(stop, grid.shape).astype(int)
