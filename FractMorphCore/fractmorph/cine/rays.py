"""A ventricle's wall as rays, which leave its long axis in each short-axis plane and cross the wall."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..evaluation.strain import Wall, enclosed_by
from ..spatial import Grid, Transform
from ..spatial.grid import apply_matrix

RAY_COUNT = 72
_SAMPLES_PER_VOXEL = 4
# Of the Gaussian that takes the voxels' steps out of a contour, in rays.
_CONTOUR_SMOOTHING = 1.5
# The same for a carried line. Any ripple that tracking leaves in it would count as length, and hide its shortening.
_LINE_SMOOTHING = 4.0


def values_at(array: np.ndarray, grid: Grid, points: np.ndarray, *, mode: str = "nearest") -> np.ndarray:
    """An array interpolated linearly at world points (..., 3)."""
    # Rounded, so that a point in the first or last slice does not count as outside.
    index = np.moveaxis(apply_matrix(grid.world_to_index, points).round(4), -1, 0)
    return ndimage.map_coordinates(array, index, np.float32, order=1, mode=mode)


@dataclass(frozen=True)
class Rays:
    """Evenly spaced planes, each with `RAY_COUNT` rays that turn anticlockwise around `axis`."""

    axis: np.ndarray
    directions: np.ndarray
    """(rays, 3): unit vectors, the same in every plane."""
    centres: np.ndarray
    """(planes, 3), in order along the axis."""
    plane_spacing_mm: float
    inner_mm: np.ndarray
    outer_mm: np.ndarray
    """(planes, rays): where each ray enters and leaves the wall. Both are 0 for one that misses it."""
    closed: np.ndarray
    """(planes,): whether the wall is a whole ring there, unlike at the apex and the outflow tract."""

    @classmethod
    def through(cls, wall: Wall) -> Rays | None:
        """None if the wall is a ring in no plane."""
        grid, axis = wall.grid, wall.long_axis
        cavity = apply_matrix(grid.index_to_world, np.argwhere(enclosed_by(wall.mask, grid)))
        if not len(cavity):
            return None
        spacing_mm = float(
            grid.spacing_mm[grid.standard_order()[0][0]] if grid.has_thick_slices else max(grid.spacing_mm)
        )
        centres = _centres(cavity, wall.points @ axis, axis, spacing_mm)
        # Any direction across the axis will do for the first ray, if it does not depend on the voxels' order.
        first = np.cross(axis, np.cross((1.0, 0.3, 0.1), axis))
        first /= np.linalg.norm(first)
        angles = 2 * np.pi * np.arange(RAY_COUNT) / RAY_COUNT
        directions = np.outer(np.cos(angles), first) + np.outer(np.sin(angles), np.cross(axis, first))
        step_mm = grid.spacing_mm.min() / _SAMPLES_PER_VOXEL
        reach_mm = np.linalg.norm(np.cross(wall.points - centres.mean(0), axis), axis=1).max() * 1.3
        radii = np.arange(0, reach_mm, step_mm)
        points = centres[:, None, None] + directions[:, None] * radii[:, None]
        within = values_at(wall.mask.astype(np.float32), grid, points, mode="constant") > 0.5
        hit, entering = within.any(-1), within.argmax(-1)
        leaving = (~within & (np.arange(len(radii)) > entering[..., None])).argmax(-1)
        hit &= leaving > entering
        closed = (hit & (entering > 0)).all(1)
        if not closed.any():
            return None
        inner, outer = (np.where(hit, (n - 0.5).clip(0) * step_mm, 0) for n in (entering, leaving))
        for contour in (inner, outer):
            contour[closed] = ndimage.gaussian_filter1d(contour[closed], _CONTOUR_SMOOTHING, mode="wrap")
        return cls(axis, directions, centres, spacing_mm, inner, outer, closed)

    def points_at(self, radii_mm: np.ndarray) -> np.ndarray:
        """(planes, rays, 3) for distances (planes, rays) along the rays."""
        return self.centres[:, None] + self.directions * radii_mm[..., None]

    def coordinates_of(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Of world points (..., 3): the fractional plane and ray, and the vector from the axis."""
        plane = (points - self.centres[0]) @ self.axis / self.plane_spacing_mm
        centre = np.stack([np.interp(plane, np.arange(len(self.centres)), along) for along in self.centres.T], -1)
        outward = points - centre
        outward -= (outward @ self.axis)[..., None] * self.axis
        angle = np.arctan2(outward @ self.directions[RAY_COUNT // 4], outward @ self.directions[0])
        return plane, angle / (2 * np.pi) % 1 * RAY_COUNT, outward

    def lengths(self, transform: Transform) -> dict[str, np.ndarray]:
        """In mm, (closed planes, rays): the wall's thickness at each ray, and the arc of the mid-wall line around it.

        The mid-wall line has half of the wall's area on either side. It is carried by the transform and measured as
        it shows in its plane, since errors in the uncertain motion along the axis could only lengthen it.
        """
        middle_mm = np.sqrt((self.inner_mm**2 + self.outer_mm**2) / 2)
        carried = [
            transform.map_points(self.points_at(mm)[self.closed]) for mm in (self.inner_mm, middle_mm, self.outer_mm)
        ]
        inner, middle, outer = ndimage.gaussian_filter1d(carried, _LINE_SMOOTHING, axis=2, mode="wrap")
        arcs = np.cross(np.roll(middle, -1, 1) - np.roll(middle, 1, 1), self.axis) / 2
        arc_mm = np.linalg.norm(arcs, axis=-1)
        # Crossed with the axis, an arc points outwards.
        return {"radial": ((outer - inner) * arcs).sum(-1) / arc_mm, "circumferential": arc_mm}


def _centres(cavity: np.ndarray, wall_heights: np.ndarray, axis: np.ndarray, spacing_mm: float) -> np.ndarray:
    """The cavity's centre in each plane that has wall. A plane with no cavity takes that of its neighbours."""
    lowest = wall_heights.min()
    count = round(np.ptp(wall_heights) / spacing_mm) + 1
    planes = np.rint((cavity @ axis - lowest) / spacing_mm).astype(int)
    known = np.unique(planes)
    means = np.array([cavity[planes == plane].mean(0) for plane in known])
    centres = np.stack([np.interp(np.arange(count), known, along) for along in means.T], 1)
    return centres + np.outer(lowest + spacing_mm * np.arange(count) - centres @ axis, axis)
