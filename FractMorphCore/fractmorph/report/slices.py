"""Choosing the slices that a report shows."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from ..spatial import Grid, Image, Transform, Volume
from ..spatial.grid import apply_matrix

# For each plane: the LPS axis that it looks along, and the axis and sign that run down and rightwards on the page.
_PLANES = {"Axial": (2, (1, 1), (0, 1)), "Coronal": (1, (2, -1), (0, 1)), "Sagittal": (0, (2, -1), (1, 1))}
_SIDES = {(0, 1): "R", (1, 1): "A", (2, -1): "S"}
_OBLIQUE_COSINE = np.cos(np.radians(15))
_MOST_SLICES, _MOST_PIXELS_ACROSS = 40, 400
# A close-up must leave out a good part of the scan, or it would only repeat it.
_MARGIN_MM, _LARGEST_CLOSE_UP_SHARE = 18, 0.65
_VOXELS_FOR_CENTRE = 20_000
# Every stack asks this about the same few grids.
_grids_match = lru_cache(16)(Grid.matches)


@dataclass(frozen=True)
class ShownStack:
    """Evenly spaced slices of a scan's own voxels in one plane, turned as radiologists see them."""

    name: str
    scan_grid: Grid
    axes: tuple[int, int, int]
    """The scan's axes that run through the slices, down the page and rightwards."""
    voxels: tuple[range, range, range]
    """The scan's indices along each of these axes."""
    start: int
    """The slice that is shown first."""
    top: str
    left: str
    """The patient's side at these edges: a letter of RLAPSI."""

    @cached_property
    def grid(self) -> Grid:
        """Of shape (slices, rows, columns)."""
        to_scan = np.diag([0.0, 0.0, 0.0, 1.0])
        for own_axis, (axis, indices) in enumerate(zip(self.axes, self.voxels, strict=True)):
            to_scan[axis, own_axis], to_scan[axis, 3] = indices.step, indices.start
        return Grid(tuple(map(len, self.voxels)), self.scan_grid.index_to_world @ to_scan)

    @property
    def size_mm(self) -> tuple[float, float]:
        """Width and height."""
        return float(self.grid.extent_mm[2]), float(self.grid.extent_mm[1])

    def only_start(self) -> ShownStack:
        index = self.voxels[0][self.start]
        return replace(self, voxels=(range(index, index + 1), *self.voxels[1:]), start=0)

    def sample(self, image: Image) -> np.ndarray:
        """An image where its header places it. Beyond its edges a volume is NaN, and a label map 0."""
        if _grids_match(image.grid, self.scan_grid):
            parts = (slice(r.start, None if r.stop < 0 else r.stop, r.step) for r in self.voxels)
            return image.array.transpose(self.axes)[tuple(parts)]
        if isinstance(image, Volume):
            return Transform().warp(image, self.grid, outside=np.nan, dtype=np.float32).array
        return Transform().warp(image, self.grid).array

    def slice_of(self, points: np.ndarray) -> np.ndarray:
        """The slice that is nearest to each of the world points (..., 3)."""
        index = apply_matrix(self.grid.world_to_index, points)[..., 0]
        return np.rint(index).clip(0, self.grid.shape[0] - 1).astype(int)

    def on_page(self, points: np.ndarray) -> np.ndarray:
        """World points (..., 3), projected to mm rightwards and down from the top left corner."""
        return ((apply_matrix(self.grid.world_to_index, points) + 0.5) * self.grid.spacing_mm)[..., :0:-1]

    def in_world(self, points: np.ndarray) -> np.ndarray:
        """The opposite of `on_page`, for points (..., 2) in the slice that is shown first."""
        index = points[..., ::-1] / self.grid.spacing_mm[1:] - 0.5
        return apply_matrix(self.grid.index_to_world, np.insert(index, 0, self.start, axis=-1))


@dataclass(frozen=True)
class Focus:
    """What a report looks at first, in voxel indices: a point, and a box from `start` up to `stop`."""

    centre: np.ndarray
    start: np.ndarray
    stop: np.ndarray

    @classmethod
    def on_middle(cls, grid: Grid) -> Focus:
        return cls(np.array(grid.shape) // 2, np.zeros(3, int), np.array(grid.shape))

    @classmethod
    def on_points(cls, grid: Grid, points: np.ndarray) -> Focus:
        """The whole scan, at the most central of some world points (N, 3)."""
        voxels = np.rint(apply_matrix(grid.world_to_index, points)).clip(0, np.subtract(grid.shape, 1)).astype(int)
        return replace(cls.on_middle(grid), centre=_most_central(voxels, grid))

    @classmethod
    def on_mask(cls, grid: Grid, mask: np.ndarray) -> Focus:
        """A box around a mask, at its most central voxel. The middle of the scan, if the mask is empty."""
        if not mask.any():
            return cls.on_middle(grid)
        footprint: np.ndarray = np.logical_or.reduce(mask)
        occupied = [np.flatnonzero(line) for line in (mask.any((1, 2)), footprint.any(1), footprint.any(0))]
        low, high = np.array([(indices[0], indices[-1] + 1) for indices in occupied]).T
        within = mask[tuple(map(slice, low, high))]
        places = np.flatnonzero(within)
        some = places[:: math.ceil(len(places) / _VOXELS_FOR_CENTRE)]
        centre = _most_central(low + np.column_stack(np.unravel_index(some, within.shape)), grid)
        margin = np.ceil(_MARGIN_MM / grid.spacing_mm).astype(int)
        return cls(centre, (low - margin).clip(0), np.minimum(high + margin, grid.shape))


def _most_central(voxels: np.ndarray, grid: Grid) -> np.ndarray:
    return voxels[np.square((voxels - voxels.mean(0)) * grid.spacing_mm).sum(1).argmin()]


def choose_regions(grid: Grid, focus: Focus, most_pixels: int) -> dict[str, list[ShownStack]]:
    """The stacks of the whole scan under their title, after those of a close-up if the focus is a small part of it."""
    regions = {"Whole scan": replace(Focus.on_middle(grid), centre=focus.centre)}
    if np.prod((focus.stop - focus.start) / grid.shape) < _LARGEST_CLOSE_UP_SHARE:
        regions = {"Close-up": focus} | regions
    return {title: choose_stacks(grid, region, most_pixels // len(regions)) for title, region in regions.items()}


def choose_stacks(grid: Grid, focus: Focus, most_pixels: int) -> list[ShownStack]:
    """One for each plane of the grid's own axes, with about `most_pixels` in all. A single slice has one plane."""
    axis_along = max(itertools.permutations(range(3)), key=lambda order: np.abs(grid.directions[range(3), order]).sum())
    # An image of one slice can spend all the pixels on that.
    most_across = math.isqrt(most_pixels // len(_PLANES)) if 1 in grid.shape else _MOST_PIXELS_ACROSS
    stacks = []
    for name, (normal, down, right) in _PLANES.items():
        axes = through, *in_plane = axis_along[normal], axis_along[down[0]], axis_along[right[0]]
        lines = []
        for axis, (world_axis, sign) in zip(in_plane, (down, right), strict=True):
            indices = _spread(focus, axis, most_across)
            lines.append(indices[::-1] if grid.directions[world_axis, axis] * sign < 0 else indices)
        rows, columns = lines
        affordable = most_pixels // (len(_PLANES) * len(rows) * len(columns))
        slices = _spread(focus, through, min(max(affordable, 1), _MOST_SLICES))
        title = f"{name}, oblique" if abs(grid.directions[normal, through]) < _OBLIQUE_COSINE else name
        start = slices.index(focus.centre[through])
        stacks.append(ShownStack(title, grid, axes, (slices, rows, columns), start, _SIDES[down], _SIDES[right]))
    return [stack for stack in stacks if min(stack.grid.shape[1:]) > 1] or stacks


def _spread(focus: Focus, axis: int, most: int) -> range:
    """At most this many evenly spaced indices across the focus, with its centre among them."""
    start, centre, stop = (int(voxel[axis]) for voxel in (focus.start, focus.centre, focus.stop))
    step = math.ceil((stop - start) / most)
    return range(start + (centre - start) % step, stop, step)
